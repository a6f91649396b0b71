import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uncomb.models import FrameMismatchError
from uncomb.models.levels import Levels, LevelTracker


def frame(highest, kind=np.uint16):
    return np.array([[0, highest]], kind)


@pytest.mark.parametrize(
    ("image", "stated", "likely", "white", "ceiling"),
    [
        (frame(90, np.uint8), None, None, 255, 255),
        (frame(90, np.uint8), None, 4095, 255, 255),
        (frame(400), None, None, 1023, 65535),
        (frame(400), 4095, 1023, 4095, 4095),
        (frame(400), None, 4095, 4095, 4095),
        (frame(3000), None, 255, 4095, 65535),
        (frame(30000), None, 4095, 65535, 65535),
        (frame(0.7, np.float32), None, 255, 1, np.inf),
        (frame(180, np.float32), None, 4095, 4095, np.inf),
        (frame(70000, np.int32), None, None, 131071, 2**31 - 1),
    ],
)
def test_white_level_and_ceiling(image, stated, likely, white, ceiling):
    levels = Levels.of(image, stated, likely)
    assert (levels.white, levels.ceiling) == (white, ceiling)


@pytest.mark.parametrize("stated", [None, 65535])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_left_aligned_data_is_clipped_at_its_own_top(bits, stated):
    top = (2**bits - 1) << (16 - bits)
    assert 0.99 * top < Levels.of(frame(top), stated).clipped_from <= top


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.integers(0, 65535), min_size=1), st.sampled_from([None, 255, 1023, 4095]))
def test_a_guess_never_clips_and_never_falls_within_a_clip(peaks, likely):
    tracker = LevelTracker(likely=likely)
    followed = [tracker.follow(frame(peak)) for peak in peaks]
    assert all(levels.ceiling >= levels.white >= peak for levels, peak in zip(followed, peaks, strict=True))
    whites = [levels.white for levels in followed]
    assert whites == sorted(whites)


def test_a_frame_deeper_than_its_stated_level_is_refused():
    with pytest.raises(FrameMismatchError, match="above the white level of 255"):
        LevelTracker(stated=255).follow(frame(3000))
