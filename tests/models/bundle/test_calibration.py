import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from tests.models.small_bundle import SmallBundle, calibrated
from uncomb.models import Bundle, CalibrationError
from uncomb.models.bundle.pitch import find_pitch


@settings(max_examples=12)
@given(
    pitch=st.floats(3, 15), bits=st.sampled_from([8, 12, 16]), regular=st.booleans(), seed=st.integers(0, 99)
)
def test_finds_every_core_at_any_pitch(pitch, bits, regular, seed):
    small = SmallBundle(pitch, bits, seed, **({"grain": 1e4, "disorder": 0.02} if regular else {}))
    bundle = Bundle.from_flat(small.flat)
    errors = cKDTree(small.fibre.centres[~small.fibre.dead]).query(bundle.centres)[0]
    assert bundle.pitch_px == pytest.approx(pitch, rel=0.02)
    assert bundle.cores == pytest.approx((~small.fibre.dead).sum(), rel=0.005)
    assert np.quantile(errors, 0.99) < 0.07 * pitch


def test_finds_dead_cores_gains_and_the_outline():
    small, bundle = calibrated()
    centres, middle = small.fibre.centres, small.fibre.centres.mean(axis=0)
    radii = np.hypot(*(centres - middle).T)
    inner_dead = centres[small.fibre.dead & (radii < radii.max() - 10)]
    assert cKDTree(bundle.dead_centres).query(inner_dead)[0].max() < 2
    assert len(inner_dead) <= bundle.dead_cores <= small.fibre.dead.sum() + 3
    light = small.fibre.collect(np.ones(small.shape, np.float32))[cKDTree(centres).query(bundle.centres)[1]]
    assert np.corrcoef(light, bundle.gains)[0, 1] > 0.85
    assert bundle.mask.sum() == pytest.approx(np.pi * radii.max() ** 2, rel=0.03)


def test_dust_uneven_light_and_a_few_clipped_pixels_are_normal():
    small, reference = calibrated()
    flat = small.frame(np.linspace(0.35, 1.1, small.shape[1], dtype=np.float32))
    flat[150:153, 150:153] = flat[100, 200] = 255
    assert Bundle.from_flat(flat).cores == pytest.approx(reference.cores, abs=12)


def test_the_outline_stays_round_where_it_nears_the_edge():
    small, bundle = calibrated()
    top = int(bundle.centres[:, 1].min()) - 6
    assert not Bundle.from_flat(small.flat[top:]).mask[0].any()


def test_a_bundle_may_overfill_the_frame():
    bundle = Bundle.from_flat(calibrated()[0].flat[70:240, 80:260])
    assert bundle.mask.all()


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda small: np.zeros_like(small.flat), "black"),
        (lambda small: small.dark, "LED"),
        (lambda small: small.frame(level=0.002), "LED"),
        (lambda small: small.frame(level=1.2), "saturated"),
        (lambda small: small.frame(level=40), "saturated"),
        (lambda small: small.frame(small.scene()), "sample"),
        (lambda small: small.frame(0.8 + 0.3 * small.scene()), "sample"),
        (lambda small: cv2.GaussianBlur(small.flat, (0, 0), 6), "no cores"),
        (lambda small: np.full_like(small.flat, small.sensor.white_level // 2), "no cores"),
        (lambda small: small.flat[100:110, 100:110], "no cores"),
        (lambda small: small.flat[:0], "one image"),
        (lambda small: np.stack([small.flat] * 5), "one image"),
        (lambda small: np.where(small.flat > 100, np.nan, 1.0), "NaN"),
    ],
)
def test_refuses_a_bad_flat_and_names_the_cause(make, cause, bits):
    with pytest.raises(CalibrationError, match=cause):
        Bundle.from_flat(make(calibrated(bits=bits)[0]))


def test_refuses_a_bad_dark():
    small, _ = calibrated()
    with pytest.raises(CalibrationError, match="shape"):
        Bundle.from_flat(small.flat, small.dark[1:])
    with pytest.raises(CalibrationError, match="lit cores"):
        Bundle.from_flat(small.dark, small.flat)


def test_stripes_and_blocks_are_no_honeycomb():
    noise = np.random.default_rng(0).normal(100, 2, (300, 300))
    waves = 20 * np.sin(np.arange(300))
    assert find_pitch(noise + waves) is None
    assert find_pitch(noise + waves + waves[:, None]) is None


def test_grey_stored_as_rgba_and_scaled_floats_give_the_same_cores():
    small, _ = calibrated()
    plain = Bundle.from_flat(small.flat)
    rgba = np.dstack([small.flat] * 3 + [np.full_like(small.flat, 255)])
    assert Bundle.from_flat(rgba).fingerprint == plain.fingerprint
    np.testing.assert_allclose(Bundle.from_flat(small.flat / 255).centres, plain.centres, atol=0.05)


def test_a_saved_calibration_comes_back_whole(tmp_path):
    _, bundle = calibrated()
    bundle.save(tmp_path / "größe 1")
    loaded = Bundle.load(tmp_path / "größe 1")
    for name in Bundle.__dataclass_fields__:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(bundle, name))


def test_a_flipped_bit_in_the_files_directory_is_refused_or_harmless(tmp_path):
    path, bundle, refused = tmp_path / "bundle.npz", calibrated()[1], 0
    bundle.save(path)
    whole = path.read_bytes()
    for place in range(whole.rindex(b"PK\x01\x02"), len(whole)):
        for bit in (1, 64):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ bit]) + whole[place + 1 :])
            try:
                assert Bundle.load(path).fingerprint == bundle.fingerprint
            except CalibrationError:
                refused += 1
    assert refused > 20


def test_refuses_a_damaged_newer_or_inconsistent_file(tmp_path):
    path = tmp_path / "bundle.npz"
    calibrated()[1].save(path)
    whole = path.read_bytes()
    with np.load(path) as file:
        stored = dict(file)
    for content in (b"", whole[: len(whole) // 2], whole[:300] + bytes(99) + whole[399:]):
        path.write_bytes(content)
        with pytest.raises(CalibrationError, match="damaged"):
            Bundle.load(path)
    for change, cause in (
        ({"uncomb_bundle_version": 3}, "newer"),
        ({"centres": stored["centres"][1:]}, "damaged"),
    ):
        np.savez(path, **stored | change)
        with pytest.raises(CalibrationError, match=cause):
            Bundle.load(path)


@pytest.mark.parametrize(
    ("name", "cores", "pitch_px"),
    [
        ("tissue_paper/flat", 27_900, 5.15),
        ("usaf_stack/flat", 27_900, 5.3),
        ("usaf_dark/flat", 22_700, 7.8),
        ("colour/flat", 17_300, 4.6),
        ("flats/low_contrast", 28_600, 3.85),
        ("flats/thin_bundle", 9_700, 10.05),
    ],
)
def test_real_flats(shared_data, name, cores, pitch_px):
    bundle = Bundle.from_flat(tifffile.imread(shared_data / "bundle" / f"{name}.tif"))
    assert (bundle.cores, bundle.pitch_px) == pytest.approx((cores, pitch_px), rel=0.02)
    assert bundle.dead_cores < 0.01 * cores


def test_no_real_frame_passes_for_a_flat(shared_data):
    folder = shared_data / "bundle"
    for path in [
        *folder.glob("*/frame.tif"),
        *folder.glob("usaf_no_flat/*"),
        folder / "usaf_stack/frames/1.tif",
    ]:
        with pytest.raises(CalibrationError, match=r"sample|too dark"):
            Bundle.from_flat(tifffile.imread(path))
