"""The bundle's own light is taken out at any light and exposure."""

from functools import cache

import numpy as np
import pytest
import tifffile

from tests.models.bundle.test_recognition import move
from tests.models.small_bundle import calibrated
from uncomb.models import Bundle, CalibrationError
from uncomb.models.bundle.sampler import CoreSampler


def frame(scene, share, light=1.0, spread=0.15, seed=0, matrix=None):
    small, _ = calibrated(bits=12)
    fibre, own = small.fibre, np.random.default_rng(7).lognormal(0, spread, len(small.fibre.centres))
    empty, lit = (fibre.collect(np.broadcast_to(np.float32(each), small.shape)) for each in (1, scene))
    irradiance = (fibre if matrix is None else fibre.moved(matrix)).render(lit + share * own * empty)
    return small.sensor.expose(irradiance, 0.55 * light / (1 + share), np.random.default_rng(seed))


@cache
def bundle_with_glow(share, spread=0.15, dark=True, cropped=False):
    part = np.s_[60:-60, 70:-70] if cropped else np.s_[:]
    flat, background = (frame(scene, share, spread=spread, seed=scene + 1)[part] for scene in (1, 0))
    return Bundle.from_flat(flat, frame(0, 0, 0)[part] if dark else None, background=background)


def error(bundle, raw, light=1.0, corner=(0, 0)):
    small, clean = calibrated(bits=12)
    sampler, reference = CoreSampler(bundle), CoreSampler(clean)
    truth = reference.values(reference.locate(small.frame(small.scene())))[0]
    nearest = [np.hypot(*(clean.centres - corner - centre).T).argmin() for centre in bundle.centres[::5]]
    return np.sqrt(np.mean((sampler.values(sampler.locate(raw))[0, ::5] / light - truth[nearest]) ** 2))


@pytest.mark.parametrize("dark", [True, False])
@pytest.mark.parametrize(("share", "light", "most"), [(0.3, 1, 0.015), (0.3, 0.4, 0.025), (2, 1.2, 0.04)])
def test_the_glow_leaves_only_noise(share, light, most, dark):
    scene = calibrated(bits=12)[0].scene()
    assert error(bundle_with_glow(share, dark=dark), frame(scene, share, light), light) < most


def test_a_filled_sensor_needs_no_dark():
    raw = frame(calibrated(bits=12)[0].scene(), 0.3, 0.5)[60:-60, 70:-70]
    assert error(bundle_with_glow(0.3, dark=False, cropped=True), raw, 0.5, (70, 60)) < 0.03


def test_the_bundle_may_drift_between_the_flat_and_the_background():
    small, _ = calibrated(bits=12)
    background = frame(0, 1, seed=2, matrix=move(small.shape, 0, 1, (1.3, -0.8)))
    assert (
        error(Bundle.from_flat(frame(1, 1, seed=1), background=background), frame(small.scene(), 1)) < 0.025
    )


@pytest.mark.parametrize("grey_flat", [False, True])
def test_the_glow_of_a_colour_frame_is_measured(grey_flat):
    def colour(image):
        return np.dstack([image * share for share in (1.2, 1, 0.8)])

    bundle = bundle_with_glow(0.3)
    if not grey_flat:
        bundle = Bundle.from_flat(colour(frame(1, 0.3, seed=1)), background=colour(frame(0, 0.3, seed=2)))
    assert CoreSampler(bundle).locate(colour(frame(0.4, 0.3, 0.5))).glow == pytest.approx(0.5, abs=0.04)


def test_the_glow_turns_with_the_cores():
    small, _ = calibrated(bits=12)
    assert error(bundle_with_glow(1), frame(small.scene(), 1, matrix=move(small.shape, 50))) < 0.03


@pytest.mark.parametrize("spread", [0.15, 0])
@pytest.mark.parametrize("light", [1, 0.3, 0])
def test_no_sample_comes_out_black_even_if_the_glow_has_no_pattern_of_its_own(spread, light):
    sampler = CoreSampler(bundle_with_glow(0.3, spread))
    located = sampler.locate(frame(0, 0.3, light, spread))
    assert located.glow == pytest.approx(light, abs=0.03)
    assert abs(sampler.values(located).mean()) < 0.01


def test_a_background_is_kept_in_the_file_and_a_wrong_one_is_refused(tmp_path):
    bundle_with_glow(0.3).save(tmp_path / "probe.npz")
    np.testing.assert_array_equal(
        Bundle.load(tmp_path / "probe.npz").glow_readings, bundle_with_glow(0.3).glow_readings
    )
    with pytest.raises(CalibrationError, match="background is about as bright"):
        Bundle.from_flat(frame(0, 0.3), background=frame(1, 0.3))
    with pytest.raises(CalibrationError, match="not where the flat's are"):
        Bundle.from_flat(frame(1, 0.3), background=frame(0, 0.3)[::-1])
    with pytest.raises(CalibrationError, match="background's shape"):
        Bundle.from_flat(frame(1, 0.3), background=frame(0, 0.3)[1:])


def test_a_real_background_is_taken_out_of_itself(shared_data):
    flat, background = (
        tifffile.imread(shared_data / f"bundle/small_pitch/{name}.tif") for name in ("flat", "background")
    )
    left = []
    for bundle in (Bundle.from_flat(flat), Bundle.from_flat(flat, background=background)):
        sampler = CoreSampler(bundle)
        left.append(np.sqrt(np.mean(sampler.values(sampler.locate(background)) ** 2)))
    assert left[1] < 0.2 * left[0]


@pytest.mark.parametrize("dark", [True, False])
def test_a_faint_scene_keeps_its_brightness_at_another_exposure(dark):
    scene = 0.3 * calibrated(bits=12)[0].scene() ** 3
    sampler, means = CoreSampler(bundle_with_glow(0.3, dark=dark)), []
    for light in (1, 0.4, 1.5):
        located = [sampler.locate(frame(scene, 0.3, light, seed=seed)) for seed in range(5, 9)]
        means.append(np.mean([sampler.values(each) for each in located]) / light)
    assert means[1:] == pytest.approx([means[0]] * 2, rel=0.03)
