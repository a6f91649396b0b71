"""Exporting a TIFF stack with the exact pixels, and each page's provenance and warnings beside them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uncomb.app.storage.exports.content import ExportContent
from uncomb.app.storage.images import ImageMetadata, NotedFrame, write_tiff


def write(path: Path, content: ExportContent) -> None:
    """Writes one page for each picture, and describes the pages in JSON."""
    notes: dict[str, Any] = {"source": content.clip.source, "derivation": content.derivation or "Raw"}

    def pages() -> Iterator[NotedFrame]:
        windows = []
        for picture in content.pictures:
            windows.append(picture.window)
            yield NotedFrame(picture.restored.image, picture.restored.to_record())
        notes["window"] = content.overall_window(windows)

    write_tiff(
        path,
        pages(),
        count=len(content.times_s),
        white_level=content.clip.stated_white_level,
        frame_rate_hz=content.frame_rate_hz if len(content.times_s) > 1 else None,
        um_per_px=content.um_per_px,
        notes=notes,
        metadata=ImageMetadata(
            times_s=tuple(content.times_s),
            simulated=content.clip.source == "simulated",
            lossy=content.clip.lossy,
        ),
    )
