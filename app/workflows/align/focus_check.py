"""Whether a rig is in focus well enough to pass."""

from uncomb.app.workflows.align.focus import METERS, Focus
from uncomb.models.registration.views import FbView

PASS_SHARE = 0.8
"""The share of its best that each meter must read. The other screws move a meter by under half that loss."""

_SOFTEST_GT_PITCHES2 = 0.05
"""How much more blur variance the GT may have than the FB. A softer truth would teach a model to blur."""
_SOFTEST_FB_PITCHES2 = 0.3
"""How much more the FB may have than the GT: a sigma of over half a pitch, more than a focused arm adds."""

FocusFaults = dict[str, str]
"""What is wrong, in a sentence, under the meter whose screw mends it."""


def meter_faults(focus: Focus, best: Focus) -> FocusFaults:
    """Returns a fault for each meter that reads well under the best that it has seen."""
    return {
        meter: f"{METERS[meter].partition(':')[0]} is at {now / peak:.0%} of its best."
        for meter, now in focus.items()
        if now and (peak := best.get(meter)) and now < PASS_SHARE * peak
    }


def view_faults(view: FbView, relative_blur_px2: float | None) -> FocusFaults:
    """Returns the faults that one pair shows by itself, with no screw having been turned.

    Args:
        view: The FB frame with no honeycomb.
        relative_blur_px2: The FB's blur variance less the GT's, in square FB pixels, if it is known.
    """
    faults, pitches2 = {}, (relative_blur_px2 or 0) / view.field.pitch_px**2
    if pitches2 < -_SOFTEST_GT_PITCHES2:
        faults["gt"] = "GT camera focus is softer than the FB's."
    if pitches2 > _SOFTEST_FB_PITCHES2:
        faults["input"] = "Bundle input focus is softer than the GT's."
    if view.has_defocused_cores:
        faults["cores"] = "FB camera focus is softer than in the flat."
    return faults
