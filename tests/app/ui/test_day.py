"""One day on one rig, through every page, in which each step works on what the last one left."""

import numpy as np
import pydicom
import pytest

from tests.app.ui.benches import EmulatedBench, SimulatedBench
from tests.app.ui.test_collect import press_when
from tests.app.workflows.collect.quick_rig import small_bench  # noqa: F401
from uncomb.app.storage.cases import list_clips
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import model_path
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.workspaces import discover
from uncomb.app.workflows.align.saved import signed_off
from uncomb.app.workflows.rig import last_rig, read_rig_file
from uncomb.models import load_restorer
from uncomb.models.runtime.model_file import ModelFile


def shows(app, view, caption):
    app.wait(lambda: [picture.caption for picture in view.pictures] == [caption])


def set_up_rig(app, bench, path):
    page = app.page("rig")
    rate = page.camera.numbers["frame_rate_hz"]
    bench.connect()
    for role in ("FB camera", "GT camera"):
        app.click(role, page.camera)
        app.wait(lambda: rate.isVisible() and rate.value() != 60)
        app.type_number(rate, 60)
        app.settle()
    app.click("Save rig")
    app.answer_file_dialog(path)
    app.wait(lambda: f"Saved {path.name}" in app.notices())
    assert [camera.frame_rate_hz for camera in read_rig_file(last_rig()).cameras.values()] == [60, 60]

    # The rest of the day runs on what was saved.
    app.menu("Use the last rig")
    app.settle()
    for workspace in discover():
        app.page(workspace.name)
    app.page("live")
    return app.session.rig.wait_ready()


def calibrate(app, bench):
    before = app.session.rig.bundle
    app.menu("Calibrate…")
    dialog = app.window.calibration
    bench.switch_light_off()
    app.click("Take the dark", dialog)
    app.settle()
    bench.switch_light_on()
    app.click("Take the flat", dialog)
    app.wait(lambda: app.session.rig.bundle is not before)
    app.settle()
    app.click("Close", dialog)
    shows(app, app.page("live").view, "Restored by corenet")


def align(app, bench):
    bench.show("target")
    verdict = app.page("align").scoreboard.verdict
    for x_px, word in ((6, "Adjust"), (0, "Pass")):
        bench.move_gt(x_px)
        app.wait(lambda word=word: verdict.text().endswith(word))
    app.page("align").setup.signed_by.setText("Ana Silva")
    app.press("S")
    app.wait(lambda: "Signed off." in app.notices())
    return signed_off(app.session.rig)


def collect(app, bench, folder):
    bench.show("nothing")
    page = app.page("collect")
    press_when(app, page, "New dataset…")
    app.answer_file_dialog(folder)
    for step in ("Start", "Lock"):
        press_when(app, page, step)
    for region in range(3):
        bench.show(region)
        press_when(app, page, "Capture")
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
    app.wait(live.case_form.isVisible)
    live.case_form.fields["id"].setText("H-0042")
    app.click("Start case")
    app.wait(lambda: app.session.case and live.shown and app.session.admits(live.shown.frame))
    shows(app, live.view, caption)
    app.press("F8")
    app.wait(lambda: app.session.recording.progress().seconds > 0.6)
    app.press("F8")
    app.wait(lambda: not live.captures.unfinished_work())
    (folder,) = list_clips(app.session.case.folder)
    return open_clip(folder)


@pytest.mark.parametrize("make_bench", [SimulatedBench, EmulatedBench])
def test_a_day_from_setting_up_the_rig_to_export(open_window, monkeypatch, tmp_path, make_bench):
    app = open_window(None)
    bench = make_bench(app, monkeypatch, tmp_path)
    rig = set_up_rig(app, bench, tmp_path / "lab.toml")
    calibrate(app, bench)
    signed = align(app, bench)
    assert (signed.passes, signed.calibration) == (True, rig.bundle.fingerprint)

    dataset = collect(app, bench, tmp_path / "día 1")
    assert (len(dataset.regions), dataset.pairs, dataset.simulated) == (3, 12, True)
    for region in dataset.regions:
        assert np.array(region.placement.gt_to_fb) == pytest.approx(bench.gt_to_fb, abs=0.3)

    model = train(app)
    seen = ModelFile.load(model).record["data"]["regions"]
    assert set(seen) == {region.id for region in dataset.regions if region.region_split != "test"}

    assert model.stem in evaluate(app)

    app.page("train").use.click()
    caption = f"Restored by {model.name}"
    live = app.wait(lambda: app.window.pages.name == "live" and app.window.pages.current)
    shows(app, live.view, caption)
    # So short a run seldom beats the shipped weights, and Live then says so.
    doubt = [] if ModelFile.load(model).record["recommended"] else ["Model not recommended"]
    app.wait(lambda: [badge.text for badge in live.view.badges] == ["SIMULATED", *doubt])
    assert not [notice.text for notice in app.window.notices.shown.values() if notice.tone is not Tone.GOOD]
    assert rig.simulator is None or rig.simulator.bench.moving
    clip = record(app, live, caption)
    conditions = clip.entries[0].conditions
    assert (clip.fault, conditions.calibration) == ("", rig.bundle.fingerprint)
    assert model_path(clip.folder, conditions.view.model).read_bytes() == model.read_bytes()
    expected = load_restorer(model, rig.bundle)(clip.frame(0))
    model.unlink()  # The clip must not need it.

    review = app.page("review")
    shows(app, review.view, caption)
    app.click("Share")
    app.click("Export clip")
    app.wait(lambda: "Exported" in app.notices())
    (path,) = (clip.folder.parent / "exports").iterdir()
    exported = pydicom.dcmread(path)
    assert (exported.PatientID, exported.NumberOfFrames) == ("H-0042", len(clip))
    assert np.array_equal(exported.pixel_array[0], review.view.pictures[0].image)
    assert np.abs(exported.pixel_array[0] - expected.astype(float)).mean() < 0.5
    assert conditions.um_per_px == pytest.approx(bench.um_per_px, rel=0.01)

    # The rig is still aligned, and the sitting goes on where it stopped.
    verdict = app.page("align").scoreboard.verdict
    app.settle()
    app.wait(lambda: verdict.text().endswith("Pass"))
    bench.show(3)
    page = app.page("collect")
    app.settle()
    press_when(app, page, "Capture")
    regions = open_dataset(dataset.folder).regions
    assert len(regions) == 4
    assert rig.simulator is None or [region.stage.index for region in regions] == [0, 1, 2, 3]

    assert (app.window.width(), app.window.height()) == (1366, 700)
    app.menu("Quit")
    app.wait(lambda: not app.window.isVisible())
    assert not rig.light.status.on
