from dataclasses import replace

import cv2
import numpy as np
import pytest

from uncomb.app.bench.misaligned_pairs import SPECIMENS, PairMaker
from uncomb.app.storage.images import read_image
from uncomb.models import Bundle
from uncomb.models.errors import FrameMismatchError
from uncomb.models.optics.fibre import FibreSpec
from uncomb.models.registration import registrar as registrar_module
from uncomb.models.registration.filters import blur
from uncomb.models.registration.geometry import centre_of, similarity, worst_gap_px
from uncomb.models.registration.refusal import CannotMeasureError, Reason
from uncomb.models.registration.registrar import Registrar


def error_px(found, pose):
    return worst_gap_px(found.matrix, pose.gt_to_fb, found.rim)


@pytest.mark.parametrize("specimen", SPECIMENS)
def test_locks_from_cold_on_random_misalignments(maker, registrar, specimen):
    maker.rng = np.random.default_rng(SPECIMENS.index(specimen))
    scene = maker.scene(specimen)
    fb = maker.fb(scene)
    for _ in range(3):
        pose = maker.random_pose()
        assert error_px(registrar.register(fb, maker.gt(scene, pose)), pose) < 0.1


@pytest.mark.parametrize(("degrees", "scale", "mirrored"), [(90, 0.5, True), (180, 2, False), (270, 2, True)])
def test_locks_at_the_ends_of_the_range_where_the_target_resembles_itself(
    maker, registrar, degrees, scale, mirrored
):
    scene, pose = maker.scene("usaf"), maker.pose((20, -30), degrees, scale, mirrored)
    found = registrar.register(maker.fb(scene), maker.gt(scene, pose))
    assert error_px(found, pose) < 0.1
    assert found.mirrored == mirrored
    assert found.misalignment(scale).quarter_turns == degrees // 90


@pytest.mark.parametrize("specimen", ["usaf", "usaf-negative"])
def test_a_small_overlap_beats_the_look_alike_that_fills_the_field(maker, registrar, specimen):
    scene, pose = maker.scene(specimen), maker.pose((40, -10), 96, 0.5, True, (360, 480))
    assert error_px(registrar.register(maker.fb(scene), maker.gt(scene, pose)), pose) < 0.2


def test_a_nominal_scale_moves_the_range(maker):
    scene, pose = maker.scene("tissue"), maker.pose((5, 9), 2, 0.3, gt_shape=(1400, 1500))
    found = Registrar(maker.bundle, nominal_scale=0.3).register(maker.fb(scene), maker.gt(scene, pose))
    assert error_px(found, pose) < 0.1


def test_tracking_follows_a_small_move_without_a_search(maker, registrar, monkeypatch):
    scene = maker.scene("usaf")
    previous = registrar.register(maker.fb(scene), maker.gt(scene, maker.pose((3, 4), 1)))
    monkeypatch.delattr(registrar_module, "find_keypoints")
    moved = maker.pose((9, -1), 1.8, 1.01)
    found = registrar.register(maker.fb(scene), maker.gt(scene, moved), previous)
    assert error_px(found, moved) < 0.1
    assert found.distance_px(previous) > 7


@pytest.mark.parametrize("jump_px", [20, 36, 80])
def test_a_stale_estimate_never_lands_on_the_next_bar(maker, registrar, jump_px):
    scene = maker.scene("usaf-negative")
    previous = registrar.register(maker.fb(scene), maker.gt(scene, maker.pose()))
    jumped = maker.pose((0, jump_px))
    assert error_px(registrar.register(maker.fb(scene), maker.gt(scene, jumped), previous), jumped) < 0.1


def test_a_tilted_camera_is_fitted_with_its_shear(maker, registrar):
    scene, pose = maker.scene("tissue"), maker.pose((4, 2), 5)
    pose = replace(pose, gt_to_fb=pose.gt_to_fb @ np.diag([1.01, 0.995, 1]))
    assert error_px(registrar.register(maker.fb(scene), maker.gt(scene, pose)), pose) < 0.1


def test_distortion_shows_in_the_residual(maker, registrar):
    scene = maker.scene("tissue")
    fb, gt = maker.fb(scene), maker.gt(scene, maker.pose())
    y, x = np.indices(gt.shape, np.float32)
    bent = cv2.remap(gt, x + 2 * ((y - 240) / 240) ** 2, y, cv2.INTER_LINEAR)
    assert registrar.register(fb, gt).residual_px < 0.1
    assert registrar.register(fb, bent).residual_px > 0.3


def test_colour_and_deep_frames_register_alike(maker, registrar):
    scene, pose = maker.scene("tissue"), maker.pose((4, 2), 5)
    gt = maker.gt(scene, pose).astype(np.uint16)
    assert error_px(registrar.register(maker.fb(scene), np.dstack([gt * 16, gt * 12, gt * 3])), pose) < 0.1


@pytest.mark.parametrize(("contrast", "limit_px"), [(1, 0.25), (0.5, 0.6)])
def test_registers_without_a_calibration(maker, contrast, limit_px):
    scene, pose = 1 - contrast * (1 - maker.scene("tissue")), maker.pose((14, -22), 93, 1.1, True)
    assert error_px(Registrar(None).register(maker.fb(scene), maker.gt(scene, pose)), pose) < limit_px


def test_texture_as_fine_as_the_cores_is_not_taken_for_a_blank_view(maker, registrar):
    grain = blur(maker.rng.standard_normal((960, 960), np.float32), 1.5)
    scene, pose = 0.6 + 0.12 * grain / grain.std(), maker.pose((3, -2))
    found = registrar.register(maker.fb(scene), maker.gt(scene, pose), guess=np.eye(2, 3))
    assert error_px(found, pose) < 0.1


