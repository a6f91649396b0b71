import numpy as np
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from tests.app import small_rig
from tests.app.small_simulator import small_simulated_rig, write_recording
from tests.app.workflows.rig.emulated import emulated
from tests.waiting import wait_until
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.rig import RigConfig, write_rig_file
from uncomb.models import Bundle


@pytest.fixture
def app(open_window, monkeypatch):
    app = open_window(small_simulated_rig(monkeypatch))
    app.live = app.page("live")
    says(app, "SIMULATED", "Restored by corenet")
    return app


def says(app, *texts):
    """Waits until exactly this is written on the picture."""
    view = app.live.view
    app.wait(lambda: (*(b.text for b in view.badges), *(p.caption for p in view.pictures)) == texts)


def open_folder(app, folder):
    app.menu("Open folder of frames…")
    app.answer_file_dialog(folder)
    app.settle()


def calibration_says(app, text):
    app.settle()
    assert text in app.window.calibration.result_state.text()


def test_it_opens_to_restored_video_and_keys_change_the_view(app):
    assert app.live.view.um_per_px == app.session.rig.simulator.um_per_px
    app.wait(lambda: app.live.panel.rate.text.isdigit() and app.live.panel.latency.text.isdigit())
    app.press("1")
    says(app, "SIMULATED", "Raw")
    assert app.live.view.pictures[0].image is app.live.shown.frame.image
    app.press("2")
    says(app, "SIMULATED", "Raw", "Restored by corenet")
    app.press("+")
    assert app.live.view.viewport.zoom > 1
    app.press("0")
    assert app.live.view.viewport.zoom == 1


def test_pictures_are_painted_as_they_come_and_a_stall_leaves_no_backlog(app, monkeypatch):
    live, paints = app.live, []
    live.timer.setInterval(3_600_000)
    shown = live.shown
    app.wait(lambda: live.shown is not shown)
    for _ in range(5):
        last = live.engine.newest()
        wait_until(lambda last=last: live.engine.newest() is not last)
    live.engine.pause()
    monkeypatch.setattr(live, "refresh", lambda: paints.append(1))
    QApplication.sendPostedEvents(live, QEvent.Type.MetaCall)
    assert len(paints) == 1


def test_a_frozen_frame_can_be_compared_across_methods(app):
    frame = app.live.shown.frame
    app.live.freeze.click()
    app.choose(app.live.panel.method, "kriging")
    says(app, "FROZEN · simulated", "Restored by kriging")
    assert app.live.shown.frame is frame
    app.press("Space")
    says(app, "SIMULATED", "Restored by kriging")
    app.wait(lambda: app.live.shown.frame.id > frame.id)


def test_a_dead_camera_never_reads_as_live(app):
    camera = app.session.rig.simulator.fb_camera
    camera.plugged_in = False
    app.wait(lambda: app.live.view.message[0] == "FB camera not connected")
    says(app, "NOT CURRENT · simulated", "Restored by corenet")
    app.wait(lambda: "not connected" in app.window.strip.fb.text())
    camera.plugged_in = True
    says(app, "SIMULATED", "Restored by corenet")
    assert app.live.view.message == ("", "")


def test_light_and_exposure_reach_the_devices_and_saturation_is_marked(app):
    controls, rig = app.live.panel.light, app.session.rig
    app.type_number(controls.level, 90)
    app.type_number(controls.exposure, 15)
    app.settle()
    assert (rig.light.status.percent, rig.fb.info.settings.exposure_ms) == (90, 15)
    says(app, "SIMULATED", "Too bright", "Restored by corenet")
    assert np.array_equal(app.live.view.pictures[0].marks > 0, app.live.shown.frame.image == 255)
    app.click("Mark saturation")
    assert app.live.view.pictures[0].marks is None
    app.click("Light off")
    says(app, "SIMULATED", "The light is off", "Restored by corenet")


def test_dragged_levels_replace_automatic_ones(app):
    app.live.panel.histogram.levels = 0.2, 0.4
    app.live.panel.histogram.dragged.emit(0.2, 0.4)
    assert app.live.view.pictures[0].levels == pytest.approx((51, 102))
    app.click("Automatic")
    assert app.live.view.pictures[0].levels[1] > 110


def test_a_bad_model_file_falls_back_visibly(app, tmp_path):
    (tmp_path / "mine.safetensors").write_text("no model")
    app.choose(app.live.panel.method, "?")
    app.answer_file_dialog(tmp_path / "mine.safetensors")
    says(app, "SIMULATED", "Fell back to kriging", "Restored by kriging")
    app.wait(lambda: "mine.safetensors failed" in app.notices())


