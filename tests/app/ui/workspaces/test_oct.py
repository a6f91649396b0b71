import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from tests.app.storage.scanner_files import write_vol
from tests.models.oct.phantoms import as_bytes, phantom, speckled
from uncomb.app.storage.images import open_file, write_tiff
from uncomb.app.workflows.oct.denoise import DenoiseSettings, VolumeExport
from uncomb.app.workflows.oct.open_scans import OpenScans
from uncomb.models.errors import UncombError
from uncomb.models.oct.networks.resnet import Classifier
from uncomb.models.oct.protocol import corrupt
from uncomb.models.runtime.model_file import ModelFile

PAGES = [as_bytes(corrupt(phantom(seed=seed), np.random.default_rng(seed))) for seed in range(3)]


@pytest.fixture
def volume(tmp_path):
    write_tiff(tmp_path / "scans" / "eye.tif", PAGES)
    return tmp_path / "scans" / "eye.tif"


def captions(page):
    return [picture.caption for picture in page.view.pictures]


def test_open_scroll_compare_and_export(open_window, volume, tmp_path):
    journey = open_window(None)
    page = journey.page("oct")
    journey.click("Open scan or volume…")
    journey.answer_file_dialog(volume)
    journey.wait(lambda: captions(page) == ["Original", "Fast network"])
    assert not page.panel.classes.isVisible()

    journey.press("Right")
    journey.wait(lambda: page.shown.name == "eye.tif, page 2")
    np.testing.assert_array_equal(as_bytes(page.view.pictures[0].image), PAGES[1])
    journey.choose(page.panel.reference, "tv")
    journey.type_number(page.panel.strength, 2)
    journey.wait(lambda: page.shown.request.strength == 2)
    assert captions(page) == ["Total variation", "Fast network"]
    journey.click("Removed")
    assert captions(page)[0].startswith("Removed by Fast network")

    (tmp_path / "out").mkdir()
    for notice in ("Exported 3 scans", "left as they are"):
        journey.click("Export all…")
        journey.answer_file_dialog(tmp_path / "out")
        journey.wait(lambda notice=notice: notice in journey.notices())
    exported = list(open_file(tmp_path / "out" / "eye.tif"))
    np.testing.assert_array_equal(exported[1], as_bytes(page.shown.denoised))


def test_a_volume_is_measured_in_micrometres_and_seen_from_the_front(open_window, tmp_path):
    scans = np.stack([speckled(phantom(), seed) for seed in range(4)])
    scans[2, 40:50, 100:110] = 1
    journey = open_window(None)
    page = journey.page("oct")
    page.open(write_vol(tmp_path / "eye.vol", scans))
    journey.wait(page.en_face.isVisible)
    transform = page.view.image_to_widget()
    assert transform.m22() / transform.m11() == pytest.approx(3.9 / 11.4)

    journey.press("C")
    for point in (QPointF(64, 10), QPointF(64, 90), QPointF(10, 50), QPointF(110, 50)):
        place = page.view.image_to_widget().map(point).toPoint()
        QTest.mouseClick(page.view, Qt.MouseButton.LeftButton, pos=place)
    lengths = [float(text.removesuffix(" µm").replace(",", "")) for text in page.instruments.marker.lengths()]
    assert lengths == pytest.approx([80 * 3.9, 100 * 11.4], abs=6)

    journey.type_number(page.en_face.middle, 47)
    slab = page.en_face.view.pictures[0].image
    row, column = np.unravel_index(slab.argmax(), slab.shape)
    assert (row, 100 <= column < 110) == (2, True)
    page.en_face.view.clicked.emit(column, row)
    journey.wait(lambda: page.shown.name == "eye.vol, page 3")
    assert (page.shown.neighbours_used, page.instruments.marker.lengths()) == (3, [])
    journey.type_number(page.white, 60)
    assert page.view.pictures[0].levels == (0, 0.6)

    journey.choose(page.panel.format, "dicom")
    journey.click("Export all…")
    journey.answer_file_dialog(tmp_path)
    journey.wait(lambda: "Exported 4 scans" in journey.notices())
    np.testing.assert_array_equal(
        list(open_file(tmp_path / "eye.dcm"))[2], np.rint(65535 * page.shown.denoised)
    )


def test_a_damaged_scan_never_leaves_the_last_picture_up(open_window, volume):
    write_tiff(volume.with_name("nan.tif"), np.full((8, 8), np.nan, np.float32))
    journey = open_window(None)
    page = journey.page("oct")
    page.open(volume.parent)
    journey.wait(lambda: page.shown)
    page.slider.setValue(3)
    journey.wait(lambda: "NaN" in page.view.message[1])
    assert not page.view.pictures
    journey.click("Previous")
    journey.wait(lambda: page.view.pictures and not page.view.message[0])


def test_class_scores_come_with_a_trained_classifier(open_window, volume, tmp_path):
    tensors = {name: tensor.numpy() for name, tensor in Classifier(4).state_dict().items()}
    tensors["head.bias"][1] = 50
    ModelFile("oct-classifier", tensors).save(tmp_path / "classifier.safetensors")
    journey = open_window(None)
    journey.window.preferences.set("oct/model", str(tmp_path / "classifier.safetensors"))
    page = journey.page("oct")
    page.open(volume)
    journey.wait(page.panel.classes.isVisible)
    assert page.shown.class_scores["DME"] == pytest.approx((1, 1))
    journey.click("Hide class scores")
    journey.wait(lambda: not page.panel.classes.isVisible())


def test_the_pages_of_a_stack_share_one_scale(tmp_path):
    write_tiff(tmp_path / "eye.tif", [PAGES[0].astype(np.uint16) * gain for gain in (16, 4)])
    (bright, _), (dim, _) = map(OpenScans(tmp_path / "eye.tif").scan, range(2))
    np.testing.assert_allclose(bright, 4 * dim)
    assert bright.max() > 0.9


def test_a_stopped_export_leaves_no_part_of_a_file(volume, tmp_path):
    export = VolumeExport(OpenScans(volume), "tv", DenoiseSettings(), tmp_path / "out")
    export.stop()
    with pytest.raises(UncombError, match="stopped"):
        export.run()
    assert not list((tmp_path / "out").iterdir())
