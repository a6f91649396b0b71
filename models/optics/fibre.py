"""A simulated bundle: from a scene to one value for each core, and from those to light on the sensor."""

import copy
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats
from uncomb.models.optics.packing import Packing, bundle_radius, cell_area, pack_cores, pack_square
from uncomb.models.optics.spots import Spots

OBJECTIVE_BLUR = 0.14
"""The sigma, in pitches, of a 0.25 NA objective at 550 nm, which also blurs the GT camera's view."""


@dataclass(frozen=True)
class FibreSpec:
    """A bundle's design, with lengths in pitches unless named in pixels.

    The default has 30,000 silica cores.
    """

    shape: tuple[int, int] = (800, 800)
    cores: int = 30_000
    pitch_px: float = 4.3
    grain: float = 12.0
    """The width of a patch of hexagonal order. Larger than the bundle, it gives one regular lattice."""
    disorder: float = 0.095
    acceptance: float = 0.25
    """The sigma of the patch of scene that a core gathers: its own size and the objective's blur.

    The default makes an edge as wide as a USAF target's in real frames, a sigma of 0.3 pitch.
    """
    spot: float = 0.23
    """The sigma of a core's image on the sensor, with the relay's blur."""
    size_spread: float = 0.06
    gain_spread: float = 0.08
    crosstalk: float = 0.08
    """The mean share of a core's light that leaks to its neighbours."""
    cladding: float = 0.1
    """The floor of cladding light under an empty field, as a share of the core peak."""
    cladding_reach: float = 1.0
    dead_share: float = 0.0005
    dust_specks: int = 4
    vignetting: float = 0.18
    """The share of light lost at the rim."""
    packing: Packing = "hexagonal"
    """A square packing is one lattice, whatever the `grain`, and is 7% wider for the same cores."""


class Fibre:
    """One bundle, with its own packing and flaws."""

    def __init__(self, spec: FibreSpec, centres: Doubles, rng: np.random.Generator) -> None:
        """`centres` is (cores, 2) in pixels; they may be a real bundle's."""
        self.spec = spec
        self.centres = centres
        self.pitch_px = spec.pitch_px
        self.dead = rng.random(len(centres)) < spec.dead_share
        sizes = self.pitch_px * np.exp(rng.normal(0, spec.size_spread, centres.shape))
        self._acceptance = Spots.at(spec.shape, centres, spec.acceptance * sizes)
        self._spot_sigma = spec.spot * sizes
        self._transfer = sparse.diags_array(self._gains(rng)) @ self._mixing(rng)
        self._drawn: tuple[tuple[float, float, float], Spots, Spots] | None = None

    @classmethod
    def generate(cls, spec: FibreSpec, seed: int = 0) -> "Fibre":
        rng = np.random.default_rng(seed)
        middle = (np.array(spec.shape[::-1]) - 1) / 2
        if spec.packing == "square":
            points = pack_square(spec.cores, spec.disorder, rng)
        else:
            points = pack_cores(spec.cores, spec.grain, spec.disorder, rng)
        return cls(spec, middle + spec.pitch_px * points, rng)

    def moved(self, matrix: Doubles) -> "Fibre":
        """Returns this bundle as plugged in again: it collects the same light, and renders it elsewhere.

        `matrix` is (2, 3), and takes (x, y) on the sensor to the new place. A larger image of the bundle is
        dimmer, since each core's light is spread over more pixels.
        """
        moved = copy.copy(self)
        moved.centres = self.centres @ matrix[:, :2].T + matrix[:, 2]
        moved._spot_sigma = self._spot_sigma * np.sqrt(abs(np.linalg.det(matrix[:, :2])))
        moved._drawn = None
        return moved

    def collect(self, scene: Floats) -> Floats:
        """Returns the light leaving each core, from a scene on the sensor's grid with an empty field at 1."""
        return np.asarray(self._transfer @ self._acceptance.gather(scene), np.float32)

    def render(self, light: Floats, drift_px: tuple[float, float] = (0, 0), defocus_px: float = 0) -> Floats:
        """Returns irradiance on the sensor, with an empty field's typical core peak at 1."""
        spec, drawn = self.spec, self._drawn
        height, width = spec.shape
        # Cladding light is smooth, so it is drawn at about one point a pitch and enlarged.
        step = max(1, int(self.pitch_px * spec.cladding_reach))
        if drawn is None or drawn[0] != (*drift_px, defocus_px):
            centres = self.centres + drift_px
            spots = Spots.at(spec.shape, centres, np.hypot(self._spot_sigma, defocus_px), reach=3.3)
            coarse = (height // step + 8, width // step + 8)
            halo_sigma = 0.9 * spec.cladding_reach * self.pitch_px / step
            halos = Spots.at(coarse, (centres + 0.5) / step - 0.5, halo_sigma, reach=2.6)
            drawn = self._drawn = ((*drift_px, defocus_px), spots, halos)
        spot_area = 2 * np.pi * (spec.spot * self.pitch_px) ** 2
        image = drawn[1].draw(light * float((1 - spec.cladding) * spot_area))
        area = cell_area(spec.packing) * (self.pitch_px / step) ** 2
        floor = drawn[2].draw(light * float(spec.cladding * area))
        image += cv2.resize(floor, None, fx=step, fy=step)[:height, :width]
        return image

    def _gains(self, rng: np.random.Generator) -> Floats:
        spec, centres = self.spec, self.centres
        radius_px = self.pitch_px * bundle_radius(len(centres), spec.packing)
        radii = np.hypot(*(centres - centres.mean(axis=0)).T) / radius_px
        gains = np.exp(rng.normal(0, spec.gain_spread, len(centres))) * (1 - spec.vignetting * radii**2)
        for speck in centres[rng.integers(0, len(centres), spec.dust_specks)]:
            distance = np.hypot(*(centres - speck).T) / (self.pitch_px * rng.uniform(0.8, 2))
            gains *= 1 - rng.uniform(0.2, 0.6) * np.exp(-(distance**2))
        return np.asarray(gains / np.median(gains) * ~self.dead, np.float32)

    def _mixing(self, rng: np.random.Generator) -> sparse.csr_array:
        """Returns the crosstalk matrix.

        Neighbours swap a random share of their light, so the total is kept.
        """
        count = len(self.centres)
        first, second = cKDTree(self.centres).query_pairs(1.35 * self.pitch_px, output_type="ndarray").T
        shares = self.spec.crosstalk / 6 * rng.gamma(3, 1 / 3, len(first))
        swaps = sparse.coo_array((shares, (first, second)), shape=(count, count))
        swaps = swaps + swaps.T
        return sparse.csr_array(swaps + sparse.diags_array(1 - swaps.sum(axis=1)), dtype=np.float32)
