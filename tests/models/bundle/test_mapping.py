"""A calibration follows a change of the camera's region, mirroring, binning or pixel format."""

import cv2
import numpy as np
import pytest

from tests.models.small_bundle import calibrated
from uncomb.models import Bundle, CalibrationError
from uncomb.models.bundle.mapping import map_bundle
from uncomb.models.bundle.sampler import CoreSampler

HALF = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25]])


def empty_field(bundle, frame):
    sampler = CoreSampler(bundle)
    located = sampler.locate(np.ascontiguousarray(frame))
    assert np.hypot(*located.drift_px) < 0.1
    return sampler.values(located), located.noise


def binned(frame):
    even = frame[: frame.shape[0] // 2 * 2, : frame.shape[1] // 2 * 2]
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("part", [np.s_[:, ::-1], np.s_[::-1, ::-1], np.s_[31:, 50:], np.s_[70:230, 81:250]])
def test_a_crop_or_a_flip_changes_nothing(part, tmp_path):
    small, bundle = calibrated()
    rows, columns = (np.arange(size)[each] for size, each in zip(small.shape, part, strict=True))
    x, y = columns[1] - columns[0], rows[1] - rows[0]
    mapped = map_bundle(bundle, [[x, 0, -x * columns[0]], [0, y, -y * rows[0]]], (len(rows), len(columns)))
    mapped.save(tmp_path / "mapped.npz")
    values, noise = empty_field(Bundle.load(tmp_path / "mapped.npz"), small.frame(level=0.3)[part])
    before, noise_before = empty_field(bundle, small.frame(level=0.3))
    assert (values.mean(), values.std()) == pytest.approx((0.5, before.std()), abs=0.003)
    assert noise == pytest.approx(noise_before, rel=0.2)


def test_binning_by_two_and_back():
    small, bundle = calibrated(pitch_px=8.0, bits=12)
    frame = binned(small.frame())
    coarse = Bundle.from_flat(binned(small.flat), binned(small.dark))
    for mapped, raw in (
        (map_bundle(bundle, HALF, frame.shape), frame),
        (map_bundle(coarse, cv2.invertAffineTransform(HALF), small.shape), small.frame()),
    ):
        values, _ = empty_field(mapped, raw)
        assert values.mean() == pytest.approx(1, abs=0.02)
        assert values.std() < 0.015


def test_another_depth_and_grey_from_colour():
    small, _ = calibrated(bits=12)
    colour = Bundle.from_flat(np.dstack([small.flat, small.flat // 2, small.flat // 4]), white_level=4095)
    mapped = map_bundle(colour, np.eye(2, 3), small.shape, 255, 1)
    values, _ = empty_field(mapped, np.rint(small.frame() * 1.75 / 3 / 16).astype(np.uint8))
    assert (mapped.channels, mapped.white_level) == (1, 255)
    assert values.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("matrix", "shape", "cause"),
    [
        (HALF, (160, 170), "2.5 px apart"),
        (np.eye(2, 3), (40, 40), "too little"),
        (np.diag([1, 0.5, 0])[:2], (160, 340), "one axis"),
    ],
)
def test_what_it_cannot_survive_is_refused(matrix, shape, cause):
    with pytest.raises(CalibrationError, match=cause):
        map_bundle(calibrated()[1], matrix, shape)
