"""Shao 2019's protocol: whiten each whole image, then cut 40 x 40 patches that overlap by half."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.restoration.paper.model import PaperModel
from uncomb.models.restoration.paper.networks import new_network
from uncomb.models.restoration.paper.probe import ProbeSurvey
from uncomb.models.restoration.paper.restorer import has_moved
from uncomb.models.restoration.paper.whitening import MeanAndDeviation, Whitening
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.bundle.adapter import channels_of, planes_of
from uncomb.models.training.bundle.patches import LayerStack
from uncomb.models.training.bundle.presets import Recipe
from uncomb.models.training.placing import placed

_MOST_RECORDED_POINTS = 1000
"""They only serve a chart, and would swell the model file."""


class PaperAdapter:
    """Trains one of the paper's networks on raw pixels. A stack holds the FB frame and the GT."""

    layers, window, stride, validation_window = 2, 40, 20, 80
    cpu_validation_patches, critic_width = 16, 64

    def __init__(self, recipe: Recipe, sample: Iterable[tuple[ImagePair, Pixels]], device: str) -> None:
        method, (_, first) = recipe.method, next(iter(sample))
        self.network = placed(new_network(method), device)
        self._method, self._device = method, device
        self._channels, self._white_level = channels_of(first), first.fb_white_level
        self._points: dict[ImagePair, list[tuple[float, ...]]] = {}
        self._survey = ProbeSurvey()
        self._sampler = lru_cache(maxsize=8)(CoreSampler)

    @property
    def points(self) -> Doubles:
        """(channels, training pairs, 4), as `Whitening.fit` takes them."""
        return np.array(list(self._points.values())).swapaxes(0, 1)

    @cached_property
    def whitening(self) -> list[Whitening]:
        return [Whitening.fit(channel) for channel in self.points]

    def stacks(self, pair: ImagePair, pixels: Pixels, label: int, training: bool) -> list[LayerStack]:
        frames = planes_of(pixels.fb, pixels.fb_white_level, self._channels)
        truths, valid = planes_of(pixels.gt, pixels.gt_white_level, self._channels), pixels.mask
        # The GT is registered to the calibration, but these networks leave the picture where it is.
        if pair.bundle and has_moved(pose := self._sampler(pair.bundle).locate(pixels.fb).pose):
            truths = np.stack([pose.to_frame(truth) for truth in truths])
            valid = pose.to_frame(valid.astype(np.float32)) > 0.99
        levels = [
            (MeanAndDeviation.of(frame), MeanAndDeviation.of(truth, valid))
            for frame, truth in zip(frames, truths, strict=True)
        ]
        if training and pair not in self._points:
            self._points[pair] = [(fb.mean, gt.mean, fb.deviation, gt.deviation) for fb, gt in levels]
            self._survey.add(frames.mean(axis=0), pair.bundle.mask if pair.bundle else None, valid)
        stacks = []
        for channel, (fb, own) in enumerate(levels):
            # Validation counts the lines' errors too, as a real restoration would.
            gt = own if training else self.whitening[channel].expected(fb)
            truth = np.where(valid, np.clip(gt.whiten(truths[channel]), -1e4, 1e4), np.float32("nan"))
            layers = torch.from_numpy(np.stack([fb.whiten(frames[channel]), truth], axis=2)).half().numpy()
            stacks.append(LayerStack(layers, valid, gt.deviation, 1, label))
        return stacks

    def restore(self, layers: Tensor) -> Tensor:
        restored: Tensor = self.network(layers[:, :1].contiguous())
        return restored.float()

    def truth(self, layers: Tensor) -> Tensor:
        return layers[:, 1:]

    def picture(self, pair: ImagePair, pixels: Pixels, crop: tuple[slice, slice]) -> Floats:
        channel = self._channels // 2
        frame = planes_of(pixels.fb, pixels.fb_white_level, self._channels)[channel]
        levels = MeanAndDeviation.of(frame)
        whitened = self.network(torch.from_numpy(levels.whiten(frame[crop])).to(self._device)[None, None])
        return self.whitening[channel].expected(levels).undo(whitened[0, 0].cpu().numpy())

    def to_file(self, tensors: Mapping[str, Image]) -> ModelFile:
        file = PaperModel(
            self._method, tensors, self.whitening, self._white_level, self._survey.probes
        ).to_file()
        points = self.points[self._channels // 2, :_MOST_RECORDED_POINTS]
        file.record["whitening"]["points"] = points.round(6).tolist()
        return file
