"""The FB camera's measured pixel size."""

from dataclasses import dataclass

from uncomb.app.workflows.rig.probe_watcher import ProbeStatus
from uncomb.app.workflows.rig.probes import ProbeLibrary

_PITCH_TOLERANCE = 0.01
"""A change of the cores' pitch by this share means another magnification, which voids a measured scale."""


@dataclass(frozen=True)
class Scale:
    """A measured scale, with the geometry's key and the cores' pitch that it was measured at."""

    um_per_px: float
    geometry: str
    pitch_px: float

    def is_for(self, status: ProbeStatus, library: ProbeLibrary) -> bool:
        """Returns whether it was measured at the present geometry, or at one in the probe's history."""
        history = probe.calibrations if (probe := library.get(status.probe_id)) else ()
        geometries = (status.geometry, *(record.geometry for record in history))
        return any(geometry and geometry.key == self.geometry for geometry in geometries)

    def holds_at(self, pitch_px: float) -> bool:
        return abs(pitch_px / self.pitch_px - 1) < _PITCH_TOLERANCE