def test_a_drawn_target_whose_white_is_full_scale_is_not_clipped(maker, registrar):
    scene = maker.scene("usaf")
    drawn = np.rint(255 * scene[240:720, 240:720]).astype(np.uint8)
    # Softness lowers the match as fine bars do, and clipping must not take the blame.
    found = registrar.register(maker.fb(scene, blur_px=3.7), drawn)
    assert found.match < 0.985
    assert error_px(found, maker.pose()) < 0.1


def test_a_stamp_in_the_corner_is_not_part_of_an_uncalibrated_field(maker):
    fb = maker.fb(maker.scene("usaf"))
    fb[:2, :8] = 255
    assert not (Registrar(None).decomb(fb).field.mask & ~maker.bundle.mask).any()


def test_registers_a_field_only_thirty_cores_across():
    maker = PairMaker(FibreSpec(shape=(128, 128), cores=750, dust_specks=0))
    scene, pose = maker.scene("tissue"), maker.pose((3, -2), 2)
    assert error_px(Registrar(maker.bundle).register(maker.fb(scene), maker.gt(scene, pose)), pose) < 0.2


def refusal(registrar, fb, gt):
    with pytest.raises(CannotMeasureError, match="Cannot measure") as caught:
        registrar.register(fb, gt)
    return caught.value


@pytest.mark.parametrize("specimen", ["usaf", "usaf-negative"])
@pytest.mark.parametrize("camera", ["FB", "GT"])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"light": 0}, Reason.BLANK), ({"light": 9}, Reason.CLIPPED), ({"blur_px": 14}, Reason.BLURRED)],
)
def test_names_the_camera_and_its_fault(maker, registrar, specimen, camera, fault, reason):
    scene = maker.scene(specimen)
    fb = maker.fb(scene, **(fault if camera == "FB" else {}))
    error = refusal(registrar, fb, maker.gt(scene, maker.pose(), **(fault if camera == "GT" else {})))
    assert error.reason == reason
    assert f"the {camera} view" in str(error)


@pytest.mark.parametrize(
    ("draw", "reason"),
    [
        (lambda x, y: x >= 0, Reason.BLANK),
        (lambda x, y: x // 20 % 2, Reason.AMBIGUOUS),
        (lambda x, y: x > 480, Reason.AMBIGUOUS),
        (lambda x, y: (x // 20 % 2) * (y // 20 % 2), Reason.AMBIGUOUS),
        (lambda x, y: np.hypot(x - 480, y - 480) < 60, Reason.AMBIGUOUS),
        (lambda x, y: np.maximum(abs(x - 480), abs(y - 480)) < 60, Reason.AMBIGUOUS),
    ],
    ids=["empty", "grating", "edge", "grid", "disc", "square"],
)
def test_refuses_a_scene_that_fixes_no_one_position(maker, registrar, draw, reason):
    scene = draw(*np.indices((960, 960))).astype(np.float32)
    assert refusal(registrar, maker.fb(scene), maker.gt(scene, maker.pose((7, 3), 2))).reason == reason


def test_refuses_two_different_scenes(maker, registrar):
    fb, gt = maker.fb(maker.scene("tissue")), maker.gt(maker.scene("tissue"), maker.pose())
    assert refusal(registrar, fb, gt).reason == Reason.NO_MATCH


def test_refuses_frames_of_the_wrong_size(maker, registrar):
    fb = maker.fb(maker.scene("usaf"))
    with pytest.raises(FrameMismatchError, match="calibration is for"):
        registrar.register(fb[:400], fb)
    with pytest.raises(FrameMismatchError, match="GT frame is only 480 x 10"):
        registrar.register(fb, fb[:10])


@pytest.mark.parametrize("scale", [0.4, 2.6])
def test_a_scale_out_of_range_is_not_mistaken_for_the_look_alike_within_it(maker, registrar, scale):
    scene = maker.scene("usaf")
    pose = maker.pose((10, 5), 3, scale, gt_shape=(round(480 / scale),) * 2)
    try:
        outcome = error_px(registrar.register(maker.fb(scene), maker.gt(scene, pose)), pose) < 0.2
    except CannotMeasureError as error:
        outcome = f"scale of {scale:.2f}" in str(error)
    assert outcome, "neither the right lock nor a refusal that names the scale"


def test_dust_on_one_camera_does_not_pull_the_fit(maker, registrar):
    scene, pose = maker.scene("usaf"), maker.pose((10, 5), 3, 1.1)
    gt = maker.gt(scene, pose)
    for x, y in maker.rng.integers(60, 420, (8, 2)).tolist():
        cv2.circle(gt, (x, y), 6, 20, -1)
    assert error_px(registrar.register(maker.fb(scene), gt), pose) < 0.1


def test_real_frames(shared_data):
    """There is no real GT. Another frame of the moving target stands in, once as it is and once turned."""
    folder = shared_data / "bundle" / "usaf_stack"
    registrar = Registrar(Bundle.from_flat(read_image(folder / "flat.tif")))
    fb, other = (
        read_image(folder / "frames" / "1.tif"),
        registrar.decomb(read_image(folder / "frames" / "7.tif")),
    )
    gt = other.image[200:780, 330:950]
    turn = similarity(centre_of(gt.shape), np.array([199.5, 199.5]), 70, 0.9, mirrored=True)
    plain = registrar.register(fb, gt)
    turned = registrar.register(fb, cv2.warpAffine(gt, turn[:2], (400, 400)))
    assert plain.scale == pytest.approx(1, abs=0.003)
    assert worst_gap_px(turned.matrix @ turn, plain.matrix, plain.rim) < 0.5
