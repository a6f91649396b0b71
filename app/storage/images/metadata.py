"""What a file says about its frames, whatever its format."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from uncomb.models.arrays import Image

Notes = Mapping[str, Any]
"""Anything that JSON can hold, by name."""
StackKey = tuple[int, ...]
"""Equal for the frames of one channel, position and series, which alone may be combined."""

UNNAMED_AXES = "IQ"
"""tifffile's letters for a run of pages, and for an axis of unknown meaning."""
UM_PER_MM = 1000
SIMULATED_COMMENT = "Source: simulated"
"""The words in the comment of Uncomb's DICOM and MP4 exports of a simulated clip."""


class PixelSize(NamedTuple):
    """The width and height of a pixel and the step between slices, in micrometres. None is unknown."""

    x: float | None = None
    y: float | None = None
    z: float | None = None


class NotedFrame(NamedTuple):
    """A frame to write, with notes on that frame alone, such as its provenance and its warnings."""

    image: Image
    notes: Notes


@dataclass(frozen=True)
class ImageSeries:
    """Frames that form one array, such as a time-lapse or one stage position's hyperstack."""

    axes: str
    """tifffile's letter for each axis, slowest first, without a frame's own: "TZC", "I", or "" for one."""
    shape: tuple[int, ...]
    """The length of each of `axes`."""
    pixel_size_um: PixelSize = field(default_factory=PixelSize)
    channel_names: tuple[str, ...] = ()
    number: int = 0
    """Its place among the series of its file or multi-file set, from 0."""
    planes: tuple[int, ...] | None = None
    """The flat indices of the frames that this file holds, if it holds only some."""

    def __len__(self) -> int:
        return math.prod(self.shape) if self.planes is None else len(self.planes)

    def stack_of(self, index: int, along: str) -> StackKey:
        """Returns the key of a frame's stack, which runs along the first axis in `along` that exists."""
        plane = index if self.planes is None else self.planes[index]
        places = [int(place) for place in np.unravel_index(plane, self.shape)]
        axis = next((axis for axis in along + UNNAMED_AXES if axis in self.axes), None)
        if axis:
            del places[self.axes.rindex(axis)]
        return (self.number, *places)


@dataclass(frozen=True)
class ImageMetadata:
    """What a result inherits from its input. None of it identifies a patient."""

    series: tuple[ImageSeries, ...] = ()
    """The series, whose frames follow each other. With none, the frames are one plain stack."""
    times_s: tuple[float, ...] | None = None
    """The time of each frame, if the file gives more than a frame rate."""
    simulated: bool = False
    lossy: bool = False
    """Whether the frames have been through lossy compression, in this file or before."""
    dialect: Literal["plain", "imagej", "ome"] = "plain"
    """The kind of TIFF description that a result gets."""
    composite: bool = False
    """Whether colour is stored as three planes, as in an ImageJ composite."""
    burned_in: bool = False
    """Whether the file says that the patient's details are written into its pixels."""

    @property
    def pixel_size_um(self) -> PixelSize:
        """The pixel size of the first series."""
        return self.series[0].pixel_size_um if self.series else PixelSize()

    def as_composite(self) -> "ImageMetadata":
        """Returns the metadata of a whole single series once its channels are the colours of its frames."""
        (series,) = self.series
        axis = series.axes.index("C")
        times_s = self.times_s and tuple(
            np.reshape(self.times_s, series.shape).take(0, axis).ravel().tolist()
        )
        shape = series.shape[:axis] + series.shape[axis + 1 :]
        series = replace(series, axes=series.axes.replace("C", "", 1), shape=shape)
        return replace(self, series=(series,), times_s=times_s, composite=True)


@dataclass(frozen=True, repr=False)
class Examination:
    """What a scanner's file says about an eye and its patient. It has no repr, to keep it out of logs."""

    eye: str = ""
    """The eye as R or L, or empty if it is unknown."""
    acquired: datetime | None = None
    family_name: str = ""
    given_name: str = ""
    patient_id: str = ""
    born: datetime | None = None
    sex: str = ""
    visit: tuple[int, ...] = ()
    """A key that tells the visits within one file apart, and says nothing about them."""


def from_mm(stated: object) -> float | None:
    """Returns a length that a file states in millimetres, in micrometres, or None if it is no length."""
    return positive(stated, UM_PER_MM)


def positive(stated: object, scale: float | None = 1) -> float | None:
    """Returns a number that a file states, times `scale`, or None unless that is finite and above zero."""
    try:
        value = float(stated) * scale  # type: ignore[arg-type, operator]
    except (TypeError, ValueError):
        return None
    return value if 0 < value < math.inf else None
