"""A morning's list of three patients in clinical mode, with every mistake that a busy clinician makes."""

import time
from datetime import date

import pydicom
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QComboBox, QLabel, QLineEdit, QListWidget

from tests.app.sample_case import mock_archive, order
from tests.app.small_simulator import small_simulated_rig
from uncomb.app.storage.archive.settings import ArchiveSettings
from uncomb.app.storage.audit import TRAIL, read_trail
from uncomb.app.storage.case_contents import list_captures
from uncomb.app.storage.cases import Patient, list_cases, read_case
from uncomb.app.ui.theme import Tone
from uncomb.app.workflows.cases import controller

ADA = Patient("Okafor", "Adaeze", "H-1001", "1961-02-03", "F")
BO = Patient("Søndergård", "Bo", "H-2002", "1974-05-06")
CY = Patient("Marchetti", "Cyra", "H-3003")


@pytest.fixture
def archive(no_leaks):
    with mock_archive() as running:
        running.orders.append(
            order("Okafor^Adaeze", date.today(), PatientID=ADA.id, PatientBirthDate="19610203")
        )
        ArchiveSettings(running.address, running.address).save()
        yield running


def open_clinic(open_window, rig):
    app = open_window(rig)
    app.live = app.page("live")
    app.window.set_clinical(True)
    return app


def type_details(app, patient):
    """Types over the fields that the patient has, leaves the others as they are, and presses Enter."""
    form = app.live.case_form
    app.wait(form.isVisible)
    for name, field in form.fields.items():
        if text := getattr(patient, name):
            field.setText(text)
    QTest.keyClick(form.fields["id"], Qt.Key.Key_Return)


def opened(app, patient):
    app.wait(lambda: app.session.case and app.session.case.patient == patient)
    return app.session.case


def captures(app, case):
    app.wait(lambda: not app.live.captures.unfinished_work())
    app.session.cases.wait()
    listing = list_captures(case.folder, case)
    assert not listing.unreadable
    return listing.captures


def kinds(app, case):
    return [capture.header.kind for capture in captures(app, case)]


def freeze(app):
    app.wait(lambda: app.live.shown and app.live.freeze.isEnabled())
    app.press("Space")


def snapshot(app):
    # Frozen, since a loaded machine may have no current picture just then.
    freeze(app)
    assert app.live.freeze.isChecked()
    app.press("F7")
    app.press("Space")
    app.wait(lambda: not app.live.captures.unfinished_work())
    assert "not saved" not in app.notices()


def all_text(app):
    """Every word that the window holds, shown or not."""
    window = app.window
    texts = [each.text() for kind in (QLabel, QLineEdit) for each in window.findChildren(kind)]
    texts += [box.itemText(row) for box in window.findChildren(QComboBox) for row in range(box.count())]
    texts += [box.item(row).text() for box in window.findChildren(QListWidget) for row in range(box.count())]
    return " ".join(texts)


def look_up(app, review, patient):
    picker = review.browser.picker
    picker.search.setText(patient.id)
    app.wait(lambda: patient.family_name in picker.cases.itemText(1) and not app.window.jobs.is_busy(picker))
    QTest.keyClick(picker.search, Qt.Key.Key_Return)
    app.wait(lambda: review.patient.text() == patient.name and review.picture)


def choose_capture(app, review, word):
    clips = review.browser.clips
    clips.setCurrentRow(next(row for row in range(clips.count()) if word in clips.item(row).text()))
    app.wait(lambda: review.picture)


def first_patient(app):
    """Closes the case with a mosaic, a frozen picture and a recording all unsaved."""
    app.click("New case…")
    worklist = app.live.case_form.worklist.choice
    app.wait(worklist.count)
    app.choose(worklist, "0")
    app.click("Start case")
    case, banner = opened(app, ADA), app.window.banner
    assert (banner.name.text(), banner.identifiers.text()) == (
        "Okafor, Adaeze",
        "Born 03 Feb 1961 · ID H-1001",
    )
    banner.site.setCurrentText("Sigmoid colon")
    app.press("M")
    app.wait(lambda: app.live.mosaic.has_picture)
    app.press("F8")
    app.wait(lambda: app.session.recording.progress().frames > 8)
    freeze(app)
    app.window.notices.post("Exported okafor.dcm, with warnings.", Tone.WARNING)
    app.click("Close case")
    assert app.session.case is None
    assert "okafor" not in app.notices()
    assert set(kinds(app, case)) == {"recording", "snapshot", "mosaic"}
    assert {capture.notes.site for capture in captures(app, case)} == {"Sigmoid colon"}
    return case


def second_patient(app):
    """Mistypes the ID as the first patient's, and forgets to close the case."""
    app.click("New case…")
    type_details(app, Patient(BO.family_name, BO.given_name, ADA.id, BO.birth_date))
    app.wait(lambda: "was used on" in app.live.case_form.question.text.text())
    assert app.session.case is None
    app.click("Back to the form")
    type_details(app, BO)
    case = opened(app, BO)
    snapshot(app)
    assert [capture.notes.site for capture in captures(app, case)] == [""]
    return case


def third_patient(app, second):
    """Types over the second patient's details, answers wrongly, undoes that, and answers rightly."""
    for answer in ("Same patient: correct it", "Next patient: new case"):
        app.click("Details…")
        type_details(app, CY)
        app.wait(app.live.case_form.question.isVisible)
        app.press("Return")
        assert app.session.case.patient == BO
        app.click(answer)
        if app.session.case.id == second.id:
            app.click("Undo")
            opened(app, BO)
    case = opened(app, CY)
    assert kinds(app, second) == ["snapshot"]
    assert read_case(second.folder).patient == BO
    snapshot(app)
    return case


