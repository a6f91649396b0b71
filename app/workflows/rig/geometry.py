"""Where a camera's frames lie on its sensor, and how pixels move when its settings change."""

import hashlib
import json
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from uncomb.drivers.camera import CameraInfo, SensorRegion
from uncomb.models.arrays import Doubles

_REGION_STEP = 8
"""Cameras take regions in steps of up to this many pixels, and even corners keep a Bayer mosaic's order."""
_SAME_PLACE_PX, _SAME_SHARE = 0.5, 0.8
"""Two calibrations share a grid if this share of the cores lie this near their places in the other."""
_SAMPLED_CORES = 500


@dataclass(frozen=True)
class FrameGeometry:
    """All that decides where light lands in a camera's frames and how it is counted."""

    serial: str
    region: SensorRegion
    binning: int
    pixel_format: str
    white_level: int
    sensor_size: tuple[int, int]
    """The (width, height) of the largest region at this binning."""
    mirrored: tuple[bool, bool] = (False, False)
    resampling: tuple[str, ...] = ()
    """The other features that move pixels, as on `CameraInfo`."""

    @classmethod
    def of(cls, info: CameraInfo) -> "FrameGeometry":
        settings = info.settings
        assert settings.region
        assert settings.pixel_format
        return cls(
            info.serial,
            settings.region,
            settings.binning,
            settings.pixel_format,
            info.white_level,
            info.sensor_size,
            info.mirrored,
            info.resampling,
        )

    @property
    def key(self) -> str:
        """A short text that differs whenever pixels land elsewhere or count otherwise."""
        tied_to: list[object] = [self.serial, self.region, self.binning, self.pixel_format]
        # Only where they are in use, so that the keys in stored records hold.
        if any(self.mirrored) or self.resampling:
            tied_to += [self.mirrored, self.resampling]
        return hashlib.sha256(json.dumps(tied_to).encode()).hexdigest()[:16]

    @property
    def plain(self) -> "FrameGeometry":
        """This geometry with no mirroring or resampling."""
        return replace(self, mirrored=(False, False), resampling=())

    @property
    def channels(self) -> int:
        return 1 if self.pixel_format.startswith("Mono") else 3

    @property
    def summary(self) -> str:
        parts = [f"{self.region.width} x {self.region.height} {self.pixel_format}"]
        parts += [f"binned by {self.binning}"] * (self.binning > 1) + ["mirrored"] * any(self.mirrored)
        return ", ".join(parts)

    def maps_to(self, other: "FrameGeometry") -> list[Doubles]:
        """Returns the 2 x 3 matrices that may take these frames' pixels to `other`'s, likeliest first.

        There is none for another camera, whose dark and pixels are its own, or across a resampling.
        """
        if (self.serial, self.resampling) != (other.serial, other.resampling):
            return []
        # GenICam mirrors the sensor and then cuts out the region, but some cameras mirror the region.
        matrices = [
            (np.linalg.inv(other._to_sensor(in_region)) @ self._to_sensor(in_region))[:2]
            for in_region in (False, True)
        ]
        return matrices[:1] if np.allclose(matrices[0], matrices[1]) else matrices

    def region_around(self, low: Doubles, high: Doubles) -> SensorRegion:
        """Returns a region that holds the box from `low` to `high`, each (x, y) in a frame's pixels."""
        corner = np.array(self.region[:2])
        start = np.maximum(np.floor((corner + low) / _REGION_STEP) * _REGION_STEP, 0)
        end = np.minimum(np.ceil((corner + high + 1) / _REGION_STEP) * _REGION_STEP, self.sensor_size)
        return SensorRegion(*(int(number) for number in (*start, *(end - start))))

    def _to_sensor(self, mirrors_region: bool) -> Doubles:
        """Returns the 3 x 3 matrix from a frame's pixel centres to unbinned pixels from the sensor's edge."""
        matrix = np.eye(3)
        for axis, mirrored in enumerate(self.mirrored):
            start, length = self.region[axis], self.region[axis + 2]
            far_edge = start + length if mirrors_region else self.sensor_size[axis] - start
            matrix[axis, axis] = -self.binning if mirrored else self.binning
            matrix[axis, 2] = self.binning * (far_edge - 0.5 if mirrored else start + 0.5)
        return matrix


def cores_coincide(known: Doubles, found: Doubles) -> bool:
    """Returns whether most of the `found` cores lie on `known` ones. Both are (cores, 2) in pixels."""
    distances = cKDTree(known, balanced_tree=False).query(found[:: max(1, len(found) // _SAMPLED_CORES)])[0]
    return bool(np.mean(distances < _SAME_PLACE_PX) > _SAME_SHARE)


def geometry_key(info: CameraInfo) -> str:
    """Returns a short text that differs whenever a camera's pixels land elsewhere or count otherwise."""
    return FrameGeometry.of(info).key
