import cv2
import numpy as np
import pytest

from tests.app import small_rig
from uncomb.models import load_restorer
from uncomb.models.restoration.agreement import TOLERANCE, Agreement


def restore(method, scene, level):
    return load_restorer(method, small_rig.bundle(), "cpu")(small_rig.fb_frame(scene, level, seed=3))


def discrepancy(restored, linear):
    bundle = small_rig.bundle()
    return Agreement(bundle.mask, bundle.pitch_px).discrepancy(restored, linear, 255)


@pytest.mark.parametrize("level", [0, 0.04, 0.55, 1.2])
@pytest.mark.parametrize("scene", [small_rig.EMPTY, small_rig.tissue()])
def test_an_honest_network_agrees_at_any_light(scene, level):
    assert discrepancy(restore("corenet", scene, level), restore("kriging", scene, level)) < TOLERANCE / 2


def test_another_cameras_brightness_is_no_disagreement():
    linear = restore("kriging", small_rig.tissue(), 0.55)
    assert discrepancy(cv2.convertScaleAbs(linear, alpha=2, beta=10), linear) < TOLERANCE / 2


@pytest.mark.parametrize(
    "invent",
    [
        lambda image: cv2.circle(image, (128, 128), 9, 0 if image[128, 128] > 70 else 255, -1),
        lambda image: np.roll(image, 6, axis=1),
        lambda image: 255 - image,
        lambda image: np.full_like(image, 90),
        lambda image: np.full_like(image, 255),
    ],
    ids=["spot", "shift", "negative", "blank", "white"],
)
def test_what_the_cores_did_not_see_is_caught(invent):
    linear = restore("kriging", small_rig.tissue(), 0.55)
    assert discrepancy(invent(linear.copy()), linear) > TOLERANCE
