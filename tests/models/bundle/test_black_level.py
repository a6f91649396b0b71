"""Brightness is linear in the light, whatever the offset, the bit depth and the glare."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
import pytest
import tifffile
from scipy.spatial import cKDTree

from uncomb.models import Bundle, CalibrationError, FrameMismatchError, Pipeline, WarningKind, load_restorer
from uncomb.models.bundle.sampler import CoreSampler

SIDE, PITCH = 300, 5.3
LIGHTS = (0.3, 0.1, 0.03)


@cache
def optics():
    """Draws flat-topped spots in a lit cladding, unlike the package's own simulator."""
    rng = np.random.default_rng(0)
    row, column = np.mgrid[-40:41, -40:41]
    points = np.c_[(column + row % 2 / 2).ravel(), row.ravel() * 0.866] * PITCH
    points = points[np.hypot(*points.T) < 125]
    radii = np.hypot(*points.T) / 125
    points = points + rng.normal(SIDE / 2, 0.4, points.shape)
    distance, core = cKDTree(points).query(np.indices((SIDE, SIDE)).T)
    gains = rng.normal(1, 0.08, len(points)) * (1 - 0.25 * radii**2)
    spots = np.exp(-((distance / (0.33 * PITCH)) ** 3)) + 0.15 * (distance < 0.7 * PITCH)
    return np.rint(points).astype(int), core, spots * gains[core] / 1.15


@dataclass(frozen=True)
class Camera:
    bits: int = 12
    offset: float = 100
    """In 12-bit counts."""
    glare: float = 0
    """The share of the light that veils the whole sensor."""
    halo: float = 0
    """The share of the light that spreads around the scene's bright parts."""
    sheath: float = 0
    filled: bool = False
    colour: bool = False
    summed: int = 1
    stored: str = "counts"
    blur_px: float = 0

    def frame(self, scene=1.0, light=1.0, seed=0):
        points, core, spots = optics()
        image = spots * np.broadcast_to(scene, spots.shape)[points[:, 1], points[:, 0]][core]
        image = cv2.GaussianBlur(image, (0, 0), 0.5 + self.blur_px)
        image = image + self.halo * cv2.GaussianBlur(image, (0, 0), 12) if self.halo else image
        image = image + self.glare * image[spots > 0.1].mean() + self.sheath * (spots < 1e-6)
        image = image[70:230, 70:230] if self.filled else image
        signal = 2800 * light * (image[..., None] * [1, 0.7, 0.4] if self.colour else image)
        noise = np.random.default_rng(seed).normal(0, 1, (self.summed, *signal.shape))
        white = 2**self.bits - 1
        counts = (signal + self.offset + noise * np.sqrt(0.4 * signal + 50)) * white / 4095
        counts = np.rint(counts).clip(0, white).sum(axis=0)
        if self.stored == "unit":
            return (counts / white).astype(np.float32)
        counts *= 2 ** (16 - self.bits) if self.stored == "left" else 1
        return counts.astype(np.uint8 if self.bits == 8 else np.uint16)

    def bundle(self, dark):
        return Bundle.from_flat(self.frame(seed=1), self.frame(light=0, seed=2) if dark else None)


def scene(kind):
    smooth = cv2.GaussianBlur(np.random.default_rng(5).normal(size=(SIDE, SIDE)), (0, 0), 9)
    smooth /= smooth.std()
    return {"empty": 1.0, "tissue": 0.55 + 0.4 * np.tanh(2 * smooth), "sparse": 1.0 * (smooth > 1.3)}[kind]


def values(sampler, frame):
    return sampler.values(sampler.locate(frame))


def worst_error(bundle, frame_at):
    """Returns the largest relative departure from linearity, over the light levels and the channels."""
    sampler = CoreSampler(bundle)
    full = values(sampler, frame_at(1))
    lit = full.mean(axis=0) > 0.1 * full.max()
    ratios = [
        values(sampler, frame_at(t))[:, lit].mean(axis=1) / full[:, lit].mean(axis=1) / t for t in LIGHTS
    ]
    return np.abs(np.array(ratios) - 1).max()


