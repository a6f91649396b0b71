"""Whether a rig is in focus well enough to pass."""

from uncomb.app.workflows.align.focus import METERS, Focus
from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.restoration.checks.focus import check_focus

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


def blur_faults(relative_blur_px2: float | None, pitch_px: float) -> FocusFaults:
    """Returns a fault if one view is softer than the other, which needs no screw to have been turned."""
    pitches2 = (relative_blur_px2 or 0) / pitch_px**2
    if pitches2 < -_SOFTEST_GT_PITCHES2:
        return {"gt": "GT camera focus is softer than the FB's."}
    if pitches2 > _SOFTEST_FB_PITCHES2:
        return {"input": "Bundle input focus is softer than the GT's."}
    return {}


class CoreFocusCheck:
    """Compares the cores' spots with those of the calibration, if there is one."""

    def __init__(self, bundle: Bundle | None) -> None:
        self._sampler = CoreSampler(bundle) if bundle else None

    def __call__(self, frame: Image) -> FocusFaults:
        """Returns a fault if the spots of a raw FB frame have spread."""
        if self._sampler and check_focus(self._sampler.locate(frame, lend=True)):
            return {"cores": "FB camera focus is softer than in the flat."}
        return {}
