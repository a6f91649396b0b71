"""What a case's report says. The window's package lays it out, since Qt can set text in any script."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path

from uncomb.app.storage.audit import audit
from uncomb.app.storage.capture_notes import SavedDistance
from uncomb.app.storage.case_contents import StoredCapture, list_captures
from uncomb.app.storage.cases import OWNER_ONLY, Case, CaseError
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import View
from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.exports import REPORT
from uncomb.app.storage.exports.drawing import draw_picture
from uncomb.app.workflows.review.export import NOT_AUDITED, describe_view, require_same_details
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.review.screen import Screen
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import UncombError

_KINDS = {"recording": "Recording", "recent": "Last seconds", "snapshot": "Snapshot", "mosaic": "Mosaic"}
_SOURCES = {
    "simulated": "SIMULATED: not an image of a patient.",
    "replay": "REPLAY of a file: not captured from this patient.",
}
_MOST_MEASUREMENTS = 20
"""More would not fit beside a picture. The rest are counted."""


@dataclass(frozen=True, eq=False)
class KeyImage:
    """A picture in the report, with what is to be drawn on it."""

    image: Image
    """It is uint8, grey or RGB, with its contrast applied and its warnings outlined."""
    um_per_px: float | None
    measurements: Sequence[SavedDistance]
    mark: str
    """SIMULATED, REPLAY, or empty for a live camera."""


@dataclass(frozen=True, repr=False)
class ReportEntry:
    """One capture's part of the report."""

    title: str
    notes: list[str] = field(default_factory=list)
    """What the clinician wrote and measured."""
    warnings: list[str] = field(default_factory=list)
    method: list[str] = field(default_factory=list)
    """How the picture was made."""
    picture: KeyImage | None = None


@dataclass(frozen=True, repr=False)
class CaseReport:
    """All that a report shows."""

    name: str
    details: list[str]
    """The patient's ID, birth date and sex, and the order, which head every page with the name."""
    summary: str
    entries: list[ReportEntry]
    warnings: list[str]
    """A sentence on each capture that could not be read."""


PdfRenderer = Callable[[CaseReport], bytes]


def compose_report(
    case: Case, on_capture: Callable[[], object] = lambda: None, device: str = "auto"
) -> CaseReport:
    """Lists every capture, with a picture of each key image, or if none is marked, of each still.

    `on_capture` is called after each, and cancels by raising.
    """
    listing = list_captures(case.folder, case)
    warnings = [f"Left out: {cause}" for cause in listing.unreadable.values()]
    if not listing.captures:
        raise CaseError(" ".join(["This case has no capture to report: choose another.", *warnings]))
    has_keys = any(capture.notes.key_frame is not None for capture in listing.captures)
    entries = []
    for number, capture in enumerate(listing.captures, 1):
        index = capture.notes.key_frame
        if not has_keys and capture.header.kind in ("snapshot", "mosaic"):
            index = 0
        entries.append(_describe(capture, number, index, device))
        on_capture()
    patient = case.patient
    details = {"ID": patient.id, "Born": patient.birth_date, "Sex": patient.sex, "Accession": case.accession}
    shown = "Key images are shown." if has_keys else "No key image is marked, so all stills are shown."
    return CaseReport(
        patient.name or "Unnamed patient",
        [f"{name} {value}" for name, value in details.items() if value],
        f"Examined {case.opened:%Y-%m-%d %H:%M}. Captures: {len(entries):,}. {shown}",
        entries,
        warnings,
    )


def save_report(case: Case, pdf: bytes, path: Path, overwrite: bool = False) -> list[str]:
    """Writes a report that only its owner can read, enters that in the audit trail, and returns warnings."""
    require_same_details(case)
    with naming_full_disk(path), atomic_path(path, overwrite=overwrite) as partial:
        partial.touch(OWNER_ONLY)
        partial.write_bytes(pdf)
    try:
        audit(case, "report made")
    except OSError:
        return [NOT_AUDITED]
    return []


def new_report_path(case: Case, folder: Path) -> Path:
    """Returns an unused name in `folder`, which tells the case and the time but not the patient."""
    stem = f"{REPORT}-{case.id[:8]}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (folder / f"{stem}{f'-{copy}' * (copy > 1)}.pdf" for copy in count(1))
    return next(path for path in paths if not path.exists())


def _describe(capture: StoredCapture, number: int, index: int | None, device: str) -> ReportEntry:
    header, notes = capture.header, capture.notes
    title = f"{number}. {_KINDS[header.kind]} at {header.started:%H:%M:%S}"
    written = {"Site": notes.site, "Biopsy": notes.biopsy, "Finding": notes.finding}
    lines = [f"{name}: {text}" for name, text in written.items() if text]
    warnings = [_SOURCES[header.source]] if header.source != "live" else []
    try:
        clip = open_clip(capture.folder)
        warnings += clip.warnings
        measured = [
            each.text(clip.entries[each.frame].conditions.um_per_px)
            + f" (frame {each.frame + 1:,})" * (len(clip) > 1)
            for each in notes.measurements
            if each.frame < len(clip)
        ]
        if more := len(measured[_MOST_MEASUREMENTS:]):
            measured[_MOST_MEASUREMENTS:] = [f"and {more:,} more"]
        lines += [f"Measured: {'; '.join(measured)}"] if measured else []
        title += f", {clip.seconds:.1f} s" if len(clip) > 1 else ""
        if index is None:
            return ReportEntry(title, lines, warnings)
        if index >= len(clip):
            raise CaseError("Its key frame is missing: copy the clip again.")
        screen = Screen(Player(clip, device))
        shown = screen.display(index, screen.player.render(index, Treatment()), playing=False)
    except UncombError as error:
        # The finding still counts when its frames are damaged.
        return ReportEntry(title, lines, [*warnings, f"This capture cannot be shown. {error}"])
    made, um_per_px = shown.restored.provenance, clip.entries[index].conditions.um_per_px
    warnings += [f"{each.kind.label}. {each.detail}".strip() for each in shown.restored.warnings]
    method = [
        f"Frame {index + 1:,} of {len(clip):,}." if len(clip) > 1 else "",
        f"Restored by {describe_view(View(made.method, made.model, made.fuse))}.",
        made.fallback_cause,
        screen.player.made_anew(index, made),
        f"Pixel size {um_per_px:.3g} µm." if um_per_px else "The scale was not measured.",
        f"Contrast from {shown.window[0]:.0f} to {shown.window[1]:.0f} of {header.white_level}.",
    ]
    mark = "" if header.source == "live" else header.source.upper()
    picture = KeyImage(draw_picture(shown), um_per_px, notes.measured_on(index), mark)
    return ReportEntry(title, lines, warnings, list(filter(None, method)), picture)
