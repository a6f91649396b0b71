"""Exporting a clip, or one frame of it."""

import os
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import chain, count, islice
from pathlib import Path
from typing import Literal

from uncomb.app.storage import exports
from uncomb.app.storage.audit import AuditAction, audit
from uncomb.app.storage.capture_notes import read_notes
from uncomb.app.storage.cases import Case, CaseError, case_of, read_case
from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.clip.records import ClipError, View
from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.exports.content import DisplayedPicture, ExportContent
from uncomb.app.storage.exports.deidentification import Deidentifier
from uncomb.app.workflows.live.captions import RAW
from uncomb.app.workflows.prefetch import prefetch
from uncomb.app.workflows.review.player import AS_SEEN, Player, Treatment
from uncomb.app.workflows.review.screen import ContrastSetting, Screen
from uncomb.models.atomic import commit_all, partial_path
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import REGISTRY, SMOOTHING, method_name
from uncomb.models.restoration.restored import Provenance, WarningKind

NOT_AUDITED = "The audit trail beside the case could not be written to."
_MODEL_FILE = "a model file"


@dataclass(frozen=True)
class ExportRequest:
    """What to export, how and where."""

    format: str
    """A key of `EXPORT_FORMATS`."""
    folder: Path
    treatment: Treatment
    frame: int | None = None
    """The index of the one frame to export, or None for the clip."""
    anonymous: bool = False
    """Whether to de-identify the files and their names."""
    existing: Literal["refuse", "replace", "keep both"] = "refuse"
    """What to do if a file's name is taken."""
    on_screen: DisplayedPicture | None = None
    """Review's picture. An export of one frame is this very picture, and any export takes its contrast."""
    frames: range | None = None
    """The indices of the clip's frames to export, or None for those from its in point to its out point."""
    series: uuid.UUID | None = None
    """What DICOM's UIDs are made from, or None for new ones."""
    name: str = ""
    """The files' name without its suffix, or empty for one made from the clip's."""
    contrast: ContrastSetting = field(default_factory=ContrastSetting)
    """Review's sliders, which change each frame's automatic contrast."""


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
    """Exports as `write_export` does, and enters that in the audit trail if the clip is in a case."""
    done, clip = write_export(player, export, on_frame), player.clip
    action: AuditAction = "exported de-identified" if export.anonymous else "exported"
    try:
        if case := case_of(clip.folder, clip.header.case):
            audit(case, action, clip.header.id, count=len(done.files))
    except (OSError, UncombError):
        done.warnings.append(NOT_AUDITED)
    return done


def require_same_details(case: Case) -> None:
    """Raises CaseError if a case was corrected or erased since it was read, so that work on it is void."""
    stored = read_case(case.folder)
    if stored is None or stored.details != case.details:
        raise CaseError("The case's details changed meanwhile: check them, and try again.")


def frames_to_export(clip: Clip, export: ExportRequest) -> range:
    """Returns the indices of the frames that an export holds."""
    if export.frame is not None:
        frames = range(export.frame, export.frame + 1)
    else:
        frames = read_notes(clip.folder).trimmed(len(clip)) if export.frames is None else export.frames
    for index in (frames.start, frames.stop - 1):
        if not 0 <= index < len(clip):
            raise ClipError(f"There is no frame {index + 1}: choose one from 1 to {len(clip)}.")
    if not frames:
        raise ClipError("The out point is before the in point: swap them.")
    return frames


def write_export(
    player: Player, export: ExportRequest, on_frame: Callable[[], object] = lambda: None
) -> Exported:
    """Exports the clip of `player`, and calls `on_frame` after each frame.

    If `on_frame` raises, the export is cancelled and leaves no file.
    """
    return _Exporter(player, export, on_frame).run()


