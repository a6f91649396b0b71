"""A full, careful measurement of one pair, and its one-page report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uncomb.app.storage.report import (
    Block,
    Figure,
    Heading,
    Paragraph,
    ReportTable,
    Row,
    Verdict,
    write_report,
)
from uncomb.app.workflows.align.focus import METERS, Focus, focus_figure, measure_focus
from uncomb.app.workflows.align.focus_check import meter_faults, view_faults
from uncomb.app.workflows.align.insets import inset_windows
from uncomb.app.workflows.align.resolution import UNNAMED, TargetResult, measure_target
from uncomb.models.arrays import Doubles, Image
from uncomb.models.registration.geometry import PASS_PX, Misalignment, Registration, warp
from uncomb.models.registration.overlay import blend, has_dark_features, stretch
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar
from uncomb.models.registration.relative_blur import relative_blur_px2
from uncomb.models.registration.usaf.locate import Pointer
from uncomb.models.registration.views import FbView


@dataclass(frozen=True, eq=False)
class AlignInspection:
    view: FbView
    gt: Image
    registration: Registration
    nominal_scale: float
    focus: Focus
    target: TargetResult | None
    """The resolution, or None if no USAF target shows."""
    best_focus: Focus
    relative_blur_px2: float | None
    focus_faults: tuple[str, ...]
    """What is out of focus, in sentences."""


def inspect_pair(
    fb: Image,
    gt: Image,
    registrar: Registrar,
    method: str | Path,
    pointer: Pointer | None = None,
    best_focus: Focus | None = None,
) -> AlignInspection:
    """Measures a pair's registration, focus and resolution. `best_focus` is the best of each focus meter."""
    view = registrar.decomb(fb)
    registration = registrar.register(view, gt)
    target = None
    with suppress(CannotMeasureError):
        target = measure_target(fb, registrar.decomb, method, pointer, (gt, registration))
    focus, best = measure_focus(fb, view, gt), best_focus or {}
    blur = relative_blur_px2(view, gt, registration)
    sentences = tuple((view_faults(view, blur) | meter_faults(focus, best)).values())
    return AlignInspection(
        view, gt, registration, registrar.nominal_scale, focus, target, best, blur, sentences
    )


def verdict(misalignment: Misalignment, focus_faults: Sequence[str] = ()) -> str:
    """Returns PASS or FAIL with its reasons. `focus_faults` are sentences on what is out of focus."""
    side = "under" if misalignment.passes else "not under"
    error = f"the worst error over the field is {worst_text(misalignment)} px, {side} {PASS_PX:g} px"
    if focus_faults:
        return f"FAIL: {' '.join(focus_faults)} In alignment, {error}"
    return f"{'PASS' if misalignment.passes else 'FAIL'}: {error}"


def worst_text(misalignment: Misalignment) -> str:
    """Formats the worst error, never rounding it up to the limit that it is under."""
    error_px = misalignment.worst_px
    return (
        f"{min(error_px, PASS_PX - 0.01) if misalignment.passes else error_px:.{2 if error_px < 10 else 1}f}"
    )


def alignment_rows(
    registration: Registration, nominal_scale: float, um_per_px: float | None = None
) -> list[tuple[str, str]]:
    found = registration.misalignment(nominal_scale)

    def length(px: float) -> str:
        return f"{px:+z.2f} px" + (f", {px * um_per_px:+z.2f} µm" if um_per_px else "")

    mirror = "mirrored" if registration.mirrored else "not mirrored"
    return [
        ("Shift in x", length(found.x_px)),
        ("Shift in y", length(found.y_px)),
        ("Rotation", f"{found.rotation_deg:+z.3f}°"),
        ("Scale error", f"{found.scale - 1:+z.2%}"),
        ("Nominal", f"{mirror}, turned {90 * found.quarter_turns}°, scale {nominal_scale:g}"),
        ("Left after software", f"{registration.residual_px:.2f} px"),
    ]


def write_alignment_report(
    path: Path, inspection: AlignInspection, subtitle: str, facts: list[tuple[str, str]]
) -> None:
    """Writes the HTML report. `facts` say what was measured, such as the cameras or the files."""
    registration, target, view = inspection.registration, inspection.target, inspection.view
    misalignment = registration.misalignment(inspection.nominal_scale)
    fb = stretch(view.image, view.field.mask)
    dark_features = has_dark_features(fb, view.field.mask)

    def overlay(matrix: Doubles) -> Image:
        gt, valid = warp(inspection.gt, matrix, registration.fb_shape)
        return blend(fb, stretch(gt, valid & view.field.mask), "colour", dark_features, valid)

    as_built = overlay(registration.nominal(inspection.nominal_scale))
    top, right, bottom, left = (as_built[window] for window in inset_windows(fb, view.field.mask).values())
    gaps = ((0, 2), (0, 2), (0, 0))
    insets = np.vstack(
        [
            np.hstack([np.pad(each, gaps, constant_values=255) for each in pair])
            for pair in ((top, bottom), (left, right))
        ]
    )
    um_per_px = target.um_per_px if target and target.named else None
    focus = [(METERS[meter], _focus_text(meter, inspection)) for meter in inspection.focus]
    blocks: list[Block] = [
        Verdict(
            verdict(misalignment, inspection.focus_faults),
            misalignment.passes and not inspection.focus_faults,
        ),
        Row(
            [
                Figure(as_built, "As built. FB features are magenta, GT's green."),
                Figure(insets, "Its outermost detail: top, bottom; left, right."),
                Figure(overlay(registration.matrix), "After software registration."),
            ]
        ),
        Heading("Alignment and focus"),
        Row(
            [
                ReportTable(alignment_rows(registration, inspection.nominal_scale, um_per_px)),
                ReportTable(focus + facts),
            ]
        ),
        Paragraph(f"GT to FB: {np.round(registration.matrix, 6).tolist()}"),
        Heading("Resolution"),
        *(_resolution(target) if target else [Paragraph("Not measured: no USAF target was found.")]),
    ]
    write_report(path, "Alignment report", subtitle, blocks)


def _focus_text(meter: str, inspection: AlignInspection) -> str:
    now, best = inspection.focus[meter], inspection.best_focus.get(meter)
    return focus_figure(meter, now) + (f", {min(now / best, 1):.0%} of the best seen" if now and best else "")


def _resolution(target: TargetResult) -> list[Block]:
    rows = [*target.rows(), ("Restored by", target.method), ("Scale", f"{target.um_per_px:.4g} µm/px")]
    note = "Rings mark elements that are not resolved. " + ("" if target.named else UNNAMED)
    return [
        Row([target.chart((420, 210)), ReportTable(rows, ("", "Finest resolved element"))]),
        Paragraph(note),
    ]
