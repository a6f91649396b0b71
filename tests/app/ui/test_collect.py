import errno
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.app.workflows.collect.quick_rig import rig_config, rig_file, small_bench  # noqa: F401
from uncomb.app.bench.stand_ins import fill_dataset
from uncomb.app.storage.dataset import DatasetWriter, open_dataset
from uncomb.app.ui.workspaces.collect.import_form import ImportForm
from uncomb.app.workflows.rig import CameraConfig, RigConfig, read_rig_file


def press_when(journey, page, action, key="Space"):
    journey.wait(lambda: page.steps.go.text() == action and page.steps.go.isEnabled())
    journey.press(key)
    journey.settle()


def set_up(journey, folder):
    page = journey.page("collect")
    press_when(journey, page, "New dataset…")
    journey.answer_file_dialog(folder)
    press_when(journey, page, "Start")
    return page


def test_an_operators_day(open_window, tmp_path, monkeypatch):
    folder = tmp_path / "day one"
    journey = open_window(rig_config(tmp_path))
    page = set_up(journey, folder)
    journey.wait(page.steps.levels[0].isVisible)
    journey.type_number(page.steps.levels[0], 99)
    press_when(journey, page, "Lock")
    assert "above the last" in page.steps.outcome.text()
    journey.wait(page.steps.levels[0].isVisible)
    journey.type_number(page.steps.levels[0], 12)
    press_when(journey, page, "Lock")

    journey.type_number(page.panel.goal, 3)
    QTest.keyClicks(page.panel.fields["slide"], "<b>7")
    page.panel.fields["notes"].setFocus()
    QTest.keyClicks(page.panel.fields["notes"], "a bubble")
    press_when(journey, page, "Capture", "PgDown")
    (first,) = open_dataset(folder).regions
    assert (first.sample.slide, first.sample.notes, first.pairs[0].light_percent) == ("<b>7", "a bubble", 12)

    # A failed check: first put right and retaken, then kept on the record.
    simulator = journey.session.rig.simulator
    simulator.adjust(gt_focus_um=30)
    press_when(journey, page, "Capture")
    assert "out of focus" in page.steps.outcome.text()
    assert page.unfinished_work()
    journey.click("Undo")
    journey.settle()
    assert all(words in page.steps.outcome.text() for words in ("set aside", "out of focus"))
    page.controller.toggle_aside(first)
    simulator.realign()
    press_when(journey, page, "Retake")
    simulator.adjust(x_px=3)
    press_when(journey, page, "Capture")
    QTest.keyClicks(page.steps.reason, "bumped")
    journey.click("Keep it")
    journey.settle()
    journey.wait(lambda: page.panel.count.text == "3 of 3")
    regions = open_dataset(folder).regions
    assert [[each.reason for each in region.overrides] for region in regions] == [[], [], ["bumped"]]
    assert regions[1].sample.notes == ""

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        press_when(journey, page, "Capture")
    assert "disk is full" in page.steps.outcome.text()
    press_when(journey, page, "Save again")
    assert len(open_dataset(folder).regions) == 4

    journey.click("Undo")
    journey.wait(lambda: len(open_dataset(folder).regions) == 3)
    journey.press("R")
    journey.click("Put back")
    shown = journey.wait(lambda: page.review.shown)
    assert (shown.pair.region.number, len(open_dataset(folder).regions)) == (4, 4)
    magenta, green = (shown.overlay[..., channel][shown.pair.mask].astype(float) for channel in (0, 1))
    assert abs(magenta - green).mean() < 10
    QTest.keyClick(page.sheet, Qt.Key.Key_Right)
    journey.wait(lambda: page.review.shown.pair.region.number == 3)
    assert "Kept: bumped" in page.review.record.text()

    journey.click("Light off")
    journey.click("Switch the light on", within=page)
    journey.wait(lambda: journey.session.light.status.on)

    journey.window.quit_now()
    again = open_window(None)
    resumed = again.page("collect")
    again.wait(lambda: resumed.panel.count.text == "4 of 3")


def test_the_simulated_specimen_sways_on_other_pages_and_is_parked_again(open_window, tmp_path):
    journey = open_window(rig_config(tmp_path))
    page, simulator = set_up(journey, tmp_path / "d"), journey.session.rig.simulator
    press_when(journey, page, "Lock")
    journey.page("train")
    assert simulator.bench.moving
    journey.page("collect")
    journey.wait(lambda: not simulator.bench.moving)
    press_when(journey, page, "Capture")
    assert [region.stage.index for region in open_dataset(tmp_path / "d").regions] == [0]