def test_the_specimen_can_be_a_target_or_the_users_images(app, tmp_path):
    simulator = app.session.rig.simulator
    app.choose(app.live.panel.specimen, "usaf")
    app.settle()
    assert simulator.region.slide == "usaf"
    write_tiff(tmp_path / "kidney.tif", (255 * small_rig.tissue()).astype(np.uint8))
    app.choose(app.live.panel.specimen, "folder")
    app.answer_file_dialog(tmp_path)
    app.settle()
    assert simulator.region.slide == "kidney"


def test_a_new_probe_calibrates_itself_until_the_guided_calibration_takes_over(app, tmp_path):
    rig = app.session.rig
    rig.simulator.adjust_probe(number=1)
    says(app, "SIMULATED", "Restored by corenet, self-calibrated")
    app.click("Calibrate…")
    dialog = app.window.calibration
    for step in ("Take the dark", "Switch the light on", "Take the flat"):
        app.click(step, dialog)
    calibration_says(app, "Calibrated")
    assert rig.bundle is dialog.bundle
    app.click("Save a copy…")
    app.answer_file_dialog(tmp_path / "probe")
    app.settle()
    assert Bundle.load(tmp_path / "probe.npz").fingerprint == rig.bundle.fingerprint
    app.click("Close", dialog)
    assert rig.simulator.bench.sample_in
    says(app, "SIMULATED", "Restored by corenet")
    app.wait(lambda: not app.notices())


def test_a_refused_calibration_names_its_cause_and_keeps_the_old_one(app, tmp_path):
    rig, before = app.session.rig, app.session.rig.bundle
    app.menu("Calibrate…")
    dialog = app.window.calibration
    app.type_number(dialog.light.exposure, 60)
    app.settle()
    app.click("Take the flat")
    calibration_says(app, "saturated")

    app.click("Take the dark")
    app.click("Switch the light on", dialog)
    app.type_number(dialog.light.exposure, 10)
    app.settle()
    app.click("Take the flat")
    calibration_says(app, "take the dark again")

    Bundle.from_flat(small_rig.fb_frame(small_rig.EMPTY, probe=7)).save(tmp_path / "other.npz")
    app.click("Load saved…")
    app.answer_file_dialog(tmp_path / "other.npz")
    calibration_says(app, "does not fit")
    assert rig.bundle is before


def test_a_recording_without_a_named_flat_asks_for_it_and_leaves_it_out(app, tmp_path):
    frames = write_recording(tmp_path, flat="background.tif")
    open_folder(app, tmp_path)
    says(app, "REPLAY", "Restored by corenet, self-calibrated")
    app.click("Choose the flat…")
    app.answer_file_dialog(tmp_path / "background.tif")
    says(app, "REPLAY", "Restored by corenet")
    assert app.live.view.um_per_px is None
    with app.session.rig.fb.subscribe() as played:
        assert {played.get(60).image.tobytes() for _ in range(8)} == {frame.tobytes() for frame in frames}


def test_a_recordings_wrong_flat_can_be_replaced_from_a_file(app, tmp_path):
    write_recording(tmp_path / "clip", flat_probe=1)
    write_tiff(tmp_path / "right.tif", small_rig.fb_frame(small_rig.EMPTY))
    open_folder(app, tmp_path / "clip")
    says(app, "REPLAY", "Restored by corenet, self-calibrated")
    app.click("Calibrate…")
    app.window.calibration.flat_file.click()
    app.answer_file_dialog(tmp_path / "right.tif")
    says(app, "REPLAY", "Restored by corenet")


def test_a_real_camera_with_a_manual_light_keeps_its_calibration(open_window, tmp_path):
    flat = small_rig.fb_frame(small_rig.EMPTY)
    camera = emulated("0815-0000", tmp_path / "frames", [flat], region=(0, 0, 256, 256), frame_rate_hz=30)
    write_rig_file(tmp_path / "lab.toml", RigConfig(fb_camera=camera))
    app = open_window(None)
    app.live = app.page("live")
    app.menu("Open rig file…")
    app.answer_file_dialog(tmp_path / "lab.toml")
    says(app, "SIMULATED", "Restored by corenet, self-calibrated")
    app.click("Calibrate…")
    app.click("Take the dark")
    app.settle()
    assert "not dark" in app.window.calibration.dark_state.text()
    app.click("Take the flat")
    calibration_says(app, "Calibrated")
    app.menu("Use the last rig")
    app.settle()
    says(app, "SIMULATED", "Restored by corenet")
    app.click("Light off")
    assert "by hand" in app.notices()


def test_real_tissue_plays_restored(shared_data, app):
    open_folder(app, shared_data / "bundle" / "tissue_paper")
    says(app, "REPLAY", "Restored by corenet")
    assert app.live.view.pictures[0].image.shape == (960, 1280)
