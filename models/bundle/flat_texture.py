"""A faint sample that was in view of the flat, which would leave its negative in every picture.

Gains vary from core to core, so what a flat has beyond that at a few pitches is texture. It may be a sample,
which frames lack, or a film on the probe, which they share. Only the frames can tell.
"""

from collections import deque

import numpy as np
from scipy import fft
from scipy.special import expit

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.flat_checks import robust_deviation
from uncomb.models.bundle.moving_gains import gains_from_motion

_CELL_PITCHES = 0.5
"""Of the raster on which spectra are taken. A coarser one would fold the honeycomb's ring into them."""
_FREQUENCIES = np.array([0.015, 0.03, 0.05, 0.075, 0.1, 0.13, 0.16, 0.2, 0.24, 0.28, 0.33, 0.39, 0.52])
"""The edges of the bands, in cycles a pitch. Anything slower is shading, and the last band has only gains."""
_FINE, _SPECK_SIZE = 0.28, 0.2
"""In cycles a pitch: above the first a scene has little detail, and below the second dust has most of its."""
_SPECK_DEVIATIONS = 3.5
_LEAST_TEXTURE = 0.006
"""A deviation below this costs a picture under 0.1 dB."""
_LEAST_CHANGE, _DEVIATIONS = 0.2, 3.5
"""A change in the gains' depth counts from this share and these errors. Less leaves less grain than noise."""
_TILE_CELLS = 16
_ODDS_OF_SAMPLE, _LARGEST_ERROR = 1 / 3, 0.25
"""Before any frame, against a film on the probe; and the error in the share beyond which a frame is mute."""
_SURELY_FILM, _ENOUGH_FRAMES = 0.01, 250
_MOVED = 0.4
"""Of one frame's power. The mean of frames has less than this only if the scene has moved."""
_WIDE_GAINS = 0.1
"""From this deviation of the gains, a sample that matters can hide among them."""
_SEARCHED_FRAMES = 17
"""If this many show no hidden sample, the search for one ends."""
_HIDDEN_DEVIATIONS, _LEAST_MOTION = 5.0, 0.7
"""The evidence for a hidden sample, and the share of the mean's power by which a frame must differ."""
_FOLLOWED_FRAMES = 8
"""The tissue is followed through this many of the latest frames, to refine a sample that is proven."""
_MODES_PER_BIN = 1.2
"""A bin of a spectrum holds two numbers, but the bundle fills only part of the raster."""
_MARGIN, _MOST_SAMPLE = 0.5, 0.85
"""The errors that are taken off a band's sample, and the largest share of that band that it can be."""


