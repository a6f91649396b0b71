"""The words that say how a picture was made, in Live and in Review."""

from uncomb.models.restoration.registry import SMOOTHING
from uncomb.models.restoration.restored import Provenance

RAW = "raw"
"""The method in the provenance of a frame that is shown as the camera gave it."""


def caption(provenance: Provenance) -> str:
    """Returns one line that names the method, and for a fused picture a second that counts its frames."""
    if provenance.method in (RAW, SMOOTHING):
        return provenance.method.capitalize()
    fused = f"\n{provenance.frames_contributing} of {provenance.fuse} frames fused" * (provenance.fuse > 1)
    return f"Restored by {provenance.method}{', self-calibrated' * provenance.self_calibrated}{fused}"
