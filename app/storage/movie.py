"""Writing an MP4 file that plays anywhere, with each frame at its own time."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path

_TICK = Fraction(1, 90_000)
"""MPEG's usual clock, in seconds, which divides the periods of all common frame rates."""
_BT709, _LIMITED_RANGE = 1, 1
"""FFmpeg's codes. Without these tags, a player guesses the colours from the frame's size."""


def write_mp4(
    path: Path, frames: Iterable[Image], times_s: Sequence[float], frame_rate_hz: float, comment: str
) -> None:
    """Writes `frames`, which are uint8 and grey or RGB, to play at `times_s`, with `comment` as metadata.

    `frame_rate_hz` is the nominal rate. An odd side gains a black line, since H.264 needs even ones.
    """
    with (
        atomic_path(path) as partial,
        av.open(str(partial.absolute()), "w", "mp4", options={"movflags": "faststart"}) as container,
    ):
        container.metadata["comment"] = comment
        rate = Fraction(frame_rate_hz).limit_denominator(1001)
        # Without reordered frames, the file's length is that of its times however uneven they are.
        stream = container.add_stream("libx264", rate, {"crf": "16", "preset": "veryfast", "bf": "0"})
        codec = stream.codec_context
        codec.pix_fmt, codec.time_base, stream.time_base = "yuv420p", _TICK, _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = _LIMITED_RANGE

        def mux(packets: list[av.Packet]) -> None:  # type: ignore[type-arg]
            for packet in packets:
                packet.duration = round(1 / (rate * _TICK))
                container.mux(packet)

        for number, (image, time_s) in enumerate(zip(frames, times_s, strict=True)):
            padding = [(0, side % 2) for side in image.shape[:2]] + [(0, 0)] * (image.ndim - 2)
            even = np.pad(image, padding)
            if number == 0:
                codec.height, codec.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, "gray" if even.ndim == 2 else "rgb24")
            frame = frame.reformat(
                format="yuv420p", dst_colorspace="ITU709", src_color_range="JPEG", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = round((time_s - times_s[0]) / _TICK), _TICK
            mux(stream.encode(frame))
        mux(stream.encode())
