"""Contrast, resolution and scale from a located target."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import optimize, special

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.optics.usaf import Element
from uncomb.models.registration.refusal import CannotMeasureError, Reason
from uncomb.models.registration.usaf.locate import Target
from uncomb.models.registration.usaf.patches import TRIPLET_OFFSET, ElementMatch, TargetImage

LEAST_CONTRAST = 0.1

_DENSITY = 10
_STRETCHES = 3
_LENGTH = 4.2
"""The part of a bar's five widths that is clear of its ends."""
_LEAST_DIP = 0.35
"""The least dip between bars, over the triplet's mean. One may be shallower, as under a dead core."""
_SHARP_SCORE = 0.7  # A poorer match's bars are too blurred to give their period.
_GUIDING_SCORE = 0.5  # A poorer match could be noise, and would mislead the search for the next element.
_SCALE_OUTLIER = 0.03  # Well under the 12% between elements, so a mistaken one is left out.


@dataclass(frozen=True)
class ElementReading:
    group: int
    element: int
    line_pairs_per_mm: float
    contrast: float
    """The Michelson contrast of bars and gaps above the picture's black, averaged over the two triplets."""
    resolved: bool
    centre_px: tuple[float, float]

    @property
    def name(self) -> str:
        return f"{self.group}-{self.element}"


@dataclass(frozen=True)
class Resolution:
    readings: tuple[ElementReading, ...]
    """Every element in view, from coarse to fine."""

    @property
    def finest(self) -> ElementReading | None:
        """The last to be resolved together with the one before it.

        A lone one after a failure is taken for aliasing, while two in a row show that the failure was dust.
        """
        paired = [finer for coarser, finer in pairwise(self.readings) if coarser.resolved and finer.resolved]
        return paired[-1] if paired else next((each for each in self.readings if each.resolved), None)


def measure_bars(
    image: Image, target: Target, mask: Mask | None = None, guide: Image | None = None
) -> Resolution:
    """Measures each element's contrast.

    An element is resolved if both triplets show three bars, in their places and along their whole length.
    Cores too far apart turn bars into slanted or broken stripes, which have contrast but fail that test.
    For a raw frame, pass its picture with no honeycomb as the `guide` on which the elements are found.
    """
    picture = TargetImage(image, mask)
    matches = _locate_elements(picture if guide is None else TargetImage(guide, mask), target)
    sign = 1 if target.negative else -1
    levels = {
        element: [_levels(each, sign) for each in _triplets(picture, match)]
        for element, match in matches.items()
    }
    black = min((float(each.mean(axis=0).min()) for pair in levels.values() for each in pair), default=0.0)
    swing = max((float(np.ptp(each.mean(axis=0))) for pair in levels.values() for each in pair), default=0.0)
    readings = []
    for element, pair in levels.items():
        contrasts, whole = zip(
            *(_contrast_and_continuity(each - black, sign, swing) for each in pair), strict=True
        )
        centre = matches[element].centre
        readings.append(
            ElementReading(
                element.group,
                element.number,
                element.line_pairs_per_mm,
                float(np.mean(contrasts)),
                all(whole) and min(contrasts) >= LEAST_CONTRAST,
                (centre.real, centre.imag),
            )
        )
    return Resolution(tuple(readings))


def measure_um_per_px(image: Image, target: Target, mask: Mask | None = None) -> float:
    """Measures the scale from the bars' periods, which the standard fixes. Makers vary the layout."""
    picture = TargetImage(image, mask)
    sign = 1 if target.negative else -1
    scales, weights = [], []
    for element, match in _locate_elements(picture, target).items():
        for triplet in _triplets(picture, match) if sign * match.score > _SHARP_SCORE else ():
            bar, error = _fit_bar_width(sign * triplet.mean(axis=0))
            scales.append(element.bar_um / (bar * abs(match.axis)))
            # Cores shift a narrow bar by the same distance as a wide one.
            weights.append(1 / (error**2 + (0.05 / abs(match.axis)) ** 2))
    if not scales:
        raise CannotMeasureError(
            Reason.BLURRED, "no element is sharp enough to give the scale. Focus the target."
        )
    typical = np.quantile(scales, 0.5, weights=weights, method="inverted_cdf")
    values = np.array(scales)
    return float(np.average(values, weights=np.where(abs(values / typical - 1) < _SCALE_OUTLIER, weights, 0)))


