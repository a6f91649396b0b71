"""95% confidence intervals. Scores from one region, patient or rater are alike, so each group counts once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

_TAIL = 0.025
"""Each tail of a 95% interval."""
_RESAMPLES = 2000
"""This leaves 50 resamples beyond each end of the interval, which steadies them."""


@dataclass(frozen=True)
class Interval:
    """An estimate with its confidence interval."""

    mean: float
    low: float | None
    high: float | None
    """Both None when there is one group, or the mean is infinite."""
    groups: int

    def within(self, lowest: float, highest: float) -> "Interval":
        """Returns the interval cut to the values that the score can take, which few groups overshoot."""
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, lowest), high=min(self.high, highest))


def mean_interval(values: Iterable[float], groups: Iterable[Hashable]) -> Interval:
    """Returns the mean of the groups' means, with Student's t interval."""
    scores = np.fromiter(values, np.float64)
    means = np.array([scores[members].mean() for members in _members(groups, len(scores))])
    mean, count = float(means.mean()), len(means)
    if count < 2 or not np.isfinite(mean):
        return Interval(mean, None, None, count)
    reach = float(stdtrit(count - 1, 1 - _TAIL) * means.std(ddof=1) / np.sqrt(count))
    return Interval(mean, mean - reach, mean + reach, count)


def bootstrap_interval(
    statistic: Callable[[NDArray[np.intp]], float], groups: Iterable[Hashable], seed: int = 0
) -> Interval:
    """Returns an interval for a score such as F1. `statistic` scores the items with the given indices."""
    labels = list(groups)
    members = _members(labels, len(labels))
    whole, count = statistic(np.arange(len(labels))), len(members)
    if count < 2:
        return Interval(whole, None, None, count)
    rng = np.random.default_rng(seed)
    draws = [
        statistic(np.concatenate([members[group] for group in rng.integers(count, size=count)]))
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(draws, [_TAIL, 1 - _TAIL])
    return Interval(whole, float(low), float(high), count)


def _members(groups: Iterable[Hashable], items: int) -> list[NDArray[np.intp]]:
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, group in zip(range(items), groups, strict=True):
        members[group].append(index)
    return [np.array(indices) for indices in members.values()]
