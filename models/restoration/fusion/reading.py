"""A frame's core values, made ready for fusion: with their crosstalk undone, their noise and their detail."""

from dataclasses import dataclass

from uncomb.models.bundle.sampler import LocatedFrame
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.layer import FixedLayer
from uncomb.models.restoration.fusion.response import CoreResponse
from uncomb.models.runtime.backend import TINY, Array, grey

NOISE_IN_DETAIL = 7 / 6
"""The power of a value less the mean of six neighbours, where all are noise of unit variance."""
_NOISE_FLOOR = 0.003
"""As a share of the light. No flat is better than this."""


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
    geometry: Geometry,
    layer: FixedLayer,
    response: CoreResponse,
    values: Array,
    located: LocatedFrame,
    usable: Array,
) -> Reading:
    """Prepares (channels, cores) values that were read from a frame."""
    values = response.unmix(geometry, values)
    brightness = abs(values)
    level = brightness.mean(axis=1, keepdims=True) + TINY
    tissue = layer.removal(level).apply(values)
    around = geometry.around(tissue)
    rough = tissue - around
    detail = grey(rough * rough)
    variance = ((1 + response.crosstalk) * located.noise) ** 2 + (_NOISE_FLOOR * level.mean()) ** 2 + TINY
    # Shot noise follows the light, which the neighbours help to tell.
    light = grey(0.5 * (brightness + abs(around)))
    noises = variance * located.read_share + variance * (1 - located.read_share) / level.mean() * light
    noises *= geometry.dimness
    return Reading(values, tissue, level, variance, noises, rough, detail, usable, response)
