"""Exporting a clip, or one frame of it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import cv2

from uncomb.app.storage.cases import case_of
from uncomb.app.storage.clip.records import ClipError, View
from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.live.contrast import SteadyLevels
from uncomb.app.workflows.live.recipes import SMOOTHING, method_title
from uncomb.app.workflows.review.player import AS_SEEN, Player, Treatment
from uncomb.models.arrays import Image

Format = Literal["dicom", "tiff", "mp4"]
_SUFFIXES = {"dicom": ".dcm", "tiff": ".tif", "mp4": ".mp4"}


@dataclass(frozen=True)
class ExportRequest:
    format: Format
    folder: Path
    treatment: Treatment
    frame: int | None = None
    """Counted from 0. None is the whole clip."""
    anonymous: bool = False
    existing: Literal["refuse", "replace", "keep both"] = "refuse"


@dataclass(frozen=True)
class Exported:
    files: list[Path]
    frames: int
    derivation: str
    warnings: list[str]


def export_clip(
    player: Player, export: ExportRequest, on_frame: Callable[[], object] = lambda: None
) -> Exported:
    """`on_frame` may raise, which cancels the export and leaves no file of it."""
    return _Exporter(player, export, on_frame).run()


class _Exporter:
    def __init__(self, player: Player, export: ExportRequest, on_frame: Callable[[], object]) -> None:
        self._player, self._clip, self._export, self._on_frame = player, player.clip, export, on_frame
        clip = player.clip
        if export.frame is not None and not 0 <= export.frame < len(clip):
            raise ClipError(f"There is no frame {export.frame + 1}: choose one from 1 to {len(clip)}.")
        self._indices = range(len(clip)) if export.frame is None else range(export.frame, export.frame + 1)
        scales = {clip.entries[index].conditions.um_per_px for index in self._indices}
        self._um_per_px = scales.pop() if len(scales) == 1 else None
        self._derivation = ""
        self._smoothed = 0

    def run(self) -> Exported:
        indices, most = self._indices, len(self._indices)
        if self._export.format == "dicom":
            from uncomb.app.storage.dicom import frames_in_a_file

            most = frames_in_a_file(self._clip.header)
        parts = [indices[start : start + most] for start in range(0, len(indices), most)]
        paths = self._choose_paths(len(parts))
        # A wrong method or a damaged clip fails here, before any folder is made.
        first = self._player.render(indices[0], self._export.treatment)
        self._derivation = self._describe(first.view)
        with naming_full_disk(paths[0]):
            if self._export.format == "dicom":
                self._write_dicom(paths, parts)
            elif self._export.format == "tiff":
                self._write_tiff(paths[0])
            else:
                self._write_mp4(paths[0])
        warnings = self._clip.warnings
        if self._smoothed:
            warnings.append(
                f"Frames only smoothed, as seen or because no calibration fits them: {self._smoothed:,}."
            )
        return Exported(paths, len(indices), self._derivation, warnings)

    def _choose_paths(self, parts: int) -> list[Path]:
        export, treatment = self._export, self._export.treatment
        words = [
            self._clip.folder.resolve().name,
            treatment.method != AS_SEEN and method_title(treatment.method).removesuffix(".safetensors"),
            treatment.fuse and f"fuse{treatment.fuse}",
            export.frame is not None and len(self._clip) > 1 and f"frame{export.frame + 1}",
        ]
        stem = "-".join(word for word in words if isinstance(word, str))
        if export.folder.exists() and not export.folder.is_dir():
            raise ClipError(f"{export.folder} is a file: give a folder to export into.")
        for copy in count(1):
            name = stem if copy == 1 else f"{stem}-{copy}"
            names = [name] if parts == 1 else [f"{name}-part{part + 1}" for part in range(parts)]
            paths = [export.folder / f"{each}{_SUFFIXES[export.format]}" for each in names]
            taken = [path for path in paths if path.exists()]
            if taken and export.existing == "refuse":
                raise ClipError(f"{taken[0]} already exists: choose another folder, or pass --overwrite.")
            if not taken or export.existing == "replace":
                break
        return paths

    def _describe(self, first: View | None) -> str:
        if first is None:
            return ""
        planned = (self._player.view(index, self._export.treatment) for index in self._indices)
        views = dict.fromkeys(view for view in (first, *planned) if view)
        is_calibrated = any(self._clip.entries[index].conditions.calibration for index in self._indices)
        varies = is_calibrated and len(self._indices) > 1
        text = "; ".join(map(_name, views if varies else [first]))
        if self._clip.header.kind == "mosaic":
            return f"Mosaic of frames restored by {text}"
        in_part = "; plain smoothing wherever the calibration does not fit" if varies else ""
        return f"Restored by {text}{in_part}"

    def _pictures(self, indices: range) -> Iterator[Image]:
        for index in indices:
            rendered = self._player.render(index, self._export.treatment)
            self._smoothed += rendered.view == View(SMOOTHING)
            yield rendered.image
            self._on_frame()

    def _times_s(self, indices: range) -> list[float]:
        return [self._clip.entries[index].time_s for index in indices]

    def _write_tiff(self, path: Path) -> None:
        header = self._clip.header
        notes = {
            "source": header.source,
            "derivation": self._derivation or "Raw",
            "times_s": self._times_s(self._indices),
        }
        write_tiff(
            path,
            self._pictures(self._indices),
            count=len(self._indices),
            white_level=header.white_level,
            frame_rate_hz=self._clip.frame_rate_hz if len(self._indices) > 1 else None,
            um_per_px=self._um_per_px,
            notes=notes,
        )

    def _write_mp4(self, path: Path) -> None:
        """At Live's automatic contrast, since a video player has no control for it."""
        from uncomb.app.storage.movie import write_mp4

        header, times_s, levels = self._clip.header, self._times_s(self._indices), SteadyLevels()

        def shown() -> Iterator[Image]:
            for index, time_s, image in zip(
                self._indices, times_s, self._pictures(self._indices), strict=True
            ):
                low, high = levels.follow(self._player.brightness(index, image), time_s)
                gain = 255 / (high - low)
                yield cv2.addWeighted(
                    image, gain / header.white_level, image, 0, -low * gain, dtype=cv2.CV_8U
                )

        comment = f"Research use only. Source: {header.source}. {self._derivation or 'Raw'}."
        write_mp4(path, shown(), times_s, self._clip.frame_rate_hz, comment)

    def _write_dicom(self, paths: list[Path], parts: list[range]) -> None:
        from uncomb.app.storage.dicom import DicomSeries, write_dicom

        clip = self._clip
        case = None if self._export.anonymous else case_of(clip.folder, clip.header.case)
        series = DicomSeries(clip.header, case, self._derivation, self._um_per_px)
        with ExitStack() as undo:
            for number, (path, part) in enumerate(zip(paths, parts, strict=True), 1):
                write_dicom(path, self._pictures(part), self._times_s(part), series, number)
                undo.callback(path.unlink)
            undo.pop_all()


def _name(view: View) -> str:
    if view.method == SMOOTHING:
        return SMOOTHING
    model = f" (model SHA-256 {view.model[:16]})" if view.model else ""
    return f"{view.method}{model}{f', fusing up to {view.fuse} frames' if view.fuse > 1 else ''}"
