"""A faint sample that was in view of the flat, which would leave its negative in every picture.

Gains vary from core to core, so what a flat has beyond that at a few pitches is texture. It may be a sample,
which frames lack, or a film on the probe, which they share. Only the frames can tell.
"""

from itertools import pairwise

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.bundle import Bundle

_CELL_PITCHES = 0.7
_BAND_CELLS = (1, 2, 4, 8, 16)
"""The blurs between which the bands lie. Anything slower is shading."""
_LEAST_TEXTURE = 0.006
"""A deviation below this costs a picture under 0.1 dB."""
_LEAST_CHANGE = 0.2
"""A smaller change in the depth of the gains leaves less grain than a frame's noise."""
_TILE_CELLS = 12
_LEAST_SHARE, _DEVIATIONS = 0.5, 3.5
"""A frame must lack this share of the texture, by this many standard errors, to prove it a sample."""


class FlatTexture:
    """The part of a flat's readings that is neither the cores' own gains nor slow shading."""

    def __init__(self, bundle: Bundle) -> None:
        corner = bundle.centres.min(axis=0)
        x, y = np.rint((bundle.centres - corner) / (_CELL_PITCHES * bundle.pitch_px)).astype(int).T
        self._shape, self._cells = (y.max() + 1, x.max() + 1), y * (x.max() + 1) + x
        self._tiles = y // _TILE_CELLS * self._shape[1] + x // _TILE_CELLS
        self._counts = self._blurs(np.ones(bundle.cores))
        logs = np.log(bundle.flat_readings.mean(axis=0))
        finest, *bands = self._bands(logs)
        self._finest, self._gains = finest, finest + bands[0] + bands[1]
        white, *white_bands = self._bands(np.random.default_rng(0).standard_normal(bundle.cores))
        # Medians pass over specks of dust, which belong to the probe.
        level = _power(finest) / _power(white)
        self._bands_of_texture = [
            band * max(1 - level * _power(noise) / (_power(band) + 1e-12), 0)
            for band, noise in zip(bands, white_bands, strict=True)
        ]
        self.logs: Floats = np.sum(self._bands_of_texture, axis=0, dtype=np.float32)
        """(cores,): the logarithm of the texture, by a Wiener filter."""

    @property
    def is_negligible(self) -> bool:
        return bool(_power(self.logs) < _LEAST_TEXTURE**2)

    def lacking_in(self, values: Floats) -> float:
        """Returns the share of the texture that a frame's (cores,) values prove to be a sample's, or 0."""
        bands = self._bands(_logs_of(values))[1:]
        # Each band counts for less as the scene has more of its own there.
        probe = sum(
            texture / (band.var() + 1e-9) for texture, band in zip(self._bands_of_texture, bands, strict=True)
        )
        share, error = self._share_lacking(np.sum(bands, axis=0), self.logs, np.asarray(probe))
        return min(share, 1) if share > max(_LEAST_SHARE, _DEVIATIONS * error) else 0.0

    def gains_lacking_in(self, values: Floats) -> Floats | None:
        """Returns (cores,): the logarithm of the gains that a frame's values lack, if they prove any.

        Another focus or coupling after a re-plug makes the cores' differences deeper or shallower.
        """
        probe = self._finest * np.clip(values, 0, np.quantile(values, 0.9))
        share, error = self._share_lacking(self._bands(_logs_of(values))[0], self._finest, probe)
        return (
            np.asarray(share * self._gains) if abs(share) > max(_LEAST_CHANGE, _DEVIATIONS * error) else None
        )

    def _share_lacking(self, seen: Floats, pattern: Floats, probe: Floats) -> tuple[float, float]:
        """Returns how much of the pattern's negative is in `seen`, as `probe` weighs it, and the error."""
        whole = float(probe @ pattern) + 1e-12
        share = -float(probe @ seen) / whole
        return share, float(
            np.linalg.norm(np.bincount(self._tiles, probe * (seen + share * pattern)))
        ) / whole

    def _bands(self, values: Image) -> list[Floats]:
        blurs = (sums / counts for sums, counts in zip(self._blurs(values), self._counts, strict=True))
        return [finer - coarser for finer, coarser in pairwise([values.astype(np.float32), *blurs])]

    def _blurs(self, values: Image) -> list[Floats]:
        raster: Image = np.bincount(self._cells, values, self._shape[0] * self._shape[1]).astype(np.float32)
        blurs, raster = [], raster.reshape(self._shape)
        for before, sigma in pairwise((0, *_BAND_CELLS)):
            raster = cv2.GaussianBlur(
                raster, (0, 0), (sigma**2 - before**2) ** 0.5, borderType=cv2.BORDER_CONSTANT
            )
            blurs.append(raster.take(self._cells))
        return blurs


def _logs_of(values: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(values, 0.2 * max(float(values.mean()), 1e-6))))


def _power(values: Floats) -> float:
    return float(np.median(np.abs(values[::3])) / 0.6745) ** 2
