"""Writing TIFF files that Fiji opens, with a plain, ImageJ or OME description."""

import json
import math
import uuid
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import tifffile

from uncomb.app.storage.images.file import ImageFileError
from uncomb.app.storage.images.metadata import ImageMetadata, ImageSeries, NotedFrame, Notes, PixelSize
from uncomb.app.storage.images.record import SOFTWARE, make_record
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path

_CLASSIC_LIMIT = 2**32 - 2**26
"""A classic TIFF has 32-bit offsets, and this leaves room for its description."""
_PAGE_OVERHEAD = 2048
"""The bytes allowed for a page's header and notes."""
_UM_PER_CM = 1e4
_HYPERSTACK_AXES = "TZC"
"""The axes that ImageJ and OME know, in ImageJ's order."""


def write_tiff(
    path: Path,
    frames: Image | Iterable[Image | NotedFrame],
    *,
    count: int = 1,
    white_level: int | None = None,
    frame_rate_hz: float | None = None,
    um_per_px: float | None = None,
    notes: Notes | None = None,
    metadata: ImageMetadata | None = None,
    overwrite: bool = True,
) -> None:
    """Writes a TIFF, whole or not at all.

    Args:
        path: The file to write.
        frames: One image, or a stream of frames that match in size and type within each series.
        count: About how many frames there are, which decides between classic TIFF and BigTIFF.
        white_level: The value at which pixels clip.
        frame_rate_hz: The frames a second.
        um_per_px: The side of a square pixel, in place of the size in `metadata`.
        notes: Notes on the whole file, which go into its description as JSON.
        metadata: The axes, pixel size, times and marks to store. A hyperstack's frames must all be there.
        overwrite: If false, a file that is at `path` by the end stays, and FileExistsError is raised.
    """
    stream = [frames] if isinstance(frames, np.ndarray) else frames
    noted = (frame if isinstance(frame, NotedFrame) else NotedFrame(frame, {}) for frame in stream)
    first = next(noted)
    metadata = metadata or ImageMetadata()
    if len(metadata.series) > 1:
        metadata = replace(metadata, dialect="ome")
    starts = dict(zip(accumulate(map(len, metadata.series), initial=0), metadata.series, strict=False))
    imagej = metadata.dialect == "imagej"
    # ImageJ's RGB type has 8 bits, so it keeps deeper colour as three planes.
    split = first.image.ndim == 3 and (metadata.composite or (imagej and first.image.itemsize > 1))
    metadata = replace(metadata, composite=split)
    big = count * (first.image.nbytes + _PAGE_OVERHEAD) > _CLASSIC_LIMIT
    frame_notes: list[Notes] = []
    samples: list[Image] = []
    size = PixelSize(um_per_px, um_per_px)
    with (
        atomic_path(path, overwrite=overwrite) as partial,
        closing(tifffile.TiffWriter(partial, bigtiff=big, ome=False, shaped=False)) as writer,
    ):
        for index, (image, frame_note) in enumerate(chain([first], noted)):
            if index == 0 or index in starts:
                samples.append(image[..., 0] if split else image)
                layout = (image.shape, image.dtype)
                if index in starts and not um_per_px:
                    size = starts[index].pixel_size_um
            elif (image.shape, image.dtype) != layout:
                raise ImageFileError(
                    f"Page {index + 1} of {path.name} differs from the first in size, colour or bit depth: "
                    "split the stack."
                )
            frame_notes.append(frame_note)
            for page in np.moveaxis(image, -1, 0) if split else [image]:
                # The description is known only at the end, so a dash holds its place.
                description = None if index else "-"
                writer.write(page, contiguous=True, description=description, **_tags(page, size, imagej))
        series = _written_series(metadata, len(frame_notes), um_per_px)
        record = make_record(
            metadata, {"um_per_px": um_per_px, **(notes or {})}, frame_notes, white_level, frame_rate_hz
        )
        if split:
            series = [replace(each, axes=f"{each.axes}C", shape=(*each.shape, 3)) for each in series]
        if metadata.dialect == "ome":
            writer.overwrite_description(_ome_description(series, samples, record))
        elif imagej:
            writer.overwrite_description(_imagej_description(series[0], samples[0], record))
        else:
            writer.overwrite_description(_plain_description(series[0], samples[0], record))


def write_ome_tiff(
    file: BinaryIO,
    image: Image,
    white_level: int | None = None,
    *,
    um_per_px: float | None = None,
    exposure_ms: float | None = None,
    time: datetime | None = None,
    simulated: bool = False,
) -> None:
    """Writes one frame to an open file, uncompressed. What is None is left out of the header.

    Args:
        file: A file that is open for writing.
        image: The frame, as (height, width) or (height, width, 3).
        white_level: The value at which pixels clip, which gives the significant bits.
        um_per_px: The side of a square pixel.
        exposure_ms: The length of the exposure.
        time: When the exposure began, with its time zone.
        simulated: Whether to mark the frame as simulated.
    """
    record = {key: value for key, value in (("white_level", white_level), ("simulated", simulated)) if value}
    size = PixelSize(um_per_px, um_per_px)
    acquisition = {
        "AcquisitionDate": time and time.isoformat(timespec="milliseconds"),
        "Plane": exposure_ms and {"ExposureTime": [exposure_ms / 1000], "ExposureTimeUnit": ["s"]},
    }
    description = _ome_description([ImageSeries("", (), size)], [image], record, acquisition)
    tifffile.imwrite(file, image, description=description, **_tags(image, size, imagej=False))


