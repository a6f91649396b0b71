"""Fine-tuning CoreNet on a rig's pairs, after measuring the rig's optics and the GT's brightness."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.readout import to_places, to_planes
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import ModelError
from uncomb.models.evaluation.brightness import Moments
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.interpolation import linear
from uncomb.models.interpolation.grid import BLOCK, POINTS, to_blocks
from uncomb.models.interpolation.linear import Interpolator
from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.restoration.method import CoreReading
from uncomb.models.restoration.rig.at_cores import CoreCorrection
from uncomb.models.restoration.rig.brightness import LearnedBrightness
from uncomb.models.restoration.rig.correction import RigCorrection
from uncomb.models.restoration.rig.optics import RigOptics
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.training.bundle.adapter import CRITIC_PX, planes_of
from uncomb.models.training.bundle.patches import LayerStack
from uncomb.models.training.bundle.presets import Recipe
from uncomb.models.training.bundle.rig_fit import RigFitter
from uncomb.models.training.corenet_task import EDGE
from uncomb.models.training.placing import placed

_LEAST_CONTRAST = 0.003
"""A stack's least error, as a share of its brightest value. Less would not survive float16."""
_CELL_PITCHES = 6
"""Brightness is fitted on cells of this size, since finer detail has lost contrast in the bundle."""
_KEPT = 8
"""The calibrations whose tables stay in memory."""


class _Kriged:
    """One pair on the grid, as shares of each camera's white level: (channels, rows, columns, 16)."""

    def __init__(self, pixels: Pixels, cores: CoreReading, kriging: Interpolator) -> None:
        located, self.grid = cores.located, kriging.grid
        scales = located.layout.peak / pixels.fb_white_level
        self.noise = located.noise * scales
        self.blocks = np.stack(
            [
                kriging.apply(values, kriging.new_blocks(), located.noise) * np.float32(scale)
                for values, scale in zip(cores.values, scales, strict=True)
            ]
        )
        truths = planes_of(pixels.gt, pixels.gt_white_level, len(scales))
        self.truth = np.stack([to_blocks(self.grid.sample(truth)) for truth in truths])
        self.inside = np.abs(to_blocks(self.grid.sample(pixels.mask, cv2.BORDER_CONSTANT)) - 1) < 0.01


class _AtCores(NamedTuple):
    """One pair at its cores, which is all that the brightness line needs of it."""

    bundle: Bundle
    values: Floats
    scales: Floats
    """(channels, 1): the share of the FB's white level that a value of 1 stands for."""
    truths: Floats
    seen: Mask


