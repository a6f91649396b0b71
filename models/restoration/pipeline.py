"""The one way from a raw frame to a picture, with every rule for fusing, falling back and checking.

Live adds pacing to it, Review adds seeking, and the commands add files. A run of frames always gives the same
results: nothing here reads a clock.
"""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from uncomb.models.arrays import Image, require_image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.bundle.tracking import LARGEST_DRIFT
from uncomb.models.errors import FrameMismatchError
from uncomb.models.interpolation.plain import PlainSmoother
from uncomb.models.levels import Levels, LevelTracker
from uncomb.models.restoration.checks import check_raw_frame
from uncomb.models.restoration.checks.focus import check_focus
from uncomb.models.restoration.method import CoreReading, MeasuredFrame, Reconstructor, needs_calibration
from uncomb.models.restoration.pinned import MethodChoice, PinnedMethod, load_method, pin_method
from uncomb.models.restoration.registry import FALLBACK_METHOD, SMOOTHING, method_name
from uncomb.models.restoration.restored import PictureWarning, Provenance, Restored, WarningKind
from uncomb.models.restoration.rig.correction import RigCorrection, load_rig_correction
from uncomb.models.runtime.devices import choose_backend, choose_device

if TYPE_CHECKING:
    from uncomb.models.registration.motion import MotionTracker
    from uncomb.models.restoration.checks.differs import DiffersCheck
    from uncomb.models.restoration.fusion import Fusion
    from uncomb.models.runtime.backend import Backend

_Result = TypeVar("_Result")

_NO_CALIBRATION = "There is no calibration, so the picture is only smoothed: calibrate the probe."
_REPLUGGED_DEG, _REPLUGGED_SCALE = 0.5, 0.005
"""A smaller turn or change of scale is the creep of a mount, which is followed without a word."""
DROPOUT = 0.05
"""A frame with less than this share of the last one's light is kept out of fusion, whose memory it would
spoil. If the next is as dim, the light has really fallen, and fusion follows."""
_WARM_UP_FRAMES = 2
"""Fusion compiles some of its kernels only when it has an earlier frame."""


def _replugged_deg(located: LocatedFrame, bundle: Bundle) -> int | None:
    has_moved = math.hypot(*located.drift_px) > LARGEST_DRIFT * bundle.pitch_px
    pose = located.pose
    if not has_moved and pose.is_shift:
        return None
    has_turned = abs(pose.angle_deg) > _REPLUGGED_DEG or abs(pose.scale - 1) > _REPLUGGED_SCALE
    return round(pose.angle_deg) if has_moved or has_turned else None


