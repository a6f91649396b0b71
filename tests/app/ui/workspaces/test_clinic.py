import logging
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication

from tests.app.small_simulator import small_simulated_rig
from tests.app.stand_in_methods import intercept_frames, invent
from uncomb.app.storage.cases import Case, Patient, list_clips, read_case
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.workflows.live import pace
from uncomb.models.registration import rigid
from uncomb.models.restoration.fusion import Fusion


@pytest.fixture
def app(open_window, monkeypatch):
    app = open_window(small_simulated_rig(monkeypatch))
    app.live = app.page("live")
    shows(app, "Restored by corenet")
    return app


def shows(app, caption):
    app.wait(lambda: [picture.caption for picture in app.live.view.pictures] == [caption])


def badges(view):
    return [badge.text for badge in view.badges]


def saved(app, case=None):
    """The case's clips, once nothing is being written."""
    app.wait(lambda: not app.live.captures.unfinished_work())
    return [open_clip(folder) for folder in list_clips((case or app.session.case).folder)]


def start_case(app, **details):
    app.click("New case…")
    app.wait(app.live.case_form.isVisible)
    for name, text in details.items():
        app.live.case_form.fields[name].setText(text)
    app.click("Start case")
    app.wait(lambda: app.session.case)
    shows(app, "Restored by corenet")


def record_a_moment(app):
    app.press("F8")
    app.wait(lambda: app.session.recording.progress().seconds > 0.5)


def test_quick_snapshots_each_keep_the_picture_shown_and_its_raw_frame(app):
    app.press("Space")
    shown = app.live.shown
    for _ in range(4):
        app.press("F7")
    clips = saved(app)
    assert len(clips) == 4
    assert all(np.array_equal(clip.frame(0), shown.frame.image) for clip in clips)
    assert np.array_equal(clips[0].seen().image, shown.restored.image)
    app.wait(lambda: "Snapshot saved" in badges(app.live.view))


def test_a_frozen_frame_keeps_the_light_that_it_was_taken_in(app):
    app.press("Space")
    app.session.light.set(20).result(60)
    app.press("K")
    shows(app, "Restored by triangular")
    app.press("F7")
    assert saved(app)[0].entries[0].conditions.light_percent == 50


def test_the_last_seconds_of_a_frozen_picture_are_those_that_led_up_to_it(app):
    app.press("Space")
    frozen = app.live.shown.frame
    app.wait(lambda: app.session.rig.fb.newest().id > frozen.id + 5)
    app.press("F9")
    saved(app)
    app.press("Space")
    app.press("F9")
    before, after = saved(app)
    assert before.entries[-1].id == frozen.id
    assert after.entries[-1].id > frozen.id + 4
    assert before.lost == after.lost == 0


def test_review_takes_up_the_rest_of_a_recording_that_was_still_running(app):
    record_a_moment(app)
    review = app.page("review")
    app.wait(lambda: "still running" in review.details.text())
    app.press("F8")
    (clip,) = saved(app)
    app.wait(lambda: review.view.pictures and "still running" not in review.details.text())
    assert review.transport.slider.maximum() == len(clip) - 1


def test_a_recording_runs_across_pages_and_guards_quitting(app):
    record_a_moment(app)
    app.page("review")
    app.wait(lambda: app.window.strip.recording.text().startswith("Recording"))
    app.menu("Quit")
    assert "A recording is running" in app.notices()
    app.press("F8")
    app.press("F9")
    app.press("F7")
    assert {clip.header.kind: clip.fault for clip in saved(app)} == {
        "recording": "",
        "recent": "",
        "snapshot": "",
    }


def test_quitting_anyway_closes_the_clip(app):
    record_a_moment(app)
    app.window.quit_now()
    (folder,) = list_clips(app.session.case.folder)
    assert open_clip(folder).fault == ""


