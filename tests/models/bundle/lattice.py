"""A regular bundle drawn without the package's optics, as other people's simulators draw one."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models import Bundle


@dataclass(frozen=True)
class Lattice:
    pitch: float = 5.0
    cores: int = 2500
    jitter: float = 0.06
    spread: float = 0.08
    vignetting: float = 0.15
    dead_share: float = 0.0
    sigma: float | None = 0.22
    """Of a spot, in pitches; None for a flat-topped disc."""
    noise: float = 1.0
    square: bool = False
    seed: int = 0

    @property
    def radius(self):
        return self.pitch * np.sqrt(self.cores * (1 if self.square else 0.866) / np.pi)

    @property
    def side(self):
        return int(2 * self.radius + 8 * self.pitch)

    @cached_property
    def centres(self):
        row, column = np.mgrid[-80:81, -80:81]
        points = np.c_[(column + row % 2 / 2).ravel(), row.ravel() * 0.866025] * self.pitch
        points = np.c_[column.ravel(), row.ravel()] * self.pitch if self.square else points
        points = points[np.hypot(*points.T) < self.radius]
        return points + np.random.default_rng(2 * self.seed).normal(
            self.side / 2, self.jitter * self.pitch, points.shape
        )

    @cached_property
    def gains(self):
        rng, count = np.random.default_rng(2 * self.seed + 1), len(self.centres)
        falling = 1 - self.vignetting * (self.away_from(0, 0) * self.pitch / self.radius) ** 2
        return rng.normal(1, self.spread, count) * falling * (rng.random(count) >= self.dead_share)

    def away_from(self, x, y):
        """Each core's distance from a point given from the middle, all in pitches."""
        return np.hypot(*((self.centres - self.side / 2) / self.pitch - (x, y)).T)

    def frame(self, light=1.0, drift_px=(0, 0), seed=0, pose=None):
        centres = self.centres if pose is None else self.centres @ pose[:, :2].T + pose[:, 2]
        pixels = np.indices((self.side, self.side)).T
        distances, cores = cKDTree(centres + drift_px).query(pixels, 3)
        if self.sigma is None:
            spots = np.clip(0.35 * self.pitch - distances + 0.5, 0, 1)
        else:
            spots = np.exp(-0.5 * (distances / self.sigma / self.pitch) ** 2)
        counts = 160 * (spots * (self.gains * light)[cores]).sum(axis=2)
        counts += np.random.default_rng(seed).normal(4, self.noise, counts.shape)
        return np.clip(np.rint(counts), 0, 255).astype(np.uint8)


@cache
def lattice_and_bundle(**options):
    lattice = Lattice(**options)
    return lattice, Bundle.from_flat(lattice.frame(seed=99))
