import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from tests.models.bundle.lattice import Lattice, lattice_and_bundle
from tests.models.small_bundle import calibrated
from uncomb.models import Bundle, FrameMismatchError
from uncomb.models.bundle.sampler import CoreSampler

LATTICES = st.sampled_from([{}, {"grain": 1e4, "disorder": 0.02}, {"pitch_px": 3.2}, {"pitch_px": 11.0}])
ANGLES = st.floats(0, 2 * np.pi)


def moved(small, pitches, angle):
    return tuple(pitches * small.fibre.pitch_px * np.array([np.cos(angle), np.sin(angle)]))


@given(LATTICES, st.floats(0, 0.5), ANGLES)
def test_follows_a_drift_of_up_to_half_a_pitch(options, pitches, angle):
    small, bundle = calibrated(**options)
    sampler, drift = CoreSampler(bundle), moved(small, pitches, angle)
    still = sampler.values(sampler.locate(small.frame(small.scene())))
    located = sampler.locate(small.frame(small.scene(), drift_px=drift))
    assert located.drift_px == pytest.approx(drift, abs=0.025 * bundle.pitch_px)
    assert np.std(sampler.values(located) - still) < 0.025


@pytest.mark.parametrize("options", [{}, {"grain": 1e4, "disorder": 0.02}, {"pitch_px": 3.2}])
@pytest.mark.parametrize("pitches", [0.75, 1, 2.3])
def test_finds_the_bundle_after_a_larger_move(options, pitches):
    small, bundle = calibrated(**options)
    drift = moved(small, pitches, 7 * pitches)
    located = CoreSampler(bundle).locate(small.frame(small.scene(), drift_px=drift))
    assert located.drift_px == pytest.approx(drift, abs=0.025 * bundle.pitch_px)


def test_a_drift_is_the_same_whichever_frames_came_before():
    small, bundle = calibrated()
    frames = [
        small.frame(small.scene(), drift_px=(0.11 * step, -0.07 * step), seed=step) for step in range(16)
    ]
    sampler = CoreSampler(bundle)
    forward, backward = ([sampler.locate(frame).drift_px for frame in run] for run in (frames, frames[::-1]))
    assert forward == backward[::-1]


@pytest.mark.parametrize("level", [0.6, 0.03])
def test_refuses_another_probe_bright_or_dim(level):
    other, _ = calibrated(seed=1)
    with pytest.raises(FrameMismatchError, match="another probe"):
        CoreSampler(calibrated()[1]).locate(other.frame(other.scene(), level))


def test_refuses_another_size_and_a_picture_with_no_cores():
    small, bundle = calibrated()
    for frame, cause in ((small.flat[2:], " px but"), (200 * small.scene(), "no cores")):
        with pytest.raises(FrameMismatchError, match=cause):
            CoreSampler(bundle).locate(frame)


@pytest.mark.parametrize("options", [{}, {"grain": 1e4, "disorder": 0.02}])
@pytest.mark.parametrize("level", [0.1, 0.02, 0.004, 0.001, 0, 2])
def test_dim_dark_and_overexposed_frames_fit(options, level):
    small, bundle = calibrated(**options)
    for seed in range(3):
        located = CoreSampler(bundle).locate(small.frame(small.scene(), level, seed=seed))
        assert located.drift_px == pytest.approx((0, 0), abs=0.3)


@pytest.mark.parametrize("pitches", [0.25, 0.4])
def test_a_defocused_frame_fits_and_is_measured_as_such(pitches):
    small, bundle = calibrated()
    blurred = cv2.GaussianBlur(small.frame(small.scene()), (0, 0), pitches * bundle.pitch_px)
    assert CoreSampler(bundle).locate(blurred).sharpness < 0.5


def test_follows_a_scene_that_lights_few_cores():
    small, bundle = calibrated()
    scene = np.zeros(small.shape, np.float32)
    scene[100:125, 130:160] = 1
    assert CoreSampler(bundle).locate(small.frame(scene, drift_px=(1.5, -1))).drift_px == pytest.approx(
        (1.5, -1), abs=0.2
    )


