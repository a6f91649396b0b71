import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from uncomb.app.storage.dataset.previews import make_preview
from uncomb.app.workflows.collect.repeats import RepeatFinder
from uncomb.models.optics.specimens import lens_tissue

SLIDE = lens_tissue((480, 1920), 2.0, np.random.default_rng(0))


def view(x, y=0):
    return make_preview(SLIDE[80 + y : 400 + y, 80 + x : 400 + x])


@given(st.integers(-70, 70), st.integers(-70, 70), st.integers(0, 2))
def test_a_rough_return_is_a_repeat_and_a_fresh_region_is_not(x, y, which):
    finder = RepeatFinder()
    for number in range(3):
        finder.remember(number, view(400 * number))
    assert finder.find(view(400 * which + x, y), [0, 1, 2]) == which
    assert finder.find(view(1400 + x, y), [0, 1, 2]) is None
