import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncomb.app.workflows.live.contrast import (
    BINS,
    FieldBrightness,
    FieldSampler,
    SteadyLevels,
    find_saturation,
)
from uncomb.app.workflows.live.meter import PaintMeter


def seen(low, peak):
    return FieldBrightness(np.zeros(BINS), low, peak)


@pytest.mark.parametrize(("white", "dtype"), [(100, np.uint8), (255, np.uint8), (4095, np.uint16)])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_brightness_is_of_the_field_alone(white, dtype, channels):
    image, mask = np.zeros((100, 100, *channels), dtype), np.zeros((100, 100), bool)
    mask[:, 50:] = True
    image[:50, 50:], image[50:, 50:] = white // 4, white
    brightness = FieldSampler(image.shape, mask).measure(image, white)
    assert (brightness.low, brightness.peak) == pytest.approx((0.25, 1), abs=0.01)
    assert brightness.histogram.min() >= 0
    assert brightness.histogram.sum() == pytest.approx(1)
    assert brightness.histogram[-1] == pytest.approx(0.5, abs=0.03)


def test_levels_hold_still_under_noise_and_glide_after_a_change():
    levels, rng = SteadyLevels(), np.random.default_rng(0)
    still = {levels.follow(seen(0.1, 0.5 + rng.uniform(-0.005, 0.005)), step / 60) for step in range(60)}
    assert len(still) == 1
    whites = [levels.follow(seen(0.1, 0.9), 1 + step / 60)[1] for step in range(180)]
    assert np.diff([still.pop()[1], *whites]).max() < 0.03
    assert whites[-1] > 0.9


def test_darkness_stays_dark_and_an_even_field_stays_even():
    black, white = SteadyLevels().follow(seen(0.004, 0.012), 0)
    assert (0.012 - black) / (white - black) < 0.15
    black, white = SteadyLevels().follow(seen(0.49, 0.51), 0)
    assert 0.02 / (white - black) < 0.1


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=20))
def test_levels_are_always_in_order(scenes):
    levels = SteadyLevels()
    for step, scene in enumerate(scenes):
        black, white = levels.follow(seen(*sorted(scene)), step / 5)
        assert 0 <= black < white <= 1


@pytest.mark.parametrize("place", [(2, 3), (2, 3, 1)])
def test_saturation_is_found_in_any_channel(place):
    # Pixels that pile up at one value count as clipped, so these vary.
    image = np.random.default_rng(0).integers(4000, 4071, (8, 8, 3)[: len(place)], np.uint16)
    assert find_saturation(image, 4095) == (None, 0)
    image[place] = 4095
    marks, count = find_saturation(image, 4095)
    assert (count, marks[2, 3], marks.sum()) == (1, 255, 255)


def test_the_meter_reads_only_recent_paints(monkeypatch):
    meter = PaintMeter()
    for step in range(50):
        monkeypatch.setattr("time.perf_counter", lambda step=step: step / 50)
        meter.add(step / 50 - 0.012)
    assert meter.read() == pytest.approx((50, 12))
    monkeypatch.setattr("time.perf_counter", lambda: 10)
    assert meter.read() is None
