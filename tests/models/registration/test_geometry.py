import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncomb.models.errors import FrameMismatchError
from uncomb.models.registration.geometry import Registration, centre_of, similarity, transform

FB, GT = (200, 240), (150, 100)


def registered(shift=(0, 0), degrees=0, scale=1, mirrored=False, radius=90):
    matrix = similarity(centre_of(GT), centre_of(FB) + shift, degrees, scale, mirrored)
    return Registration(tuple(map(tuple, matrix[:2])), FB, GT, (*centre_of(FB), radius), 1, 0, 0)


@given(st.integers(0, 3), st.booleans(), st.floats(0.5, 2), st.floats(-40, 40), st.floats(-50, 50))
def test_misalignment_leaves_out_what_no_screw_changes(turns, mirrored, scale, degrees, x):
    assert registered((0, 0), 90 * turns, scale, mirrored).misalignment(scale).worst_px < 1e-9
    found = registered((x, 3), 90 * turns + degrees, 1.02 * scale, mirrored).misalignment(scale)
    assert (found.x_px, found.y_px, found.rotation_deg, found.scale) == pytest.approx(
        (x, 3, degrees, 1.02), abs=1e-9
    )
    assert found.quarter_turns == turns


def test_the_worst_error_is_at_the_rim_and_passes_under_one_pixel():
    assert registered((0.6, 0.7)).misalignment().passes
    assert not registered((0.8, 0.7)).misalignment().passes
    assert registered(degrees=1).misalignment().worst_px == pytest.approx(90 * np.radians(1), rel=1e-3)
    assert registered((1, 0), scale=1.01).misalignment().worst_px == pytest.approx(1.9)


def test_a_bundle_that_overfills_the_sensor_is_judged_at_the_corners():
    found = registered(scale=1.01, radius=400).misalignment()
    assert found.worst_px == pytest.approx(0.01 * np.hypot(*centre_of(FB)))


@pytest.mark.parametrize("scale", [0.5, 1, 1.3])
def test_warp_puts_a_spot_where_the_matrix_says(scale):
    registration = registered((10.3, -4.25), 30, scale, True)
    y, x = np.indices(GT)
    gt = (4000 * np.exp(-((x - 40) ** 2 + (y - 90) ** 2) / 50)).astype(np.uint16)
    warped, valid = registration.warp(gt)
    centroid = [np.average(index, weights=warped) for index in np.indices(FB)[::-1]]
    assert centroid == pytest.approx(transform(registration.matrix, np.array([40, 90])), abs=0.02)
    assert warped.dtype == np.uint16
    assert valid.sum() == pytest.approx(gt.size * scale**2, rel=0.06)


def test_warp_refuses_another_size():
    with pytest.raises(FrameMismatchError, match="align again"):
        registered().warp(np.zeros(FB))
