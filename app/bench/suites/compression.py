"""How much smaller a clip's codec makes real raw frames, and how long that takes on one thread."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.storage.clip.codec import decode_frame, encode_frame
from uncomb.app.storage.clip.records import ClipHeader
from uncomb.app.storage.images import read_image
from uncomb.models.arrays import Image

_REAL_FRAMES = (
    "tissue_paper/frame.tif",
    "usaf_dark/frame.tif",
    "usaf_no_flat/1.tif",
    "colour/frame.tif",
    "usaf_stack/frames/*",
)
_MOST_MS_PER_MEGAPIXEL = 1000 / 60 / 0.64 / 2
"""Half of a frame's period for 800 x 800 at 60 frames/s, which leaves the rest of that core to the disk."""
_HEADER = ClipHeader("", "recording", datetime.min, "replay", "", (), "uint8", 255, "", None, codec="zstd")


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Codes a simulated frame, and with `--data` a real one of each bundle."""
    from uncomb.app.bench.inputs import InputFiles
    from uncomb.app.bench.scenes import USUAL

    frames = {"simulated": InputFiles(options.scratch, USUAL, views=1).frames[0]}
    for pattern in _REAL_FRAMES if options.data else ():
        assert options.data
        for path in sorted((options.data / "bundle").glob(pattern))[:1]:
            frames[pattern.partition("/")[0]] = read_image(path)
    for name, frame in frames.items():
        yield from _measure(name, frame, 1 if options.quick else 15)


def _measure(name: str, frame: Image, repeats: int) -> Iterator[Measurement]:
    header = replace(_HEADER, shape=frame.shape, dtype="uint8" if frame.itemsize == 1 else "uint16")
    times_ms = []
    for _ in range(repeats):
        start = time.thread_time()
        content = encode_frame(frame)
        middle = time.thread_time()
        decoded = decode_frame(content, header)
        times_ms.append((1000 * (middle - start), 1000 * (time.thread_time() - middle)))
    encode_ms, decode_ms = np.mean(times_ms, axis=0)
    row = f"{name}, {' x '.join(map(str, frame.shape))}"
    most_ms = _MOST_MS_PER_MEGAPIXEL * frame.size / 1e6
    yield Measurement("smaller by", frame.nbytes / len(content), "times", row=row)
    yield Measurement("write", encode_ms, "ms", at_most=most_ms, row=row)
    yield Measurement("read", decode_ms, "ms", row=row)
    yield Measurement("changed", int(np.count_nonzero(decoded != frame)), "values", at_most=0, row=row)
