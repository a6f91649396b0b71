"""The measured point spread function of a rig's bundle arm, against its GT camera's view.

It is a weighted sum of fixed shapes: four Gaussians whose weights vary over the field, crosstalk from
the nearest cores, and glare. Lengths are in pitches, so it suits any magnification.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import j0

from uncomb.models.arrays import Doubles

BLUR_SIGMAS = (0.17, 0.28, 0.42, 0.62)
"""From a core's own acceptance to a defocus that leaves nothing beyond the cores' Nyquist limit."""
GLARE_SIGMAS = (1.6, 3.5, 10.0)
"""A fourth part of the glare covers the whole field evenly."""
FIELD_TERMS = 6
CLADDING_SIGMA = 1.0
"""How far light spreads in the cladding. It counts as crosstalk, with the light from a core's neighbours."""
NYQUIST = 0.58
"""The cores' Nyquist limit, in cycles a pitch."""

_NOMINAL_SIGMA, _NOMINAL_CROSSTALK, NOMINAL_CLADDING = 0.21, 0.08, 0.17
"""The bundle that the shipped weights and fusion expect, which is the simulator's with no flaws."""
_BLUR_FREQUENCY = 0.4
"""In cycles a pitch. A blur is reported as the Gaussian that passes as much of this frequency."""
_RIM = 0.9
"""The share of the field's radius at which the rim's figures are taken."""
_WORST_CONDITION = 10
"""Unmixing colours that are more alike than this would mostly amplify noise."""


def gaussian_mtf(sigmas: Any, frequencies: Doubles) -> Doubles:
    """Returns (sigmas, frequencies): the share of each frequency that each Gaussian passes."""
    return np.asarray(np.exp(-2 * (np.pi * np.outer(sigmas, frequencies)) ** 2))


def ring_mtf(frequencies: Doubles) -> Doubles:
    """Returns what the mean of a core's neighbours passes of each frequency, averaged over directions."""
    return np.asarray(j0(2 * np.pi * frequencies))


def glare_mtf(frequencies: Doubles) -> Doubles:
    """Returns (4, frequencies): what each part of the glare passes. The even part passes nothing."""
    return np.vstack([gaussian_mtf(GLARE_SIGMAS, frequencies), np.zeros(len(frequencies))])


def nominal_mtf(frequencies: Doubles) -> Doubles:
    """Returns the MTF of a bundle that is in focus and has no glare."""
    crosstalk = 1 - _NOMINAL_CROSSTALK * (1 - ring_mtf(frequencies))
    own, cladding = gaussian_mtf([_NOMINAL_SIGMA, CLADDING_SIGMA], frequencies)
    return np.asarray((1 - NOMINAL_CLADDING) * own * crosstalk + NOMINAL_CLADDING * cladding)


def field_terms(places: Doubles, centres: Doubles) -> Doubles:
    """Returns (places, 6): a quadratic's terms at (x, y) places, in radii of the bundle with these cores."""
    middle = centres.mean(axis=0)
    radius = np.sqrt(2 * np.square(centres - middle).sum(axis=1).mean())
    return _quadratic(*((places - middle) / radius).T)


def _quadratic(x: Doubles, y: Doubles) -> Doubles:
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)