@pytest.mark.parametrize("pitch_px", [3.2, 5.0])
@pytest.mark.parametrize("level", [0.6, 0.05])
def test_the_noise_estimate_matches_the_values(pitch_px, level):
    small, bundle = calibrated(pitch_px=pitch_px)
    sampler = CoreSampler(bundle)
    located = sampler.locate(small.frame(level=level))
    assert located.noise == pytest.approx(sampler.values(located).std(), rel=0.35)


def test_real_frames_fit_their_own_flat_and_no_other(shared_data):
    folder = shared_data / "bundle"
    for name in ("tissue_paper", "usaf_dark", "colour", "usaf_stack"):
        sampler = CoreSampler(Bundle.from_flat(tifffile.imread(folder / name / "flat.tif")))
        for path in (folder / name).glob("frame*/*.tif" if name == "usaf_stack" else "frame.tif"):
            assert np.hypot(*sampler.locate(tifffile.imread(path)).drift_px) < 0.5
    for path in folder.glob("usaf_no_flat/*"):
        with pytest.raises(FrameMismatchError, match="another probe"):
            sampler.locate(tifffile.imread(path))


@pytest.mark.parametrize(("quality", "light"), [(75, 0.04), (50, 0.08), (25, 0.15)])
def test_a_dim_compressed_real_frame_fits_and_another_probe_does_not(shared_data, quality, light):
    folder, middle = shared_data / "bundle/tissue_paper", np.s_[280:680, 440:840]
    flat, frame = (tifffile.imread(folder / f"{name}.tif")[middle] for name in ("flat", "frame"))

    def compressed(image):
        jpeg = cv2.imencode(".jpg", np.rint(image).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        return cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)

    sampler = CoreSampler(Bundle.from_flat(flat))
    assert np.hypot(*sampler.locate(compressed(frame * light)).drift_px) < 0.5
    with pytest.raises(FrameMismatchError, match="another probe"):
        sampler.locate(compressed(frame[::-1] * 0.5))


@pytest.mark.parametrize("square_px", [3, 4, 6, 8])
@pytest.mark.parametrize("stripes", [False, True])
def test_refuses_a_chequerboard_and_stripes(square_px, stripes):
    small, bundle = calibrated()
    y, x = np.indices(bundle.shape) // square_px
    pattern = (x if stripes else x + y) % 2 * bundle.peak[0]
    with pytest.raises(FrameMismatchError):
        CoreSampler(bundle).locate(pattern.astype(small.flat.dtype))


@pytest.mark.filterwarnings("error")
def test_the_noise_of_black_frames_shows_no_turn_or_focus():
    small, bundle = calibrated()
    offset = round(bundle.black) + 2
    flat = small.flat - np.minimum(small.flat, offset)
    sampler, rng = CoreSampler(Bundle.from_flat(flat, 0 * flat)), np.random.default_rng(0)
    for _ in range(60):
        # A camera that clips its black leaves a few lone pixels of one count.
        grains = rng.random(small.shape) < 10 ** rng.uniform(-4.5, -3.5)
        located = sampler.locate(grains.astype(np.uint8))
        assert located.pose.is_shift
        assert located.sharpness is None


@pytest.mark.parametrize("picture", ["even", "pale", "one-pixel chequers"])
def test_a_picture_that_is_lit_all_over_is_no_dark_frame(picture):
    small, bundle = calibrated()
    y, x = np.indices(bundle.shape)
    share = {"even": 0.8 + 0 * x, "pale": 0.5 + 0.05 * small.scene(), "one-pixel chequers": (x + y) % 2 / 3}
    with pytest.raises(FrameMismatchError):
        CoreSampler(bundle).locate((share[picture] * bundle.peak[0]).astype(small.flat.dtype))


@pytest.mark.parametrize("pitch", [10, 11, 15])
def test_sparse_frames_of_a_coarser_probe_are_refused(pitch):
    own, bundle = lattice_and_bundle()
    other = Lattice(pitch=pitch, cores=round(own.cores * (own.pitch / pitch) ** 2), seed=3)
    cut = slice((other.side - own.side) // 2, (other.side + own.side) // 2)
    for seed in range(8):
        light = np.random.default_rng(seed).random(len(other.centres)) < 0.05
        with pytest.raises(FrameMismatchError):
            CoreSampler(bundle).locate(other.frame(light, seed=seed)[cut, cut])
