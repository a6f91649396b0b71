"""What a restoration method is given, and what it must provide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.errors import ModelError
from uncomb.models.levels import Levels
from uncomb.models.restoration.registry import Method
from uncomb.models.runtime.model_file import ModelFile


@dataclass(frozen=True, eq=False)
class CoreReading:
    """A frame's cores, located once and read at most once for the method, fusion and the checks."""

    sampler: CoreSampler
    located: LocatedFrame
    corrected: Floats | None = None
    """Values that stand in for the raw ones, once a model has corrected them for its rig."""
    sharpen: Callable[[Image, "CoreReading", int], Image] | None = None
    """What that model does to a fused picture."""

    @cached_property
    def values(self) -> Floats:
        """Each core's light as (channels, cores), where a field lit like the flat is 1. Never change it."""
        return self.sampler.values(self.located) if self.corrected is None else self.corrected

    def sharpen_fused(self, picture: Image, frames: int) -> Image:
        """Returns a picture that was fused from this many such readings, without the rig's measured blur."""
        return self.sharpen(picture, self, frames) if self.sharpen else picture


@dataclass(frozen=True, eq=False)
class MeasuredFrame:
    """A raw frame that fits the calibration, with what has been measured in it."""

    raw: Image
    levels: Levels
    cores: CoreReading | None
    """None only where a method runs with no calibration."""

    def white_level_for(self, trained: float) -> float:
        """Returns the frame's white level. A model's own, from its training, is better than a guess."""
        return (Levels.of(self.raw, likely=trained) if self.levels.is_guess else self.levels).white


@dataclass(frozen=True, eq=False)
class MethodSetup:
    """All that a method's loader is given."""

    method: Method
    title: str
    """What a message should call the method or its model file."""
    model: ModelFile | None
    """The weights of a network."""
    bundle: Bundle | None
    device: str
    """A torch device that is known to be available. A method may use the CPU regardless."""

    def require_bundle(self) -> Bundle:
        """Returns the calibration, or raises ModelError if there is none."""
        if self.bundle is None:
            raise needs_calibration(self.method.name)
        return self.bundle


class Reconstructor(Protocol):
    """A loaded method. It makes one frame's picture, and leaves all else to the pipeline."""

    device: str
    """Where it runs, in words for people."""

    def __call__(self, measured: MeasuredFrame) -> Image:
        """Returns a new array on the calibration's grid, of the frame's type; floats give float32."""


class Restorer(Protocol):
    """Turns raw frames into pictures, for one thread at a time."""

    @property
    def method(self) -> str:
        """The name of the method, which for a model file is the kind of network that it holds."""

    @property
    def device(self) -> str:
        """Where it runs, in words for people."""

    @property
    def drift_px(self) -> tuple[float, float]:
        """How far the bundle lay from its calibration in the last frame, as (x, y)."""

    def __call__(self, frame: Image) -> Image:
        """Returns a new array on the calibration's grid, of the frame's type; floats give float32.

        Raises FrameMismatchError for a frame that the calibration does not fit.
        """


def needs_calibration(subject: str) -> ModelError:
    """Returns the error for a method, or for fusion, that was given no calibration."""
    return ModelError(f"{subject} needs a calibration: make one with `uncomb calibrate` and pass --bundle.")
