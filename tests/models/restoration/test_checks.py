from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from tests.app.small_rig import EMPTY, SHAPE, bundle, fb_frame, fibre, tissue
from tests.models import moving_probe
from uncomb.app.storage.images import read_image
from uncomb.models import Bundle, Pipeline, WarningKind
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.levels import Levels
from uncomb.models.optics.sensor import Sensor
from uncomb.models.restoration.checks import check_raw_frame
from uncomb.models.restoration.checks.boxes import MOST_BOXES, boxes_around


@cache
def pipeline():
    return Pipeline("corenet", bundle(), device="cpu")


def kinds(warnings):
    return [warning.kind for warning in warnings]


def covered(boxes, shape=SHAPE):
    mask = np.zeros(shape, bool)
    for left, top, width, height in boxes:
        mask[top : top + height, left : left + width] = True
    return mask


def differs(change):
    measured, restored = pipeline().restore(fb_frame(tissue(), seed=3))
    changed = replace(restored, image=change(restored.image))
    return pipeline().check(measured, changed).warning(WarningKind.DIFFERS)


@pytest.mark.parametrize("level", [0, 0.02, 0.2, 0.55])
@pytest.mark.parametrize("scene", [EMPTY, tissue()], ids=["empty", "tissue"])
def test_an_honest_picture_has_no_warning_at_any_light(scene, level):
    assert pipeline().process(fb_frame(scene, level, seed=3)).warnings == ()


@pytest.mark.parametrize("scene", [EMPTY, tissue()], ids=["empty", "tissue"])
def test_too_much_light_is_told_as_that_alone(scene):
    assert kinds(pipeline().process(fb_frame(scene, 1.3)).warnings) == [WarningKind.SATURATED]


def test_another_cameras_brightness_does_not_differ():
    assert differs(lambda image: cv2.convertScaleAbs(image, alpha=2, beta=10)) is None


@pytest.mark.parametrize(
    "invent",
    [
        lambda image: np.roll(image, 6, axis=1),
        lambda image: 255 - image,
        lambda image: np.full_like(image, 90),
        lambda image: np.full_like(image, 255),
    ],
    ids=["shift", "negative", "blank", "white"],
)
def test_what_the_cores_did_not_see_is_caught(invent):
    assert differs(invent)


def test_one_erased_cell_is_boxed_though_it_is_faint():
    scene = 0.5 + 0.3 * tissue()
    x, y = np.rint(bundle().centres[np.abs(bundle().centres - (100, 140)).sum(axis=1).argmin()]).astype(int)
    cell = cv2.circle(np.zeros_like(scene), (x, y), 3, 0.2, -1)
    without = pipeline().process(fb_frame(scene, seed=3)).image
    measured, restored = pipeline().restore(fb_frame(scene * (1 + cell), seed=3))
    assert pipeline().check(measured, restored).warnings == ()
    (warning,) = pipeline().check(measured, replace(restored, image=without)).warnings
    assert covered(warning.boxes)[y, x]
    assert covered(warning.boxes).sum() < 40**2


@pytest.mark.parametrize("amount", [-0.7, 0.7])
def test_a_picture_that_is_softer_or_sharper_all_over_does_not_differ(amount):
    assert (
        differs(
            lambda image: cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 2), -amount, 0)
        )
        is None
    )


def test_an_invented_spot_is_boxed():
    warning = differs(lambda image: cv2.circle(image, (100, 140), 9, 0 if image[140, 100] > 70 else 255, -1))
    assert covered(warning.boxes)[140, 100]
    assert covered(warning.boxes).sum() < 50**2


@pytest.mark.parametrize(("top", "stated"), [(255, None), (4095, 4095), (65_520, None)])
@pytest.mark.parametrize("colour", [False, True])
def test_clipped_pixels_are_boxed_on_the_calibrations_grid_but_hot_ones_are_not(top, stated, colour):
    frame = np.zeros((*SHAPE, 3), np.uint8 if top == 255 else np.uint16)
    frame[5::50, 5::50, 1] = top
    frame = frame if colour else frame[..., 1]
    assert check_raw_frame(frame, Levels.of(frame, stated)) == ()
    np.atleast_3d(frame)[64:80, 160:192, -1] = top
    (warning,) = check_raw_frame(frame, Levels.of(frame, stated), pose=BundlePose().shifted((2, -1)))
    assert (warning.kind, warning.boxes) == (WarningKind.SATURATED, ((158, 65, 32, 16),))


@pytest.mark.parametrize("share", [0.002, 0.02, 0.5])
def test_a_few_boxes_cover_every_marked_cell(share):
    cells = np.random.default_rng(0).random((60, 80)) < share
    boxes = boxes_around(cells, 2, (119, 160))
    assert 0 < len(boxes) <= MOST_BOXES
    assert covered(boxes, (120, 160))[::2, ::2][cells].all()


@pytest.mark.parametrize("quality", [30, 75, 90])
@pytest.mark.parametrize(
    "convert", [np.asarray, lambda frame: frame / np.float32(255)], ids=["counts", "unit"]
)
def test_jpeg_is_told_from_the_pixels(quality, convert):
    encoded = cv2.imencode(".jpg", fb_frame(tissue()), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    frame = convert(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
    assert kinds(check_raw_frame(frame, Levels.of(frame))) == [WarningKind.COMPRESSED]


@pytest.mark.parametrize(("sigma_px", "expected"), [(0.3, []), (1.2, [WarningKind.DEFOCUSED])])
def test_defocus_is_told(sigma_px, expected):
    irradiance = cv2.GaussianBlur(fibre().render(fibre().collect(tissue())), (0, 0), sigma_px)
    frame = Sensor().expose(irradiance, 0.55, np.random.default_rng(0))
    assert kinds(pipeline().process(frame).warnings) == expected


@pytest.mark.parametrize(
    ("folder", "name", "expected"),
    [
        ("tissue_paper", "frame.tif", []),
        ("usaf_dark", "frame.tif", []),
        ("usaf_stack", "frames/6.tif", []),
        # This camera clipped, and its frames were JPEGs once: their cosine terms are multiples of 6.
        ("colour", "frame.tif", [WarningKind.SATURATED, WarningKind.COMPRESSED]),
    ],
)
def test_real_frames_raise_no_false_alarm(shared_data, folder, name, expected):
    flat, frame = (read_image(shared_data / "bundle" / folder / each) for each in ("flat.tif", name))
    assert kinds(Pipeline("corenet", Bundle.from_flat(flat)).process(frame).warnings) == expected


def test_a_box_inside_another_is_dropped():
    cells = np.pad(np.pad([[True]], 2), 1, constant_values=True)
    assert boxes_around(cells, 10, (100, 100)) == ((0, 0, 70, 70),)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_dim_nuclei_on_an_even_ground_do_not_differ(seed):
    rng, scene = np.random.default_rng(seed), np.full(moving_probe.SHAPE, 0.1, np.float32)
    for place, light in zip(rng.integers(50, 206, (2, 2)).tolist(), (1, 0.4), strict=True):
        cv2.circle(scene, place, 4, (light,), -1)
    restoring = Pipeline("corenet", moving_probe.bundle(), device="cpu")
    for number in range(8):
        frame = moving_probe.probe().frame(np.roll(scene, number, axis=1), number, light=0.15)
        assert restoring.process(frame.astype(np.float32)).warning(WarningKind.DIFFERS) is None
