"""The words that say how a picture was made, in Live and in Review."""

from uncomb.models.restoration.registry import SMOOTHING
from uncomb.models.restoration.restored import Provenance

RAW = "raw"
"""The method in the provenance of a frame that is shown as the camera gave it."""


def caption(provenance: Provenance) -> str:
    """Returns a line that names the method, and one each for fusion and for a re-plugged probe."""
    if provenance.method in (RAW, SMOOTHING):
        return provenance.method.capitalize()
    fused = f"\n{provenance.frames_contributing} of {provenance.fuse} frames fused" * (provenance.fuse > 1)
    origin = ", self-calibrated" * provenance.self_calibrated
    turn_deg = provenance.replugged_deg
    turned = (
        "" if turn_deg is None else f"\nProbe found again{f', turned by {turn_deg}°' if turn_deg else ''}"
    )
    return f"Restored by {provenance.method}{origin}{fused}{turned}"