@dataclass(frozen=True, eq=False)
class RigOptics:
    """The weights of each shape, for each of the FB camera's channels. A channel's add up to about 1."""

    blur: Doubles
    """(channels, 6, 4): the Gaussians' weights, for each of the `field_terms`."""
    crosstalk: Doubles
    """(channels, 2): the light from a core's six neighbours, and from the cladding."""
    glare: Doubles
    """(channels, 4): the light from each of `GLARE_SIGMAS`, and from the whole field."""
    unmixing: Doubles
    """(channels, channels): takes the FB camera's colours to the GT's. White stays white."""
    pitch_px: float
    """The pitch in the pairs, by which figures are given in pixels."""

    def to_record(self) -> dict[str, Any]:
        """Returns plain JSON."""
        return {field.name: np.round(getattr(self, field.name), 6).tolist() for field in fields(self)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "RigOptics":
        """Raises KeyError, TypeError or ValueError for a damaged record."""
        arrays = [np.array(record[name], np.float64) for name in ("blur", "crosstalk", "glare", "unmixing")]
        optics = cls(arrays[0], arrays[1], arrays[2], arrays[3], float(record["pitch_px"]))
        if not optics.is_plausible():
            raise ValueError("inconsistent")
        return optics

    def is_plausible(self) -> bool:
        """Returns whether the arrays have their shapes, and describe optics that can be undone."""
        arrays, channels = (self.blur, self.crosstalk, self.glare, self.unmixing), len(self.blur)
        shapes = (FIELD_TERMS, len(BLUR_SIGMAS)), (2,), (len(GLARE_SIGMAS) + 1,), (channels,)
        return bool(
            channels in (1, 3)
            and [each.shape for each in arrays] == [(channels, *shape) for shape in shapes]
            and all(np.isfinite(each).all() for each in arrays)
            and 0 < self.pitch_px < np.inf
            and (self.glare >= 0).all()
            and (self.glare.sum(axis=1) < 0.9).all()
            and np.linalg.cond(self.unmixing) < _WORST_CONDITION
        )

    def for_channels(self, channels: int) -> "RigOptics":
        """Returns the optics for a camera with this many channels, which share the mean if it differs."""
        if channels == len(self.blur):
            return self
        blur, crosstalk, glare = (
            np.repeat(each.mean(axis=0, keepdims=True), channels, axis=0)
            for each in (self.blur, self.crosstalk, self.glare)
        )
        return RigOptics(blur, crosstalk, glare, np.eye(channels), self.pitch_px)

    def near_mtf(self, channel: int, terms: Doubles, frequencies: Doubles) -> Doubles:
        """Returns (places, frequencies): the MTF of blur and crosstalk alone, at places with these terms."""
        weights, gaussians = terms @ self.blur[channel], gaussian_mtf(BLUR_SIGMAS, frequencies)
        leaks = np.vstack([ring_mtf(frequencies) * gaussians[1], gaussian_mtf(CLADDING_SIGMA, frequencies)])
        passed = weights @ gaussians + self.crosstalk[channel] @ leaks
        total = weights.sum(axis=1, keepdims=True) + self.crosstalk[channel].sum()
        return np.asarray(passed / np.maximum(total, 0.05))

    def mtf(self, frequencies: Doubles, at_rim: bool) -> Doubles:
        """Returns the whole MTF in grey, at frequencies in cycles a pitch, at the centre or at the rim."""
        grey = self.for_channels(1)
        near = grey.near_mtf(0, _terms_around(at_rim), frequencies).mean(axis=0)
        passed = (1 - self.glare_share) * near + grey.glare[0] @ glare_mtf(frequencies)
        return np.asarray(np.where(frequencies > 0, np.abs(passed), 1))

    @property
    def glare_share(self) -> float:
        """The share of a point's light that is scattered beyond its nearest cores."""
        return float(self.glare.sum(axis=1).mean())

    def glare_beyond(self, distances: Doubles) -> Doubles:
        """Returns the share of a point's light that glare carries beyond each distance, in pitches."""
        beyond = np.exp(-0.5 * np.square(np.outer(1 / np.array([*GLARE_SIGMAS, np.inf]), distances)))
        return np.asarray(self.glare.mean(axis=0) @ beyond)

    def extra_blur_px(self, at_rim: bool) -> float:
        """Returns the sigma of the blur and crosstalk beyond a nominal bundle's, as one Gaussian."""
        frequency = np.array([_BLUR_FREQUENCY])
        near = self.for_channels(1).near_mtf(0, _terms_around(at_rim), frequency).mean()
        passed = np.clip(near / nominal_mtf(frequency)[0], 1e-3, 1)
        return float(np.sqrt(np.abs(np.log(passed)) / 2) / (np.pi * _BLUR_FREQUENCY) * self.pitch_px)

    def mtf50(self, at_rim: bool) -> float:
        """Returns the frequency at which the contrast has halved, in cycles a pitch."""
        frequencies = np.linspace(0, 1.5, 301)
        falling = np.minimum.accumulate(self.mtf(frequencies, at_rim))
        return float(np.interp(-0.5, -falling, frequencies))

    def figures(self) -> dict[str, float]:
        """Returns what an engineer reads of the optics, by names that carry their units."""
        figures = {"glare_percent": round(100 * self.glare_share, 1)}
        for place, at_rim in (("centre", False), ("rim", True)):
            figures[f"mtf50_{place}_cycles_per_pitch"] = round(self.mtf50(at_rim), 3)
            figures[f"extra_blur_{place}_px"] = round(self.extra_blur_px(at_rim), 2)
        return figures

    def describe(self) -> str:
        """Returns the figures as one line."""
        return (
            f"Glare {self.glare_share:.1%}. MTF50 {self.mtf50(False):.2f} cycles a pitch at the centre and "
            f"{self.mtf50(True):.2f} at the rim. Blur beyond the cores' own: {self.extra_blur_px(False):.1f} "
            f"and {self.extra_blur_px(True):.1f} px."
        )


def _terms_around(at_rim: bool) -> Doubles:
    places = _RIM * at_rim * np.exp(2j * np.pi * np.arange(8) / 8)
    return _quadratic(places.real, places.imag)
