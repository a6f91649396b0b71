import threading

import av
import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_windowing
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton

from tests.app import small_rig
from tests.app.small_clip import frame_records, moving_tissue, write_clip
from uncomb.app.storage.capture_notes import read_notes
from uncomb.app.workflows.review.player import Player


@pytest.fixture
def app(open_window, tmp_path):
    app = open_window(None)
    app.clip = write_clip(tmp_path / "clip", frame_records(moving_tissue(), small_rig.bundle(), "corenet"))
    app.window.open_recording(app.clip)
    app.review = app.wait(lambda: app.window.pages.current)
    shows(app, "Restored by corenet")
    return app


def shows(app, caption):
    app.wait(lambda: [picture.caption for picture in app.review.view.pictures] == [caption])


def shows_raw_frame(app, index):
    view = app.review.view
    app.wait(lambda: view.pictures and np.array_equal(view.pictures[0].image, moving_tissue()[index]))


def test_scrubbing_stepping_playing_and_switching_method(app):
    assert [badge.text for badge in app.review.view.badges] == ["RECORDED · simulated"]
    app.choose(app.review.method, "raw")
    slider = app.review.transport.slider
    QTest.mouseClick(slider, Qt.MouseButton.LeftButton, pos=QPoint(slider.width() * 3 // 5, 5))
    shows_raw_frame(app, 3)
    app.press("Left")
    shows_raw_frame(app, 2)
    app.press("Space")
    shows_raw_frame(app, 5)
    app.press("K")
    shows(app, "Restored by triangular")
    app.choose(app.review.method, "gaussian")
    app.press("U")
    app.wait(lambda: app.review.view.pictures[0].caption.endswith("of 8 frames fused"))


def test_a_distance_is_in_micrometres_at_any_zoom_and_belongs_to_its_frame(app):
    view, ruler = app.review.view, app.review.ruler
    view.viewport.zoom_by(2)
    app.press("M")
    for point in (QPointF(100, 100), QPointF(130, 140)):
        QTest.mouseClick(view, Qt.MouseButton.LeftButton, pos=view.image_to_widget().map(point).toPoint())
    assert float(ruler.reading.text().split()[1]) == pytest.approx(50 * 0.8, abs=0.3)
    assert ruler.reading.text().endswith("µm")
    app.press("Right")
    app.wait(lambda: "Distance" not in ruler.reading.text())
    app.window.open_recording(app.clip)
    app.wait(lambda: "Distance" in ruler.reading.text())
    app.click("Remove")
    app.settle()
    assert read_notes(app.clip).measurements == ()


def test_two_methods_stand_side_by_side_and_share_the_users_contrast(app):
    review = app.review
    app.choose(review.options.beside, "raw")
    app.press("Right")
    app.wait(
        lambda: review.second.view.pictures and review.second.request.index == review.pane.request.index == 1
    )
    assert np.array_equal(review.second.view.pictures[0].image, moving_tissue()[1])
    automatic = [np.ptp(view.pictures[0].levels) for view in (review.view, review.second.view)]
    review.options.contrast.setValue(review.options.contrast.maximum())
    assert [
        3 * np.ptp(view.pictures[0].levels) for view in (review.view, review.second.view)
    ] == pytest.approx(automatic)
    assert review.picture.window == review.view.pictures[0].levels


def test_a_slow_method_says_so_can_be_cancelled_and_blocks_no_other_capture(app, monkeypatch, tmp_path):
    def render(player, index, treatment):
        if treatment.method == "gaussian":
            released.wait(120)
        return quickly(player, index, treatment)

    released, quickly = threading.Event(), Player.render
    monkeypatch.setattr(Player, "render", render)
    try:
        app.choose(app.review.method, "gaussian")
        app.wait(lambda: app.review.view.message[0] == "Working…")
        app.click("Cancel", app.review.view)
        app.wait(lambda: not app.review.view.message[0] and app.review.view.pictures)
        assert app.review.method.value() == "as seen"
        app.choose(app.review.method, "gaussian")
        app.wait(lambda: app.review.view.message[0] == "Working…")
        app.window.open_recording(
            write_clip(tmp_path / "other", frame_records(moving_tissue(), small_rig.bundle()))
        )
        shows(app, "Restored by kriging")
    finally:
        released.set()
    app.settle()
    assert app.review.view.pictures[0].caption == "Restored by kriging"


def test_an_export_is_what_is_shown_and_never_replaces_another(app, tmp_path):
    app.press("Right")
    app.press("K")
    shows(app, "Restored by triangular")
    app.click("Share")
    for _ in range(2):
        app.click("Export frame")
        app.settle()
    files = sorted((tmp_path / "exports").iterdir())
    assert [path.name for path in files] == ["clip-triangular-frame2-2.dcm", "clip-triangular-frame2.dcm"]
    data, shown = pydicom.dcmread(files[0]), app.review.view.pictures[0]
    assert np.array_equal(data.pixel_array, shown.image)
    on_screen = np.clip((shown.image - shown.levels[0]) * 255 / (shown.levels[1] - shown.levels[0]), 0, 255)
    assert np.abs(apply_windowing(data.pixel_array, data) - on_screen).max() < 0.01
    assert "Exported clip-triangular-frame2-2.dcm" in app.notices()


def test_an_mp4_has_the_contrast_of_the_screen(app, tmp_path):
    app.review.options.brightness.setValue(30)
    app.review.options.contrast.setValue(-20)
    app.click("Share")
    app.click("MP4")
    app.click("Export clip")
    app.settle()
    with av.open(tmp_path / "exports" / "clip.mp4") as movie:
        played = next(movie.decode(video=0)).to_ndarray(format="rgb24")[..., 1]
    shown = app.review.view.pictures[0]
    on_screen = np.clip((shown.image - shown.levels[0]) * 255 / (shown.levels[1] - shown.levels[0]), 0, 255)
    assert np.median(np.abs(played - on_screen)) < 3


def test_no_button_is_cut_off_after_an_export(app):
    def is_whole():
        buttons = [each for each in app.review.findChildren(QAbstractButton) if each.isVisible()]
        return all(
            each.visibleRegion().boundingRect().height() >= each.sizeHint().height() for each in buttons
        )

    app.click("Share")
    app.wait(is_whole)
    app.click("Export frame")
    app.settle()
    QTest.qWait(50)
    app.wait(is_whole)


def test_a_damaged_frame_is_told_and_the_rest_still_show(app):
    (app.clip / "frames.bin").write_bytes((app.clip / "frames.bin").read_bytes()[:-9] + b"123456789")
    app.review.transport.slider.setValue(5)
    app.wait(lambda: "Frame 6 of clip is damaged" in app.review.view.message[1])
    assert not app.review.view.pictures
    app.press("Left")
    shows(app, "Restored by corenet")


def test_an_old_fused_clip_says_that_it_is_fused_anew_and_a_best_still_is_of_one_frame(app, tmp_path):
    def badges():
        return [badge.text for badge in app.review.view.badges]

    records = frame_records(moving_tissue(), small_rig.bundle(), fuse=4)
    app.window.open_recording(write_clip(tmp_path / "old", records))
    app.wait(lambda: "Fused anew, by a later method" in badges())
    app.press("S")
    app.wait(lambda: "Best still" in badges())
    assert app.review.picture.restored.provenance.fuse == len(records)
    app.press("Right")
    app.wait(lambda: "Fused anew, by a later method" in badges())
    assert not app.review.options.best_still.isChecked()
