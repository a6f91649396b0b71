import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QPointF, QRect, Qt
from PySide6.QtGui import QColor, QImage, QWheelEvent
from PySide6.QtTest import QTest

from uncomb.app.storage.scale_bar import scale_bar
from uncomb.app.ui import theme
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture, to_screen

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def view(qtbot):
    view = ImageView()
    qtbot.addWidget(view)
    view.resize(400, 300)
    return view


def pixels(view, density=1):
    image = QImage(view.size() * density, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(density)
    view.render(image)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., 2::-1]


def even(value):
    return Picture(np.full((60, 80), value, np.uint8))


def drag(view, start, end):
    QTest.mousePress(view, LEFT, pos=QPoint(*start))
    QTest.mouseMove(view, QPoint(*end))
    QTest.mouseRelease(view, LEFT, pos=QPoint(*end))


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_levels_clip_and_never_wrap(dtype):
    image = np.array([[0, 1000, 1400, 3000, 4095]], dtype)
    assert to_screen(image, (1000, 3000), (5, 1), None)[0, :, 0].tolist() == [0, 0, 51, 255, 255]


def test_shrinking_averages_so_that_fine_dots_give_no_moire():
    dots = np.zeros((900, 900), np.uint8)
    dots[::3, ::3] = 255
    shrunk = to_screen(dots, (0, 255), (110, 110), None)[..., 0]
    assert shrunk.mean() == pytest.approx(255 / 9, abs=1)
    assert shrunk.std() < 6


@pytest.mark.parametrize("side", [250, 170, 60])
def test_a_smooth_picture_looks_the_same_when_it_is_shrunk_cheaply(side):
    y, x = np.indices((300, 300))
    waves = np.uint8(128 + 100 * np.sin(x / 3) * np.sin(y / 4))
    averaged, cheap = (to_screen(waves, (0, 255), (side, side), None, smooth) for smooth in (False, True))
    assert np.abs(averaged.astype(int) - cheap).max() <= 4


def test_colours_keep_their_order_and_one_saturated_pixel_survives_shrinking(view):
    marks = np.zeros((1200, 1600), np.uint8)
    marks[600, 800] = 255
    view.show_pictures(Picture(np.full((1200, 1600, 3), (200, 100, 50), np.uint8), marks=marks))
    screen = pixels(view)
    assert screen[100, 100].tolist() == [200, 100, 50]
    assert screen[150, 200].tolist() == list(QColor(theme.SATURATED).getRgb()[:3])


@pytest.mark.parametrize(("zoom", "density"), [(1, 1), (1, 2), (2.7, 1), (9, 2)])
def test_overlays_and_clicks_land_on_the_pixel(view, zoom, density):
    image = np.zeros((150, 200), np.uint8)
    image[70, 108] = 255
    view.show_pictures(Picture(image))
    view.viewport.move(zoom, QPointF(0.52, 0.48))
    light = pixels(view, density)[..., 0].astype(float)
    y, x = ((np.average(axis, weights=light) + 0.5) / density for axis in np.indices(light.shape))
    assert view.image_to_widget().map(QPointF(108, 70)).toTuple() == pytest.approx((x, y), abs=0.6)
    clicks = []
    view.clicked.connect(lambda *place: clicks.append(place))
    QTest.mouseClick(view, LEFT, pos=QPoint(round(x), round(y)))
    assert clicks == [pytest.approx((108, 70), abs=0.5)]


def test_the_divider_can_be_dragged(view):
    view.show_pictures(even(50), even(200))
    assert pixels(view)[40, [100, 250, 350], 0].tolist() == [50, 200, 200]
    drag(view, (200, 60), (300, 60))
    assert pixels(view)[40, [100, 250, 350], 0].tolist() == [50, 50, 200]


def test_the_wheel_zooms_about_the_pointer_and_linked_views_follow(view, qtbot):
    other = ImageView(view.viewport)
    qtbot.addWidget(other)
    other.resize(view.size())
    for each in (view, other):
        each.show_pictures(even(9))
    pointer = QPointF(250, 110)
    under = view.image_to_widget().inverted()[0].map(pointer)
    keys, phase = Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    view.wheelEvent(QWheelEvent(pointer, pointer, QPoint(), QPoint(0, 720), LEFT, keys, phase, False))
    assert view.viewport.zoom > 3
    assert view.image_to_widget().map(under).toTuple() == pytest.approx(pointer.toTuple())
    drag(view, (100, 100), (130, 120))
    assert other.image_to_widget().map(under).toTuple() == pytest.approx((280, 130))
    QTest.mouseDClick(other, LEFT)
    assert view.viewport.zoom == 1


def test_the_view_fits_the_bundle_and_zooms_out_to_the_sensor(view):
    rows, columns = np.indices((600, 800))
    field = np.hypot(columns - 550, rows - 200) < 100
    view.show_pictures(Picture(field * np.uint8(255), field=field))
    lit = np.argwhere(pixels(view)[..., 0] > 127)
    assert lit.mean(axis=0) == pytest.approx((149.5, 199.5), abs=1)
    assert 280 < np.ptp(lit[:, 0]) < 298
    fitted = view.image_to_widget()
    view.show_pictures(Picture(field * np.uint8(255), field=np.roll(field, 1, axis=0)))
    assert view.image_to_widget() == fitted, "an outline that is being refined must not shake the picture"
    view.viewport.zoom_by(0.01)
    assert view.rect().contains(view.image_to_widget().mapRect(QRect(1, 1, 797, 597)))
    view.show_pictures(Picture(np.zeros((60, 80), np.uint8), field=field))
    assert view.image_to_widget().m11() == 5


def test_a_message_dims_the_picture(view):
    view.show_pictures(even(240))
    view.show_message("No new picture")
    assert pixels(view)[20, 200, 0] < 100


@given(st.floats(0.01, 200), st.none() | st.floats(0.05, 50))
def test_the_scale_bar_is_as_long_as_it_says(screen_per_px, um_per_px):
    length, text = scale_bar(screen_per_px, um_per_px)
    number, unit = text.split()
    assert (unit == "px") == (um_per_px is None)
    image_px = float(number) * (1000 if unit == "mm" else 1) / (um_per_px or 1)
    assert length == pytest.approx(image_px * screen_per_px)
    assert 51 < length < 131