def annotate(app, review, case):
    look_up(app, review, ADA)
    assert "not the open case" in review.caution.text()
    choose_capture(app, review, "Recording")
    app.click("Best frame")
    best = review.transport.slider.verdicts.best
    app.wait(lambda: review.pane.request.index == best)
    app.click("Notes")
    for key in ("Y", "[", "M"):
        app.press(key)
    for point in (QPointF(100, 100), QPointF(130, 140)):
        place = review.view.image_to_widget().map(point).toPoint()
        QTest.mouseClick(review.view, Qt.MouseButton.LeftButton, pos=place)
    review.editor.finding.setText("Villiform crypts")
    review.editor.biopsy.setText("B2")
    choose_capture(app, review, "Snapshot")
    (notes,) = (each.notes for each in captures(app, case) if each.header.kind == "recording")
    assert (notes.finding, notes.biopsy, notes.key_frame, notes.in_frame) == (
        "Villiform crypts",
        "B2",
        best,
        best,
    )
    assert [each.frame for each in notes.measurements] == [best]
    assert review.editor.finding.text() == ""


def share(app, review, case, archive):
    """Makes the report and a de-identified copy, and sends the case to the archive."""
    for button, pattern in (("PDF report", "*.pdf"), ("De-identified", "*/**/*.dcm")):
        app.click(button)
        app.wait(lambda: not review.unfinished_work())
        files = list((case.folder / "exports").glob(pattern))
        assert files, app.notices()
    assert not [path for path in files if b"Okafor" in path.read_bytes() or b"Villiform" in path.read_bytes()]
    app.click("Send to archive")
    app.wait(lambda: "held back" in app.notices())
    assert not archive.received
    app.click("Send them too")
    app.wait(lambda: "DOC" in [data.Modality for data in archive.received])
    orders = {(data.PatientID, data.AccessionNumber, data.StudyInstanceUID) for data in archive.received}
    assert orders == {(ADA.id, "ACC-1", "1.2.3.4")}


# pynetdicom leaves its socket to the garbage collector when the other end has closed first.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_morning_of_three_patients(archive, open_window, monkeypatch):
    rig = small_simulated_rig(monkeypatch)
    app = open_clinic(open_window, rig)
    first = first_patient(app)
    second = second_patient(app)
    third = third_patient(app, second)

    # The window goes down with the case open.
    app.window.quit_now()
    app.window.context.pedals.keys.clear()
    app = open_clinic(open_window, rig)
    app.wait(lambda: "was left open: Marchetti" in app.window.banner.question.text())
    app.click("Go on with it")
    assert opened(app, CY).id == third.id
    with monkeypatch.context() as patch:
        patch.setattr(controller, "IDLE_S", 0)
        time.sleep(0.01)
        app.wait(lambda: "still the same patient" in app.window.banner.question.text())
    app.click("Same patient")
    snapshot(app)

    review = app.page("review")
    app.wait(lambda: review.picture and review.browser.picker.cases.count() == 4)
    assert not [name for name in ("Okafor", "Søndergård") if name in all_text(app)]
    assert review.method.itemText(review.method.findData("corenet")) == "Sharpest"
    app.click("Case")
    app.click("Move…")
    review.tools.target.search.setText(BO.id)
    app.wait(lambda: BO.family_name in review.tools.target.cases.itemText(1))
    app.choose(review.tools.target.cases, str(second.folder))
    app.click("Move it")
    app.wait(lambda: "was moved" in app.notices())
    assert (kinds(app, second), kinds(app, third)) == (["snapshot"] * 2, ["snapshot"])

    annotate(app, review, first)
    app.click("Share")
    app.click("Export")
    app.wait(lambda: not review.unfinished_work())
    (exported,) = first.folder.glob("exports/*.dcm")
    assert pydicom.dcmread(exported).PatientID == ADA.id
    share(app, review, first, archive)
    app.click("Case")
    app.click("Delete…")
    app.click("Delete for good")
    app.wait(lambda: "was deleted" in app.notices())
    assert "ask its administrator" in app.notices()
    assert "snapshot" not in kinds(app, first)
    assert not exported.exists()

    # The second patient withdraws consent, and the first comes back for one more look.
    look_up(app, review, BO)
    app.click("Erase…")
    app.click("Erase for good")
    app.wait(lambda: "was erased" in app.notices())
    app.wait(lambda: BO.family_name not in all_text(app))
    look_up(app, review, ADA)
    app.click("Reopen")
    app.click("Reopen this case")
    assert opened(app, ADA).id == first.id
    app.click("Next patient")
    app.click("Cancel")
    app.settle()
    app.wait(lambda: not [each for each in (ADA, BO, CY) if each.family_name in all_text(app)])

    root = app.session.cases_folder
    app.session.cases.wait()
    assert set(list_cases(root)) == {first.folder, third.folder}
    stored = b" ".join(path.read_bytes() for path in root.rglob("*.json*"))
    assert BO.id.encode() not in stored
    assert not [each for each in (ADA, CY) if each.id in (root / TRAIL).read_text("utf-8")]
    story = [entry.action for entry in read_trail(root) if entry.case == second.id]
    assert story == [
        "case started",
        "capture made",
        "details changed",
        "details change undone",
        "case closed",
        "case erased",
    ]