class _Exporter:
    def __init__(self, player: Player, export: ExportRequest, on_frame: Callable[[], object]) -> None:
        if export.frame is None or len(player.clip) == 1:
            # A best still takes about a second, so a video is made without.
            export = replace(export, treatment=replace(export.treatment, best_still=False))
        self._player, self._clip, self._export, self._on_frame = player, player.clip, export, on_frame
        self._format, clip = exports.EXPORT_FORMATS[export.format], player.clip
        self._indices = frames_to_export(clip, export)
        self._is_trimmed = export.frame is None and len(self._indices) < len(clip)
        self._header, self._stem = clip.header, clip.folder.resolve().name
        needs_case = self._format.holds_patient or export.anonymous
        self._case = self._real_case = case_of(clip.folder, clip.header.case) if needs_case else None
        if export.anonymous:
            stand_in = Deidentifier.of(self._case, clip.header.id)
            self._header, self._case = stand_in.header(clip.header), stand_in.case(self._case, clip.header)
            self._stem = stand_in.name_for(clip.header.id)
        self._warned: Counter[WarningKind] = Counter()
        self._made_anew = ""

    def run(self) -> Exported:
        clip, export, indices = self._clip, self._export, self._indices
        most = max(1, min(self._format.most_frames, self._format.most_bytes // clip.header.frame_bytes))
        parts = [indices[start : start + most] for start in range(0, len(indices), most)]
        paths = self._choose_paths(len(parts))
        write = import_module(f"{exports.__name__}.{export.format}").write
        scales = {clip.entries[index].conditions.um_per_px for index in indices}
        with naming_full_disk(paths[0]), ExitStack() as stack:
            stream = stack.enter_context(closing(prefetch(self._make_pictures())))
            # A wrong method or a damaged clip fails here, before any folder is made.
            first = next(stream)
            derivation, series = self._describe(first.restored.provenance), export.series or uuid.uuid4()
            if made_anew := self._player.made_anew(indices[0], first.restored.provenance):
                derivation += f". {made_anew.removesuffix('.')}"
            pictures, partials = chain([first], stream), []
            for number, part in enumerate(parts, 1):
                content = ExportContent(
                    pictures=self._count(part, islice(pictures, len(part))),
                    times_s=[clip.entries[index].time_s for index in part],
                    frame_rate_hz=clip.frame_rate_hz,
                    um_per_px=next(iter(scales)) if len(scales) == 1 else None,
                    derivation=derivation,
                    clip=self._header,
                    case=self._case,
                    window=export.on_screen.window if export.on_screen else None,
                    series=series,
                    number=number,
                    is_deidentified=export.anonymous,
                )
                partials.append(stack.enter_context(partial_path(export.folder, self._format.suffix)))
                write(partials[-1], content)
            if self._real_case:
                require_same_details(self._real_case)
            paths = self._commit(partials)
        warnings = [
            f"{kind.label}: {frames:,} of {len(indices):,} frames." if len(indices) > 1 else f"{kind.label}."
            for kind, frames in self._warned.items()
        ]
        warnings += filter(None, [self._made_anew])
        return Exported(paths, len(indices), derivation, clip.warnings + warnings)

    def _make_pictures(self) -> Generator[DisplayedPicture, None, None]:
        if self._export.on_screen and len(self._indices) == 1 and not self._is_trimmed:
            yield self._export.on_screen
            return
        screen = Screen(self._player)
        for index in self._indices:
            restored = self._player.render(index, self._export.treatment)
            yield self._export.contrast.apply(screen.display(index, restored, playing=True))

    def _count(self, indices: range, pictures: Iterator[DisplayedPicture]) -> Iterator[DisplayedPicture]:
        for index, picture in zip(indices, pictures, strict=True):
            self._made_anew = self._made_anew or self._player.made_anew(index, picture.restored.provenance)
            self._warned.update(warning.kind for warning in picture.restored.warnings)
            yield _without_free_text(picture) if self._export.anonymous else picture
            self._on_frame()

    def _choose_paths(self, parts: int) -> list[Path]:
        export, treatment = self._export, self._export.treatment
        words = [
            self._stem,
            treatment.method != AS_SEEN
            and (not export.anonymous or _is_built_in(treatment.method))
            and method_name(treatment.method).removesuffix(".safetensors"),
            self._is_trimmed and f"frames{self._indices.start + 1}-{self._indices.stop}",
            treatment.fuse and f"fuse{treatment.fuse}",
            export.frame is not None and len(self._clip) > 1 and f"frame{export.frame + 1}",
            treatment.best_still and "best-still",
        ]
        stem = export.name or "-".join(word for word in words if isinstance(word, str))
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
            try:
                commit_all(zip(partials, paths, strict=True), overwrite=overwrite)
            except FileExistsError:
                # Whichever export gets the first name has the rest too.
                if not partials[0].exists():
                    raise
            else:
                return paths

    def _describe(self, first: Provenance) -> str:
        if first.method == RAW:
            return ""
        is_calibrated = any(self._clip.entries[index].conditions.calibration for index in self._indices)
        varies = is_calibrated and len(self._indices) > 1
        views = [View(first.method, first.model, first.fuse)]
        if varies:
            views += filter(None, (self._player.view(i, self._export.treatment) for i in self._indices))
        if self._export.anonymous:
            views = [replace(view, method=_public_name(view.method)) for view in views]
        text = "; ".join(map(describe_view, dict.fromkeys(views)))
        if self._clip.header.kind == "mosaic":
            return f"Mosaic of frames restored by {text}"
        if self._export.treatment.best_still:
            return f"Best still, from the frames before and after it, restored by {text}"
        in_part = f"; {SMOOTHING} wherever the calibration does not fit" if varies else ""
        return f"Restored by {text}{in_part}"


def _is_built_in(method: str) -> bool:
    return method in (*REGISTRY, SMOOTHING, RAW)


def _public_name(method: str) -> str:
    """Hides the name of a model file, which the user chose."""
    return method if _is_built_in(method) else _MODEL_FILE


def _without_free_text(picture: DisplayedPicture) -> DisplayedPicture:
    """Keeps how a picture was made and its warnings, without the sentences or the probe's fingerprint."""
    made = picture.restored.provenance
    provenance = Provenance(
        _public_name(made.method),
        made.model,
        made.fuse,
        made.frames_contributing,
        device="",
        fusion_version=made.fusion_version,
    )
    warnings = tuple(replace(warning, detail="") for warning in picture.restored.warnings)
    return replace(picture, restored=replace(picture.restored, provenance=provenance, warnings=warnings))


def describe_view(view: View) -> str:
    """Returns the method, its model and the most frames fused, as words to follow "Restored by"."""
    if view.method == SMOOTHING:
        return SMOOTHING
    model = f" (model SHA-256 {view.model[:16]})" if view.model else ""
    return f"{view.method}{model}{f', fusing up to {view.fuse} frames' if view.fuse > 1 else ''}"
