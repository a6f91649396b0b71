"""The FB camera's measured pixel size."""

from dataclasses import dataclass

_PITCH_TOLERANCE = 0.01
"""A change of the cores' pitch by this share means another magnification, which voids a measured scale."""


@dataclass(frozen=True)
class Scale:
    """A measured scale, with the geometry's key and the cores' pitch that it was measured at."""

    um_per_px: float
    geometry: str
    pitch_px: float

    def holds(self, geometry: str, pitch_px: float) -> bool:
        return geometry == self.geometry and abs(pitch_px / self.pitch_px - 1) < _PITCH_TOLERANCE
