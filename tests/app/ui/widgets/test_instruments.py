import csv
from types import SimpleNamespace

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.instruments import Instruments, tray
from uncomb.app.ui.widgets.picture import Picture, PictureLayer


@pytest.fixture
def view(qtbot):
    view = ImageView()
    qtbot.addWidget(view)
    view.resize(600, 560)
    view.tools = Instruments(view, SimpleNamespace(jobs=SimpleNamespace(run=lambda work: work())))
    view.show()
    return view


def at(view, x, y):
    return view.image_to_widget().map(QPointF(x, y)).toPoint()


def click(view, *points):
    for point in points:
        QTest.mouseClick(view, Qt.MouseButton.LeftButton, pos=at(view, *point))


def saved(view, monkeypatch, path):
    monkeypatch.setattr(tray, "ask_new_file", lambda *asked: asked[-1](path))
    view.tools.save.click()
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def band(rows):
    image = np.full((40, 60), 1000, np.uint16)
    image[15 : 15 + rows] = 3000
    return Picture(image, (0, 50), "Raw")


def test_a_profile_follows_the_video_in_micrometres_and_stops_with_it(view, qtbot, monkeypatch, tmp_path):
    view.show_scale_bar(11, down_um=4)
    view.show_pictures(band(5), band(5))
    view.tools.button.click()
    click(view, (29.5, 3), (29.5, 36))  # On the divider.
    assert "Raw: FWHM 20 µm" in view.tools.figures.text()
    view.show_pictures(band(8))
    qtbot.waitUntil(lambda: "FWHM 32 µm" in view.tools.figures.text())
    rows = saved(view, monkeypatch, tmp_path / "line.csv")
    assert float(rows[0]["Raw, FWHM (µm)"]) == pytest.approx(32)
    assert float(rows[-1]["distance (µm)"]) == pytest.approx(33 * 4, abs=1)
    assert max(float(row["Raw"]) for row in rows) == pytest.approx(3000)
    view.show_message("No new picture")
    qtbot.waitUntil(lambda: "FWHM" not in view.tools.figures.text())
    assert not view.tools.save.isEnabled()


def test_the_cursor_and_a_region_read_the_values_behind_the_picture(view, qtbot, monkeypatch, tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (40, 60, 3)).astype(np.uint16)
    view.show_pictures(Picture(np.zeros((40, 60), np.uint8), measured=lambda: [PictureLayer("GT", values)]))
    view.tools.button.click()
    view.tools.tool.buttons["region"].click()
    click(view, (30, 20), (11, 5))
    red, _, blue = saved(view, monkeypatch, tmp_path / "region.csv")
    assert (red["picture"], red["pixels"]) == ("GT, red", str(20 * 16))
    assert float(blue["mean"]) == pytest.approx(values[5:21, 11:31, 2].mean())
    assert float(blue["sd"]) == pytest.approx(values[5:21, 11:31, 2].std(ddof=1))
    QTest.mouseMove(view, at(view, 7, 33))
    qtbot.waitUntil(lambda: view.tools.pixel.text().startswith("x 7, y 33"))
    assert view.tools.pixel.text().endswith("GT {}, {}, {}".format(*values[33, 7]))
    view.show_pictures(Picture(values[:9, :9]))
    view.tools.refresh()
    assert not view.tools.reading.rows


def test_clinical_mode_leaves_only_the_ruler_and_nothing_is_read(view):
    asked = []
    view.tools.button.click()
    view.set_clinical(True)
    view.show_pictures(Picture(band(5).image, measured=lambda: asked.append(True) or []))
    click(view, (0, 0), (30, 39))
    assert (view.tools.marker.points, view.tools.button.isVisible()) == ((), False)
    view.tools.use_as_ruler(True)
    click(view, (10, 5), (40, 5))
    assert (view.tools.marker.lengths(), asked, view.contentsRect()) == (["30.0 px"], [], view.rect())
