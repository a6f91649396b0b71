import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_windowing
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton

from tests.app import small_rig
from tests.app.small_clip import frame_records, moving_tissue, write_clip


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
    shows(app, "Restored by kriging")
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


def test_an_export_is_what_is_shown_and_never_replaces_another(app, tmp_path):
    app.press("Right")
    app.press("K")
    shows(app, "Restored by kriging")
    for _ in range(2):
        app.click("Export frame")
        app.settle()
    files = sorted((tmp_path / "exports").iterdir())
    assert [path.name for path in files] == ["clip-kriging-frame2-2.dcm", "clip-kriging-frame2.dcm"]
    data, shown = pydicom.dcmread(files[0]), app.review.view.pictures[0]
    assert np.array_equal(data.pixel_array, shown.image)
    on_screen = np.clip((shown.image - shown.levels[0]) * 255 / (shown.levels[1] - shown.levels[0]), 0, 255)
    assert np.abs(apply_windowing(data.pixel_array, data) - on_screen).max() < 0.01
    assert "Exported clip-kriging-frame2-2.dcm" in app.notices()


def test_no_button_is_cut_off_after_an_export(app):
    def is_whole():
        buttons = [each for each in app.review.findChildren(QAbstractButton) if each.isVisible()]
        return all(
            each.visibleRegion().boundingRect().height() >= each.sizeHint().height() for each in buttons
        )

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
