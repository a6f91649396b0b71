"""How to read a calibration's cores wherever the bundle now lies."""

from dataclasses import dataclass, replace

import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.calibration import read_dark
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, shifted, to_places, to_planes
from uncomb.models.bundle.ripple import Ripple, RippleChange


@dataclass(frozen=True)
class CoreLayout:
    """How to read the cores at one pose: value = (reading - offsets - the frame's `black`) * scales."""

    pose: BundlePose
    """Where the calibration's pixels lie in the frame."""
    drift_px: tuple[float, float]
    """How far that moves the bundle's middle, as (x, y)."""
    windows: Indices
    """The pixels of each core, from `CoreReader.windows`."""
    offsets: Floats
    """(channels, cores): the readings of the dark, and of the glow if there is any."""
    scales: Floats
    """(channels, cores): one over the flat's readings, or 0 for a core that has left the sensor."""
    peak: Floats
    """(channels,): the restored level of a value of 1."""


class LayoutMaker:
    """Makes the layouts of a bundle that drifts about one pose."""

    def __init__(
        self, bundle: CalibratedBundle, reader: CoreReader, ripple: Ripple, pose: BundlePose, scales: Floats
    ) -> None:
        """`scales` is (channels, cores), as in a `CoreLayout` but for the change of ripple."""
        self._bundle, self._reader, self._ripple, self._pose = bundle, reader, ripple, pose
        self._centres, self._scales = pose.apply(bundle.centres), scales
        self._places, self._dark = to_places(self._centres), to_planes(bundle.dark.transpose(1, 2, 0))
        self._moved = not pose.is_shift or pose.matrix[:, 2].any()
        self._middle_px = (self._centres - bundle.centres).mean(axis=0) if self._moved else np.zeros(2)

    def make(
        self, shift: tuple[int, int], channels: int, dark_scale: float
    ) -> tuple[CoreLayout, tuple[RippleChange, CoreLayout] | None]:
        """Returns the plain layout at a drift in 1/32 px, and one for frames that show a change of ripple."""
        bundle, places = self._bundle, shifted(self._places, shift)
        windows = self._reader.windows(places, bundle.shape)
        shape, (x_px, y_px) = (channels, bundle.cores), (each / SUBPIXELS for each in shift)
        layout = CoreLayout(
            self._pose.shifted((x_px, y_px)),
            (float(self._middle_px[0] + x_px), float(self._middle_px[1] + y_px)),
            windows,
            # The dark belongs to the sensor, so it stays put while the cores move.
            np.broadcast_to(read_dark(self._reader, self._dark, windows) * dark_scale, shape),
            np.broadcast_to(self._scales, shape),
            np.broadcast_to(bundle.peak, channels),
        )
        if not (self._moved or any(shift)):
            return layout, None
        change = self._ripple.change(self._centres + np.array([x_px, y_px]), places)
        return layout, (change, replace(layout, scales=layout.scales / change.factors)) if change else None
