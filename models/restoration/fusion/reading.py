"""A frame's core values, made ready for fusion: with their crosstalk undone, their noise and their detail."""

from dataclasses import dataclass

from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.layer import FixedLayer
from uncomb.models.restoration.fusion.response import CoreResponse
from uncomb.models.runtime.backend import TINY, Array, grey, ramp

NOISE_IN_DETAIL = 7 / 6
"""The power of a value less the mean of six neighbours, where all are noise of unit variance."""
_NOISE_FLOOR = 0.003
"""As a share of the light. No flat is better than this."""
_USUAL_READ_SHARE = 0.3
"""The share of the noise that does not grow with the light, where no part is dark enough to tell."""


@dataclass(frozen=True)
class Reading:
    """One frame. Arrays are (channels, cores) or (cores,), in fusion's order of the cores."""

    values: Array
    """Each core's light, with what leaked to its neighbours put back."""
    tissue: Array
    """The same without the layer that is fixed to the probe."""
    level: Array
    """Each channel's mean value, as (channels, 1)."""
    variance: Array
    """The mean variance of a value."""
    noise: Array
    """Each core's variance."""
    rough: Array
    """How each core's tissue differs from the mean of its neighbours'."""
    detail: Array
    """The square of that, which sets how far one frame alone can be off."""
    usable: Array
    """1 for each core that measured something, and 0 for one that is clipped."""
    response: CoreResponse
    """What the values were unmixed with."""


def read_frame(
    geometry: Geometry, layer: FixedLayer, response: CoreResponse, values: Array, noise: float, usable: Array
) -> Reading:
    """Prepares (channels, cores) values, whose deviation is `noise`."""
    values = response.unmix(geometry, values)
    brightness = abs(values)
    level = brightness.mean(axis=1, keepdims=True) + TINY
    tissue = layer.removal(level).apply(values)
    around = geometry.around(tissue)
    rough = tissue - around
    detail = grey(rough * rough)
    variance = ((1 + response.crosstalk) * noise) ** 2 + (_NOISE_FLOOR * level.mean()) ** 2 + TINY
    # Shot noise grows with the light. What the darkest cores show is the rest.
    darkness = geometry.backend.xp.exp(-4 * (grey(around) / level.mean()).clip(0, 10))
    in_dark = (darkness * (detail / variance).clip(0, 6)).sum() / (NOISE_IN_DETAIL * darkness.sum())
    read_share = _USUAL_READ_SHARE + ramp(darkness.mean(), 0.03, 0.1) * (
        in_dark.clip(0.05, 1) - _USUAL_READ_SHARE
    )
    noises = variance * read_share + variance * (1 - read_share) / level.mean() * grey(brightness)
    return Reading(values, tissue, level, variance, noises, rough, detail, usable, response)
