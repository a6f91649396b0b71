"""Exporting a whole case de-identified, into a folder of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from uncomb.app.storage.audit import audit
from uncomb.app.storage.case_contents import list_captures
from uncomb.app.storage.cases import Case, CaseError
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import ClipError
from uncomb.app.storage.durable import atomic_folder
from uncomb.app.storage.exports.deidentification import Deidentifier
from uncomb.app.workflows.review.export import NOT_AUDITED, ExportRequest, require_same_details, write_export
from uncomb.app.workflows.review.player import Player, Treatment

_NOTICE = """\
De-identified by Uncomb, following DICOM's Basic Application Confidentiality Profile. Research use only.

The patient is {pseudonym}, as in every export of this patient that is made with the same key.
All dates and times are shifted alike, so only the intervals between them are true.
The pixels are unchanged, so any text that a replayed video showed is still in them.
"""


@dataclass(frozen=True)
class DeidentifiedCase:
    """What a de-identified export wrote."""

    folder: Path
    pseudonym: str
    files: list[Path]
    warnings: list[str]
    """Sentences for the user, which name the real captures and are not in the folder."""


def deidentify_case(
    case: Case,
    parent: Path,
    format_: str = "dicom",
    on_frame: Callable[[], object] = lambda: None,
    device: str = "auto",
) -> DeidentifiedCase:
    """Exports each capture as it was seen, from its in point to its out point. It leaves all or nothing.

    Args:
        case: The case to export.
        parent: The folder in which a new one is made. An earlier export is kept.
        format_: A key of `EXPORT_FORMATS`.
        on_frame: Called after each frame. If it raises, the export is cancelled.
        device: Where networks run.
    """
    listing = list_captures(case.folder, case)
    warnings = [f"Left out: {cause}" for cause in listing.unreadable.values()]
    clips = {}
    # The numbers are those of the report.
    for number, capture in enumerate(listing.captures, 1):
        try:
            clips[f"{number:03}-{capture.header.kind}"] = open_clip(capture.folder)
        except ClipError as error:
            # A crash can leave a capture with no frame, which must not hold up the others.
            warnings.append(f"Left out: {error}")
    if not clips:
        raise CaseError(" ".join(["This case has no capture to export: choose another.", *warnings]))
    stand_in = Deidentifier.of(case)
    name, names = stand_in.name_for(case.id), []
    folders = (parent / (name if copy == 1 else f"{name}-{copy}") for copy in count(1))
    folder = next(each for each in folders if not each.exists())
    with atomic_folder(folder) as partial:
        (partial / "README.txt").write_text(_NOTICE.format(pseudonym=stand_in.pseudonym), encoding="utf-8")
        for stem, clip in clips.items():
            request = ExportRequest(format_, partial, Treatment(), anonymous=True, name=stem)
            done = write_export(Player(clip, device), request, on_frame)
            names += [path.name for path in done.files]
            warnings += [f"{stem}: {warning}" for warning in done.warnings]
        require_same_details(case)
    try:
        audit(case, "exported de-identified", count=len(clips))
    except OSError:
        warnings.append(NOT_AUDITED)
    return DeidentifiedCase(folder, stand_in.pseudonym, [folder / each for each in names], warnings)
