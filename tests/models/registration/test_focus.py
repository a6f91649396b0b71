import numpy as np
import pytest

from uncomb.models.optics.sensor import Sensor
from uncomb.models.registration.focus import core_contrast, edge_width_px


@pytest.mark.parametrize("specimen", ["usaf", "tissue"])
def test_edge_width_rises_with_blur_in_both_views_whatever_the_light(maker, registrar, specimen):
    scene, pose = maker.scene(specimen), maker.pose()
    direct = [edge_width_px(maker.gt(scene, pose, blur_px=blur)) for blur in (0.5, 1, 2, 4, 8)]
    through = [registrar.decomb(maker.fb(scene, blur_px=blur)).edge_width_px for blur in (0.5, 2, 4, 8)]
    assert (np.diff(direct) > 0).all()
    assert (np.diff(through) > 0).all()
    assert edge_width_px(maker.gt(scene, pose, light=0.15, blur_px=2)) == pytest.approx(direct[2], rel=0.1)


@pytest.mark.parametrize("light", [0, 0.05, 0.1, 0.2, 1])
def test_an_empty_field_has_no_edges(maker, registrar, light):
    empty = np.ones((960, 960), np.float32)
    assert edge_width_px(maker.gt(empty, maker.pose(), light)) is None
    assert registrar.decomb(maker.fb(empty, light)).edge_width_px is None


def test_core_contrast_follows_the_camera_and_not_the_scene(maker):
    def contrast(scene, defocus_px):
        light = maker.fibre.collect(np.ascontiguousarray(scene[240:720, 240:720]))
        return core_contrast(
            Sensor().expose(maker.fibre.render(light, defocus_px=defocus_px), 0.6, maker.rng)
        )

    target = maker.scene("usaf")
    sharp, soft, softer, gone = (contrast(target, defocus) for defocus in (0, 0.5, 1, 4))
    assert sharp > soft > softer > gone == 0
    assert contrast(np.ones_like(target), 0) == pytest.approx(sharp, rel=0.1)
    assert core_contrast(np.zeros((300, 300), np.uint8)) == 0


@pytest.mark.parametrize("rows", range(13, 19))
def test_a_sliver_is_measured_or_passed_over(rows):
    noise = np.random.default_rng(0).random((rows, 900), np.float32)
    assert edge_width_px(noise) is None