def test_a_pedal_beats_a_shortcut_a_list_and_a_dialog_but_its_letter_can_be_typed(app, open_window):
    app.click("Pedal keys…")
    app.live.pedal_form.buttons["snapshot"].click()
    for key in ("F12", "K"):
        app.press(key)
    assert "K will type and not capture" in app.live.pedal_form.warning.text()
    app.press("K")
    app.click("Details…")
    app.wait(app.live.case_form.isVisible)
    for letter in "okk":
        QTest.keyClick(app.window.windowHandle(), letter)
    assert app.live.case_form.fields["family_name"].text() == "okk"
    assert len(saved(app)) == 1
    app.press("F9")
    assert len(saved(app)) == 2
    app.live.case_form.sex.setFocus()
    assert not app.live.engine.unenhanced
    repeat = QKeyEvent(QKeyEvent.Type.KeyPress, Qt.Key.Key_K, Qt.KeyboardModifier.NoModifier, "k", True)
    QApplication.sendEvent(app.window.windowHandle(), repeat)
    app.live.case_form.sex.showPopup()
    QTest.qWait(250)
    popup = QApplication.activePopupWidget()
    QTest.keyClick(popup.windowHandle(), "k")
    app.live.case_form.sex.hidePopup()
    app.menu("Calibrate…")
    app.wait(app.window.calibration.isActiveWindow)
    app.wait(lambda: not app.live.shown.is_stale())
    QTest.keyClick(app.window.calibration.windowHandle(), "k")
    assert len(saved(app)) == 4
    app.window.quit_now()
    assert open_window(None).window.context.pedals.keys == {"snapshot": "K", "record": "F8", "recent": "F9"}


def test_a_capture_that_fails_says_so(app, tmp_path):
    (tmp_path / "file").write_text("")
    app.session.cases_folder = tmp_path / "file"
    app.press("F7")
    app.press("F8")
    app.wait(lambda: "snapshot was not saved" in app.notices() and "Recording stopped" in app.notices())
    assert app.session.recording is None


def test_a_dead_cameras_last_picture_is_no_snapshot(app):
    app.session.rig.simulator.fb_camera.plugged_in = False
    app.wait(lambda: app.live.shown.is_stale())
    app.press("F7")
    assert "no current picture" in app.notices()
    assert app.session.case is None


def test_nothing_of_one_patient_is_saved_under_the_next(app, private_home, caplog):
    caplog.set_level(logging.INFO)
    start_case(app, family_name="<b>Testé</b>", id="H-0042")
    first, camera = app.session.case, app.session.rig.simulator.fb_camera
    app.press("U")
    app.press("M")
    app.wait(lambda: app.live.mosaic.has_picture)
    # A loaded machine may have no current picture just then, and refuse the snapshot.
    app.wait(lambda: app.press("F7") or saved(app))
    review = app.page("review")
    app.wait(lambda: review.view.pictures)
    app.page("live")
    record_a_moment(app)
    app.press("Space")
    camera.plugged_in = False
    app.wait(lambda: app.session.rig.fb.status().state.is_fault)
    app.click("Close case")

    assert not any(view.pictures for view in (app.live.view, app.live.mosaic.view, review.view))
    assert "Testé" not in app.window.banner.name.text() + review.patient.text()
    app.press("F7")
    app.press("F9")
    assert app.session.case is None
    camera.plugged_in = True
    app.wait(lambda: app.live.shown)
    app.press("F9")
    (later,), earlier = saved(app), saved(app, first)
    assert {clip.header.kind for clip in earlier} == {"snapshot", "recording", "mosaic"}
    assert later.header.started > max(clip.header.started for clip in earlier)
    assert read_case(later.folder.parent).patient.title == ""
    assert read_case(first.folder).patient.id == "H-0042"
    assert "H-0042" not in caplog.text + " ".join(map(str, private_home.rglob("*")))


def test_a_mistaken_detail_is_told_in_the_form(app):
    app.click("New case…")
    app.wait(app.live.case_form.isVisible)
    app.live.case_form.fields["birth_date"].setText("03/04/1970")
    app.click("Start case")
    assert "year first" in app.live.case_form.mistake.text()
    assert app.session.case is None


