"""What a new frame measured beyond the canvas's prediction, and what follows from that for the past."""

from dataclasses import dataclass
from functools import cached_property

from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.reading import NOISE_IN_DETAIL, Reading
from uncomb.models.runtime.backend import TINY, Array, Backend, grey

_WIDE_ALLOWANCE, _NARROW_ALLOWANCE = 1.0, 2.0
"""The past loses half its weight where the innovation's power is this share of the detail's.

The detail is the error in predicting a core from its neighbours, so beyond it the past is worse than no past.
"""
_ALIASED = 0.3
"""The share of the detail's power by which one frame mispredicts the next. More frames divide it."""
_USUAL_ABSENCE = 0.06
"""The share of the detail that a sound canvas predicts wrongly, apart from its noise."""
_STIFFNESS = (0.005, 0.035, 0.15)
"""The penalty on curvature, as a polynomial in the noise over the detail. It was set on validation slides."""


@dataclass(frozen=True)
class Powers:
    """Maps of mean squares around each block. The narrow ones reach about 20 cores, and the others 200."""

    following: Array
    """The innovation times the predicted detail, which is negative if the new frame is out of focus."""
    shared: Array
    """The innovation times its neighbours', which is high for a change in the scene but not for noise."""
    innovation: Array
    detail: Array
    noise: Array
    narrow_innovation: Array
    narrow_detail: Array
    narrow_noise: Array
    known: Array
    """The share of the nearest cores for which there was a prediction."""

    @classmethod
    def of(cls, geometry: Geometry, reading: Reading, innovation: Array, known: Array) -> "Powers":
        """Pools a frame's (channels, cores) innovation, which is zero wherever `known` is."""
        around = geometry.around(innovation)
        products = geometry.backend.each(_products, innovation, around, reading.rough)
        amounts = [*map(grey, products), reading.detail, reading.noise, known]
        totals = geometry.total(geometry.backend.xp.stack(amounts))
        return cls(*geometry.wide(totals[:5]), *geometry.narrow(totals[2:]))

    @cached_property
    def reference(self) -> Array:
        """The power against which the network sees all others."""
        return self.detail + 0.5 * self.noise + TINY

    @cached_property
    def signal(self) -> Array:
        """The detail's power without its noise."""
        return (self.detail - NOISE_IN_DETAIL * self.noise).clip(0, None)

    def over_field(self, power: Array, inside: Array) -> Array:
        """Returns a map's sum over that of `reference`, where `inside` is 1."""
        return (power * inside).sum() / (self.reference * inside).sum()

    def unrest(self, geometry: Geometry, frames: Array, spread: float, gain_noise: Array) -> Array:
        """Returns the innovation that no one motion explains, over the detail, in the whole field.

        The first of its two numbers is the part that neighbours share. `frames` is a map of how many frames
        made the prediction, from about `spread` points away. `gain_noise` is the variance that known errors
        of the gains add to a value.
        """
        powers = self.following, self.shared, self.innovation, self.noise, self.signal, self.reference
        xp, apart = geometry.backend.xp, min(spread, 1)
        parts = geometry.backend.each(_unrest, *powers, frames, geometry.inside, apart, gain_noise)
        totals = parts.sum(axis=(1, 2))
        shared, unshared, absent = totals[:3] / totals[3]
        # Detail that was predicted and is not there, as when the focus drifts, would be shown falsely.
        return xp.stack([xp.maximum(shared, 4 * (absent - _USUAL_ABSENCE)), unshared]).clip(0, None)

    def keep(self, backend: Backend, frames: Array) -> Array:
        """Returns a map of the share of their weight that the samples of a map of `frames` keep."""
        wide = self.shared, self.innovation, self.detail, self.noise, self.signal
        narrow = self.narrow_innovation, self.narrow_detail, self.narrow_noise
        return backend.each(_keep, frames, *wide, *narrow)[0]

    def stiffness(self) -> Array:
        """Returns a map of the penalty on curvature, which rises where there is little but noise."""
        noisiness = self.noise / (self.signal + 0.2 * self.noise + TINY)
        return _STIFFNESS[0] + noisiness * (_STIFFNESS[1] + noisiness * _STIFFNESS[2])


def _products(innovation: Array, around: Array, rough: Array) -> tuple[Array, Array, Array]:
    """Returns what a core adds to `following`, `shared` and `innovation`."""
    return innovation * (rough - innovation + around), innovation * around, innovation * innovation


def _unrest(*terms: Array) -> tuple[Array, ...]:
    """Returns a block's shared, unshared and absent power, and its reference."""
    following, shared, innovation, noise, signal, reference, frames, inside, apart, gain_noise = terms
    scarcity = 1 / frames.clip(1, None)
    expected = 1.3 * noise + scarcity * (1.2 * noise + _ALIASED * apart * signal)
    # The gains' errors cancel while each core predicts itself, and count as noise once it has moved.
    unshared = innovation - expected - apart * gain_noise
    # The canvas of a run's first frames holds their aliasing and noise, which soon pass.
    passing = 0.5 * scarcity * (0.5 * noise + scarcity * reference)
    absent = -following - passing.clip(None, 0.7 * innovation)
    # One strong event in one place is no unrest of the field.
    return (
        inside * shared.clip(None, reference),
        inside * unshared.clip(None, reference),
        inside * absent.clip(None, reference),
        inside * reference,
    )


def _keep(*terms: Array) -> tuple[Array]:
    frames, shared, innovation, detail, noise, signal, narrow_innovation, narrow_detail, narrow_noise = terms
    # A canvas of few frames predicts badly even where nothing has changed.
    scarcity = 1 + 1 / frames.clip(1, None)
    # Real cores each err in their own way, which fusion averages out. What neighbours share, it smears.
    excess = (innovation / scarcity + 1.5 * shared - noise).clip(0, None)
    widely = excess / (_WIDE_ALLOWANCE * (signal + noise) + TINY)
    allowed = _NARROW_ALLOWANCE * scarcity * (0.5 * (narrow_detail + detail) + noise)
    narrowly = (narrow_innovation - 2 * narrow_noise).clip(0, None) / (allowed + TINY)
    return (1 / (1 + (widely.clip(0, 100) ** 2) ** 2 + (narrowly.clip(0, 100) ** 2) ** 2),)
