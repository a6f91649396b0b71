"""Simulated fluorescent beads, and how true a picture is to their light."""

from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask

_SUBSAMPLES = 6
_APERTURE_PITCHES = 3.5
"""How far past a bead's edge its light is summed, which takes in its crosstalk and its ring."""


@dataclass(frozen=True, eq=False)
class BeadField:
    """Equal discs on an even background, far enough apart to be measured one by one."""

    scene: Floats
    centres: Doubles
    """(beads, 2), as (x, y) in pixels."""
    aperture_px: float

    @classmethod
    def inside(
        cls, mask: Mask, pitch_px: float, diameter_px: float, background: float, seed: int = 0
    ) -> "BeadField":
        """Places beads of brightness 1 at random offsets from the cores, wherever `mask` holds them whole."""
        aperture_px = diameter_px / 2 + _APERTURE_PITCHES * pitch_px
        half, rng = int(aperture_px) + 2, np.random.default_rng(seed)
        axis = (np.arange((2 * half + 1) * _SUBSAMPLES) + 0.5) / _SUBSAMPLES - half - 0.5
        scene, centres = np.full(mask.shape, background, np.float32), []
        left, top = half + rng.integers(0, 2 * half, 2)
        for y in range(top, mask.shape[0] - half, 2 * half + 1):
            for x in range(left, mask.shape[1] - half, 2 * half + 1):
                window = np.s_[y - half : y + half + 1, x - half : x + half + 1]
                if mask[window].all():
                    dx, dy = rng.uniform(-0.5, 0.5, 2)
                    disc = np.hypot(axis - dx, axis[:, None] - dy) < diameter_px / 2
                    cover = disc.reshape(2 * half + 1, _SUBSAMPLES, -1, _SUBSAMPLES).mean((1, 3))
                    scene[window] += (1 - background) * cover
                    centres.append((x + dx, y + dy))
        return cls(scene, np.array(centres), aperture_px)

    def flux(self, picture: Image, empty: Image) -> Doubles:
        """Returns each bead's light over its true light. `empty` is the picture of the background alone."""
        background = float(self.scene.min())
        scale = float(np.mean([each.mean() for each in self._apertures(empty)])) / background
        shown = self._apertures(picture.astype(np.float32) - empty)
        true = self._apertures(self.scene - background)
        return np.array([ours.sum() / scale / theirs.sum() for ours, theirs in zip(shown, true, strict=True)])

    def darkest(self, picture: Image, empty: Image) -> Doubles:
        """Returns the darkest pixel around each bead, over the background."""
        level = np.mean([each.mean() for each in self._apertures(empty)])
        return np.array([each.min() / level for each in self._apertures(picture)])

    def _apertures(self, image: Image) -> list[Image]:
        half = int(self.aperture_px) + 1
        offsets = np.arange(-half, half + 1)
        disc = np.hypot(offsets, offsets[:, None]) <= self.aperture_px
        corners = np.rint(self.centres).astype(int) - half
        return [image[y : y + len(disc), x : x + len(disc)][disc] for x, y in corners]
