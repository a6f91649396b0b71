"""The cores of a calibration or of a frame, with the flaws by which one probe differs from another."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Mask
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.cores import find_spots
from uncomb.models.bundle.flat_checks import robust_deviation
from uncomb.models.bundle.neighbours import links_between, neighbour_pairs, packing_symmetry
from uncomb.models.bundle.readout import CoreReader, Shape, to_places, to_planes
from uncomb.models.bundle.ripple import Ripple

Points = NDArray[np.complex128]
"""Places or steps as x + iy, in pixels."""

_SPOT_DEVIATIONS = 5
"""A spot's curvature over the noise of a reading. Peaks of noise alone seldom reach it."""
_LARGEST_GAIN = 0.5
"""A core that differs more from its neighbours shows an edge in the scene, and would outvote the rest."""


@dataclass(frozen=True, eq=False)
class CorePattern:
    """Spots and their links to their neighbours."""

    points: Points
    light: Floats
    """(spots,): each one's reading above black."""
    pairs: Indices
    pitch_px: float
    gain_noise: float = 0.0
    """The part of `gains` that another image of the same cores would not show."""

    @classmethod
    def of_bundle(cls, bundle: CalibratedBundle) -> "CorePattern":
        """Returns the pattern of a calibration's cores."""
        # The ripple would be the same in any probe whose cores fell on the same pixels.
        light = bundle.lit_readings.mean(axis=0) / Ripple(bundle).factors(bundle.centres)
        noise = bundle.flat_noise / float(np.median(light))
        return cls(np.asarray(bundle.centres @ [1, 1j]), light, bundle.pairs, bundle.pitch_px, noise)

    @classmethod
    def of_frame(cls, grey: Floats, pitch_px: float) -> "CorePattern":
        """Returns the spots of (height, width) that stand above the noise, given their rough pitch."""
        centres, reader = find_spots(grey, pitch_px)[0], CoreReader(pitch_px)
        shapes = reader.shapes(to_planes(grey)[0], to_places(centres))
        noise = reader.noise_gain * robust_deviation(shapes[Shape.NOISE]) if len(centres) else 0
        curvatures = reader.curvatures(shapes)
        # Hard-edged spots pass for noise, so the limit never cuts into the stronger spots.
        strong = float(np.quantile(curvatures, 0.95)) if len(centres) else 0
        clear = curvatures > min(_SPOT_DEVIATIONS * noise, 0.4 * strong)
        light = np.maximum(shapes[Shape.VALUE] - np.quantile(grey[::7, ::7], 0.01), 0.5 * curvatures)
        centres = centres[clear]
        return cls(np.asarray(centres @ [1, 1j]), light[clear], neighbour_pairs(centres, pitch_px), pitch_px)

    def mirrored(self) -> "CorePattern":
        """Returns the pattern with each y negated."""
        return replace(self, points=self.points.conj())

    @cached_property
    def centres(self) -> Doubles:
        """(spots, 2), as (x, y)."""
        return np.column_stack([self.points.real, self.points.imag])

    @cached_property
    def links(self) -> Points:
        """(pairs,): the step from each pair's first spot to its second."""
        return links_between(self.centres, self.pairs)

    @cached_property
    def symmetry(self) -> int:
        """The number of neighbours that most spots have: 6, or 4 in a square packing."""
        return packing_symmetry(self.centres, self.pairs)

    @cached_property
    def surrounded(self) -> Mask:
        """(spots,): which have a full ring of neighbours, and so have `strays` and `gains`."""
        return np.asarray(np.bincount(self.pairs.ravel(), minlength=len(self.points)) == self.symmetry)

    @cached_property
    def inner_links(self) -> Points:
        """The links between surrounded spots, among which there are hardly any false ones."""
        return self.links[self.surrounded[self.pairs[:, 0]] & self.surrounded[self.pairs[:, 1]]]

    @cached_property
    def order(self) -> complex:
        """The orientational order: near 1 in size for one regular lattice, and near 0 for many grains."""
        links = self.inner_links
        return complex(((links / np.abs(links)) ** self.symmetry).mean()) if len(links) else 0j

    @cached_property
    def strays(self) -> Points:
        """(spots,): how far each lies from the middle of its neighbours."""
        middles = self._around(self.points.real) + 1j * self._around(self.points.imag)
        return np.asarray((self.points - middles) * self.surrounded)

    @cached_property
    def gains(self) -> Doubles:
        """(spots,): the share by which each is brighter than its neighbours."""
        around = np.maximum(self._around(self.light), 1e-30)
        gains = np.clip(2 * (self.light - around) / (self.light + around), -_LARGEST_GAIN, _LARGEST_GAIN)
        return np.asarray((gains - gains[self.surrounded].mean()) * self.surrounded)

    def nearest(self, points: Points) -> tuple[Doubles, Indices]:
        """Returns the distance to the nearest spot in pitches, and its index. Past one it is infinite."""
        distances, indices = self._tree.query(
            np.c_[points.real, points.imag], distance_upper_bound=self.pitch_px
        )
        return distances / self.pitch_px, indices

    @cached_property
    def rings(self) -> tuple[Indices, Points]:
        """The surrounded spots, and the steps to their neighbours as (those spots, symmetry), in turn."""
        owners, steps = self.pairs.T.ravel(), np.r_[self.links, -self.links]
        kept = self.surrounded[owners]
        owners, steps = owners[kept], steps[kept]
        order = np.argsort(8.0 * owners + np.angle(steps))
        return owners[order][:: self.symmetry], steps[order].reshape(-1, self.symmetry)

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.centres, balanced_tree=False)

    def _around(self, values: Image) -> Doubles:
        first, second = self.pairs.T
        sums = np.bincount(first, values[second], len(values)) + np.bincount(
            second, values[first], len(values)
        )
        return np.asarray(sums / self.symmetry)
