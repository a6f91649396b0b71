"""Video files, through FFmpeg."""

import re
from fractions import Fraction
from pathlib import Path

import av
import av.container
import numpy as np
from av.video.reformatter import VideoReformatter

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError, cut_short, too_large
from uncomb.app.storage.images.metadata import (
    SIMULATED_COMMENT,
    ImageMetadata,
    ImageSeries,
    PixelSize,
    positive,
)
from uncomb.models.arrays import MAX_PIXELS, Image

# A playlist under a video's name would otherwise make FFmpeg open other files and addresses.
_OPTIONS = {"format_whitelist": "avi,mov,matroska,asf,mpeg,mpegts", "protocol_whitelist": "file"}
_SEGMENT = re.compile(rb"\x1aE\xdf\xa3.*?\x18S\x80g\x01(\x00.{6})", re.DOTALL)
"""Matroska's signature, its segment's id, and an eight-byte size that is not "unknown"."""
_X264_LOSSLESS = re.compile(rb"x264 - core [^\0]* rc=cqp [^\0]*qp=0[ \0]")
_PIXEL_SIZE = re.compile(r"Pixel size: (\S+) µm")
"""The words in the comment of Uncomb's own MP4 exports."""
_STEADY_TIMING = 0.25
"""Frames whose times lie within this share of a period from a steady rate need no times of their own."""
_CHROMA_NOISE = 2
"""Lossy codecs move a grey picture's chroma by up to this many of 256 levels."""


def open_video(path: Path) -> ImageFile:
    """Checks that a video is whole, and reads its metadata."""
    with _open(path) as container:
        if not container.streams.video:
            raise ImageFileError(f"{path} holds no video: choose another file.")
        stream = container.streams.video[0]
        context = stream.codec_context
        if not context:
            raise ImageFileError(f"{path} has a codec that FFmpeg does not know: save it with another.")
        if context.width * context.height > MAX_PIXELS:
            raise too_large(path)
        if context.format is None:
            raise cut_short(path)
        bits = context.format.components[0].bits
        rate = stream.average_rate or stream.guessed_rate
        count, times_s = _scan(container, path, rate)
        comment = container.metadata.get("comment", "")
        lossy = context.codec.lossy and not _is_lossless_h264(path, context.name)

    def decode() -> Frames:
        with _open(path) as container:
            stream = container.streams.video[0]
            # Without this a decoder paints over damage with what the last frame showed.
            stream.codec_context.options = {"err_detect": "explode"}
            # Each keeps its tables, which a frame's own methods would build again.
            converter, shrinker = VideoReformatter(), VideoReformatter()
            for frame in container.decode(stream):
                yield _pixels(frame, converter, shrinker)

    stated_size = _PIXEL_SIZE.search(comment)
    um_per_px = positive(stated_size and stated_size[1])
    metadata = ImageMetadata(
        times_s=times_s,
        simulated=SIMULATED_COMMENT in comment,
        lossy=lossy,
        series=(ImageSeries("T", (count,), PixelSize(um_per_px, um_per_px)),),
    )
    white_level = (1 << bits) - 1 if 8 < bits < 16 else None
    return ImageFile(path, count, decode, white_level, float(rate) if rate else None, metadata)


def _open(path: Path) -> av.container.InputContainer:
    name = str(path.absolute())
    try:
        return av.open(name, container_options=_OPTIONS)
    except UnicodeDecodeError:
        # Only PyAV before version 19 is strict about tags that are not UTF-8, and only it has this option.
        return av.open(name, container_options=_OPTIONS, metadata_errors="replace")


def _is_lossless_h264(path: Path, codec: str) -> bool:
    """H.264 has no flag for it, but x264 writes its settings before the first frame."""
    if codec != "h264":
        return False
    with _open(path) as container:
        return bool(_X264_LOSSLESS.search(bytes(next(container.demux(video=0)))))


def _scan(
    container: av.container.InputContainer, path: Path, rate: Fraction | None
) -> tuple[int, tuple[float, ...] | None]:
    """Returns the number of frames, and their times if these are uneven.

    It counts packets, since many containers state no count and a cut file states the wrong one.
    """
    stream = container.streams.video[0]
    packets = shown = 0
    end_s = 0.0
    times_s: list[float] = []
    for packet in container.demux():
        if packet.is_corrupt:
            raise cut_short(path)
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None and packet.time_base:
            end_s = max(end_s, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index and packet.size:
            packets += 1
            shown += not packet.is_discard
            if not packet.is_discard and time is not None and packet.time_base:
                times_s.append(float(time * packet.time_base))
    frame_s = 1 / float(rate or 1)
    if stream.frames:
        # An AVI counts the frames that its recorder skipped, so time has to fall short too.
        short = packets < stream.frames and end_s < (stream.frames - 0.5) * frame_s
    else:
        short = end_s < (container.duration or 0) / av.time_base - 1.5 * frame_s
    if short or not shown or path.stat().st_size < _matroska_size(path):
        raise cut_short(path)
    if len(times_s) != shown:
        return shown, None
    elapsed_s = np.sort(times_s) - min(times_s)
    is_steady = np.abs(elapsed_s - frame_s * np.arange(shown)).max() < _STEADY_TIMING * frame_s
    return shown, None if is_steady else tuple(elapsed_s.tolist())


def _matroska_size(path: Path) -> int:
    """Returns the size that a Matroska header states, or 0. FFmpeg drops a torn last frame quietly."""
    with path.open("rb") as file:
        segment = _SEGMENT.match(file.read(128))
    return segment.end() + int.from_bytes(segment[1]) if segment else 0


def _pixels(frame: av.VideoFrame, converter: VideoReformatter, shrinker: VideoReformatter) -> Image:
    layout = frame.format
    bits = layout.components[0].bits
    yuv = not (layout.is_rgb or layout.has_palette) and len(layout.components) >= 3
    neutral = yuv and _has_neutral_chroma(frame, shrinker)
    grey = neutral or not (yuv or layout.is_rgb or layout.has_palette)
    shallow, deep = ("gray", "gray16le") if grey else ("rgb24", "rgb48le")
    pixels: Image = converter.reformat(frame, format=shallow if bits <= 8 else deep).to_ndarray()
    if 8 < bits < 16:
        pixels = pixels >> (16 - bits)
    # As three equal channels, a blank frame of a colour video is not taken for a grey one.
    return np.broadcast_to(pixels[..., None], (*pixels.shape, 3)) if neutral else pixels


def _has_neutral_chroma(frame: av.VideoFrame, shrinker: VideoReformatter) -> bool:
    small = shrinker.reformat(frame, max(1, frame.width // 4), max(1, frame.height // 4), "yuv444p")
    chroma = small.to_ndarray()[1:].astype(np.int16)
    return bool(np.abs(chroma - 128).max() <= _CHROMA_NOISE)