def test_clinical_mode_has_large_controls_and_no_way_to_the_engineering_pages(app):
    app.press("+")
    app.live.panel.mark_saturation.setChecked(False)
    app.click("Clinical mode")
    assert app.live.view.viewport.zoom == 1
    for key in ("Ctrl+3", "Ctrl+O", "Esc", "F11", "1"):
        app.press(key)
    app.window.show_page("rig")
    assert (app.window.pages.name, app.window.rail.isHidden(), app.live.mode.value()) == (
        "live",
        True,
        "restored",
    )
    for name in ("review", "live"):
        app.page(name)
        size = app.window.minimumSizeHint()
        assert size.width() <= 1366
        assert size.height() <= 768
    buttons = [each for each in app.window.findChildren(QAbstractButton) if each.isVisible()]
    assert min(button.height() for button in buttons) >= 40
    app.click("Darker")
    app.wait(lambda: app.session.light.status.percent == 40)
    for percent in (50, 62.5, 78.1, 97.7, 100):
        app.click("Brighter")
        app.wait(lambda: app.session.light.status.percent == pytest.approx(percent, abs=0.2))  # noqa: B023
    app.wait(lambda: "Too bright" in badges(app.live.view))
    assert app.live.view.pictures[0].marks.any()
    app.session.light.set(50)
    app.session.rig.simulator.adjust_probe(number=1)
    app.wait(lambda: app.live.shown.can_keep_calibration)
    app.click("Keep it")
    app.wait(lambda: app.session.rig.bundle and app.session.rig.bundle.self_calibrated)
    assert QApplication.activeModalWidget() is None
    app.click("Leave clinical")
    app.wait(app.window.rail.isVisible)


def test_a_network_that_invents_is_flagged_and_unenhanced_is_one_press_away(app, monkeypatch):
    assert badges(app.live.view) == ["SIMULATED"]
    intercept_frames(monkeypatch, invent)
    app.session.open(app.session.rig.config)
    app.wait(lambda: "Differs from what was measured: press Unenhanced" in badges(app.live.view))
    app.press("K")
    shows(app, "Restored by triangular")
    assert badges(app.live.view) == ["SIMULATED"]


def test_fusion_counts_its_frames_and_a_frozen_fused_picture_comes_back_from_unenhanced(app):
    app.press("U")
    app.wait(lambda: app.live.shown.result.provenance.frames_contributing > 2)
    app.press("Space")
    fused = app.live.shown
    caption = f"Restored by corenet\n{fused.result.provenance.frames_contributing} of 8 frames fused"
    shows(app, caption)
    app.press("K")
    shows(app, "Restored by triangular")
    app.press("K")
    shows(app, caption)
    assert app.live.shown.restored.image is fused.restored.image


def test_fusion_starts_on_and_drops_out_where_it_lags_unless_the_user_insists(open_window, monkeypatch):
    def is_fused():
        return live.shown and live.shown.fuse > 1

    fuse = Fusion.fuse
    monkeypatch.setattr(Fusion, "fuse", lambda *arguments: time.sleep(0.05) or fuse(*arguments))
    monkeypatch.setattr(pace, "_TRIAL_S", 0.5)
    app = open_window(small_simulated_rig(monkeypatch), as_shipped=True)
    app.live = live = app.page("live")
    assert live.column.fusion.isChecked()
    app.wait(lambda: "cannot keep up" in app.notices())
    assert live.engine.fused_frames == 3
    shows(app, "Restored by corenet")
    assert not live.column.fusion.isChecked()
    assert app.window.preferences.get("live/fuse", True)

    app.press("U")
    app.wait(lambda: is_fused() and live.shown.fusion_load and live.shown.fusion_load.median > 1)
    live._refresh_surroundings()
    assert (live.column.fusion.isChecked(), app.notices()) == (True, "")
    app.press("U")
    app.window.quit_now()
    assert not open_window(None, as_shipped=True).page("live").column.fusion.isChecked()