class FlatTexture:
    """The part of a flat's readings that is neither the cores' own gains nor slow shading."""

    def __init__(self, bundle: CalibratedBundle) -> None:
        self.bundle = bundle
        centres = bundle.centres - bundle.centres.min(axis=0)
        x, y = np.rint(centres / (_CELL_PITCHES * bundle.pitch_px)).astype(int).T
        rows, columns = self._shape = tuple(fft.next_fast_len(int(each.max()) + 8, True) for each in (y, x))
        self._cells, self._tiles = y * columns + x, y // _TILE_CELLS * columns + x // _TILE_CELLS
        self._frequency = np.hypot(
            fft.fftfreq(rows, _CELL_PITCHES)[:, None], fft.rfftfreq(columns, _CELL_PITCHES)
        )
        self._bands = np.searchsorted(_FREQUENCIES, self._frequency)
        self._counts = np.maximum(np.bincount(self._bands.ravel(), minlength=len(_FREQUENCIES) + 1), 1)
        self._cores_per_cell = bundle.cores / bundle.mask.sum() * (_CELL_PITCHES * bundle.pitch_px) ** 2
        u, v = ((centres - centres.mean(axis=0)) / centres.std()).T
        self._terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v])
        logs = self._logs_in_flat = self._levelled(np.log(bundle.flat_readings.mean(axis=0)))
        self._whole = self._spectrum(logs)
        # Specks of dust belong to the probe.
        specks = self._at_cores(self._whole * np.exp(-((self._frequency / _SPECK_SIZE) ** 2)))
        spectrum = self._spectrum(logs * (np.abs(specks) < _SPECK_DEVIATIONS * robust_deviation(specks)))
        power = self._power(spectrum)
        # The margin keeps chance from passing for texture in the narrow bands.
        wiener = np.maximum(1 - power[-2] * (1 + 3 / np.sqrt(self._counts)) / power, 0)
        wiener[[0, -1]] = 0
        self._texture, self._texture_power = spectrum * wiener[self._bands], wiener * power
        self._left_power = self._texture_power * (1 - wiener)
        self.logs = self._at_cores(self._texture)
        """(cores,): the logarithm of the texture, by a Wiener filter."""
        self.is_negligible = robust_deviation(self.logs) < _LEAST_TEXTURE
        self.may_hide_sample = robust_deviation(logs.astype(np.float32)) > _WIDE_GAINS

    def power_of(self, values: Floats) -> float:
        """Returns the power that (cores,) values have in the texture's bands."""
        power = self._power(self._spectrum(self._levelled(_logs_of(values))))
        return float(power @ (self._counts * self._texture_power))

    def chance_of_sample(self, values: Floats) -> float | None:
        """Returns the chance that the texture is a sample, by (cores,) values, or None if unclear."""
        spectrum = self._spectrum(self._levelled(_logs_of(values)))
        # Each band counts for less as the scene has more of its own there.
        whitening = (self._power(spectrum) ** -0.5)[self._bands]
        whitening[(self._bands == 0) | (self._bands == len(_FREQUENCIES))] = 0
        seen, texture = (self._at_cores(each * whitening) for each in (spectrum, self._texture))
        share, error = self._share_lacking(seen, texture, texture)
        if error > _LARGEST_ERROR:
            return None
        # A sample gives a share of 1, and a film one of 0.
        return float(expit(np.log(_ODDS_OF_SAMPLE) + (share - 0.5) / (error**2 + 1e-6)))

    def refined_by(self, values: Floats) -> Floats:
        """Returns `logs` with what passed for gains in the flat, but shows in the mean of moving frames."""
        left = self._spectrum(self._levelled(_logs_of(values)) + self.logs)
        wiener = np.minimum(self._left_power / self._power(left), 1)
        return np.asarray(self.logs - self._at_cores(left * wiener[self._bands]))

    def hidden_sample(self, mean: Floats, newest: Floats) -> Floats | None:
        """Returns (cores,): the logarithm of a sample that moving frames prove, however the gains hide it.

        The flat holds the sample and the gains, and the frames' `mean` its negative and some of the scene.
        What the two share is the sample's power in each band. `newest` shows whether the scene has moved.
        """
        seen, last = (self._spectrum(self._levelled(_logs_of(each))) for each in (mean, newest))
        in_flat, in_frames = self._power(self._whole), self._power(seen)
        products = (self._whole * seen.conj()).real.ravel()
        shared = -np.bincount(self._bands.ravel(), products, len(self._counts)) / self._counts
        # Defocus and haze take from the gains, and no less in the finest band than in the others.
        shared -= max(shared[-2] / in_flat[-2], 0) * in_flat
        errors = np.sqrt(in_flat * in_frames / (_MODES_PER_BIN * self._counts))
        bands = slice(1, -2)
        deviations = (shared / errors)[bands]
        if deviations.sum() < _HIDDEN_DEVIATIONS * len(deviations) ** 0.5:
            return None
        # A scene that keeps still must not be learned.
        if np.median((self._power(last - seen) / in_frames)[bands]) < _LEAST_MOTION:
            return None
        sample = np.zeros_like(shared)
        sample[bands] = np.clip(shared - _MARGIN * errors, 0, _MOST_SAMPLE * np.minimum(in_flat, in_frames))[
            bands
        ]
        by_flat, by_frames = sample / (in_flat - sample), sample / (in_frames - sample)
        total = 1 + by_flat + by_frames
        return self._at_cores(
            self._whole * (by_flat / total)[self._bands] - seen * (by_frames / total)[self._bands]
        )

    def gains_lacking_in(self, values: Floats) -> Floats | None:
        """Returns (cores,): the logarithm of the gains that a frame's values lack, if they prove any.

        Another focus or coupling after a re-plug makes the cores' differences deeper or shallower.
        """
        fine = (self._frequency > _FINE) & (self._frequency < _FREQUENCIES[-1])
        seen, gains = (
            self._at_cores(each * fine)
            for each in (self._spectrum(self._levelled(_logs_of(values))), self._whole)
        )
        share, error = self._share_lacking(seen, gains, gains * np.clip(values, 0, np.quantile(values, 0.9)))
        if abs(share) < max(_LEAST_CHANGE, _DEVIATIONS * error):
            return None
        slow = self._at_cores(self._whole * (self._frequency < _FREQUENCIES[2]))
        return np.asarray(share * (self._logs_in_flat - slow), np.float32)

    def _share_lacking(self, seen: Floats, pattern: Floats, probe: Floats) -> tuple[float, float]:
        """Returns how much of the pattern's negative is in `seen`, as `probe` weighs it, and the error."""
        whole = abs(float(probe @ pattern)) + 1e-12
        share = -float(probe @ seen) / whole
        return share, float(
            np.linalg.norm(np.bincount(self._tiles, probe * (seen + share * pattern)))
        ) / whole

    def _levelled(self, logs: Image) -> Doubles:
        """A slope of light would leave a step along the rim."""
        terms = self._terms
        return np.asarray(logs - np.linalg.lstsq(terms @ terms.T, terms @ logs)[0] @ terms)

    def _spectrum(self, values: Image) -> Image:
        raster = np.bincount(self._cells, values, self._shape[0] * self._shape[1]).astype(np.float32)
        return np.asarray(fft.rfft2(raster.reshape(self._shape)))

    def _power(self, spectrum: Image) -> Doubles:
        sums = np.bincount(self._bands.ravel(), np.abs(spectrum).ravel() ** 2, len(self._counts))
        return np.asarray(sums / self._counts + 1e-12)

    def _at_cores(self, spectrum: Image) -> Floats:
        raster = fft.irfft2(spectrum.astype(np.complex64), self._shape)
        return np.asarray(raster.take(self._cells) / self._cores_per_cell, np.float32)


