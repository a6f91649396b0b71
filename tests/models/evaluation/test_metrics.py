import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from uncomb.models.errors import UncombError
from uncomb.models.evaluation.intervals import Interval, bootstrap_interval, mean_interval
from uncomb.models.evaluation.metrics import fit_brightness, psnr, ssim

WINDOWS = {"gaussian": {"gaussian_weights": True, "use_sample_covariance": False}, "uniform": {}}
KINDS = [(np.uint8, 255), (np.uint16, 4095), (np.uint16, 65535), (np.float64, 1), (np.float64, 2)]


def noisy_pair(seed, shape=(48, 60), dtype=np.float64, top=1):
    rng = np.random.default_rng(seed)
    truth = ndimage.uniform_filter(rng.random(shape), 3)
    image = np.clip(truth + rng.normal(0, 0.05, shape), 0, 1)
    return (image * top).astype(dtype), (truth * top).astype(dtype)


@given(st.integers(0, 99), st.sampled_from(KINDS), st.sampled_from(list(WINDOWS)), st.booleans())
def test_scores_match_scikit_image(seed, kind, window, colour):
    dtype, top = kind
    image, truth = noisy_pair(seed, (48, 60, 3) if colour else (48, 60), dtype, top)
    expected = structural_similarity(
        image, truth, data_range=top, channel_axis=2 if colour else None, **WINDOWS[window]
    )
    assert ssim(image, truth, top, window=window) == pytest.approx(expected, abs=1e-9)
    assert psnr(image, truth, top) == pytest.approx(peak_signal_noise_ratio(truth, image, data_range=top))


@pytest.mark.parametrize("score", [psnr, ssim])
def test_nothing_outside_the_mask_counts(score):
    image, truth = noisy_pair(0)
    mask = np.zeros(truth.shape, bool)
    mask[5:40, 10:50] = True
    cropped = score(image[5:40, 10:50], truth[5:40, 10:50], 1)
    assert score(np.where(mask, image, 9), truth, 1, mask) == pytest.approx(cropped)


def test_a_mask_thinner_than_the_window_is_refused():
    image, truth = noisy_pair(0)
    with pytest.raises(UncombError, match="11 x 11"):
        ssim(image, truth, 1, np.indices(truth.shape)[0] < 10)


def test_fitting_brightness_undoes_a_gain_and_an_offset():
    _, truth = noisy_pair(0)
    assert fit_brightness(3 * truth + 7, truth, truth > 0) == pytest.approx(truth, abs=1e-6)


def test_the_interval_is_students_over_the_groups_means():
    interval = mean_interval([1, 3, 4, 4, 4, 9], "aabbbc")
    expected = stats.ttest_1samp([2, 4, 9], 0).confidence_interval()
    assert (interval.mean, interval.groups) == (5, 3)
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))


def test_one_group_or_a_perfect_score_has_no_interval():
    assert mean_interval([1, 2], "aa") == Interval(1.5, None, None, 1)
    assert mean_interval([1, np.inf], "ab").low is None


def test_the_bootstrap_resamples_whole_groups():
    values = np.repeat(np.random.default_rng(0).normal(size=60), 10)
    groups = np.repeat(np.arange(60), 10)
    drawn, exact = bootstrap_interval(lambda at: values[at].mean(), groups), mean_interval(values, groups)
    assert (drawn.low, drawn.high) == pytest.approx((exact.low, exact.high), abs=0.03)
