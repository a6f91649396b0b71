"""Restoring raw frames with one of the paper's networks."""

import cv2
import numpy as np
import torch
from torch import Tensor

from uncomb.models.arrays import Floats, Image, Mask, drop_unused_channels, require_image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import FrameMismatchError, ModelError
from uncomb.models.restoration.devices import describe_device
from uncomb.models.restoration.model_file import guess_white_level
from uncomb.models.restoration.paper.model import PaperModel
from uncomb.models.restoration.paper.networks import NETWORKS, PaperNetwork
from uncomb.models.restoration.paper.whitening import Levels
from uncomb.models.restoration.replay import Replay
from uncomb.models.restoration.tiles import in_tiles

_TILE_PX = {"cpu": 448, "cuda": 1536, "mps": 1024}


def build_network(model: PaperModel) -> PaperNetwork:
    """Raises ValueError if the weights are not this method's."""
    network = NETWORKS[model.method]()
    if {n: t.shape for n, t in network.state_dict().items()} != {
        n: a.shape for n, a in model.weights.items()
    }:
        raise ValueError("inconsistent")
    network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    return network.eval()


class PaperRestorer:
    """A calibration is optional. With one, a drifted frame is moved back onto the calibration's grid."""

    def __init__(
        self,
        model: PaperModel,
        network: PaperNetwork,
        name: str,
        bundle: Bundle | None,
        device: str,
        white_level: float | None,
    ) -> None:
        self.method, self.device, self.drift_px = model.method, describe_device(device), (0.0, 0.0)
        self._model, self._name = model, name
        if bundle and model.probes and not any(probe.fits(bundle) for probe in model.probes):
            raise ModelError(self._wrong_probe())
        self._sampler = CoreSampler(bundle) if bundle else None
        self._white_level = white_level or (bundle.white_level if bundle else None)
        self._device = torch.device(device)
        self._precision = torch.float32 if device == "cpu" else torch.float16
        network.fold()
        self._network = network.to(self._device, self._precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._replay: tuple[tuple[int, ...], Replay] | None = None

    def __call__(self, frame: Image) -> Image:
        frame = np.asarray(frame)
        require_image(frame, "frame", FrameMismatchError)
        frame = drop_unused_channels(frame)
        field = self._find_field(frame)
        top = np.inf if frame.dtype.kind == "f" else np.iinfo(frame.dtype).max
        white = min(self._white_level or guess_white_level(frame, self._model.white_level), top)
        shares = np.atleast_3d(np.divide(frame, white, dtype=np.float32))
        channels = max(shares.shape[2], len(self._model.whitening))
        planes = [self._restore(shares[..., c % shares.shape[2]].copy(), c, field) for c in range(channels)]
        image = np.maximum(planes[0] if channels == 1 else np.dstack(planes), 0) * np.float32(white)
        if frame.dtype.kind == "f":
            return np.asarray(image, np.float32)
        return np.asarray(np.rint(np.minimum(image, white)), frame.dtype)

    def _find_field(self, frame: Image) -> Mask | None:
        if self._sampler:
            self.drift_px = self._sampler.locate(frame).drift_px
            return self._sampler.bundle.mask
        grey, probes = to_grey(frame), self._model.probes
        for probe in probes:
            if (shift := probe.find(grey)) is not None:
                return None if probe.field is None else moved(probe.field.view(np.uint8), shift[::-1]) > 0
        for probe in probes:
            if probe.could_be_hidden(grey):
                return probe.field
        if probes:
            raise FrameMismatchError(self._wrong_probe())
        return None

    def _restore(self, plane: Floats, channel: int, field: Mask | None) -> Floats:
        levels, reach = Levels.of(plane), self._network.reach_px
        part = (slice(None), slice(None))
        if field is not None:
            left, top, width, height = cv2.boundingRect(field.view(np.uint8))
            margin = reach + 3 + int(np.abs(self.drift_px).max())
            part = (
                slice(max(top - margin, 0), top + height + margin),
                slice(max(left - margin, 0), left + width + margin),
            )
        whitening = self._model.whitening[channel % len(self._model.whitening)]
        whitened = in_tiles(self._run, levels.whiten(plane[part]), reach, side_px=_TILE_PX[self._device.type])
        restored = np.zeros_like(plane)
        restored[part] = whitening.expected(levels).undo(whitened)
        if any(self.drift_px):
            restored = moved(restored, (-self.drift_px[0], -self.drift_px[1]))
        return restored if field is None else restored * field

    def _run(self, tile: Floats) -> Floats:
        if self._replay is None or self._replay[0] != tile.shape:
            self._replay = tile.shape, Replay(self._forward, [tile], self._device)
        return self._replay[1](tile)

    def _forward(self, tile: Tensor) -> Tensor:
        restored: Tensor = self._network(tile.to(self._precision)[None, None])
        return restored[0, 0].float()

    def _wrong_probe(self) -> str:
        return (
            f"{self._name} was trained on another bundle or camera region: collect pairs with this one, then "
            f"use the Train page or `uncomb train DATASET --method {self.method} -o MODEL.safetensors`."
        )


def moved(image: Image, shift_px: tuple[float, ...]) -> Image:
    """By (x, y)."""
    move = np.array([[1.0, 0, shift_px[0]], [0, 1, shift_px[1]]])
    return cv2.warpAffine(
        image, move, image.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