# What the flat's camera and the frame's differ in from a plain 12-bit one.
PAIRS = {
    "same": ({}, {}),
    "8-bit flat": ({"bits": 8}, {}),
    "8-bit frame": ({}, {"bits": 8}),
    "10 against 14 bits": ({"bits": 10}, {"bits": 14}),
    "left-aligned frame": ({}, {"stored": "left"}),
    "float frame": ({}, {"stored": "unit"}),
    "float flat": ({"stored": "unit"}, {}),
    "summed flat": ({"summed": 8}, {}),
    "offset raised": ({}, {"offset": 180}),
    "offset lowered": ({}, {"offset": 40}),
    "glare": ({"glare": 0.05}, {"glare": 0.05}),
    "halo": ({"halo": 0.15}, {"halo": 0.15}),
    "glowing sheath": ({"sheath": 0.4}, {"sheath": 0.4}),
    "colour": ({"colour": True, "bits": 8, "glare": 0.05}, {"colour": True, "glare": 0.05}),
}


@pytest.mark.parametrize("filled", [False, True], ids=["surround", "filled"])
@pytest.mark.parametrize("dark", [False, True], ids=["no dark", "dark"])
@pytest.mark.parametrize("pair", PAIRS)
def test_brightness_is_linear_down_to_three_percent(pair, dark, filled):
    flat_camera, camera = (Camera(filled=filled, **changes) for changes in PAIRS[pair])
    bundle = flat_camera.bundle(dark)
    errors = {
        kind: worst_error(bundle, lambda light, shown=scene(kind): camera.frame(shown, light))  # noqa: B008
        for kind in ("empty", "tissue", "sparse")
    }
    assert max(errors.values()) < 0.03, errors


@pytest.mark.parametrize("camera", [Camera(glare=0.05), Camera(filled=True), Camera(filled=True, glare=0.05)])
def test_a_dim_part_of_a_bright_frame_is_linear_too(camera):
    bundle = camera.bundle(dark=False)
    step = np.where(np.arange(SIDE) < SIDE / 2, 1, 0.1)
    light, x = values(CoreSampler(bundle), camera.frame(step))[0], bundle.centres[:, 0] - bundle.shape[1] / 2
    assert light[x > 10].mean() / light[x < -10].mean() == pytest.approx(0.1, rel=0.03)
    assert light[x < -10].mean() == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("filled", [False, True])
def test_a_dark_of_another_depth_gives_the_right_answer_or_is_refused(filled):
    camera = Camera(filled=filled)
    bundle = Bundle.from_flat(camera.frame(seed=1), replace(camera, bits=8).frame(light=0))
    assert worst_error(bundle, lambda light: camera.frame(scene("tissue"), light)) < 0.03
    with pytest.raises(CalibrationError, match="dark is brighter"):
        Bundle.from_flat(
            camera.frame(seed=1),
            Camera(filled=True, summed=8).frame(light=0) * 4
            if filled
            else replace(camera, bits=16).frame(light=0),
        )


@pytest.mark.parametrize("filled", [False, True])
@pytest.mark.parametrize("kind", ["empty", "tissue"])
def test_defocus_is_measured_and_is_not_taken_for_an_offset(kind, filled):
    camera = Camera(filled=filled)
    sampler = CoreSampler(camera.bundle(dark=True))
    sharp, blurred = (sampler.locate(replace(camera, blur_px=px).frame(scene(kind))) for px in (0, 0.7))
    assert sharp.sharpness == pytest.approx(1, abs=0.06)
    assert blurred.sharpness < 0.7
    assert abs(blurred.black[0]) < 5
    assert sampler.locate(camera.frame(light=0)).sharpness is None


@pytest.mark.parametrize("filled", [False, True])
def test_a_dim_clip_does_not_flicker(filled):
    camera = Camera(bits=8, filled=filled)
    sampler = CoreSampler(camera.bundle(dark=False))
    means = [values(sampler, camera.frame(scene("tissue"), 0.1, seed)).mean() for seed in range(8)]
    assert np.std(means) < 0.005 * np.mean(means)


def test_a_twelve_bit_frame_is_not_clipped_at_an_eight_bit_flats_white_level():
    bundle = Bundle.from_flat(Camera(bits=8).frame(seed=1), white_level=255)
    image = load_restorer("kriging", bundle, "cpu")(Camera().frame())
    assert np.median(image[bundle.mask]) == pytest.approx(16 * bundle.peak[0], rel=0.02)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_clipped_left_aligned_flat_is_refused(bits):
    with pytest.raises(CalibrationError, match="saturated"):
        Bundle.from_flat(Camera(bits, stored="left").frame(light=1.7))


