"""Fine-tuning CoreNet on a rig's pairs, after fitting the line that gives the GT's brightness."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import ModelError
from uncomb.models.evaluation.brightness import Moments
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.interpolation import linear
from uncomb.models.interpolation.grid import BLOCK, POINTS, to_blocks
from uncomb.models.interpolation.linear import Interpolator
from uncomb.models.restoration.corenet.brightness import LearnedBrightness
from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.training.bundle.adapter import CRITIC_PX, channels_of, planes_of
from uncomb.models.training.bundle.patches import LayerStack
from uncomb.models.training.bundle.presets import Recipe
from uncomb.models.training.corenet_task import EDGE
from uncomb.models.training.placing import placed

_LEAST_CONTRAST = 0.003
"""A stack's least error, as a share of its brightest value. Less would not survive float16."""


class _Kriged:
    """One pair on the grid, as shares of each camera's white level: (channels, rows, columns, 16)."""

    def __init__(self, pixels: Pixels, sampler: CoreSampler, kriging: Interpolator) -> None:
        located, self.grid = sampler.locate(pixels.fb), kriging.grid
        scales = located.layout.peak / pixels.fb_white_level
        self.noise = located.noise * scales
        self.blocks = np.stack(
            [
                kriging.apply(values, kriging.new_blocks(), located.noise) * np.float32(scale)
                for values, scale in zip(sampler.values(located), scales, strict=True)
            ]
        )
        truths = planes_of(pixels.gt, pixels.gt_white_level, len(scales))
        self.truth = np.stack([to_blocks(self.grid.sample(truth)) for truth in truths])
        self.inside = np.abs(to_blocks(self.grid.sample(pixels.mask, cv2.BORDER_CONSTANT)) - 1) < 0.01


class CoreNetAdapter:
    """Trains a CoreNet. Stacks are scaled so that kriging's error is 1, and the loss follows mean PSNR."""

    layers = 2 * POINTS + 2
    window = validation_window = 2 * CRITIC_PX // BLOCK + 2 * EDGE
    stride, cpu_validation_patches, critic_width = 3, 192, 16

    def __init__(self, recipe: Recipe, sample: Iterable[tuple[ImagePair, Pixels]], device: str) -> None:
        """`sample` is the training pairs to fit the brightness on."""
        network = (
            CoreNet.from_arrays(ModelFile.load(shipped_path(recipe.method)).tensors)
            if recipe.pretrained
            else CoreNet()
        )
        self.network = placed(network, device)
        self._method, self._device = recipe.method, device
        self._tools = lru_cache(maxsize=8)(_build_tools)
        moments, white_level, channels = [], 1.0, 0
        for pair, pixels in sample:
            kriged = self._krige(pair, pixels)
            channels, white_level = channels or channels_of(pixels), pixels.fb_white_level
            if len(kriged.blocks) == channels and kriged.inside.any():
                blocks, truth = (
                    array.reshape(channels, -1, 1).transpose(1, 2, 0)
                    for array in (kriged.blocks, kriged.truth)
                )
                moments.append(Moments.of(blocks, truth, kriged.inside.reshape(-1, 1)))
        self.brightness = LearnedBrightness(*_fit_line(moments), white_level)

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
        return _middle(self.network(layers[:, :POINTS], layers[:, -1, 0, 0], layers[:, -2:-1]))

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
        return ModelFile(self._method, dict(tensors), {"brightness": self.brightness.to_record()})

    def _line(self, channel: int) -> tuple[float, float]:
        channel %= len(self.brightness.gain)
        return float(self.brightness.gain[channel]), float(self.brightness.offset[channel])

    def _krige(self, pair: ImagePair, pixels: Pixels) -> _Kriged:
        return _Kriged(pixels, *self._tools(pair.bundle))


def _middle(blocks: Tensor) -> Tensor:
    return functional.pixel_shuffle(blocks[..., EDGE:-EDGE, EDGE:-EDGE], BLOCK)


def _build_tools(bundle: Bundle) -> tuple[CoreSampler, Interpolator]:
    return CoreSampler(bundle), linear.kriging(bundle)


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
