from datetime import date

import pytest

from tests.app.sample_case import make_case, mock_archive, order
from uncomb.app.storage.archive.settings import ArchiveSettings, read_archive_settings
from uncomb.app.storage.cases import list_clips
from uncomb.app.ui.widgets.worklist import WorklistPicker
from uncomb.app.ui.workspaces.review.archive_form import ArchiveForm
from uncomb.app.workflows.sharing.outbox import queue_case, sending_status

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def test_a_queue_from_before_the_start_is_sent_with_no_page_open(open_window, tmp_path):
    case = make_case(tmp_path, sources=["live"])
    with mock_archive() as archive:
        ArchiveSettings(archive.address).save()
        queue_case(case)
        open_window(None).wait(lambda: sending_status(case).sent == 2)
    assert archive.received[1].EncapsulatedDocument.startswith(b"%PDF")


def test_setting_up_reporting_and_sending_a_simulated_case(open_window, tmp_path):
    case, app = make_case(tmp_path, sources=("live", "simulated")), open_window(None)
    app.window.open_recording(list_clips(case.folder)[0])
    sharing = app.wait(lambda: app.window.pages.current).sharing
    app.click("Share")

    def says(words, label=sharing.status):
        app.wait(lambda: words in label.text())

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


def test_in_clinical_mode_an_export_shows_its_path_and_still_its_patient(open_window, tmp_path):
    case, app = make_case(tmp_path, sources=["live"]), open_window(None)
    app.window.set_clinical(True)
    app.window.showNormal()
    app.window.resize(1366, 700)
    review = app.page("review")
    review.browser.open(case.folder)
    app.click("Share")
    app.click("PDF report")
    went_to = review.sharing.went_to
    app.wait(lambda: went_to.text() and went_to.visibleRegion().boundingRect() == went_to.rect())
    assert str(case.folder) in went_to.text()
    assert review.patient.visibleRegion().boundingRect() == review.patient.rect()


def test_the_worklist_is_offered_only_with_an_address_and_forgets_its_names(open_window):
    app, chosen = open_window(None), []
    picker = WorklistPicker(app.window.context)
    picker.setParent(app.window)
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
