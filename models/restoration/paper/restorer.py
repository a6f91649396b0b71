"""Restoring raw frames with one of the paper's networks."""

import cv2
import numpy as np
import torch
from torch import Tensor

from uncomb.models.arrays import Floats, Image, Mask, drop_unused_channels
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import to_planes
from uncomb.models.errors import FrameMismatchError, ModelError
from uncomb.models.restoration.method import MeasuredFrame, MethodSetup
from uncomb.models.restoration.paper.model import PaperModel
from uncomb.models.restoration.paper.networks import PaperNetwork, new_network
from uncomb.models.restoration.paper.probe import ProbeSignature
from uncomb.models.restoration.paper.whitening import MeanAndDeviation
from uncomb.models.runtime.cuda_graph import CudaGraph
from uncomb.models.runtime.devices import describe_device
from uncomb.models.runtime.model_file import reporting_damage
from uncomb.models.runtime.tiles import in_tiles

_TILE_PX = {"cpu": 448, "cuda": 1536, "mps": 1024}


def build_network(model: PaperModel) -> PaperNetwork:
    """Raises ValueError if the weights are not this method's."""
    network = new_network(model.method)
    if {n: t.shape for n, t in network.state_dict().items()} != {
        n: a.shape for n, a in model.weights.items()
    }:
        raise ValueError("inconsistent")
    network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    return network.eval()


class PaperReconstructor:
    """A calibration is optional. With one, a drifted frame is moved back onto the calibration's grid."""

    def __init__(self, setup: MethodSetup) -> None:
        assert setup.model
        with reporting_damage(setup.title):
            self._model = model = PaperModel.from_file(setup.model)
            network = build_network(model)
        self.device, self._title, bundle = describe_device(setup.device), setup.title, setup.bundle
        if bundle and model.probes and not any(probe.fits(bundle) for probe in model.probes):
            raise ModelError(self._wrong_probe())
        self._device = torch.device(setup.device)
        self._precision = torch.float32 if setup.device == "cpu" else torch.float16
        network.fold()
        self._network = network.to(self._device, self._precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._graph: tuple[tuple[int, ...], CudaGraph] | None = None
        self._found: tuple[ProbeSignature | None, tuple[int, int], Mask | None] = None, (0, 0), None
        """The last probe seen, its shift, and its field there."""

    def __call__(self, measured: MeasuredFrame) -> Image:
        frame, cores = drop_unused_channels(measured.raw), measured.cores
        field = cores.sampler.bundle.mask if cores else self._find_field(frame)
        raw, pose = (cores.located.planes, cores.located.pose) if cores else (to_planes(frame), BundlePose())
        white = measured.white_level_for(self._model.white_level)
        planes = [
            self._restore(raw[channel % len(raw)], channel, field, white, pose)
            for channel in range(max(len(raw), len(self._model.whitening)))
        ]
        image = planes[0] if len(planes) == 1 else cv2.merge(planes)
        np.clip(image, 0, np.inf if frame.dtype.kind == "f" else white, out=image)
        return image if frame.dtype.kind == "f" else np.rint(image, out=image).astype(frame.dtype)

    def _find_field(self, frame: Image) -> Mask | None:
        """Returns the outline of whichever of the model's probes the frame shows."""
        probes, (last, last_shift, field) = self._model.probes, self._found
        for probe in probes:
            if (shift := probe.find(frame, last_shift)) is not None:
                if probe is not last or shift != last_shift:
                    field = (
                        None if probe.field is None else moved(probe.field.view(np.uint8), shift[::-1]) > 0
                    )
                    self._found = probe, shift, field
                return field
        for probe in probes:
            if probe.could_be_hidden(frame):
                return probe.field
        if probes:
            raise FrameMismatchError(self._wrong_probe())
        return None

    def _restore(
        self, plane: Image, channel: int, field: Mask | None, white: float, pose: BundlePose
    ) -> Floats:
        levels, reach = MeanAndDeviation.of(plane), self._network.reach_px
        part = (slice(None), slice(None))
        if field is not None and pose.is_shift:
            left, top, width, height = cv2.boundingRect(field.view(np.uint8))
            margin = reach + 3 + int(np.abs(pose.matrix[:, 2]).max())
            part = (
                slice(max(top - margin, 0), top + height + margin),
                slice(max(left - margin, 0), left + width + margin),
            )
        whitening = self._model.whitening[channel % len(self._model.whitening)]
        whitened = in_tiles(self._run, levels.whiten(plane[part]), reach, side_px=_TILE_PX[self._device.type])
        restored = whitening.expected(levels.times(1 / white)).times(white).undo(whitened)
        if restored.shape != plane.shape:
            restored, inner = np.zeros(plane.shape, np.float32), restored
            restored[part] = inner
        if has_moved(pose):
            restored = np.asarray(pose.to_calibration(restored), np.float32)
        if field is not None:
            restored *= field
        return restored

    def _run(self, tile: Floats) -> Floats:
        if self._graph is None or self._graph[0] != tile.shape:
            self._graph = tile.shape, CudaGraph(self._forward, [tile], self._device)
        return self._graph[1](tile)

    def _forward(self, tile: Tensor) -> Tensor:
        restored: Tensor = self._network(tile.to(self._precision)[None, None])
        return restored[0, 0].float()

    def _wrong_probe(self) -> str:
        return (
            f"{self._title} was trained on another bundle or camera region: collect pairs with this one, "
            f"then use the Train page or `uncomb train DATASET --method {self._model.method} "
            "-o MODEL.safetensors`."
        )


def has_moved(pose: BundlePose) -> bool:
    """Returns whether a bundle lies anywhere else than in its calibration."""
    return not pose.is_shift or bool(pose.matrix[:, 2].any())


def moved(image: Image, shift_px: tuple[float, ...]) -> Image:
    """Returns the image shifted by (x, y) pixels."""
    move = np.array([[1.0, 0, shift_px[0]], [0, 1, shift_px[1]]])
    return cv2.warpAffine(
        image, move, image.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