def test_a_mosaic_grows_tells_of_lost_tracking_and_is_saved_with_its_scale(app):
    pane, simulator = app.live.mosaic, app.session.rig.simulator
    app.press("M")
    app.wait(lambda: pane.has_picture and max(pane.mapper.state.preview.image.shape) > 255)
    app.session.light.off()
    app.wait(lambda: any(text.startswith("Tracking lost") for text in badges(pane.view)))
    assert pane.view.pictures[0].levels[1] > 100
    app.session.light.set(50)
    app.wait(lambda: pane.mapper.state.pieces > 1)
    app.click("Save mosaic")
    pieces = saved(app)
    assert len(pieces) > 1
    with tifffile.TiffFile(pieces[0].folder / "mosaic.tif") as tiff:
        assert np.array_equal(tiff.asarray().squeeze(), pieces[0].frame(0))
        assert 1e4 / tiff.pages[0].resolution[0] == pytest.approx(simulator.um_per_px)
    review = app.page("review")
    app.wait(lambda: [picture.caption for picture in review.view.pictures] == ["Mosaic, restored by corenet"])


def test_the_picture_keeps_moving_while_the_mosaics_kernel_compiles(app, monkeypatch):
    compiling, compiled, kernel = threading.Event(), threading.Event(), rigid._sum_patches

    def compile_slowly(*arguments):
        compiling.set()
        compiled.wait(120)
        return kernel(*arguments)

    monkeypatch.setattr(rigid, "_sum_patches", compile_slowly)
    app.press("M")
    app.wait(compiling.is_set)
    first = app.live.shown.frame.id
    app.wait(lambda: app.live.shown.frame.id > first + 5)
    assert not app.live.mosaic.has_picture
    compiled.set()
    app.wait(lambda: app.live.mosaic.has_picture)


def test_a_mosaic_names_every_method_that_went_into_it(app):
    pane = app.live.mosaic
    app.press("M")
    app.wait(lambda: [picture.caption for picture in pane.view.pictures] == ["Restored by corenet"])
    app.choose(app.live.panel.method, "kriging")
    app.wait(lambda: pane.view.pictures[0].caption == "Restored by corenet and kriging")
    app.click("Save mosaic")
    assert saved(app)[0].entries[0].conditions.view.method == "corenet and kriging"


def test_a_closed_case_is_named_in_review_and_the_open_one_is_left_alone(app):
    app.press("F7")
    (clip,) = saved(app)
    app.click("Close case")
    start_case(app, id="H-2")
    app.window.open_recording(clip.folder)
    review = app.page("review")
    app.click("Case")
    app.click("Name this case…")
    review.case_form.fields["family_name"].setText("Okafor")
    app.click("Save details")
    app.wait(lambda: review.patient.text() == "Okafor")
    assert read_case(clip.folder.parent).patient.family_name == "Okafor"
    assert app.session.case.patient.title == read_case(app.session.case.folder).patient.title == "H-2"


def test_a_long_name_is_shown_whole_in_clinical_mode(app):
    app.window.set_clinical(True)
    app.window.showNormal()
    app.window.resize(1366, 700)
    patient = Patient("Fernández-Villaverde", "María de los Ángeles", "HOSP-1234567890", "1961-02-03")
    app.window.change_case(Case.new(app.session.cases_folder, patient))
    banner = app.window.banner
    app.wait(
        lambda: all(each.width() >= each.sizeHint().width() for each in (banner.name, banner.identifiers))
    )
    assert (banner.name.text(), app.window.width()) == (patient.name, 1366)


def test_filling_a_gap_in_a_saved_mosaic_makes_it_unsaved(app):
    app.press("M")
    pane = app.live.mosaic
    app.wait(lambda: pane.has_picture)
    app.press("M")
    # This waits for the frame that is being added.
    pane.mapper.pictures()
    filled = pane.mapper.state
    with_gap = filled.preview.image.copy()
    with_gap[: len(with_gap) // 2] = 0
    pane.mapper.state = replace(filled, preview=replace(filled.preview, image=with_gap))
    pane.keep()
    app.wait(lambda: not pane.is_unsaved)
    pane.mapper.state = filled
    assert pane.is_unsaved