class Pipeline:
    """Restores the frames of one camera in order, for one thread at a time."""

    def __init__(
        self,
        method: MethodChoice,
        bundle: Bundle | None,
        *,
        device: str = "auto",
        white_level: float | None = None,
        fuse: int = 1,
        motion: bool = False,
        on_failure: Callable[[Exception], str] | None = None,
    ) -> None:
        """Loads the method, which may take seconds. Raises ModelError if it cannot be used.

        Args:
            method: A method's name, a model file, or `SMOOTHING`, which loads nothing.
            bundle: The calibration. Without one, a method that needs it gives smoothed, unfit pictures.
            device: "auto", "cpu", "cuda", "cuda:N" or "mps".
            white_level: The frames' full scale in counts, if the camera, the file or the user states it.
            fuse: The most frames that a picture may draw on. Fusion needs a calibration.
            motion: Whether to measure the probe's motion even without fusion.
            on_failure: Turns an exception into a sentence for the user. With it, what fails is given up for
                good instead of raising: fusion for single frames, and the method for kriging on the CPU.
        """
        self.bundle, self.fuse = bundle, fuse
        self.pinned = PinnedMethod(SMOOTHING)
        """The method in use, which after a fall-back is not the one that was chosen."""
        self.method = SMOOTHING
        """The name of that method, which for a model file is the kind of network that it holds."""
        self._device, self._wants_motion, self._on_failure = device, motion, on_failure
        self._reconstructor: Reconstructor | None = None
        self._rig: RigCorrection | None = None
        self._gpu: str | None = None
        """The method's CUDA device, on which its pictures are also checked, and tracked without fusion."""
        self._fallback_cause = ""
        self._chose_smoothing = method in (SMOOTHING, self.pinned)
        if not self._chose_smoothing:
            try:
                self._load_method(method, device)
            except Exception as error:
                name = method.name if isinstance(method, PinnedMethod) else method_name(method)
                self._give_up_method(name, error)
        self._start_stream(white_level)

    def fork(self, white_level: float | None) -> "Pipeline":
        """Returns a pipeline for another run of frames, such as another channel, with their white level.

        It shares the loaded method with this one, so both must be used from the same thread.
        """
        forked = copy.copy(self)
        forked._start_stream(white_level)
        return forked

    @property
    def device(self) -> str:
        """Where the method runs, in words for people."""
        return self._reconstructor.device if self._reconstructor else "CPU"

    @property
    def lacks_calibration(self) -> bool:
        """Whether the method or fusion that was chosen cannot run for want of a calibration."""
        wants_one = self.fuse != 1 or self._wants_motion or not (self._reconstructor or self._chose_smoothing)
        return self.bundle is None and wants_one

    def with_bundle(self, bundle: Bundle) -> "Pipeline":
        """Loads a pipeline with the same method and settings for another calibration."""
        return Pipeline(
            self.pinned,
            bundle,
            device=self._device,
            white_level=self._white_level,
            fuse=self.fuse,
            motion=self._wants_motion,
            on_failure=self._on_failure,
        )

    def change_fuse(self, frames: int) -> None:
        """Has a pipeline that fuses draw on up to this many `frames` from now on. It keeps the newest."""
        if self._fusion:
            self._fusion.frames = frames
        self.fuse = frames

    def require_method(self) -> None:
        """Raises ModelError if the method or fusion that was chosen cannot run for want of a calibration."""
        if self._reconstructor is None and not self._chose_smoothing:
            raise needs_calibration(self.method)
        if self.fuse != 1 and self.bundle is None:
            raise needs_calibration("Fusion")

    def process(self, frame: Image, *, lossy: bool = False, single: bool = False) -> Restored:
        """Returns the next frame's picture with all its warnings.

        A frame that the calibration does not fit gives a smoothed picture that is marked `UNFIT`, and leaves
        fusion as it was. FrameMismatchError is raised only for an array that is no image.

        Args:
            frame: The camera's pixels, as (height, width) or (height, width, 3) in RGB order.
            lossy: Whether the frame is known to come from a lossy codec.
            single: Restores the frame alone, with no motion, and keeps it out of fusion's memory.
        """
        frame = np.asarray(frame)
        try:
            measured, restored = self.restore(frame, single=single)
        except FrameMismatchError as error:
            return self.unfit(frame, str(error), lossy=lossy)
        return self.check(measured, restored, lossy=lossy)

    def restore(self, frame: Image, *, single: bool = False) -> tuple[MeasuredFrame, Restored]:
        """Does the first half of `process`, and returns what `check` takes before the next frame comes.

        Raises FrameMismatchError for a frame that the calibration does not fit.
        """
        if self._chose_smoothing:
            return self._smooth(frame)
        measured = self._measure(frame)
        if self._rig:
            measured = self._rig.correct(measured)
        picture = self._reconstruct(measured)
        if measured.cores is None:
            return measured, Restored(picture, self._provenance())
        located = measured.cores.located
        restored = Restored(picture, self._provenance(located), drift_px=located.drift_px, pose=located.pose)
        if not single:
            restored = self._add_earlier_frames(restored, measured.cores)
        if measured.levels.is_guess_proved_by(frame):
            restored = replace(restored, image=np.minimum(restored.image, int(measured.levels.white)))
        return measured, restored

    def check(self, measured: MeasuredFrame, restored: Restored, *, lossy: bool = False) -> Restored:
        """Does the second half of `process`: it returns the picture with its warnings."""
        raw = check_raw_frame(measured.raw, measured.levels, lossy=lossy, pose=restored.pose)
        found: list[PictureWarning | None] = [*restored.warnings]
        if (cores := measured.cores) and restored.provenance.can_invent:
            found.append(self._on_backend(lambda: self._differs(restored.image, cores)))
        # A codec flattens faint spots, and focusing would not mend that.
        if measured.cores and all(warning.kind is not WarningKind.COMPRESSED for warning in raw):
            found.append(check_focus(measured.cores.located))
        found += raw
        return replace(restored, warnings=tuple(warning for warning in found if warning))

    def unfit(self, frame: Image, cause: str, *, lossy: bool = False) -> Restored:
        """Returns the smoothed picture of a frame that the calibration does not fit, for the given cause."""
        smoothed = self.check(*self._smooth(frame), lossy=lossy)
        return replace(
            smoothed, warnings=(PictureWarning(WarningKind.UNFIT, detail=cause), *smoothed.warnings)
        )

    def reset(self) -> None:
        """Forgets every earlier frame, for the start of another clip."""
        self._smoother = PlainSmoother()
        self._levels.reset()
        self._last_light = 0.0
        if self._sampler:
            self._sampler.reset()
        if self._fusion:
            self._fusion.reset()
        if self._tracker:
            self._tracker.reset()

    def warm_up(self, frame: Image) -> None:
        """Compiles the kernels for frames like this one, and then forgets it."""
        for _ in range(_WARM_UP_FRAMES if self._fusion or self._wants_motion else 1):
            self.process(frame)
        if self._fusion:
            with suppress(FrameMismatchError):
                measured, restored = self.restore(frame, single=True)
                if measured.cores:
                    self._fusion.warm_up(measured.cores, restored.image)
        self.reset()

    def _start_stream(self, white_level: float | None) -> None:
        """Makes everything that remembers frames."""
        self._white_level, self._levels = white_level, LevelTracker(white_level)
        self._smoother = PlainSmoother()
        self._last_light = 0.0
        self._sampler: CoreSampler | None = None
        self._fusion: Fusion | None = None
        self._tracker: MotionTracker | None = None
        if self.bundle is None or self._chose_smoothing:
            return
        self._sampler = CoreSampler(self.bundle, white_level)
        if self.fuse != 1 and not self._fallback_cause:
            try:
                self._load_fusion(self.bundle, self._device)
            except Exception as error:
                self._give_up_fusion(error)

    def _load_method(self, method: MethodChoice, device: str) -> None:
        pinned = pin_method(method)
        setup = pinned.set_up(self.bundle, device)
        can_run = self.bundle or not setup.method.needs_calibration
        self._reconstructor = load_method(setup) if can_run else None
        self._rig = load_rig_correction(setup)
        if self.device.startswith("CUDA"):
            self._gpu = setup.device
        self.pinned, self.method = pinned, setup.method.name

    def _load_fusion(self, bundle: Bundle, device: str) -> None:
        from uncomb.models.restoration.fusion import Fusion

        self._fusion = Fusion(bundle, self.fuse, choose_device(device) if self.device != "CPU" else "cpu")

    def _give_up_method(self, name: str, error: Exception) -> None:
        if self._on_failure is None or (self._fallback_cause and self.method == FALLBACK_METHOD):
            raise error
        self._fusion, self._fallback_cause = None, f"{name} failed. {self._on_failure(error)}"
        # The fall-back has to outlive the GPU.
        self._load_method(FALLBACK_METHOD, "cpu")
        if self._gpu:
            self._leave_gpu()

    def _give_up_fusion(self, error: Exception) -> None:
        if self._on_failure is None:
            raise error
        self._fusion, self._fallback_cause = None, f"Fusion failed. {self._on_failure(error)}"

    def _on_backend(self, job: Callable[[], _Result]) -> _Result:
        """Runs the check or the tracker. If a GPU fails it, it is run again on the CPU, and stays there."""
        try:
            return job()
        except Exception as error:
            if self._on_failure is None or not self._gpu:
                raise
            # The result is the same on the CPU, so the user is told only if the method fails too.
            self._on_failure(error)
        self._leave_gpu()
        return job()

    def _leave_gpu(self) -> None:
        self._gpu = self._tracker = None
        vars(self).pop("_differs", None)

    def _measure(self, frame: Image) -> MeasuredFrame:
        if self._sampler:
            located = self._sampler.locate(frame, lend=True)
            return MeasuredFrame(frame, located.levels, CoreReading(self._sampler, located))
        require_image(frame, "frame", FrameMismatchError)
        return MeasuredFrame(frame, self._levels.follow(frame), None)

    def _reconstruct(self, measured: MeasuredFrame) -> Image:
        if self._reconstructor is None:
            raise FrameMismatchError(_NO_CALIBRATION)
        try:
            return self._reconstructor(measured)
        except FrameMismatchError:
            raise
        except Exception as error:
            self._give_up_method(self.pinned.name, error)
        return self._reconstruct(measured)

    def _add_earlier_frames(self, single: Restored, cores: CoreReading) -> Restored:
        """Returns the fused picture and the motion, or as much of them as was asked for."""
        if fusion := self._fusion:
            from uncomb.models.restoration.fusion import FUSION_VERSION

            light, last_light = float(cores.values.mean()), self._last_light
            self._last_light = light
            if last_light > 0 and light < DROPOUT * last_light:
                provenance = replace(single.provenance, fuse=self.fuse, fusion_version=FUSION_VERSION)
                return replace(single, provenance=provenance)
            try:
                picture = fusion.fuse(cores, single.image)
            except Exception as error:
                self._give_up_fusion(error)
                single = replace(single, provenance=self._provenance(cores.located))
            else:
                picture = cores.sharpen_fused(picture, fusion.frames_contributing)
                provenance = replace(
                    single.provenance,
                    fuse=self.fuse,
                    frames_contributing=fusion.frames_contributing,
                    fusion_version=FUSION_VERSION,
                )
                warnings = (*single.warnings, *fusion.warnings)
                return replace(
                    single, image=picture, provenance=provenance, motion=fusion.motion, warnings=warnings
                )
        if not self._wants_motion:
            return single
        return self._on_backend(lambda: self._add_motion(single))

    def _add_motion(self, single: Restored) -> Restored:
        from uncomb.models.registration.motion import MotionTracker
        from uncomb.models.restoration.checks.tracked_dirt import check_tracked_dirt

        assert self.bundle
        if self._tracker is None:
            self._tracker = MotionTracker(self.bundle.mask, self.bundle.pitch_px, self._new_backend())
        motion = self._tracker.follow(single.image)
        warnings = (*single.warnings, *check_tracked_dirt(self.bundle, self._tracker))
        return replace(single, motion=motion, warnings=warnings)

    def _smooth(self, frame: Image) -> tuple[MeasuredFrame, Restored]:
        require_image(frame, "frame", FrameMismatchError)
        levels = Levels.of(frame, self._white_level, self.bundle.white_level if self.bundle else None)
        provenance = Provenance(SMOOTHING, fallback_cause=self._fallback_cause)
        picture = self._smoother(frame)
        if self.bundle and self.bundle.channels == 3 and picture.ndim == 2:
            # A colour camera's frame is grey when it is saturated, and its clip must keep one shape.
            picture = np.dstack([picture] * 3)
        return MeasuredFrame(frame, levels, None), Restored(picture, provenance)

    def _provenance(self, located: LocatedFrame | None = None) -> Provenance:
        return Provenance(
            self.pinned.name,
            self.pinned.digest,
            calibration=self.bundle.fingerprint if self.bundle else None,
            device=self.device,
            fallback_cause=self._fallback_cause,
            self_calibrated=bool(self.bundle and self.bundle.self_calibrated),
            replugged_deg=_replugged_deg(located, self.bundle) if located and self.bundle else None,
        )

    def _new_backend(self) -> "Backend":
        return choose_backend(self._gpu or "cpu", in_torch=bool(self._gpu))

    @cached_property
    def _differs(self) -> "DiffersCheck":
        from uncomb.models.restoration.checks.differs import DiffersCheck

        assert self.bundle
        return DiffersCheck(self.bundle, self._new_backend())