def test_a_manual_light_shows_its_mark_and_can_be_stopped(open_window, tmp_path, monkeypatch):
    journey = open_window(rig_config(tmp_path, "manual"))
    page = set_up(journey, tmp_path / "d")
    press_when(journey, page, "Lock")
    monkeypatch.setattr(journey.session.rig.simulator.light, "set_percent", lambda _: None)
    journey.click("Capture")
    journey.wait(page.steps.gauge.isVisible)
    assert "25%" in page.steps.advice.text()
    assert page.steps.title.text() == "Dimmer"
    journey.click("Stop")
    journey.settle()
    assert "Nothing was saved" in page.steps.outcome.text()
    assert open_dataset(tmp_path / "d").regions == ()


@pytest.mark.parametrize("config", [None, RigConfig(fb_camera=CameraConfig(driver="simulated"))])
def test_a_dataset_is_reviewed_without_two_cameras_once_its_writer_lets_go(open_window, tmp_path, config):
    fill_dataset(tmp_path / "d", 2, 64)
    journey = open_window(config)
    page = journey.page("collect")
    with DatasetWriter(tmp_path / "d"):
        journey.click("Open…")
        journey.answer_file_dialog(tmp_path / "d")
        journey.wait(lambda: "Another Uncomb" in page.steps.outcome.text())
    journey.click("Open…")
    journey.answer_file_dialog(tmp_path / "d")
    journey.wait(lambda: page.steps.title.text() == "Two cameras are needed")
    journey.press("R")
    assert journey.wait(lambda: page.review.shown).pair.region.number == 2


def test_a_scan_is_stopped_by_its_key_and_resumed_in_a_new_window(open_window, tmp_path):
    config = read_rig_file(rig_file(tmp_path, extra='[stage]\ndriver = "simulated"'))
    journey = open_window(config)
    page = set_up(journey, tmp_path / "d")
    press_when(journey, page, "Lock")
    journey.click("x \N{MINUS SIGN}")
    journey.wait(lambda: "outside the stage's limits" in page.steps.outcome.text())
    journey.type_number(page.panel.goal, 4)
    journey.settle()
    journey.click("Scan")
    journey.wait(lambda: page.sheet.entries)
    journey.press("F10")
    journey.wait(lambda: "stopped" in page.steps.outcome.text())
    assert len(open_dataset(tmp_path / "d").regions) < 4

    # By now the cameras are registered, so the GT shows the way round that the FB does.
    journey.wait(lambda: page.cameras.gt.orientation.mirrored)
    journey.window.quit_now()
    again = open_window(config)
    page = again.page("collect")
    again.click("Resume scan")
    again.page("train")
    again.wait(lambda: "saved" in again.notices())
    assert [region.scan.field for region in open_dataset(tmp_path / "d").regions] == [0, 1, 2, 3]


def test_a_dataset_is_corrected_exported_imported_checked_and_found_among_the_recent(open_window, tmp_path):
    fill_dataset(tmp_path / "d", 3, 64)
    journey = open_window(None)
    page = journey.page("collect")
    journey.click("Open…")
    journey.answer_file_dialog(tmp_path / "d")
    journey.wait(lambda: page.sheet.entries)
    journey.press("R")
    page.review.correction.slide.setText("other")
    journey.click("Correct")
    assert "from validation to test" in page.review.correction.warning.text()
    assert open_dataset(tmp_path / "d").regions[2].sample.slide == "0"
    journey.click("Confirm")
    journey.settle()
    journey.wait(page.menu.export.isEnabled)
    page.menu.export.trigger()
    journey.answer_file_dialog(tmp_path / "plain")
    journey.wait(lambda: "Exported" in page.steps.outcome.text())

    journey.click("New…")
    journey.answer_file_dialog(tmp_path / "e")
    journey.wait(lambda: not page.sheet.entries and page.menu.import_pairs.isEnabled())
    page.menu.import_pairs.trigger()
    form = journey.window.findChild(ImportForm)
    journey.click("Choose…", within=form)
    journey.answer_file_dialog(tmp_path / "plain")
    journey.click("Import", within=form)
    journey.wait(lambda: "added: 3" in page.steps.outcome.text())
    assert [region.sample.slide for region in open_dataset(tmp_path / "e").splits()["test"]] == ["other"]
    (tmp_path / "e/regions/000002/gt_L1.ome.tif").unlink()
    journey.wait(page.menu.check.isEnabled)
    page.menu.check.trigger()
    journey.wait(lambda: "is missing" in page.steps.outcome.text())

    (tmp_path / "d").rename(tmp_path / "moved")
    page.menu.recent.actions()[1].trigger()
    journey.wait(lambda: "does not exist" in page.steps.outcome.text())
    assert not (tmp_path / "d").exists()
