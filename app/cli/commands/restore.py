"""`uncomb restore`."""

from collections.abc import Callable
from typing import Annotated

import typer

from uncomb.app.cli.batch import (
    FolderOption,
    InputsArgument,
    OverwriteOption,
    WhiteLevelOption,
    run_and_report,
)
from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, report
from uncomb.app.cli.restoring import (
    BundleOption,
    FuseOption,
    MethodOption,
    ModelOption,
    chosen_method,
    report_calibration,
    report_warnings,
)


def restore(
    inputs: InputsArgument,
    output: FolderOption,
    bundle: BundleOption = None,
    method: MethodOption = None,
    model: ModelOption = None,
    fuse: FuseOption = 1,
    still: Annotated[
        int | None,
        typer.Option(metavar="N", help="Write only the best still of frame N, from the frames around it."),
    ] = None,
    device: DeviceOption = "auto",
    white_level: WhiteLevelOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove the honeycomb from recorded frames. Each input becomes FOLDER/<stem>.tif."""
    chosen = chosen_method(method, model)
    from uncomb.app.workflows.batch import BatchResult, plan_batch
    from uncomb.app.workflows.restore import FileRestorer, count_warnings
    from uncomb.models import Bundle

    calibration = Bundle.load(bundle) if bundle else None
    if still is not None:
        from uncomb.app.storage.images import open_sequence
        from uncomb.app.workflows.still import STILL_REACH, save_still

        reach = STILL_REACH if fuse == 1 else fuse
        path, restored = save_still(
            open_sequence(*inputs),
            still,
            output,
            calibration,
            chosen,
            reach=reach,
            device=device,
            white_level=white_level,
            overwrite=overwrite,
        )
        made = restored.provenance
        summary = {
            **report_calibration(made.self_calibrated, int(made.replugged_deg is not None)),
            "warnings": report_warnings(count_warnings(restored, f"frame {still}")),
            "frames_contributing": made.frames_contributing,
            "written": [path],
        }
        report(as_json, summary, f"Wrote {path} from {counted(made.frames_contributing, 'frame')}")
        return
    batch = plan_batch(inputs, output, overwrite=overwrite)
    restorer = FileRestorer(calibration, chosen, device=device, white_level=white_level, fuse=fuse)
    details: dict[str, object] = {"method": restorer.method, "device": restorer.device, "fuse": fuse}

    def run(advance: Callable[[], None]) -> BatchResult:
        result = restorer.run(batch, advance)
        self_calibrated = restorer.self_calibrated and bool(result.written)
        details.update(report_calibration(self_calibrated, restorer.replugged_frames), device=restorer.device)
        details["warnings"] = report_warnings(restorer.warnings)
        return result

    run_and_report(f"{restorer.method} on {restorer.device}", batch, run, as_json, details)


def register(app: typer.Typer) -> None:
    app.command()(restore)