class CoreNetAdapter:
    """Trains a CoreNet. Stacks are scaled so that kriging's error is 1, and the loss follows mean PSNR."""

    layers = 2 * POINTS + 2
    window = validation_window = 2 * CRITIC_PX // BLOCK + 2 * EDGE
    stride, cpu_validation_patches, critic_width = 3, 192, 16

    def __init__(self, recipe: Recipe, sample: Iterable[tuple[ImagePair, Pixels]], device: str) -> None:
        """`sample` is the training pairs to measure the rig on."""
        network = (
            CoreNet.from_arrays(ModelFile.load(shipped_path(recipe.method)).tensors)
            if recipe.pretrained
            else CoreNet()
        )
        self.network = placed(network, device)
        self._method, self._device = recipe.method, device
        self._samplers, self._krigings = lru_cache(_KEPT)(CoreSampler), lru_cache(_KEPT)(linear.kriging)
        self.optics, self.brightness = self._measure_rig(sample, recipe.optics)
        self._corrections = lru_cache(_KEPT)(partial(RigCorrection, brightness=None, optics=self.optics))

    def stacks(self, pair: ImagePair, pixels: Pixels, label: int, training: bool) -> list[LayerStack]:
        kriged, stacks = self._krige(pair, pixels), []
        for channel in range(len(kriged.blocks) if kriged.inside.any() else 0):
            (gain, offset), blocks = self._line(channel), kriged.blocks[channel]
            truth = (kriged.truth[channel] - offset) / gain
            known = truth[kriged.inside]
            error = float(np.sqrt(np.mean(np.square(blocks[kriged.inside] - known))))
            scale, mean = max(error, _LEAST_CONTRAST * float(np.abs(blocks).max()), 1e-12), known.mean()
            active = kriged.grid.active[..., None].astype(np.float32)
            parts = [
                (blocks - mean) / scale,
                np.where(kriged.inside, (truth - mean) / scale, np.float32("nan")),
                active,
                np.full_like(active, kriged.noise[channel] / scale),
            ]
            layers = torch.from_numpy(np.concatenate(parts, axis=2)).half().numpy()
            contrast = max(float(known.std()) / scale, 1)
            stacks.append(
                LayerStack(layers, np.asarray(kriged.inside.any(axis=2)), scale * gain, contrast, label)
            )
        return stacks

    def restore(self, layers: Tensor) -> Tensor:
        blocks, noise, active = layers[:, :POINTS], layers[:, -1, 0, 0], layers[:, -2:-1]
        if not self.network.training:
            return _middle(self.network(blocks, noise, active))
        # A few regions are soon learned by heart, unless they are seen turned and mirrored too.
        blocks = functional.pixel_unshuffle(_reoriented(functional.pixel_shuffle(blocks, BLOCK)), BLOCK)
        blocks = blocks.contiguous(memory_format=torch.channels_last)
        return _reoriented(_middle(self.network(blocks, noise, _reoriented(active))), back=True)

    def truth(self, layers: Tensor) -> Tensor:
        return _middle(layers[:, POINTS:-2])

    def picture(self, pair: ImagePair, pixels: Pixels, crop: tuple[slice, slice]) -> Floats:
        kriged = self._krige(pair, pixels)
        channel, grid = len(kriged.blocks) // 2, kriged.grid
        blocks, noise, active = (
            torch.tensor(array, dtype=torch.float32, device=self._device)[None]
            for array in (kriged.blocks[channel].transpose(2, 0, 1), kriged.noise[channel], grid.active[None])
        )
        points = functional.pixel_shuffle(self.network(blocks, noise, active), BLOCK)[0, 0].cpu().numpy()
        picture = np.zeros(pixels.mask.shape, np.float32)
        in_frame, in_grid = grid.overlap((pixels.fb.shape[0], pixels.fb.shape[1]))
        picture[in_frame] = grid.enlarge(np.ascontiguousarray(points))[in_grid]
        gain, offset = self._line(channel)
        return np.asarray(gain * picture[crop] + offset, np.float32)

    def to_file(self, tensors: Mapping[str, Image]) -> ModelFile:
        record = {"brightness": self.brightness.to_record()}
        if self.optics:
            record["optics"] = self.optics.to_record()
        return ModelFile(self._method, dict(tensors), record)

    def _line(self, channel: int) -> tuple[float, float]:
        channel %= len(self.brightness.gain)
        return float(self.brightness.gain[channel]), float(self.brightness.offset[channel])

    def _read(self, pair: ImagePair, pixels: Pixels) -> CoreReading:
        sampler = self._samplers(pair.bundle)
        return CoreReading(sampler, sampler.locate(pixels.fb))

    def _krige(self, pair: ImagePair, pixels: Pixels) -> _Kriged:
        cores = self._corrections(pair.bundle).without_optics(self._read(pair, pixels))
        return _Kriged(pixels, cores, self._krigings(pair.bundle))

    def _measure_rig(
        self, sample: Iterable[tuple[ImagePair, Pixels]], with_optics: bool
    ) -> tuple[RigOptics | None, LearnedBrightness]:
        """Fits the optics, and then the brightness of the cores that they correct."""
        fitter, pairs, white_level = None, list[_AtCores](), 1.0
        for pair, pixels in sample:
            cores, white_level = self._read(pair, pixels), pixels.fb_white_level
            assert pair.bundle
            bundle, channels = pair.bundle, len(cores.values)
            if pairs and channels != len(pairs[0].values):
                continue
            scales = (cores.located.layout.peak / np.float32(white_level))[:, None]
            truths = planes_of(pixels.gt, pixels.gt_white_level, channels)
            fitter = fitter or RigFitter(channels, in_colour=pixels.gt.ndim == 3)
            fitter.add(bundle, cores.values * scales, truths, pixels.mask)
            read = partial(cores.sampler.reader.values, places=to_places(bundle.centres))
            seen = read(to_planes(pixels.mask.view(np.uint8))[0]) > 0.999
            if seen.any():
                at_cores = np.stack([read(truth) for truth in to_planes(truths.transpose(1, 2, 0))])
                pairs.append(_AtCores(bundle, cores.values, scales, at_cores, seen))
        optics = (
            fitter.solve(pairs[0].scales[:, 0].astype(np.float64))
            if with_optics and fitter and pairs
            else None
        )
        corrections = lru_cache(_KEPT)(CoreCorrection)
        moments = []
        for each in pairs:
            values = each.scales * (corrections(optics, each.bundle)(each.values) if optics else each.values)
            means, truths = _cell_means(each, values), _cell_means(each, each.truths)
            moments.append(Moments.of(means, truths, np.ones(means.shape[:2], np.bool_)))
        return optics, LearnedBrightness(*_fit_line(moments), white_level)


def _middle(blocks: Tensor) -> Tensor:
    return functional.pixel_shuffle(blocks[..., EDGE:-EDGE, EDGE:-EDGE], BLOCK)


def _reoriented(images: Tensor, back: bool = False) -> Tensor:
    """Gives each eighth of a batch of square images another of the square's symmetries, or takes it back."""
    parts = []
    for index, part in enumerate(images.chunk(8)):
        turns, mirrored = index % 4, index >= 4
        # A turn with a mirror is its own inverse.
        turned = part.rot90(-turns if back and not mirrored else turns, (2, 3))
        parts.append(turned.flip(3) if mirrored else turned)
    return torch.cat(parts)


def _cell_means(pair: _AtCores, values: Floats) -> Floats:
    """Returns (cells, 1, channels): the means of (channels, cores) values, which blur leaves as they are."""
    places = pair.bundle.centres[pair.seen] // (_CELL_PITCHES * pair.bundle.pitch_px)
    _, cells, counts = np.unique(places @ [1, 1j], return_inverse=True, return_counts=True)
    means = np.array([np.bincount(cells, channel[pair.seen]) / counts for channel in values], np.float32)
    return np.asarray(means.T[counts >= counts.mean(), None])


def _fit_line(pairs: list[Moments]) -> tuple[Doubles, Doubles]:
    """Least squares over all points, with dim pairs counting as much as bright ones."""
    if pairs:
        means, truths, variances, covariances = Moments.stack(pairs)
        weights = 1 / (variances + 0.05 * variances.mean(axis=0) + 1e-30)
        weights /= weights.sum(axis=0)
        mean, truth = (weights * means).sum(axis=0), (weights * truths).sum(axis=0)
        covariance = (weights * (covariances + (means - mean) * (truths - truth))).sum(axis=0)
        gain = covariance / np.maximum((weights * (variances + (means - mean) ** 2)).sum(axis=0), 1e-30)
        if (gain > 0).all():
            return gain, truth - gain * mean
    raise ModelError("The GT frames do not show what the FB frames show: look at the dataset's pairs.")
