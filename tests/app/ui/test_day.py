"""One day on one rig, through every page, in which each step works on what the last one left."""

import numpy as np
import pydicom
import pytest

from tests.app.ui.test_collect import press_when
from tests.app.workflows.collect.quick_rig import rig_file, small_bench  # noqa: F401
from uncomb.app.storage.cases import list_clips
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import model_path
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.ui.workspaces import discover
from uncomb.app.workflows.align.saved import signed_off
from uncomb.models import load_restorer
from uncomb.models.restoration.model_file import ModelFile


def shows(app, view, caption):
    app.wait(lambda: [picture.caption for picture in view.pictures] == [caption])


def open_rig(app, path):
    app.page("live")
    app.menu("Open rig file…")
    app.answer_file_dialog(path)
    app.wait(lambda: app.session.rig and app.session.rig.bundle)
    for workspace in discover():
        app.page(workspace.name)
    shows(app, app.page("live").view, "Restored by corenet")
    return app.session.rig


def calibrate(app):
    before = app.session.rig.bundle
    app.menu("Calibrate…")
    dialog = app.window.calibration
    for step in ("Take the dark", "Switch the light on", "Take the flat"):
        app.click(step, dialog)
    app.wait(lambda: app.session.rig.bundle is not before)
    app.settle()
    app.click("Close", dialog)


def align(app):
    page, rig = app.page("align"), app.session.rig
    knob, verdict = page.practice.knobs["x_px"], page.scoreboard.verdict
    app.settle()
    rig.simulator.adjust(x_px=6)
    app.wait(lambda: verdict.text().endswith("Adjust") and knob.value() == 6)
    app.type_number(knob, 0)
    app.wait(lambda: verdict.text().endswith("Pass"))
    app.press("S")
    app.wait(lambda: "Signed off." in app.notices())
    return signed_off(rig)


def collect(app, folder):
    page = app.page("collect")
    press_when(app, page, "New dataset…")
    app.answer_file_dialog(folder)
    for step in ("Start", "Lock", "Capture", "Capture", "Capture"):
        press_when(app, page, step)
    return open_dataset(folder)


def train(app):
    page = app.page("train")
    app.type_number(page.form.minutes, 0.1)
    app.click("Start", page)
    app.wait(lambda: page.process.status.ended)
    assert page.process.status.result, page.process.status.fault
    return page.process.request.output


def evaluate(app):
    """The names of the methods that were scored."""
    app.click("Evaluate", app.page("train"))
    page = app.page("evaluate")
    app.click("Evaluate", page)
    table = app.wait(lambda: page.results).table
    return [table.item(row, 0).text() for row in range(table.rowCount())]


def record(app, live, caption):
    app.click("New case…")
    live.case_form.fields["id"].setText("H-0042")
    app.click("Start case")
    app.wait(lambda: live.shown and app.session.admits(live.shown.frame))
    shows(app, live.view, caption)
    app.press("F8")
    app.wait(lambda: app.session.recording.progress().seconds > 0.3)
    app.press("F8")
    app.wait(lambda: not live.captures.unfinished_work())
    (folder,) = list_clips(app.session.case.folder)
    return open_clip(folder)


def test_a_day_from_calibration_to_export(open_window, tmp_path):
    app = open_window(None)
    rig = open_rig(app, rig_file(tmp_path))
    calibrate(app)
    signed = align(app)
    assert (signed.passes, signed.calibration) == (True, rig.bundle.fingerprint)

    dataset = collect(app, tmp_path / "día 1")
    assert (len(dataset.regions), dataset.pairs, dataset.simulated) == (3, 12, True)
    for region in dataset.regions:
        assert np.array(region.placement.gt_to_fb) == pytest.approx(rig.simulator.true_gt_to_fb(), abs=0.3)

    model = train(app)
    seen = ModelFile.load(model).record["data"]["regions"]
    assert set(seen) == {region.id for region in dataset.regions if region.region_split != "test"}

    assert model.stem in evaluate(app)

    app.page("train").use.click()
    caption = f"Restored by {model.name}"
    live = app.wait(lambda: app.window.pages.name == "live" and app.window.pages.current)
    shows(app, live.view, caption)
    app.wait(lambda: [badge.text for badge in live.view.badges] == ["SIMULATED"])
    assert (app.notices(), rig.simulator.bench.moving) == ("", True)
    clip = record(app, live, caption)
    conditions = clip.entries[0].conditions
    assert (clip.fault, conditions.calibration) == ("", rig.bundle.fingerprint)
    assert model_path(clip.folder, conditions.view.model).read_bytes() == model.read_bytes()
    expected = load_restorer(model, rig.bundle)(clip.frame(0))
    model.unlink()  # The clip must not need it.

    review = app.page("review")
    shows(app, review.view, caption)
    app.click("Export clip")
    app.wait(lambda: "Exported" in app.notices())
    (path,) = (clip.folder.parent / "exports").iterdir()
    exported = pydicom.dcmread(path)
    assert (exported.PatientID, exported.NumberOfFrames) == ("H-0042", len(clip))
    assert np.array_equal(exported.pixel_array[0], review.view.pictures[0].image)
    assert np.abs(exported.pixel_array[0] - expected.astype(float)).mean() < 0.5
    assert conditions.um_per_px == pytest.approx(rig.simulator.um_per_px, rel=0.01)

    # The rig is still aligned, and the sitting goes on where it stopped.
    verdict = app.page("align").scoreboard.verdict
    app.wait(lambda: rig.simulator.specimen == "usaf" and verdict.text().endswith("Pass"))
    page = app.page("collect")
    app.settle()
    press_when(app, page, "Capture")
    assert [region.stage.index for region in open_dataset(dataset.folder).regions] == [0, 1, 2, 3]

    assert (app.window.width(), app.window.height()) == (1366, 700)
    app.menu("Quit")
    app.wait(lambda: not app.window.isVisible())
    assert not rig.light.status.on
