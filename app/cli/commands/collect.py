"""`uncomb collect`."""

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
    regions: Annotated[int, typer.Option(min=1, metavar="N", help="How many regions to add.")],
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
    as_json: JsonOption = False,
) -> None:
    """Capture pairs with both cameras, and add them to a dataset.

    Each region is taken at four light levels and checked. A real rig waits for Enter before each one.
    """
    from uncomb.app.storage.dataset import DatasetWriter, Sample
    from uncomb.app.workflows.collect.collector import Collector
    from uncomb.app.workflows.collect.headless import (
        MOST_SKIPS_IN_A_ROW,
        CollectionCounts,
        Operator,
        collect_regions,
    )
    from uncomb.app.workflows.collect.start import both_cameras
    from uncomb.app.workflows.rig import open_rig

    sample = Sample(sample_type=sample_type, slide=slide, operator=operator, notes=notes, label=label)
    counts = CollectionCounts()
    with open_rig(rig, calibrated=False) as devices:
        both_cameras(devices)
        if devices.source == "simulated":
            say("Using the simulated rig. The regions are marked as simulated.")
        with DatasetWriter(dataset) as writer:
            collector = Collector(devices, writer, on_instruction=say)
            collect_regions(collector, regions, sample, Operator(_ask, say), counts, accept or ())
    result = {
        "added": len(counts.saved),
        "regions": len(writer.dataset.regions),
        "pairs": writer.dataset.pairs,
        "retakes": counts.retakes,
        "skipped": counts.skipped,
        "simulated": devices.source == "simulated",
    }
    added = f"Added {counted(len(counts.saved), 'region')} and skipped {len(counts.skipped)}"
    report(as_json, result, f"{added}. {dataset} now holds {len(writer.dataset.regions):,}.")
    if len(counts.saved) < regions:
        raise UncombError(
            f"{MOST_SKIPS_IN_A_ROW} regions in a row failed their checks: fix the cause and resume."
        )


def _ask(instruction: str) -> None:
    """A script that drives the stage can answer on standard input. Once that ends, nothing waits."""
    say(f"{instruction}, then press Enter.")
    sys.stdin.readline()


def register(app: typer.Typer) -> None:
    app.command()(collect)
