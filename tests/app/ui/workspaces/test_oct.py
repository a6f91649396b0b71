import numpy as np
import pytest

from tests.models.oct.phantoms import as_bytes, phantom
from uncomb.app.storage.images import open_file, write_tiff
from uncomb.app.workflows.oct.denoise import VolumeExport
from uncomb.app.workflows.oct.viewer import Volume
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
    (bright, _), (dim, _) = map(Volume(tmp_path / "eye.tif").scan, range(2))
    np.testing.assert_allclose(bright, 4 * dim)
    assert bright.max() > 0.9


def test_a_stopped_export_leaves_no_part_of_a_file(volume, tmp_path):
    export = VolumeExport(Volume(volume), "tv", 1, tmp_path / "out")
    export.stop()
    with pytest.raises(UncombError, match="stopped"):
        export.run()
    assert not list((tmp_path / "out").iterdir())
