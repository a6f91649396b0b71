"""Judging a region's focus.

One camera's defocus shows against the other's view of the same scene, however soft or sparse that is. The
sample's own shows in both, and only the slide's other regions can tell it from a soft sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncomb.app.workflows.collect.findings import Check, Finding

# These are variances of blur, in square core pitches. On the simulator, 11 µm of defocus adds 0.18.
MOST_GT_OVER_FB = 0.085  # It leaves room for noise.
MOST_EXTRA_GT_BLUR = 0.11
_SPREAD_OF_ARM_BLUR = 0.45  # An arm's blur varies over the field, so it reads by where the detail lies.
MOST_EXTRA_BLUR = 0.2
MOST_FB_OVER_GT = 0.6  # It leaves room for a bundle arm's own optics, where nothing better is known.
WIDEST_FIRST_EDGES = 1.0  # In pitches. A sample that is softer than this has nothing to teach.
_STANDARD_REGIONS = 5  # Only the first few set the rig's standard, so that slow drift cannot carry it along.


@dataclass(frozen=True)
class Sharpness:
    fb_edges: float
    gt_edges: float
    """The width of the scene's edges through each camera, in core pitches. With no edges it is infinite."""
    relative_blur: float | None
    """The variance of the FB's blur less the GT's, in square pitches, if it could be measured."""


def find_defocus(
    own: Sharpness,
    signed_off: float | None,
    earlier: Sequence[Sharpness],
    on_slide: Sequence[Sharpness],
    *,
    focused: bool = False,
) -> list[Finding]:
    """Returns a finding if a camera or the sample is out of focus.

    Args:
        own: The region's sharpness.
        signed_off: The relative blur at the rig's sign-off, in square pitches, if there is one.
        earlier: The sharpness of this sitting's saved regions that were in focus, oldest first.
        on_slide: That of its saved regions on this slide, with those kept as soft.
        focused: Whether a search has just found the sample's best focus.
    """
    standard = _usual_relative_blur(earlier) if signed_off is None else signed_off
    # A thick sample may blur in the bundle's arm alone, so a slide's own regions can allow it more.
    fb_standard = max(
        (each for each in (_usual_relative_blur(on_slide), standard) if each is not None), default=None
    )
    gt_soft, fb_soft = _is_soft(own.gt_edges, [each.gt_edges for each in on_slide]) and not focused, False
    sample_soft = gt_soft and _is_soft(own.fb_edges, [each.fb_edges for each in on_slide])
    if (relative := own.relative_blur) is None:
        # The FB is too noisy to compare, so the GT's edges are all that there is to go by.
        gt_soft = gt_soft and not sample_soft
    else:
        least = -MOST_GT_OVER_FB
        if standard is not None:
            least = max(least, standard - max(MOST_EXTRA_GT_BLUR, _SPREAD_OF_ARM_BLUR * standard))
        gt_soft = relative < least
        fb_soft = relative > (MOST_FB_OVER_GT if fb_standard is None else fb_standard + MOST_EXTRA_BLUR)
    if gt_soft != fb_soft:
        what = "The GT camera" if gt_soft else "The bundle's input"
    elif sample_soft:
        what = "The sample"
    else:
        return []
    return [Finding(Check.DEFOCUS, f"{what} is out of focus: focus it.")]


def _usual_relative_blur(regions: Sequence[Sharpness]) -> float | None:
    measured = [each.relative_blur for each in regions if each.relative_blur is not None]
    measured = [blur for blur in measured if blur >= -MOST_GT_OVER_FB]
    return float(np.median(measured[:_STANDARD_REGIONS])) if measured else None


def _is_soft(edges: float, others: Sequence[float]) -> bool:
    """Compares with the softer of a slide's regions, since sparse ones read much sharper than dense ones."""
    others = [other for other in others if np.isfinite(other)]
    if not others:
        return edges > WIDEST_FIRST_EDGES
    return bool(edges**2 > np.quantile(others, 0.75) ** 2 + MOST_EXTRA_BLUR)