class SampleInFlat:
    """Gathers the evidence of a run of frames on whether a flat's texture is a sample."""

    def __init__(self, texture: FlatTexture) -> None:
        self._texture, self._sum, self._frames = texture, np.zeros_like(texture.logs), 0
        self._single_power = np.inf
        self._hidden: Floats | None = None
        self._latest: deque[Floats] = deque(maxlen=_FOLLOWED_FRAMES)
        self.is_open = not texture.is_negligible or texture.may_hide_sample
        """False once more frames would change nothing."""

    def add(self, values: Floats) -> None:
        """Takes a frame's (cores,) values, as read with the flat as it is."""
        self._sum += values / max(float(values.mean()), 1e-6)
        self._frames += 1
        self._latest.append(values)

    def judge(self, newest: Floats) -> Floats | None:
        """Returns (cores,): the logarithm of the sample, or None. `newest` is the last that was added."""
        texture = self._texture
        hidden = (
            texture.hidden_sample(self._sum, newest) if texture.may_hide_sample and self._frames > 1 else None
        )
        if hidden is not None:
            self._hidden = self._refined_by_flow(
                hidden if self._hidden is None else (hidden + self._hidden) / 2
            )
            self.is_open = self._frames < _ENOUGH_FRAMES
            return self._hidden
        chance = 0.0 if texture.is_negligible else texture.chance_of_sample(self._sum)
        self.is_open = self._frames < _ENOUGH_FRAMES and (chance is None or chance > _SURELY_FILM)
        self.is_open |= texture.may_hide_sample and self._frames < _SEARCHED_FRAMES
        if chance is None or chance < 0.5:
            return None
        # A scene that keeps still must not be learned.
        self._single_power = min(self._single_power, texture.power_of(newest))
        has_moved = texture.power_of(self._sum) < _MOVED * self._single_power
        return np.asarray(chance * (texture.refined_by(self._sum) if has_moved else texture.logs))

    def _refined_by_flow(self, sample: Floats) -> Floats:
        """Two cores that saw the same tissue show what is left of the sample, with no scene mixed in."""
        bundle = self._texture.bundle
        logs = np.stack([_logs_of(values) + sample for values in self._latest]).astype(np.float32)
        left = gains_from_motion(logs, np.zeros_like(logs), bundle.centres, bundle.pitch_px)[0]
        return np.asarray(sample - (left - left.mean()), np.float32)


def _logs_of(values: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(values, 0.2 * max(float(values.mean()), 1e-6))))