@pytest.mark.parametrize("filled", [False, True], ids=["surround", "filled"])
@pytest.mark.parametrize("name", ["tissue_paper/frame", "usaf_stack/frames/1"])
def test_real_frames_stay_linear_when_dimmed_onto_another_offset(shared_data, name, filled):
    folder = shared_data / "bundle"
    flat, frame = (tifffile.imread(folder / f"{each}.tif") for each in (f"{name.split('/')[0]}/flat", name))
    crop = np.s_[330:630, 450:750] if filled else np.s_[:]
    light = frame[crop].astype(np.float32) - np.median(frame[:40, :40])
    bundle = Bundle.from_flat(flat[crop])
    assert (bundle.mask.all(), bundle.white_level) == (filled, 255)
    assert worst_error(bundle, lambda share: np.rint(15 * share * light + 100).astype(np.uint16)) < 0.03


@pytest.mark.parametrize(("summed", "offset"), [(1, 200), (1, 30), (8, 100), (4, 100)])
def test_a_real_bundle_that_fills_the_sensor_is_linear_with_a_wrong_dark(shared_data, summed, offset):
    flat = tifffile.imread(shared_data / "bundle/tissue_paper/flat.tif").astype(np.float32)
    full, rng = 15 * (flat - flat[:40, :40].mean())[280:680, 440:840], np.random.default_rng(1)

    def frame(light, offset=100):
        return np.rint(rng.normal(light * full + offset, np.sqrt(4 + light * full))).astype(np.uint16)

    bundle = Bundle.from_flat(sum(frame(1) for _ in range(summed)), frame(0))
    assert max(worst_error(bundle, lambda light: frame(light, offset)) for _ in range(3)) < 0.03


def test_a_dim_real_scene_shows_that_the_offset_has_fallen_below_the_dark(shared_data):
    flat, frame = (
        tifffile.imread(shared_data / f"bundle/tissue_paper/{name}.tif").astype(np.float32)
        for name in ("flat", "frame")
    )
    flat, frame = (15 * (each - each[:40, :40].mean())[280:680, 440:840] for each in (flat, frame))
    sampler = CoreSampler(Bundle.from_flat(flat + 100, np.full_like(flat, 100), 4095))
    full = values(sampler, frame + 100).mean()
    for light in LIGHTS:
        assert values(sampler, light * frame + 30).mean() == pytest.approx(light * full, rel=0.03)


@pytest.mark.parametrize("filled", [False, True])
@pytest.mark.parametrize(("bits", "top"), [(8, 255), (12, 4095), (12, 3995), (16, 65535)])
def test_a_wholly_clipped_frame_is_white_and_too_bright(bits, top, filled):
    camera = Camera(bits, filled=filled)
    frame = np.full_like(camera.frame(), top)
    restored = Pipeline("kriging", camera.bundle(dark=False), device="cpu").process(frame)
    assert np.median(restored.image) > 0.95 * top
    assert WarningKind.SATURATED in [warning.kind for warning in restored.warnings]


@pytest.mark.parametrize("top", [4094, 4088, 3855])
@pytest.mark.parametrize("stated", [None, 4095])
def test_a_clip_short_of_white_is_too_bright_in_any_frame_of_a_run(top, stated):
    pipeline = Pipeline("kriging", Camera(bits=8).bundle(dark=False), device="cpu", white_level=stated)
    frames = [np.minimum(Camera().frame(light=light), top) for light in (1, 2.5, 1)]
    kinds = [[warning.kind for warning in pipeline.process(frame).warnings] for frame in frames]
    assert kinds == [[], [WarningKind.SATURATED], []]


def as_version_1(bundle, path):
    bundle.save(path)
    with np.load(path) as file:
        stored = {name: file[name] for name in file if name not in ("flat_curvatures", "black_source")}
    np.savez(path, **stored | {"uncomb_bundle_version": 1})
    return Bundle.load(path)


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("changes", [{}, {"bits": 8}, {"summed": 8}, {"glare": 0.05}])
def test_a_version_1_calibration_is_linear_too(tmp_path, changes, dark):
    bundle = Camera(**changes).bundle(dark)
    old = as_version_1(bundle, tmp_path / "old.npz")
    old.save(tmp_path / "again.npz")
    assert Bundle.load(tmp_path / "again.npz").fingerprint == bundle.fingerprint
    camera = Camera(glare=changes.get("glare", 0))
    assert worst_error(old, lambda light: camera.frame(scene("tissue"), light)) < 0.03


def test_a_version_1_calibration_with_no_surround_refuses_another_depth(tmp_path):
    old = as_version_1(Camera(bits=8, filled=True).bundle(dark=True), tmp_path / "old.npz")
    assert worst_error(old, lambda light: Camera(bits=8, filled=True).frame(light=light)) < 0.03
    with pytest.raises(FrameMismatchError, match="calibrate again"):
        CoreSampler(old).locate(Camera(filled=True).frame(light=0.03))
