"""Bundles unlike the package's own simulator."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from tests.models.bundle.lattice import Lattice, lattice_and_bundle
from tests.models.small_bundle import SmallBundle, calibrated
from uncomb.models import Bundle, CalibrationError, FrameMismatchError, load_restorer
from uncomb.models.bundle.pitch import find_pitch
from uncomb.models.bundle.readout import CoreReader, to_places, to_planes
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.interpolation.grid import SHORTEST_RUN, Grid


def values(bundle, frame):
    sampler = CoreSampler(bundle)
    return sampler.values(sampler.locate(frame))[0]


@pytest.mark.parametrize("options", [{"dead_share": 0.02}, {"dead_share": 0.01, "sigma": 0.33}])
def test_dead_cores_are_counted_and_blurred_ones_are_not(options):
    lattice, bundle = lattice_and_bundle(**options)
    assert bundle.dead_cores == pytest.approx((lattice.gains == 0).sum(), abs=5)


def test_a_dead_cluster_and_dust_are_no_sample():
    lattice, _ = lattice_and_bundle()
    cluster = lattice.away_from(8, 0) < 3
    assert Bundle.from_flat(lattice.frame(~cluster)).dead_cores == pytest.approx(cluster.sum(), abs=5)
    dust = 1 - 0.5 * sum(np.exp(-(lattice.away_from(x, 5) ** 2) / 8) for x in (-12, 0, 12))
    assert Bundle.from_flat(lattice.frame(dust)).cores == len(lattice.centres)


def test_an_opaque_sample_at_the_rim_and_a_fine_one_on_a_small_bundle_are_refused():
    lattice, _ = lattice_and_bundle()
    small = Lattice(cores=500)
    fine = np.random.default_rng(0).uniform(0.15, 1, len(small.centres))
    for flat in (lattice.frame(lattice.away_from(18, 0) > 15), small.frame(fine)):
        with pytest.raises(CalibrationError, match="sample"):
            Bundle.from_flat(flat)


@pytest.mark.parametrize("vignetting", [0, 0.1])
def test_equal_flat_topped_cores_without_noise_are_not_clipped(vignetting):
    lattice, bundle = lattice_and_bundle(sigma=None, spread=0, noise=0, jitter=0.02, vignetting=vignetting)
    assert (bundle.cores, bundle.dead_cores) == (len(lattice.centres), 0)


def test_a_dim_flat_may_be_clipped_too():
    with pytest.raises(CalibrationError, match="saturated"):
        Bundle.from_flat(np.minimum(lattice_and_bundle(pitch=8)[0].frame(0.2), 26))


def test_a_dim_flat_with_a_black_offset_keeps_darkness_dark():
    lattice, _ = lattice_and_bundle()
    flat, dark = (lattice.frame(light).astype(np.uint16) * 4 + 400 for light in (1, 0))
    assert abs(values(Bundle.from_flat(flat), dark).mean()) < 0.01


@pytest.mark.parametrize("in_frame", [True, False])
def test_hot_pixels_leave_no_specks(in_frame):
    lattice, _ = lattice_and_bundle()
    flat, frame = (lattice.frame(light, seed=1).astype(np.uint16) * 4 for light in (1, 0.3))
    hot = tuple(np.random.default_rng(0).integers(60, 220, (2, 20)))
    flat[hot] = 4095
    frame[hot] = 4095 if in_frame else frame[hot]
    bundle = Bundle.from_flat(flat)
    assert bundle.dead_cores == 0
    assert np.abs(values(bundle, frame) - 0.3).max() < 0.06


def test_the_ripple_of_sharp_equal_spots_is_not_taken_for_their_gains():
    lattice, bundle = lattice_and_bundle(sigma=0.1, spread=0, noise=0.3)
    assert values(bundle, lattice.frame(drift_px=(1.5, 0.5))).std() < 0.03


def test_sharp_spots_read_the_same_after_a_drift_or_a_shift_in_software():
    lattice, bundle = lattice_and_bundle(pitch=3, noise=0.3)
    still = lattice.frame().astype(np.float32)
    shifted = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(still), (0.45, 0.55))).real
    assert values(bundle, lattice.frame(drift_px=(0.55, 0.45))).std() < 0.012
    assert values(bundle, shifted).std() < 0.0175


def test_a_perfect_lattice_a_whole_number_of_pixels_apart_keeps_its_brightness_in_a_drift():
    lattice, bundle = lattice_and_bundle(pitch=4, jitter=0, sigma=0.16, spread=0.02)
    assert values(bundle, lattice.frame(drift_px=(0.5, 0))).mean() == pytest.approx(1, abs=0.012)


@pytest.mark.parametrize("options", [{"spread": 0}, {"sigma": None, "pitch": 3}])
def test_a_regular_lattice_that_moved_by_one_core_is_found(options):
    lattice, bundle = lattice_and_bundle(**options)
    located = CoreSampler(bundle).locate(lattice.frame(drift_px=(lattice.pitch, 0)))
    assert located.drift_px == pytest.approx((lattice.pitch, 0), abs=0.1)


@pytest.mark.parametrize("options", [{}, {"jitter": 0}, {"cores": 500}])
@pytest.mark.parametrize("radius", [0, 0.7, 1.5, 3, 8])
def test_one_bright_patch_or_none_fits_a_regular_lattice(options, radius):
    lattice, bundle = lattice_and_bundle(**options)
    for seed in range(2):
        frame = lattice.frame(lattice.away_from(5, 1) < radius, seed=seed)
        assert CoreSampler(bundle).locate(frame).drift_px == pytest.approx((0, 0), abs=0.2)


def test_a_flat_multiplied_by_a_small_disc_or_a_fine_pattern_fits():
    lattice, bundle = lattice_and_bundle(sigma=0.33, dead_share=0.01)
    y, x = np.indices(bundle.shape)
    for scene in (np.hypot(x - 140, y - 150) < 15, (x // 10 + y // 10) % 2):
        located = CoreSampler(bundle).locate(lattice.frame() * scene.astype(np.uint8))
        assert located.drift_px == pytest.approx((0, 0), abs=0.3)


@pytest.mark.parametrize("side", [40, 60, 110])
def test_noise_in_a_small_image_is_no_honeycomb(side):
    assert not any(find_pitch(np.random.default_rng(seed).normal(9, 1, (side, side))) for seed in range(20))


def test_a_window_never_leaves_its_plane():
    plane, places = to_planes(np.zeros((33, 900), np.uint8))[0], to_places(np.array([[9.0, 9.0]]))
    for read in (CoreReader(40).values, CoreReader(40).shapes):
        with pytest.raises(ValueError, match="window"):
            read(plane, places)


@pytest.mark.parametrize("width", [1, 8, 20])
@pytest.mark.parametrize("pitch_px", [3, 5.2, 15])
def test_a_narrow_outline_keeps_its_runs_inside_the_grid(width, pitch_px):
    grid = Grid.over(np.pad(np.ones((200, width), bool), 20), pitch_px)
    start, stop = grid.runs[grid.active.any(axis=1)].T
    assert ((start > 0) & (stop < grid.columns) & (stop - start >= SHORTEST_RUN)).all()
    assert not grid.active[[0, 1, -2, -1]].any()


def test_values_that_overflow_are_refused():
    lattice, bundle = lattice_and_bundle()
    with pytest.raises(FrameMismatchError, match="huge"):
        load_restorer("kriging", bundle, "cpu")(lattice.frame() * 1e60)


def test_a_frame_on_another_scale_than_its_flat_gives_the_same_picture_on_its_own_scale():
    for bits, factor in ((8, np.uint16(16)), (8, np.uint16(257)), (12, np.uint16(16)), (8, 1 / 255)):
        small, _ = calibrated(bits=bits)
        frame = small.frame(small.scene())
        for bundle in (Bundle.from_flat(small.flat), Bundle.from_flat(small.flat, small.dark, 2**bits - 1)):
            np.testing.assert_allclose(
                values(bundle, frame * factor) / factor, values(bundle, frame), atol=1e-3
            )
    dim = Bundle.from_flat(small.frame(level=0.12))
    assert np.median(values(dim, small.frame(level=0.72))) == pytest.approx(6, rel=0.03)


def test_a_bright_frame_fits_a_dim_flat_where_the_bundle_fills_the_sensor():
    small, inside = SmallBundle(bits=12), np.s_[60:-60, 70:-70]
    dim = Bundle.from_flat(small.frame(level=0.03)[inside], small.dark[inside])
    assert dim.peak.max() < 255
    assert np.median(values(dim, small.frame(level=0.9)[inside])) == pytest.approx(30, rel=0.05)


@pytest.mark.parametrize("quality", [75, 50, 25])
def test_a_dim_compressed_frame_is_no_mismatch(quality):
    lattice, bundle = lattice_and_bundle(noise=0.6)
    for light in (0.15, 0.04, 0.02, 0.01, 0):
        jpeg = cv2.imencode(".jpg", lattice.frame(light), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        restored = values(bundle, cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
        assert restored.mean() == pytest.approx(light, abs=0.025)


def test_a_compressed_frame_fits():
    lattice, bundle = lattice_and_bundle()
    jpeg = cv2.imencode(".jpg", lattice.frame(0.5), [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    assert values(bundle, cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)).mean() == pytest.approx(0.5, abs=0.02)
