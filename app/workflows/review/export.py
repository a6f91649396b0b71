"""Exporting a clip, or one frame of it."""

import os
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import chain, count, islice
from pathlib import Path
from typing import Literal

from uncomb.app.storage import exports
from uncomb.app.storage.cases import case_of
from uncomb.app.storage.clip.records import ClipError, View
from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.exports.content import DisplayedPicture, ExportContent
from uncomb.app.workflows.live.captions import RAW
from uncomb.app.workflows.prefetch import prefetch
from uncomb.app.workflows.review.player import AS_SEEN, Player, Treatment
from uncomb.app.workflows.review.screen import Screen
from uncomb.models.atomic import commit, partial_path
from uncomb.models.restoration.registry import SMOOTHING, method_name
from uncomb.models.restoration.restored import Provenance, WarningKind


@dataclass(frozen=True)
class ExportRequest:
    """What to export, how and where."""

    format: str
    """A key of `EXPORT_FORMATS`."""
    folder: Path
    treatment: Treatment
    frame: int | None = None
    """The index of the one frame to export, or None for the whole clip."""
    anonymous: bool = False
    existing: Literal["refuse", "replace", "keep both"] = "refuse"
    """What to do if a file's name is taken."""
    on_screen: DisplayedPicture | None = None
    """Review's picture. An export of one frame is this very picture, and any export takes its contrast."""


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    files: list[Path]
    frames: int
    derivation: str
    """How the pictures were made from the raw frames, or empty for the raw frames themselves."""
    warnings: list[str]
    """A sentence on each fault of the clip, and on each kind of warning that its pictures carry."""


def export_clip(
    player: Player, export: ExportRequest, on_frame: Callable[[], object] = lambda: None
) -> Exported:
    """Exports the clip of `player`, and calls `on_frame` after each frame.

    If `on_frame` raises, the export is cancelled and leaves no file.
    """
    return _Exporter(player, export, on_frame).run()


class _Exporter:
    def __init__(self, player: Player, export: ExportRequest, on_frame: Callable[[], object]) -> None:
        self._player, self._clip, self._export, self._on_frame = player, player.clip, export, on_frame
        self._format, clip = exports.EXPORT_FORMATS[export.format], player.clip
        if export.frame is not None and not 0 <= export.frame < len(clip):
            raise ClipError(f"There is no frame {export.frame + 1}: choose one from 1 to {len(clip)}.")
        self._indices = range(len(clip)) if export.frame is None else range(export.frame, export.frame + 1)
        self._warned: Counter[WarningKind] = Counter()

    def run(self) -> Exported:
        clip, export, indices = self._clip, self._export, self._indices
        most = max(1, min(self._format.most_frames, self._format.most_bytes // clip.header.frame_bytes))
        parts = [indices[start : start + most] for start in range(0, len(indices), most)]
        paths = self._choose_paths(len(parts))
        write = import_module(f"{exports.__name__}.{export.format}").write
        scales = {clip.entries[index].conditions.um_per_px for index in indices}
        is_named = self._format.holds_patient and not export.anonymous
        with naming_full_disk(paths[0]), ExitStack() as stack:
            stream = stack.enter_context(closing(prefetch(self._make_pictures())))
            # A wrong method or a damaged clip fails here, before any folder is made.
            first = next(stream)
            derivation, series = self._describe(first.restored.provenance), uuid.uuid4()
            pictures, partials = chain([first], stream), []
            for number, part in enumerate(parts, 1):
                content = ExportContent(
                    pictures=self._count(islice(pictures, len(part))),
                    times_s=[clip.entries[index].time_s for index in part],
                    frame_rate_hz=clip.frame_rate_hz,
                    um_per_px=next(iter(scales)) if len(scales) == 1 else None,
                    derivation=derivation,
                    clip=clip.header,
                    case=case_of(clip.folder, clip.header.case) if is_named else None,
                    window=export.on_screen.window if export.on_screen else None,
                    series=series,
                    number=number,
                )
                partials.append(stack.enter_context(partial_path(export.folder, self._format.suffix)))
                write(partials[-1], content)
            paths = self._commit(partials)
        warnings = [
            f"{kind.label}: {frames:,} of {len(indices):,} frames." if len(indices) > 1 else f"{kind.label}."
            for kind, frames in self._warned.items()
        ]
        return Exported(paths, len(indices), derivation, clip.warnings + warnings)

    def _make_pictures(self) -> Generator[DisplayedPicture, None, None]:
        if self._export.on_screen and len(self._indices) == 1:
            yield self._export.on_screen
            return
        screen = Screen(self._player)
        for index in self._indices:
            yield screen.display(index, self._player.render(index, self._export.treatment), playing=True)

    def _count(self, pictures: Iterator[DisplayedPicture]) -> Iterator[DisplayedPicture]:
        for picture in pictures:
            self._warned.update(warning.kind for warning in picture.restored.warnings)
            yield picture
            self._on_frame()

    def _choose_paths(self, parts: int) -> list[Path]:
        export, treatment = self._export, self._export.treatment
        words = [
            self._clip.folder.resolve().name,
            treatment.method != AS_SEEN and method_name(treatment.method).removesuffix(".safetensors"),
            treatment.fuse and f"fuse{treatment.fuse}",
            export.frame is not None and len(self._clip) > 1 and f"frame{export.frame + 1}",
        ]
        stem = "-".join(word for word in words if isinstance(word, str))
        if export.folder.exists() and not export.folder.is_dir():
            raise ClipError(f"{export.folder} is a file: give a folder to export into.")
        for copy in count(1):
            name = stem if copy == 1 else f"{stem}-{copy}"
            names = [name] if parts == 1 else [f"{name}-part{part + 1}" for part in range(parts)]
            paths = [export.folder / f"{each}{self._format.suffix}" for each in names]
            taken = [path for path in paths if os.path.lexists(path)]
            if taken and export.existing == "refuse":
                raise ClipError(f"{taken[0]} already exists: choose another folder, or pass --overwrite.")
            if not taken or export.existing == "replace":
                break
        return paths

    def _commit(self, partials: list[Path]) -> list[Path]:
        """Names the finished files. The names are chosen again, since another export may have taken them."""
        overwrite = self._export.existing == "replace"
        while True:
            paths = self._choose_paths(len(partials))
            # Whichever export gets the first name has the rest too.
            with suppress(FileExistsError):
                commit(partials[0], paths[0], overwrite=overwrite)
                break
        for partial, path in zip(partials[1:], paths[1:], strict=True):
            commit(partial, path, overwrite=overwrite)
        return paths

    def _describe(self, first: Provenance) -> str:
        if first.method == RAW:
            return ""
        is_calibrated = any(self._clip.entries[index].conditions.calibration for index in self._indices)
        varies = is_calibrated and len(self._indices) > 1
        views = [View(first.method, first.model, first.fuse)]
        if varies:
            views += filter(None, (self._player.view(i, self._export.treatment) for i in self._indices))
        text = "; ".join(map(_name, dict.fromkeys(views)))
        if self._clip.header.kind == "mosaic":
            return f"Mosaic of frames restored by {text}"
        in_part = f"; {SMOOTHING} wherever the calibration does not fit" if varies else ""
        return f"Restored by {text}{in_part}"


def _name(view: View) -> str:
    if view.method == SMOOTHING:
        return SMOOTHING
    model = f" (model SHA-256 {view.model[:16]})" if view.model else ""
    return f"{view.method}{model}{f', fusing up to {view.fuse} frames' if view.fuse > 1 else ''}"
