"""Finds the target: one element first, then which element it must be for its neighbours to fit."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.errors import UncombError
from uncomb.models.optics.usaf import Element, usaf_element, usaf_elements
from uncomb.models.registration.geometry import transform
from uncomb.models.registration.refusal import CannotMeasureError, Reason
from uncomb.models.registration.usaf.numerals import read_even_group
from uncomb.models.registration.usaf.patches import TRIPLET_OFFSET, ElementMatch, TargetImage

GROUPS = range(-2, 12)

_ELEMENTS = usaf_elements(GROUPS)
_LEAST_SCORE = 0.65
_SEED_SIZES = 2 ** np.arange(-7.0, -4.4, 0.5)
"""The bar widths to look for, as shares of the picture's side. Elements are 12% apart, so one is near."""
_TURNS = np.exp(2j * np.pi * np.arange(48) / 48)
_FEWEST_ELEMENTS = 3


@dataclass(frozen=True)
class Pointer:
    """A point on or between an element's bars, and which element that is."""

    x_px: float
    y_px: float
    group: int
    element: int

    def __post_init__(self) -> None:
        if self.group not in GROUPS or not 1 <= self.element <= 6:
            raise UncombError(
                f"There is no element {self.group}-{self.element}: "
                f"groups run from {GROUPS[0]} to {GROUPS[-1]}, and elements from 1 to 6."
            )


@dataclass(frozen=True)
class Target:
    """Where the target's layout lies in a picture."""

    origin: complex
    per_um: complex
    """The step in pixels for a micrometre along the layout's x."""
    mirrored: bool
    negative: bool
    """Whether the bars are bright on a dark ground."""
    named: bool = False
    """Whether the groups were read or pointed at. If not, they may be off by two, and the scale fourfold."""

    def place(self, element: Element) -> tuple[complex, complex]:
        """Returns the element's centre and axis."""
        first, second = (self.to_px(complex(*each)) for each in (element.horizontal_um, element.vertical_um))
        return (first + second) / 2, (second - first) / (2 * TRIPLET_OFFSET)

    def to_px(self, point_um: complex) -> complex:
        return self.origin + self.per_um * (point_um.conjugate() if self.mirrored else point_um)

    def in_view(self, picture: TargetImage, finest_bar_px: float) -> list[Element]:
        """Returns the elements in view, from coarse to fine."""
        wide = [each for each in _ELEMENTS if each.bar_um * abs(self.per_um) >= finest_bar_px]
        return [each for each in wide if picture.shows(*self.place(each))]

    def moved(self, matrix: Doubles) -> "Target":
        """Returns the same target in another picture, given the matrix from these pixels to those."""
        points = np.array([[each.real, each.imag] for each in (self.origin, self.origin + self.per_um)])
        origin, ahead = (complex(*each) for each in transform(matrix, points))
        mirrored = self.mirrored != bool(np.linalg.det(matrix[:2, :2]) < 0)
        return replace(self, origin=origin, per_um=ahead - origin, mirrored=mirrored)


def find_target(
    image: Image, mask: Mask | None = None, *, pointer: Pointer | None = None, likely_um_per_px: float = 1.0
) -> Target:
    """Finds a USAF target in a picture with no honeycomb, at any angle, or raises CannotMeasureError.

    The layout repeats every two groups, so its numerals or `pointer` must tell them apart. Failing both,
    it takes the groups that come nearest to `likely_um_per_px`.
    """
    if min(image.shape[:2]) < 32 or (mask is not None and np.count_nonzero(mask[::8, ::8]) < 16):
        raise _no_target()
    picture = TargetImage(image, mask)
    if pointer:
        return _find_pointed(picture, pointer)
    side = float(np.sqrt(np.count_nonzero(picture.mask)))
    rows, columns = np.nonzero(picture.mask[::8, ::8])
    middle = 8 * complex(columns.mean(), rows.mean())
    seeds = [_seed(picture, middle, bar, 0.62 * side / bar) for bar in side * _SEED_SIZES if bar >= 2]
    seeds = sorted(
        (seed for seed in seeds if abs(seed.score) > _LEAST_SCORE), key=lambda seed: -abs(seed.score)
    )
    grown = [
        _grow(picture, seed, element, mirrored)
        for seed, element, mirrored in product(seeds[:3], usaf_elements((6, 7)), (False, True))
    ]
    target, found = max(grown, key=lambda each: sum(each[1].values()), default=(None, {}))
    if target is None or len(found) < _FEWEST_ELEMENTS:
        raise _no_target()
    for even in sorted({each.group - each.group % 2 for each in found}, reverse=True):
        printed = read_even_group(
            picture, target.origin, target.per_um, even, target.mirrored, target.negative
        )
        if printed is not None:
            return replace(target, per_um=target.per_um * 2.0 ** (printed - even), named=True)
    pairs_off = round(np.log(abs(target.per_um) * likely_um_per_px) / np.log(4))
    return replace(target, per_um=target.per_um / 4.0**pairs_off)


