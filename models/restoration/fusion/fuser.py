"""Fusion of a run of frames, for the pipeline and for the user's own code."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Floats, Image, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.layout import CoreLayout
from uncomb.models.bundle.readout import to_planes
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.errors import ModelError
from uncomb.models.registration.motion import Motion, MotionTracker
from uncomb.models.registration.rigid import Pose
from uncomb.models.registration.thumbnails import ThumbnailMatcher
from uncomb.models.restoration.checks.tracked_dirt import check_tracked_dirt
from uncomb.models.restoration.fusion.blending import Blender
from uncomb.models.restoration.fusion.dirt import check_tip
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.operators import Operators
from uncomb.models.restoration.fusion.picture import Compositor
from uncomb.models.restoration.fusion.response import CoreResponse
from uncomb.models.restoration.fusion.scene import FEW_FRAMES, Estimate, Scene
from uncomb.models.restoration.method import CoreReading, Restorer
from uncomb.models.restoration.restored import PictureWarning
from uncomb.models.runtime.backend import grey
from uncomb.models.runtime.devices import choose_backend, choose_device

MOST_FRAMES = 64
FUSION_VERSION = 3
"""Rises whenever the same frames would give another picture, so that provenance tells the methods apart."""


class Fusion:
    """Fuses frames whose cores are already read, for one thread at a time. It never reads a clock."""

    def __init__(self, bundle: Bundle, frames: int, device: str = "cpu", *, in_torch: bool = False) -> None:
        """Draws on up to `frames` frames. It runs in torch on a CUDA `device`, or with `in_torch`."""
        self._scene: Scene | None = None
        self.frames = frames
        self._geometry = geometry = Geometry(bundle, choose_backend(device, in_torch=in_torch))
        if geometry.backend.in_torch:
            from uncomb.models.restoration.fusion.gpu import TorchBlender, TorchOperators

            self.operators: Operators = TorchOperators(geometry)
            self._blender: Blender | TorchBlender = TorchBlender(geometry)
        else:
            self.operators = Operators(geometry)
            self._blender = Blender(geometry)
        self._matcher = ThumbnailMatcher(geometry.backend, geometry.mask)
        self._compositor = Compositor(self.operators)
        self._tracker = MotionTracker(bundle.mask, bundle.pitch_px, geometry.backend)
        self._peaks: tuple[CoreLayout, Indices] | None = None
        self.reset()

    @property
    def frames(self) -> int:
        """The most frames that a picture draws on. It may be changed between frames, and keeps the newest."""
        return self._frames

    @frames.setter
    def frames(self, frames: int) -> None:
        if not 1 <= frames <= MOST_FRAMES:
            raise ModelError(f"Fusion cannot use {frames} frames: choose from 1 to {MOST_FRAMES}.")
        self._frames = frames
        if self._scene and self._scene.window.frames != frames:
            self._scene.window.resize(frames)

    @property
    def response(self) -> CoreResponse:
        """The cores' crosstalk and acceptance, as the frames so far show them."""
        return self._scene.response if self._scene else CoreResponse()

    def reset(self) -> None:
        """Forgets every frame, and all that was learned from them."""
        self._scene = None
        self._tracker.reset()
        self.motion = Motion(Pose(), -1, False)
        """The probe's motion up to the last frame."""
        self.frames_contributing = 1
        """How many frames the last picture drew on, on average over the field."""
        self.noise_left = 1.0
        """The deviation of the noise in the last picture's samples, as a share of one frame's."""
        self.warnings: tuple[PictureWarning, ...] = ()
        """What the run of frames shows to be wrong with the last picture."""

    def warm_up(self, cores: CoreReading, single: Image) -> None:
        """Compiles the kernels for frames like this one, whatever it shows, and then forgets all frames."""
        # Some run only once the probe has moved, and others only after the first few frames.
        for values in _gliding_texture(self._geometry.bundle, FEW_FRAMES + 2):
            self.fuse(replace(cores, corrected=np.tile(values, (len(cores.values), 1))), single)
        self.reset()

    def fuse(self, cores: CoreReading, single: Image) -> Image:
        """Returns the fused picture, from a frame's `cores` and its `single` picture."""
        located, values = cores.located, cores.values
        if self._scene is None or self._scene.channels != len(values):
            self._scene = self.new_scene(len(values))
        estimate = self.add_to(self._scene, cores)
        follow = partial(self._tracker.follow_jump, single)
        if estimate:
            follow = partial(self._tracker.follow_step, single, estimate.step, estimate.match)
        shown = estimate if self._frames > 1 else None
        picture, _, self.motion = self.operators.together(
            partial(self.show, self._scene, shown, located, values, single), self._scene.work_ahead, follow
        )
        self.warnings = self.warnings or check_tracked_dirt(self._geometry.bundle, self._tracker)
        # Frames that were averaged in one place count as one.
        self.frames_contributing = min(self.frames_contributing, self._frames)
        return np.asarray(picture)

    def new_scene(self, channels: int) -> Scene:
        """Returns a scene that has seen no frame."""
        return Scene(self.operators, self._matcher, channels, self._frames)

    def add_to(self, scene: Scene, cores: CoreReading) -> Estimate | None:
        """Adds a frame to a scene, and returns what `Scene.add` does."""
        array, order, located = self._geometry.backend.array, self._geometry.order, cores.located
        # A core that has left the sensor has no scale.
        usable = located.layout.scales[0] > 0
        if located.planes.max() >= located.levels.clipped_from:
            for plane in located.planes:
                usable &= plane.take(self._peak_pixels(located), mode="clip") < located.levels.clipped_from
        values = array(cores.values.take(order, axis=1))
        return scene.add(values, located, array(usable.take(order)), cores.corrected is None)

    def show(
        self, scene: Scene, estimate: Estimate | None, located: LocatedFrame, values: Floats, single: Image
    ) -> Image:
        """Returns the picture of a scene's estimate, or the `single` picture if there is none."""
        self.frames_contributing, self.noise_left = 1, 1.0
        # A network of the paper's gives grey for a colour camera's black frame, or colour for grey.
        if estimate is None or np.atleast_3d(single).shape[2] != len(values):
            self.warnings = check_tip(self._geometry, scene.layer)
            return single
        (canvases, shares), blend = self.operators.together(
            partial(self._compositor, estimate, scene.layer),
            lambda: self._blender.prepare(
                to_planes(single), values, located.layout.peak, located.levels.ceiling
            ),
        )
        planes, inside = blend(canvases, shares), self._geometry.inside
        # These wait for a GPU, which costs nothing once the picture has come.
        self.warnings = check_tip(self._geometry, scene.layer)
        others = float((grey(shares) * estimate.older * inside).sum() / inside.sum())
        self.frames_contributing = round(1 + others)
        self.noise_left = (1 + others) ** -0.5
        picture = planes[0] if len(planes) == 1 else cv2.merge(list(planes))
        return np.asarray(picture if picture.dtype == single.dtype else np.rint(picture).astype(single.dtype))

    def _peak_pixels(self, located: LocatedFrame) -> Indices:
        """Returns the flat index of the pixel at each core's centre, which is kept while the bundle rests."""
        if self._peaks is None or self._peaks[0] is not located.layout:
            x, y = np.rint(located.pose.apply(self._geometry.bundle.centres)).astype(np.int32).T
            self._peaks = located.layout, y * located.planes.shape[2] + x
        return self._peaks[1]


