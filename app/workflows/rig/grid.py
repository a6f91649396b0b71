"""The calibration's pixel grid: the region that holds it, and whether records made on another still hold."""

from contextlib import suppress

import numpy as np

from uncomb.app.workflows.rig.geometry import cores_coincide
from uncomb.app.workflows.rig.probe_watcher import ProbeStatus
from uncomb.app.workflows.rig.probes import ProbeLibrary
from uncomb.drivers.camera import SensorRegion
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.mapping import map_bundle
from uncomb.models.errors import CalibrationError

_MARGIN = 0.04
"""Of the bundle's width, on each side: room for the next re-plug, and for reading the black level."""


def region_for_bundle(status: ProbeStatus) -> SensorRegion:
    """Returns a region that holds the bundle where it lies now and where it was calibrated, with a margin."""
    if status.bundle is None or status.geometry is None:
        raise CalibrationError("Without a calibration the bundle's place is not known: calibrate first.")
    centres = status.bundle.centres
    if status.pose:
        centres = np.vstack([centres, status.pose.apply(centres)])
    margin = _MARGIN * np.ptp(status.bundle.centres, axis=0).max() + 2 * status.bundle.pitch_px
    return status.geometry.region_around(centres.min(axis=0) - margin, centres.max(axis=0) + margin)


def shares_grid(status: ProbeStatus, library: ProbeLibrary, fingerprint: str) -> bool:
    """Returns whether the calibration with this fingerprint has its cores where the one in use has them."""
    bundle, geometry, probe = status.bundle, status.geometry, library.get(status.probe_id)
    if bundle is None or geometry is None or probe is None:
        return False
    if bundle.fingerprint == fingerprint:
        return True
    known = [each.fingerprint for other in library.all for each in other.calibrations]
    with suppress(CalibrationError):
        for record in probe.ranked(geometry):
            # A loose calibration replaced the earlier ones at its geometry, so it stands for them.
            stands_in = record.loose_key and record.is_for(geometry) and fingerprint not in known
            if record.fingerprint == fingerprint or stands_in:
                return _coincide(library.bundle(probe, record), bundle)
        for record in probe.ranked(geometry) if fingerprint not in known else ():
            if record.geometry is None or record.is_for(geometry):
                continue
            for matrix in record.geometry.maps_to(geometry):
                with suppress(CalibrationError):
                    taken = library.bundle(probe, record)
                    mapped = map_bundle(taken, matrix, bundle.shape, geometry.white_level, geometry.channels)
                    if mapped.fingerprint == fingerprint:
                        return _coincide(mapped, bundle)
    return False


def _coincide(first: Bundle, second: Bundle) -> bool:
    return first.shape == second.shape and cores_coincide(first.centres, second.centres)
