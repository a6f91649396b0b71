import cv2
import numpy as np
import pytest

from tests.app.small_rig import bundle, fb_frame, gt_frame, tissue
from uncomb.app.workflows.collect.defocus import Sharpness, find_defocus
from uncomb.models.registration.focus import edge_width_px
from uncomb.models.registration.registrar import Registrar
from uncomb.models.registration.relative_blur import relative_blur_px2


def blurred(scene, sigma_px):
    return cv2.GaussianBlur(scene, (0, 0), sigma_px) if sigma_px else scene


def sparse():
    scene = np.ones_like(tissue(1))
    for x, y in np.random.default_rng(0).integers(60, 200, (7, 2)).tolist():
        cv2.circle(scene, (x, y), 4, 0.3, -1)
    return scene


SCENES = {"dense": lambda: tissue(1), "soft": lambda: blurred(tissue(2), 4), "sparse": sparse}


@pytest.fixture(scope="module")
def measure():
    registrar, pitch_px = Registrar(bundle()), bundle().pitch_px
    placed = registrar.register(fb_frame(tissue(0)), gt_frame(tissue(0)))

    def measure_(scene, fb_pitches=0, gt_pitches=0):
        view = registrar.decomb(fb_frame(blurred(scene, fb_pitches * pitch_px)))
        gt = gt_frame(blurred(scene, gt_pitches * pitch_px))
        edges = (edge_width_px(image, bundle().mask, 2) / pitch_px for image in (view.image, gt))
        return Sharpness(*edges, relative_blur_px2(view, gt, placed) / pitch_px**2)

    return measure_


def verdict(sharpness, signed_off=None, earlier=()):
    return "".join(finding.message for finding in find_defocus(sharpness, signed_off, earlier, ()))


@pytest.mark.parametrize("scene", SCENES)
def test_a_soft_gt_fails_and_a_sharp_one_passes_whatever_the_slide(measure, scene):
    scene, usual = SCENES[scene](), measure(tissue(0))
    assert verdict(measure(scene)) == verdict(measure(scene), usual.relative_blur, [usual]) == ""
    assert "GT camera" in verdict(measure(scene, gt_pitches=0.45))
    assert "input" in verdict(measure(scene, fb_pitches=0.6), usual.relative_blur)


def test_behind_a_soft_bundle_arm_only_the_sign_off_shows_a_soft_gt(measure):
    signed_off = measure(sparse(), fb_pitches=0.5).relative_blur
    assert verdict(measure(tissue(1), 0.5), signed_off) == ""
    assert verdict(measure(tissue(1), 0.5, 0.42)) == ""
    assert "GT camera" in verdict(measure(tissue(1), 0.5, 0.42), signed_off)


@pytest.mark.parametrize("noisy", ["fb", "gt"])
def test_noise_in_either_camera_does_not_pass_for_sharpness(noisy):
    registrar, rng, scene = Registrar(bundle()), np.random.default_rng(0), 0.5 + 0.2 * tissue(1)
    placed = registrar.register(fb_frame(tissue(0)), gt_frame(tissue(0)))

    def measured(**noise):
        fb, gt, again = (
            np.clip(scene + rng.normal(0, noise.get(camera, 0), scene.shape), 0, 1).astype(np.float32)
            for camera in ("fb", "gt", "gt")
        )
        blur_px2 = relative_blur_px2(registrar.decomb(fb_frame(fb)), gt_frame(gt), placed, gt_frame(again))
        return blur_px2 / bundle().pitch_px ** 2

    assert measured(**{noisy: 0.06}) == pytest.approx(measured(), abs=0.05)
