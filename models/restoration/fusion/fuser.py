"""A restorer that adds what earlier frames saw between the cores."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.readout import to_planes
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.errors import ModelError
from uncomb.models.registration.motion import Motion, MotionTracker
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion.agreement import CoreMeasurement
from uncomb.models.restoration.fusion.bending import measure_bend
from uncomb.models.restoration.fusion.layout import Layout, Step
from uncomb.models.restoration.fusion.picture import Pictures, Plane
from uncomb.models.restoration.fusion.scene import Prediction, Scene
from uncomb.models.restoration.fusion.solver import CpuSolver, Solver
from uncomb.models.restoration.fusion.threads import both
from uncomb.models.runtime.devices import choose_device
from uncomb.models.runtime.parallel import run_together

if TYPE_CHECKING:
    from uncomb.models.restoration.method import Restorer

MOST_FRAMES = 64
FUSION_VERSION = 1
"""Rises whenever the same frames would give another picture, so that provenance tells the methods apart."""


class _Channel(NamedTuple):
    scene: Scene
    reading: CoreMeasurement
    clipped: Floats
    single: Plane


class Fusion:
    """Fuses frames whose cores are already read, for one thread at a time."""

    def __init__(self, bundle: Bundle, frames: int, device: str = "cpu", *, in_torch: bool = False) -> None:
        """Draws on up to `frames` frames. `device` is a torch name, such as "cpu" or "cuda:0"."""
        if not 1 <= frames <= MOST_FRAMES:
            raise ModelError(f"Fusion cannot use {frames} frames: choose from 1 to {MOST_FRAMES}.")
        self.frames_contributing = 1
        """To the last result, on average over the field."""
        self.motion = Motion(Pose(), -1, False)
        """Of the last frame."""
        self._tracker = MotionTracker(bundle.mask, bundle.pitch_px)
        self._layout = Layout(bundle, frames)
        self._peaks = np.rint(self._layout.centres).astype(np.intp) @ [1, bundle.shape[1]]
        self._pictures = Pictures(bundle.mask, self._layout)
        self._gpu = _load_gpu(self._layout, device) if in_torch or device.startswith("cuda") else None
        self._scenes: list[Scene] = []

    def reset(self) -> None:
        """Forgets every frame, and all that was learned from them."""
        self._tracker.reset()
        self._scenes = []
        self.frames_contributing = 1

    def fuse(self, located: LocatedFrame, values: Floats, single: Image) -> Image:
        """Returns the fused picture, from a frame's (channels, cores) `values` and its `single` picture."""
        if np.atleast_3d(single).shape[2] != len(located.planes):
            # A network of the paper's gives grey for a colour camera's black frame, or colour for grey.
            self.reset()
            self.motion = self._tracker.follow(single)
            return single
        if len(self._scenes) != len(located.planes):
            self.reset()
            self._scenes = [
                Scene(self._layout, self._gpu or CpuSolver(self._layout.side, self._layout.taps))
                for _ in located.planes
            ]
        ceiling = located.levels.ceiling
        self.motion, channels = both(
            partial(self._tracker.follow, single), partial(self._read, located, values, single, ceiling)
        )
        if not self.motion.tracked:
            self._layout.reset()
            for scene in self._scenes:
                scene.forget_frames()
        step = self._layout.place(self.motion.pose, self.motion.match)
        predictions, novelty = both(
            partial(run_together, [partial(each.scene.predict, each.reading, step) for each in channels]),
            partial(self._layout.novelty, step),
        )

        def fuse(channel: _Channel, prediction: Prediction) -> tuple[Image, float]:
            restart = partial(self._pictures.restart, channel.single, step.to_canvas)
            fused = channel.scene.absorb(prediction, novelty, channel.clipped, restart)
            return self._pictures.blend(channel.single, step.to_canvas, fused, ceiling), fused.frames

        jobs = [partial(fuse, *each) for each in zip(channels, self._bend(predictions, step), strict=True)]
        # A GPU's solver is shared by the colours, and stays on this thread.
        planes, frames = zip(*([job() for job in jobs] if self._gpu else run_together(jobs)), strict=True)
        self.frames_contributing = round(sum(frames) / len(frames))
        picture = planes[0] if len(planes) == 1 else cv2.merge(planes)
        if picture.dtype != single.dtype:
            picture = np.rint(picture).astype(single.dtype)
        return np.asarray(picture)

    def _read(self, located: LocatedFrame, values: Floats, single: Image, ceiling: float) -> list[_Channel]:
        cores = values.take(self._layout.order, axis=1)
        x, y = np.rint(located.drift_px).astype(int)
        peaks = self._peaks + (y * single.shape[1] + x)
        return [
            _Channel(
                scene,
                scene.read(values, located.noise),
                np.asarray(raw.take(peaks, mode="clip") >= located.levels.clipped_from, np.float32),
                self._pictures.match(pixels, values, peak, ceiling),
            )
            for scene, values, raw, pixels, peak in zip(
                self._scenes, cores, located.planes, to_planes(single), located.layout.peak, strict=True
            )
        ]

    def _bend(self, predictions: list[Prediction], step: Step) -> list[Prediction]:
        """All channels bend together, or edges would get coloured fringes."""
        moments, shapes = [each.moments for each in predictions], [each.shapes for each in predictions]
        bend = measure_bend(step.new_blocks, moments, shapes)
        if bend is None:
            return predictions
        self._layout.bend(step, bend)
        return [
            scene.bend(prediction, bend) for scene, prediction in zip(self._scenes, predictions, strict=True)
        ]


class Fuser:
    """A `Restorer` that remembers. Call it with each raw frame in turn, from one thread at a time."""

    def __init__(
        self,
        restorer: "Restorer",
        bundle: Bundle,
        frames: int = 8,
        white_level: float | None = None,
        device: str = "auto",
    ) -> None:
        """Give it the `white_level` and `device` that `restorer` was loaded with."""
        self.method, self.device, self.drift_px = restorer.method, restorer.device, restorer.drift_px
        self._restorer, self._sampler = restorer, CoreSampler(bundle, white_level)
        on_gpu = restorer.device.startswith("CUDA")
        self._fusion = Fusion(bundle, frames, choose_device(device) if on_gpu else "cpu", in_torch=on_gpu)

    @property
    def frames_contributing(self) -> int:
        """How many frames the last picture drew on, on average over the field."""
        return self._fusion.frames_contributing

    @property
    def motion(self) -> Motion:
        """The probe's motion up to the last frame."""
        return self._fusion.motion

    def reset(self) -> None:
        """Forgets every frame, and all that was learned from them."""
        self._sampler.reset()
        self._fusion.reset()

    def __call__(self, frame: Image) -> Image:
        """Raises FrameMismatchError for a frame that the calibration does not fit, and is then as before."""
        return self.add(self._sampler.locate(np.asarray(frame)), self._restorer(frame))

    def add(self, located: LocatedFrame, single: Image) -> Image:
        """Fuses a frame whose cores are already located, given its `single` picture."""
        self.drift_px = located.drift_px
        return self._fusion.fuse(located, self._sampler.values(located), single)


def _load_gpu(layout: Layout, device: str) -> Solver:
    from uncomb.models.restoration.fusion.gpu import GpuSolver

    return GpuSolver(layout.side, layout.taps, layout.frames * len(layout.order), device)
