from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from uncomb.models.optics.usaf import usaf_element, usaf_elements, usaf_square, usaf_target


@pytest.mark.parametrize(("group", "number", "frequency", "bar_um"), [(6, 1, 64, 7.81), (7, 6, 228.1, 2.19)])
def test_sizes_are_the_standards(group, number, frequency, bar_um):
    element = usaf_element(group, number)
    assert element.line_pairs_per_mm == pytest.approx(frequency, abs=0.05)
    assert element.bar_um == pytest.approx(bar_um, abs=0.005)


def test_no_two_shapes_touch():
    boxes = [bar for element in usaf_elements() for bar in element.bars] + list(
        map(usaf_square, (2, 4, 6, 8))
    )
    for a, b in combinations(boxes, 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]


def test_the_picture_has_bars_where_the_geometry_says():
    picture = usaf_target((601, 801), 0.5, centre_um=(-30, 5))
    for element in usaf_elements([6, 7]):
        across = np.arange(-3, 4) * element.bar_um
        for centre, direction in ((element.horizontal_um, (0, 1)), (element.vertical_um, (1, 0))):
            x, y = ((centre + np.outer(across, direction) - (-30, 5)) / 0.5 + (400, 300)).T
            assert map_coordinates(picture, [y, x], order=1) == pytest.approx([1, 0, 1, 0, 1, 0, 1], abs=1e-5)


@given(st.floats(0.4, 1.2), st.floats(-0.5, 0.5))
def test_edges_keep_area_and_position_between_pixels(um_per_px, shift_px):
    element = usaf_element(6, 3)
    centre = (element.vertical_um[0] - shift_px * um_per_px, element.vertical_um[1])
    side = int(7 * element.bar_um / um_per_px)
    picture = usaf_target((side, side), um_per_px, negative=True, centre_um=centre)
    assert picture.sum() * um_per_px**2 == pytest.approx(15 * element.bar_um**2, rel=1e-4)
    x = np.average(np.arange(side), weights=picture.sum(axis=0))
    assert x == pytest.approx((side - 1) / 2 + shift_px, abs=0.03)
    assert np.allclose(picture + usaf_target((side, side), um_per_px, centre_um=centre), 1)
