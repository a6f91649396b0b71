import numpy as np
import pytest

from uncomb.models.registration.views import clipped_share


@pytest.mark.parametrize(
    ("top", "kind", "share"),
    [
        (255, np.uint8, 0.5),
        (4095, np.uint16, 0.5),
        (65520, np.uint16, 0.5),
        (4000, np.uint16, 0.5),
        (1, np.float32, 0.5),
        (200, np.uint8, 0),
        (3000, np.uint16, 0),
        (0.7, np.float32, 0),
    ],
)
def test_a_pile_of_equal_pixels_is_clipped_only_at_the_top_of_the_range(top, kind, share):
    image = np.full((64, 64), top, kind)
    image[:, 32:] = top / 2
    assert clipped_share(image) == share