def _no_target() -> CannotMeasureError:
    return CannotMeasureError(
        Reason.NO_MATCH, "no USAF target shows. Bring one into view and focus, or point at an element."
    )


def _find_pointed(picture: TargetImage, pointer: Pointer) -> Target:
    point, side = complex(pointer.x_px, pointer.y_px), min(picture.mask.shape)
    seeds = [
        _seed(picture, point, bar, 6, refined=False) for bar in 2 ** np.arange(1, np.log2(side / 12), 1 / 6)
    ]
    under = [each for each in seeds if abs(((point - each.centre) / each.axis).imag) < 3.5]
    seed = max(under, key=lambda each: abs(each.score), default=None)
    if seed is None or abs((seed := _refine(picture, seed)).score) < _LEAST_SCORE:
        raise CannotMeasureError(
            Reason.NO_MATCH, "no element shows at that point. Point between the two triplets of a sharp one."
        )
    element = usaf_element(pointer.group, pointer.element)
    grown = {
        each: max(
            (_grow(picture, seed, each, mirrored) for mirrored in (False, True)),
            key=lambda result: sum(result[1].values()),
        )
        for each in usaf_elements((pointer.group, pointer.group + 1))
    }
    target, found = grown[element]
    if max(len(others) for _, others in grown.values()) >= len(found) + _FEWEST_ELEMENTS:
        raise CannotMeasureError(
            Reason.NO_MATCH,
            f"its neighbours show that this is not group {pointer.group}, element {pointer.element}. "
            "Check the numbers and point again.",
        )
    return replace(target, named=True)


def _seed(
    picture: TargetImage, middle: complex, bar_px: float, reach: float, refined: bool = True
) -> ElementMatch:
    matches = (picture.best_match(middle, bar_px * turn, round(reach), 0, density=2) for turn in _TURNS)
    best = max(matches, key=lambda match: abs(match.score))
    return _refine(picture, best) if refined else best


def _refine(picture: TargetImage, match: ElementMatch) -> ElementMatch:
    sign = 1 if match.score > 0 else -1
    for step in (0.06, 0.03, 0.015, 0.007, 0.003):
        changes = (1 + step * complex(*each) for each in product((-1, 0, 1), repeat=2))
        matches = [picture.best_match(match.centre, match.axis * change, 1, sign) for change in changes]
        match = max(matches, key=lambda each: sign * each.score)
    return match


def _grow(
    picture: TargetImage, seed: ElementMatch, element: Element, mirrored: bool
) -> tuple[Target, dict[Element, float]]:
    """Supposes that the seed is `element`, and gathers the elements that then turn up, nearest first."""
    sign = 1 if seed.score > 0 else -1
    target = Target(0, 1, mirrored, negative=sign > 0)
    layout = target
    drawn: list[complex] = []
    seen: list[complex] = []
    found: dict[Element, float] = {}

    def add(each: Element, match: ElementMatch) -> Target:
        (centre, axis), ends = layout.place(each), np.array([-TRIPLET_OFFSET, TRIPLET_OFFSET])
        drawn.extend(centre + axis * ends)
        seen.extend(match.centre + match.axis * ends)
        found[each] = sign * match.score
        per_um, origin = np.polyfit(drawn, seen, 1)
        return replace(layout, origin=complex(origin), per_um=complex(per_um))

    target = add(element, seed)
    others = [each for each in target.in_view(picture, max(1.5, abs(seed.axis) / 4)) if each != element]
    for tried, other in enumerate(sorted(others, key=lambda each: abs(target.place(each)[0] - seed.centre))):
        if tried >= 4 * len(found):
            break
        match = picture.best_match(*target.place(other), 1.5, sign)
        if sign * match.score > _LEAST_SCORE:
            target = add(other, match)
    return target, found