def _locate_elements(picture: TargetImage, target: Target) -> dict[Element, ElementMatch]:
    """Finds each element near its place, taking over the offset of the one before it in its column."""
    sign = 1 if target.negative else -1
    offsets: dict[int, complex] = {}
    matches = {}
    for element in target.in_view(picture, finest_bar_px=1):
        centre, axis = target.place(element)
        reach = 1 if element.group in offsets else 2
        match = matches[element] = picture.best_match(
            centre + offsets.get(element.group, 0), axis, reach, sign, 6
        )
        if sign * match.score > _GUIDING_SCORE and (element.group % 2 or element.number > 1):
            offsets[element.group] = match.centre - centre
    return matches


def _triplets(picture: TargetImage, match: ElementMatch) -> list[Floats]:
    """Returns an element's two triplets, each with its bars upright and seven bar widths across."""
    return [
        picture.patch(
            match.centre + side * TRIPLET_OFFSET * match.axis, match.axis * turn, (7, _LENGTH), _DENSITY
        )
        for side, turn in ((-1, 1j), (1, 1))
    ]


def _levels(triplet: Floats, sign: int) -> Floats:
    """Returns the level of each bar and gap in each stretch of their length, as (stretches, 5)."""
    stretches = triplet.reshape(_STRETCHES, -1, triplet.shape[1]).mean(axis=1)
    middles = (_DENSITY * (np.arange(5) + 1.5)).astype(int)[:, None] + np.arange(-2, 2)
    shifted = [stretches[:, middles + shift].mean(axis=2) for shift in range(-3, 4)]
    return np.asarray(max(shifted, key=lambda levels: float(_dips(levels, sign).mean())))


def _dips(levels: Floats, sign: int) -> Floats:
    """Returns how far each bar stands out from each gap beside it."""
    return np.asarray(sign * np.diff(levels, axis=1) * [-1, 1, -1, 1], np.float32)


def _contrast_and_continuity(levels: Floats, sign: int, swing: float) -> tuple[float, bool]:
    dips = _dips(levels, sign)
    # Where a negative target has no bars there is no light either, and noise must not pass for contrast.
    total = max(float(levels[:, ::2].mean() + levels[:, 1::2].mean()), swing / 4)
    contrast = float(np.clip(dips.mean() / total, 0, 1)) if total > 0 else 0.0
    shallowest, next_shallowest = np.sort(dips, axis=None)[:2]
    return contrast, bool(shallowest > 0 and next_shallowest > _LEAST_DIP * dips.mean())


def _fit_bar_width(profile: Floats) -> tuple[float, float]:
    """Returns the half period of three bright bars over its expected value, and its standard error."""
    x = (np.arange(len(profile)) - (len(profile) - 1) / 2) / _DENSITY
    scaled = (profile - profile.min()) / np.ptp(profile)

    def misfit(terms: Doubles) -> Doubles:
        bar, centre, width, softness, floor, height = terms
        offsets = x - centre - 2 * bar * np.array([[-1], [0], [1]])
        bars = special.erf((offsets + width / 2) / softness) - special.erf((offsets - width / 2) / softness)
        return np.asarray(floor + height / 2 * bars.sum(axis=0) - scaled)

    # Blurred bars trade width against height without end, long after their period has settled.
    fit = optimize.least_squares(misfit, [1, 0, 1, 0.3, 0, 1], method="lm", ftol=1e-3)
    return float(fit.x[0]), float(np.sqrt(np.linalg.pinv(fit.jac.T @ fit.jac)[0, 0] * np.mean(fit.fun**2)))
