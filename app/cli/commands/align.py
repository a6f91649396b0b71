"""`uncomb align` and `uncomb usaf`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.output import JsonOption, report, require_new_file, say
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import DEFAULT_METHOD

if TYPE_CHECKING:
    from uncomb.models.arrays import Image
    from uncomb.models.registration.usaf.locate import Pointer

BundleOption = Annotated[
    Path | None,
    typer.Option(
        "--bundle", metavar="BUNDLE.npz", help="The calibration, which makes the result more exact."
    ),
]
MethodOption = Annotated[
    str, typer.Option(metavar="NAME", help="What restores a raw frame: a method or a model file.")
]


def align(
    fb_path: Annotated[Path, typer.Argument(metavar="FB", help="A raw frame. Several frames are averaged.")],
    gt_path: Annotated[Path, typer.Argument(metavar="GT", help="The same scene from the GT camera.")],
    bundle_path: BundleOption = None,
    nominal_scale: Annotated[
        float, typer.Option(metavar="X", help="FB pixels to one GT pixel, as designed: 0.1 to 10.")
    ] = 1.0,
    report_path: Annotated[
        Path | None, typer.Option("--report", metavar="REPORT.html", help="Also write a one-page report.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a report that exists.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure how far a GT frame lies from an FB frame.

    The rig passes if the worst error over the field is under one FB pixel.
    """
    from uncomb.app.workflows.align import inspection
    from uncomb.models import Bundle
    from uncomb.models.registration.registrar import Registrar

    if report_path:
        require_new_file(report_path, (".html", ".htm"), overwrite)
    bundle = Bundle.load(bundle_path) if bundle_path else None
    fb, gt, registrar = _read(fb_path), _read(gt_path), Registrar(bundle, nominal_scale)
    if bundle is None:
        say("No --bundle was given, so the honeycomb is only blurred away and the result is less exact.")
    if report_path:
        found = inspection.inspect_pair(fb, gt, registrar, DEFAULT_METHOD)
        files = [("FB frame", fb_path.name), ("GT frame", gt_path.name)]
        files.append(("Calibration", bundle_path.name if bundle_path else "none"))
        inspection.write_alignment_report(report_path, found, "From files", files)
        say(f"Wrote {report_path}")
        registration = found.registration
        for fault in found.focus_faults:
            say(f"The report fails the rig on focus. {fault}")
    else:
        registration = registrar.register(fb, gt)
    misalignment = registration.misalignment(nominal_scale)
    result = {
        "gt_to_fb": registration.gt_to_fb,
        "mirrored": registration.mirrored,
        "misalignment_px": misalignment.worst_px,
        "passes": misalignment.passes,
        "x_px": misalignment.x_px,
        "y_px": misalignment.y_px,
        "rotation_deg": misalignment.rotation_deg,
        "quarter_turns": misalignment.quarter_turns,
        "scale": registration.scale,
        "nominal_scale": nominal_scale,
        "residual_px": registration.residual_px,
        "uncertainty_px": registration.uncertainty_px,
        "match": registration.match,
    }
    rows = inspection.alignment_rows(registration, nominal_scale)
    report(as_json, result, f"{inspection.verdict(misalignment)}\n{_columns(rows)}")


def usaf(
    image_path: Annotated[
        Path, typer.Argument(metavar="IMAGE", help="A raw FB frame, or a restored, fused or GT picture.")
    ],
    bundle_path: Annotated[
        Path | None, typer.Option("--bundle", metavar="BUNDLE.npz", help="The calibration, for a raw frame.")
    ] = None,
    method: MethodOption = DEFAULT_METHOD,
    element: Annotated[
        str | None,
        typer.Option(
            metavar="G-E@X,Y",
            help="Group, element and a pixel on it, such as 6-2@300,330. Default: found from the numerals.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure resolution and scale on a 1951 USAF target."""
    from uncomb.app.storage.images import read_image
    from uncomb.app.workflows.align.resolution import UNNAMED, measure_target
    from uncomb.models import Bundle
    from uncomb.models.registration.views import HoneycombFilter

    pointer = _parse_pointer(element) if element else None
    bundle = Bundle.load(bundle_path) if bundle_path else None
    found = measure_target(read_image(image_path), HoneycombFilter(bundle), method, pointer)
    if not found.named:
        say(f"{UNNAMED} Point at an element with --element.")
    result: dict[str, object] = {
        "um_per_px": found.um_per_px,
        "groups_certain": found.named,
        "method": found.method,
    }
    for name, each in found.pictures.items():
        finest = asdict(each.finest) if each.finest else None
        result[name.lower()] = {"finest": finest, "elements": [asdict(reading) for reading in each.readings]}
    rows = [*found.rows(), ("Scale", f"{found.um_per_px:.4g} µm/px")]
    if found.method:
        rows.append(("Restored by", found.method))
    report(as_json, result, f"Finest resolved group and element\n{_columns(rows)}")


def _read(path: Path) -> "Image":
    from uncomb.app.storage.images import open_sequence, read_mean

    return read_mean(open_sequence(path))[0]


def _parse_pointer(text: str) -> "Pointer":
    from uncomb.models.registration.usaf.locate import Pointer

    number = r"(\d{1,6}(?:\.\d*)?)"
    if not (parts := re.fullmatch(rf"(-?\d{{1,2}})-(\d)@{number},{number}", text.replace(" ", ""))):
        raise UncombError(
            f"--element is {text}: give the group, element and a point on it, like 6-2@300,330."
        )
    return Pointer(float(parts[3]), float(parts[4]), int(parts[1]), int(parts[2]))


def _columns(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"  {name:<21}{value}" for name, value in rows)


def register(app: typer.Typer) -> None:
    app.command()(align)
    app.command()(usaf)
