import sys

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox

from tests.app import small_rig
from tests.app.workflows.rig.emulated import emulated, plug_in
from tests.drivers.cameras.helpers import numbered
from uncomb.app.ui.widgets import files
from uncomb.app.workflows.rig import CameraState, RigConfig, last_rig, read_rig_file


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr("uncomb.app.ui.workspaces.rig.page._HONEYCOMB_EVERY_S", 0.2)


def views():
    return small_rig.fb_frame(small_rig.tissue()), small_rig.gt_frame(small_rig.tissue())


def test_from_plugged_in_cameras_to_a_saved_rig_without_editing_a_file(open_window, monkeypatch, tmp_path):
    through_bundle, direct = views()
    plug_in(monkeypatch, tmp_path, {"0815-0000": direct, "0815-0001": through_bundle})
    user = open_window(None)
    page = user.page("rig")
    user.click("Find devices")
    user.wait(lambda: all(preview.view.pictures for preview in page.previews.values()))
    assert "honeycomb is the FB camera" in user.notices()
    assert (page.previews["fb_camera"].view.pictures[0].image == through_bundle).all()

    user.click("GT camera")
    user.wait(page.camera.numbers["exposure_ms"].isVisible)
    user.type_number(page.camera.numbers["exposure_ms"], 4)
    user.choose(page.camera.choices["pixel_format"], "Mono12")
    user.wait(lambda: user.session.rig.gt.info.white_level == 4095)
    assert page.unfinished_work()

    user.click("Save rig")
    user.answer_file_dialog(tmp_path / "lab.toml")
    user.wait(lambda: "Saved lab.toml" in user.notices())
    saved = read_rig_file(last_rig())
    assert (saved.fb_camera.serial, saved.gt_camera.serial) == ("0815-0001", "0815-0000")
    assert (saved.gt_camera.exposure_ms, saved.gt_camera.pixel_format) == (4, "Mono12")
    assert not page.unfinished_work()


def test_quitting_offers_to_save_the_rig(open_window, tmp_path):
    user = open_window(RigConfig(fb_camera=emulated("0815-0000", tmp_path, numbered(1))))
    page = user.page("rig")
    user.wait(page.camera.numbers["exposure_ms"].isVisible)
    user.type_number(page.camera.numbers["exposure_ms"], 4)
    user.settle()
    assert not user.window.close()
    user.click("Save the rig first")
    user.answer_file_dialog(tmp_path / "lab.toml")
    user.wait(user.window.isHidden)
    assert read_rig_file(tmp_path / "lab.toml").fb_camera.exposure_ms == 4


def test_a_report_that_cannot_be_opened_shows_its_path(open_window, monkeypatch, tmp_path):
    monkeypatch.setattr(files.QDesktopServices, "openUrl", lambda _: False)
    user = open_window(None)
    markup = "&lt;" if sys.platform == "win32" else "<b>"  # Windows allows no angle bracket in a name.
    (report := tmp_path / f"{markup}report.html").touch()
    files.open_outside(report)
    assert str(report) in user.window.findChild(QMessageBox).text()
    user.click("Copy the path")
    assert QApplication.clipboard().text() == str(report)


def test_crossed_roles_are_noticed_and_swapped(open_window, tmp_path):
    through_bundle, direct = views()
    fb, gt = (
        emulated("0815-0000", tmp_path / "a", [direct]),
        emulated("0815-0001", tmp_path / "b", [through_bundle]),
    )
    user = open_window(RigConfig(fb_camera=fb, gt_camera=gt))
    page = user.page("rig")
    user.click("Swap the roles")
    user.wait(lambda: page.previews["fb_camera"].pitch_px)
    assert user.session.rig.fb.info.serial == "0815-0001"
    assert not page.swap_button.isVisible()

    user.choose(page.previews["gt_camera"].choice, "none")
    user.wait(lambda: page.previews["gt_camera"].view.message[0] == "No GT camera")


def test_clipping_is_told_in_words(open_window, tmp_path):
    image = np.zeros((256, 256), np.uint8)
    image[:64] = 255
    user = open_window(RigConfig(fb_camera=emulated("0815-0000", tmp_path, [image])))
    view = user.page("rig").previews["fb_camera"].view
    user.wait(lambda: any("25.0% clipped" in badge.text for badge in view.badges))
    assert view.badges[0].text == "SIMULATED"


def test_an_empty_search_is_explained(open_window, monkeypatch, tmp_path):
    plug_in(monkeypatch, tmp_path, {})
    user = open_window(None)
    page = user.page("rig")
    user.click("Find devices")
    user.wait(lambda: "No camera was found" in user.notices())
    assert page.previews["fb_camera"].view.message[0] == "No rig is open"


def test_a_fault_dims_the_preview_and_says_why(open_window, tmp_path):
    user = open_window(RigConfig(fb_camera=emulated("0815-0007", tmp_path, numbered(1))))
    view = user.page("rig").previews["fb_camera"].view
    user.wait(lambda: view.message[0] == f"FB camera {CameraState.MISSING}")
    assert "0815-0007" in view.message[1]


def test_the_controller_form_names_a_mistake_and_applies_the_rest(open_window, tmp_path):
    user = open_window(RigConfig(fb_camera=emulated("0815-0000", tmp_path, numbered(1))))
    form = user.page("rig").light
    for driver in ("serial", "dc2200", "mightex", "coolled"):
        user.choose(form.driver, driver)
    user.click("Connect")
    assert "light.port is missing" in user.notices()

    assert form.fields["port"].focusPolicy() & Qt.FocusPolicy.ClickFocus

    user.choose(form.driver, "manual")
    form.fields["max_percent"].selectAll()
    QTest.keyClicks(form.fields["max_percent"], "40")
    user.click("Apply")
    user.wait(lambda: (rig := user.session.rig) and rig.light.status.max_percent == 40)
    assert "light.port" not in user.notices()


def test_a_refused_setting_can_be_reset_and_the_others_stay(open_window, tmp_path):
    camera = emulated("0815-0000", tmp_path, numbered(1))
    camera = camera.model_copy(update={"pixel_format": "Mono9", "exposure_ms": 4})
    user = open_window(RigConfig(fb_camera=camera))
    form = user.page("rig").camera
    user.wait(form.resets["pixel_format"].isVisible)
    form.resets["pixel_format"].click()
    user.wait(form.choices["pixel_format"].isVisible)
    assert user.session.rig.fb.info.settings.exposure_ms == 4
    assert not any(button.isVisible() for button in form.resets.values())


def test_a_listeners_fault_is_named_while_the_picture_goes_on(open_window, tmp_path):
    user = open_window(RigConfig(fb_camera=emulated("0815-0000", tmp_path, numbered(2))))
    camera = user.session.rig.fb
    camera.listen(lambda _: 1 / 0)
    user.wait(lambda: "ZeroDivisionError" in user.notices())
    frames = camera.status().frames
    user.wait(lambda: camera.status().frames > frames + 3)
    assert "cable" not in user.notices()
