"""Undoing a rig's optics in the core values, as far as one frame's cores can."""

import numpy as np

from uncomb.models.arrays import Doubles, Floats
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.linear import SHRINK_STRIDE
from uncomb.models.restoration.rig.core_filters import CoreFilters
from uncomb.models.restoration.rig.optics import RigOptics, field_terms, glare_mtf, nominal_mtf, ring_mtf

_GLARE_FREQUENCIES = np.geomspace(0.003, 0.5, 48)
_MATCHED_FREQUENCIES = np.linspace(0.08, 0.36, 6)
"""In cycles a pitch: the band with the most contrast, where corrected cores should act as nominal ones."""
_LEAST_DETAIL = 0.2
"""As a share of the noise. Fainter detail cannot be told from an error in the noise's estimate."""
_BOOSTS = (-0.2, 0.7)
"""The range of the neighbours' weight. More would double the noise."""


def neighbour_boosts(optics: RigOptics, channel: int, terms: Doubles) -> Doubles:
    """Returns how much of its difference from its neighbours a core gains, at places with these terms."""
    near = optics.near_mtf(channel, terms, _MATCHED_FREQUENCIES)
    gained, lacking = near * (1 - ring_mtf(_MATCHED_FREQUENCIES)), nominal_mtf(_MATCHED_FREQUENCIES) - near
    return np.asarray(np.clip((gained * lacking).sum(1) / (np.square(gained).sum(1) + 1e-9), *_BOOSTS))


class CoreCorrection:
    """Takes out glare, unmixes colours, and sharpens each core until the bundle acts like a nominal one."""

    def __init__(self, optics: RigOptics, bundle: Bundle) -> None:
        """The optics must be for as many channels as the frames have."""
        self._filters = CoreFilters(bundle.centres, bundle.pitch_px)
        terms, channels = field_terms(bundle.centres, bundle.centres), range(len(optics.glare))
        self._boosts = np.array(
            [neighbour_boosts(optics, channel, terms) for channel in channels], np.float32
        )
        self._glare_weights = np.array([_inverse_glare(glare) for glare in optics.glare])
        self._unmixing = optics.unmixing.astype(np.float32)
        own = (1 + self._glare_weights.sum(axis=1)) * (1 + self._boosts.mean(axis=1))
        self.noise_gain = float(np.linalg.norm(optics.unmixing * own, axis=1).mean())
        """The corrected values' noise over the raw ones'."""

    def __call__(self, values: Floats) -> Floats:
        """Returns corrected (channels, cores) values."""
        corrected = np.empty_like(values)
        for raw, weights, boosts, out in zip(
            values, self._glare_weights, self._boosts, corrected, strict=True
        ):
            clear = np.float32(1 + weights.sum()) * raw - self._filters.glare(raw, weights)
            np.add(clear, boosts * (clear - self._filters.around(clear)), out=out)
        return (
            corrected if len(values) == 1 else np.asarray(np.einsum("ij,jk->ik", self._unmixing, corrected))
        )

    def noisiness(self, values: Floats, noise: float) -> float:
        """Returns the variance of (channels, cores) values' noise, over the power of their true detail."""
        middle = values[len(values) // 2]
        detail = float(np.square((middle - self._filters.around(middle))[::SHRINK_STRIDE]).mean())
        return noise**2 / max(detail - noise**2, _LEAST_DETAIL * noise**2, 1e-20)


def _inverse_glare(glare: Doubles) -> Doubles:
    """Returns the weights w for which adding w times (a value less each of its blurs) undoes the glare."""
    removed = 1 - glare_mtf(_GLARE_FREQUENCIES)
    passed = 1 - glare @ removed
    return np.asarray(np.linalg.lstsq((removed * passed).T, 1 - passed)[0])