def _tags(page: Image, size: PixelSize, imagej: bool) -> dict[str, Any]:
    photometric: Literal["rgb", "minisblack"] = "rgb" if page.ndim == 3 else "minisblack"
    tags: dict[str, Any] = {"photometric": photometric, "software": SOFTWARE, "metadata": None}
    if size.x and size.y:
        # ImageJ takes the unit from its description.
        unit, um = ("NONE", 1) if imagej else ("CENTIMETER", _UM_PER_CM)
        tags |= {"resolution": (um / size.x, um / size.y), "resolutionunit": unit}
    return tags


def _written_series(metadata: ImageMetadata, count: int, um_per_px: float | None) -> list[ImageSeries]:
    """Returns the arrays that the written frames form. Part of a set keeps its axes if it is a block."""
    all_series = metadata.series or (ImageSeries("I", (count,)),)
    if len(all_series) == 1 and len(all_series[0].shape) == 1:
        # A video's decoder may drop leading frames that its packets promised.
        all_series = (replace(all_series[0], shape=(count,), planes=None),)
    if sum(map(len, all_series)) != count:
        raise ValueError(f"{count} frames do not fill the series {all_series}.")
    written = []
    for series in all_series:
        axes, shape = series.axes, series.shape
        if series.planes is not None:
            shape = tuple(len(set(places)) for places in np.unravel_index(series.planes, shape))
            if math.prod(shape) != len(series):
                axes, shape = "I", (len(series),)
        kept = [place for place, length in enumerate(shape) if length > 1]
        axes, shape = "".join(axes[place] for place in kept), tuple(shape[place] for place in kept)
        size = series.pixel_size_um._replace(x=um_per_px, y=um_per_px) if um_per_px else series.pixel_size_um
        written.append(replace(series, axes=axes, shape=shape, pixel_size_um=size, planes=None))
    return written


def _plain_description(series: ImageSeries, frame: Image, record: Notes) -> str:
    """Returns the JSON that tifffile reads a series' shape and axes from."""
    layout: dict[str, Any] = {"shape": series.shape + frame.shape, "axes": series.axes + "YXS"[: frame.ndim]}
    if series.pixel_size_um.z:
        layout["z_step_um"] = series.pixel_size_um.z
    return json.dumps(layout | dict(record))


def _imagej_description(series: ImageSeries, frame: Image, record: Notes) -> str:
    sizes = dict(zip(series.axes, series.shape, strict=True))
    if not set(sizes) <= set(_HYPERSTACK_AXES):
        channels = 3 if record.get("composite") else 1
        sizes = {"Z": len(series) // channels, "C": channels}
    axes = "".join(sizes)
    is_usual_order = axes == "".join(axis for axis in _HYPERSTACK_AXES if axis in sizes)
    order = "".join(axis for axis in _HYPERSTACK_AXES if axis not in sizes) + axes
    size, rate = series.pixel_size_um, record.get("frame_rate_hz")
    fields: dict[str, Any] = {
        "mode": "composite" if record.get("composite") else None,
        "order": None if is_usual_order else order[::-1].lower(),
        "unit": "micron" if any(size) else None,
        "spacing": size.z,
        "finterval": rate and 1 / rate,
        # ImageJ searches the whole description for the likes of "images=".
        SOFTWARE: json.dumps(record).replace("=", r"\u003d"),
    }
    return tifffile.imagej_description(
        (*(sizes.get(axis, 1) for axis in _HYPERSTACK_AXES), *frame.shape),
        _HYPERSTACK_AXES + "YXS"[: frame.ndim],
        rgb=frame.ndim == 3,
        **{key: value for key, value in fields.items() if value},
    )


def _ome_description(
    all_series: Sequence[ImageSeries], frames: Sequence[Image], record: Notes, extra: Notes | None = None
) -> str:
    """Returns OME-XML in ASCII. `frames` holds one frame of each series, and `extra` more OME fields."""
    # tifffile's own UUID would carry the computer's network address into every shared dataset.
    ome = tifffile.OmeXml(UUID=str(uuid.uuid4()), Creator=SOFTWARE)
    times_s, rate, white_level = (record.get(key) for key in ("times_s", "frame_rate_hz", "white_level"))
    if times_s and record.get("composite"):
        times_s = np.repeat(times_s, 3).tolist()
    start = 0
    for series, frame in zip(all_series, frames, strict=True):
        axes = series.axes.replace("I", "Q" if "T" in series.axes else "T")
        shape = series.shape
        if len(set(axes)) < len(axes) or not set(axes) <= set("TZCAPRHEQ"):
            axes, shape = "T", (len(series),)
        fields: dict[str, Any] = {
            "Description": None if start else json.dumps(record),
            "SignificantBits": white_level and frame.dtype.kind == "u" and int(white_level).bit_length(),
            "TimeIncrement": rate and 1 / rate,
            "Plane": times_s and {"DeltaT": list(times_s[start : start + len(series)])},
            **{f"PhysicalSize{axis}": um for axis, um in zip("XYZ", series.pixel_size_um, strict=True)},
            **(extra or {}),
        }
        if len(series.channel_names) == (shape[axes.index("C")] if "C" in axes else 1):
            fields["Channel"] = {"Name": list(series.channel_names)}
        ome.addimage(
            frame.dtype,
            shape + frame.shape,
            (len(series), 1, 1, frame.shape[0], frame.shape[1], math.prod(frame.shape[2:])),
            axes=axes + "YXS"[: frame.ndim],
            **{key: value for key, value in fields.items() if value},
        )
        start += len(series)
    return ome.tostring(declaration=True).encode("ascii", "xmlcharrefreplace").decode()
