import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncomb.models.optics.specimens import fluorescence, lens_tissue

both = pytest.mark.parametrize("generate", [lens_tissue, fluorescence])


@both
@given(st.tuples(st.integers(32, 160), st.integers(32, 160)), st.floats(0.3, 3), st.integers(0, 10**6))
def test_any_size_and_scale_gives_a_repeatable_picture_in_range(generate, shape, um_per_px, seed):
    picture = generate(shape, um_per_px, np.random.default_rng(seed))
    assert (picture.shape, picture.dtype) == (shape, np.float32)
    assert 0 <= picture.min() < picture.max() <= 1
    assert np.array_equal(picture, generate(shape, um_per_px, np.random.default_rng(seed)))


@both
def test_tiles_meet_without_a_seam(generate):
    pictures = np.array([generate((200, 200), 0.8, np.random.default_rng(seed)) for seed in range(10)])
    for axis in (1, 2):
        steps = np.abs(pictures - np.roll(pictures, 1, axis))
        assert steps.take(0, axis).mean() < 1.5 * steps.mean()


def test_tissue_is_dark_on_bright_and_fluorescence_bright_on_dark():
    for seed in range(5):
        tissue, stained = (
            each((400, 400), 1.5, np.random.default_rng(seed)) for each in (lens_tissue, fluorescence)
        )
        assert np.quantile(tissue, 0.99) > 0.95
        assert tissue.min() < 0.35
        assert np.median(stained) < 0.35
        assert stained.max() > 0.6
