from datetime import date

import pytest

from tests.app.sample_case import make_case, mock_archive, order
from uncomb.app.storage.archive.settings import ArchiveSettings, read_archive_settings
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.worklist import WorklistPicker
from uncomb.app.ui.workspaces.review.archive_form import ArchiveForm
from uncomb.app.ui.workspaces.review.case_sharing import CaseSharing
from uncomb.app.workflows.sharing.outbox import queue_case, sending_status

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def test_a_queue_from_before_the_start_is_sent_with_no_page_open(open_window, tmp_path):
    case = make_case(tmp_path, sources=["live"])
    with mock_archive() as archive:
        ArchiveSettings(archive.address).save()
        queue_case(case)
        open_window(None).wait(lambda: sending_status(case).sent == 2)
    assert archive.received[1].EncapsulatedDocument.startswith(b"%PDF")


@pytest.fixture
def shown():
    """Shows a widget in a panel of its own beside the window's page."""

    def show(app, widget):
        panel = Panel()
        panel.add(widget)
        panel.setParent(app.window)
        panel.resize(320, 600)
        panel.show()
        return widget

    return show


def test_setting_up_reporting_and_sending_a_simulated_case(open_window, tmp_path, shown):
    case, app = make_case(tmp_path, sources=("live", "simulated")), open_window(None)
    sharing = shown(app, CaseSharing(app.window.context, lambda: case))

    def says(words, label=sharing.status):
        app.wait(lambda: sharing.refresh() or words in label.text())

    says("No archive is set up")
    app.click("PDF report")
    says(f"{case.folder / 'exports'}", sharing.went_to)
    app.click("De-identified")
    says("deidentified-", sharing.went_to)
    with mock_archive() as archive:
        app.click("Archive and worklist…")
        form = app.window.findChild(ArchiveForm)
        form.fields["archive"].setText("localhost")
        app.click("Save", form)
        assert "AE_TITLE@HOST:PORT" in form.outcome.text()
        form.fields["archive"].setText(archive.address)
        app.click("Test connection", form)
        says("The archive answers", form.outcome)
        app.click("Save", form)
        assert read_archive_settings().archive == archive.address
        says("0 of 3")
        app.click("Send to archive")
        says("1 of 3")
        app.click("Send them too")
        says("3 of 3")
    assert len(archive.received) == 3


def test_the_worklist_is_offered_only_with_an_address_and_forgets_its_names(open_window, shown):
    app, chosen = open_window(None), []
    picker = shown(app, WorklistPicker(app.window.context))
    picker.chosen.connect(chosen.append)
    picker.begin()
    assert picker.isHidden()
    with mock_archive() as archive:
        archive.orders = [order("Testé^Zoë", date.today())]
        ArchiveSettings(worklist=archive.address).save()
        picker.begin()
        app.wait(picker.choice.count)
    assert (chosen, picker.choice.currentIndex()) == ([], -1)
    app.choose(picker.choice, "0")
    assert (chosen[0].patient.name, chosen[0].accession) == ("Testé, Zoë", "ACC-1")
    picker.hide()
    assert picker.choice.count() == 0
