"""`uncomb collect`."""

import re
import sys
from typing import Annotated

import typer

from uncomb.app.cli.options import RigOption
from uncomb.app.cli.output import JsonOption, counted, report, say
from uncomb.app.cli.samples import (
    DatasetOption,
    LabelOption,
    NotesOption,
    OperatorOption,
    SampleTypeOption,
    SlideOption,
)
from uncomb.app.workflows.collect.findings import Check
from uncomb.models.errors import UncombError


def collect(
    dataset: DatasetOption,
    regions: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many regions to add. A scan may leave it out.")
    ] = None,
    rig: RigOption = None,
    sample_type: SampleTypeOption = "",
    slide: SlideOption = "",
    operator: OperatorOption = "",
    notes: NotesOption = "",
    label: LabelOption = None,
    accept: Annotated[
        list[Check] | None,
        typer.Option(
            metavar="CHECK",
            help=f"Keep regions that fail it, on the record: {', '.join(Check)}. May be repeated.",
        ),
    ] = None,
    dark_field: Annotated[
        bool | None,
        typer.Option(
            "--dark-field/--bright-field",
            help="Fluorescence, with the rig's calibration and exposures. Default: as the last region.",
            show_default=False,
        ),
    ] = None,
    grid: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMNSxROWS", help="Scan this many fields with the rig's stage, from where it is."
        ),
    ] = None,
    step: Annotated[
        float | None,
        typer.Option(metavar="UM", help="The grid's step in micrometres. Default: just over a field."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the dataset's last scan.")] = False,
    home: Annotated[
        bool, typer.Option("--home", help="First home a stage that has lost its origin.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Capture pairs with both cameras, and add them to a dataset.

    Each region is taken at four light levels and checked. A real rig waits for Enter before each one,
    unless its stage scans a grid.
    """
    from uncomb.app.storage.dataset import DatasetWriter, Sample, layout, open_dataset
    from uncomb.app.workflows.collect import headless, scanning
    from uncomb.app.workflows.collect.collector import Collector
    from uncomb.app.workflows.collect.start import both_cameras, expects_dark_field
    from uncomb.app.workflows.rig import SIMULATED, Rig, read_rig_file

    scans = grid is not None or resume
    if not scans and (regions is None or step is not None or home):
        raise UncombError("Give --regions N, or for a scan with the stage --grid COLUMNSxROWS or --resume.")
    sample = Sample(sample_type=sample_type, slide=slide, operator=operator, notes=notes, label=label)
    if resume and (grid or step or sample != Sample()):
        raise UncombError("--resume keeps the scan's own grid and sample: leave those options out.")
    request = scanning.SlideScanRequest(*_parse_grid(grid), step, sample) if grid is not None else None
    config = read_rig_file(rig) if rig else SIMULATED
    earlier = open_dataset(dataset) if resume or (dataset / layout.HEADER).exists() else None
    if dark_field is None:
        generated = config.source == "simulated" and config.simulator.images is None
        dark_field = expects_dark_field(config.simulator.specimen if generated else None, earlier)
    counts, person = headless.CollectionCounts(), headless.Operator(_ask, say)
    shortfall = ""
    # A bright field gives its own calibration, which saves the simulator from making one.
    with Rig(config, rig, calibrated=dark_field or config.source == "live") as devices:
        both_cameras(devices)
        devices.load_scale()
        if scans:
            stage = scanning.require_stage(devices)
            (stage.home().result if home else stage.position)()
        if devices.source == "simulated":
            say("Using the simulated rig. The regions are marked as simulated.")
        with DatasetWriter(dataset) as writer:
            collector = Collector(devices, writer, on_instruction=say)
            if scans:
                scanner = scanning.Scanner(collector, say, counts, accept or ())
                shortfall = scanner.run(scanning.prepare(scanner, request, regions, person, dark_field))
            elif regions:
                headless.collect_regions(collector, regions, sample, person, counts, accept or (), dark_field)
                shortfall = headless.TOO_MANY_SKIPS if len(counts.saved) < regions else ""
    result = {
        "added": len(counts.saved),
        "regions": len(writer.dataset.regions),
        "pairs": writer.dataset.pairs,
        "retakes": counts.retakes,
        "skipped": counts.skipped,
        "empty": counts.empty,
        "simulated": devices.source == "simulated",
    }
    added = f"Added {counted(len(counts.saved), 'region')} and skipped {len(counts.skipped)}"
    if counts.empty:
        added += f", and passed over {counted(counts.empty, 'empty field')}"
    report(as_json, result, f"{added}. {dataset} now holds {len(writer.dataset.regions):,}.")
    if shortfall:
        raise UncombError(shortfall)


def _parse_grid(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX\N{MULTIPLICATION SIGN}*]\s*([0-9]{1,9})\s*", text):
        return int(match[1]), int(match[2])
    raise UncombError(f"{text!r} is not a grid: give its columns and rows, as in --grid 20x10.")


def _ask(instruction: str) -> None:
    """A script that drives the stage can answer on standard input. Once that ends, nothing waits."""
    say(f"{instruction}, then press Enter.")
    sys.stdin.readline()


def register(app: typer.Typer) -> None:
    app.command()(collect)