def _gliding_texture(bundle: Bundle, frames: int) -> Iterator[Floats]:
    """Yields the cores' values over a random texture that moves half a pitch a frame."""
    x, y = (bundle.centres - bundle.centres.min(axis=0)).T / bundle.pitch_px
    texture = np.random.default_rng(0).random((int(y.max()) + 2, int(x.max()) + frames + 2), np.float32)
    for index in range(frames):
        yield ndimage.map_coordinates(texture, (y / 2, (x + index / 2) / 2), order=1)


class Fuser:
    """A `Restorer` that remembers. Call it with each raw frame in turn, from one thread at a time."""

    def __init__(
        self,
        restorer: Restorer,
        bundle: Bundle,
        frames: int = 8,
        white_level: float | None = None,
        device: str = "auto",
    ) -> None:
        """Fuses up to `frames` frames. Give it the `white_level` and `device` of `restorer`."""
        self.method, self.device, self.drift_px = restorer.method, restorer.device, restorer.drift_px
        self._restorer, self._sampler = restorer, CoreSampler(bundle, white_level)
        on_gpu = restorer.device.startswith("CUDA")
        self.fusion = Fusion(bundle, frames, choose_device(device) if on_gpu else "cpu", in_torch=on_gpu)
        """The fusion itself, with its `frames`, `warnings` and `noise_left`."""

    @property
    def frames_contributing(self) -> int:
        """How many frames the last picture drew on, on average over the field."""
        return self.fusion.frames_contributing

    @property
    def motion(self) -> Motion:
        """The probe's motion up to the last frame."""
        return self.fusion.motion

    def reset(self) -> None:
        """Forgets every frame, and all that was learned from them."""
        self._sampler.reset()
        self.fusion.reset()

    def __call__(self, frame: Image) -> Image:
        """Raises FrameMismatchError for a frame that the calibration does not fit, and is then as before."""
        single = self._restorer(frame)
        # Uncomb's own restorers have read the cores already, and a trained model may have corrected them.
        cores: CoreReading | None = getattr(self._restorer, "cores", None)
        if cores is None or cores.sampler.bundle is not self._sampler.bundle:
            cores = CoreReading(self._sampler, self._sampler.locate(np.asarray(frame), lend=True))
        self.drift_px = cores.located.drift_px
        picture = self.fusion.fuse(cores, single)
        return cores.sharpen_fused(picture, self.frames_contributing)
