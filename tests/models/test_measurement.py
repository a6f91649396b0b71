import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncomb.models.measurement import Spacing, half_maximum, points_along, region_statistics, values_at

FWHM_SIGMAS = 2 * np.sqrt(2 * np.log(2))


@given(st.floats(0, 2 * np.pi), st.floats(0.5, 3), st.sampled_from([900, -900]))
def test_a_round_spot_is_equally_wide_in_every_direction_whatever_the_pixels_shape(angle, down_um, height):
    spacing, sigma_um = Spacing(1.5, down_um, "µm"), 10
    rows, columns = np.ogrid[-110:111, -40:41]
    spot = 1000 + height * np.exp(-((1.5 * columns) ** 2 + (down_um * rows) ** 2) / (2 * sigma_um**2))
    reach = 50 * np.array([np.cos(angle) / 1.5, np.sin(angle) / down_um])
    ends = [tuple(np.add((40, 110), side * reach)) for side in (-1, 1)]
    values = values_at(np.rint(spot).astype(np.uint16), points_along(*ends))[:, 0]
    assert spacing.distance(*ends) == pytest.approx(100)
    half = half_maximum(np.linspace(0, 100, len(values)), values)
    assert (half.width, half.is_dip) == (pytest.approx(FWHM_SIGMAS * sigma_um, rel=0.015), height < 0)


@pytest.mark.parametrize(
    "values", [[5], [0, 0, 0], [7, 7, 7], [0, 0, 9, 9], [0, 0, 10, 9, 9], [0, np.nan, 9, 0], range(30)]
)
def test_only_a_peak_or_a_dip_has_a_width(values):
    assert half_maximum(np.arange(len(values), dtype=float), np.array(values, float)) is None


def test_noise_has_no_width_but_a_peak_in_it_has():
    noise = np.random.default_rng(0).normal(100, 2, (1, 81))
    points, spot = points_along((0, 0), (80, 0)), 40 * np.exp(-((np.arange(81) - 40) ** 2) / (2 * 4**2))
    plain, peaked = (
        half_maximum(points[:, 0], values_at(each, points)[:, 0]) for each in (noise, noise + spot)
    )
    assert (plain, peaked.width) == (None, pytest.approx(4 * FWHM_SIGMAS, rel=0.15))


def test_a_region_counts_only_measured_pixels():
    values = np.array([[1, 3, np.nan, 500]], np.float32)
    found = region_statistics(values, np.array([[True, True, True, False]]))
    assert (found.pixels, found.mean, found.sd, found.maximum) == (2, 2, pytest.approx(2**0.5), 3)
    assert region_statistics(values[:, 2:3]) is None
    assert region_statistics(values[:, :1]).sd == 0
