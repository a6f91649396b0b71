"""`uncomb dataset check`, `import` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.batch import WhiteLevelOption
from uncomb.app.cli.output import JsonOption, counted, progress, report, say
from uncomb.app.cli.samples import (
    DatasetOption,
    LabelOption,
    NotesOption,
    OperatorOption,
    SampleTypeOption,
    SlideOption,
)

DatasetArgument = Annotated[Path, typer.Argument(metavar="FOLDER", help="The dataset.")]


def check(folder: DatasetArgument, as_json: JsonOption = False) -> None:
    """Count the regions, and verify every file's checksum."""
    from uncomb.app.storage.dataset import open_dataset
    from uncomb.app.storage.dataset.check import find_problems

    dataset = open_dataset(folder)
    with progress("Checking", len(dataset.regions)) as advance:
        problems = find_problems(dataset, advance)
    for problem in problems:
        say(f"Error: {problem}")
    splits = {split: len(regions) for split, regions in dataset.splits().items()}
    split_by = "slide" if dataset.split_by_slide else "region"
    overridden = sum(bool(region.overrides) for region in dataset.regions)
    result = {
        "regions": len(dataset.regions),
        "pairs": dataset.pairs,
        "simulated": dataset.simulated,
        "split_by": split_by,
        "splits": splits,
        "split_notes": dataset.split_notes(),
        "overridden": overridden,
        "problems": problems,
    }
    lines = [
        f"{counted(len(dataset.regions), 'region')}, {counted(dataset.pairs, 'pair')}"
        + (", simulated" if dataset.simulated else "")
        + (f", {overridden} kept despite a failed check" if overridden else ""),
        f"Split by {split_by}: " + ", ".join(f"{count} {split}" for split, count in splits.items()),
        *dataset.split_notes(),
        counted(len(problems), "problem") if problems else "Every file is intact",
    ]
    report(as_json, result, "\n".join(lines))
    if problems:
        raise typer.Exit(1)


def import_pairs(
    fb_folder: Annotated[Path, typer.Argument(metavar="FB_FOLDER", help="Raw frames through the bundle.")],
    gt_folder: Annotated[
        Path, typer.Argument(metavar="GT_FOLDER", help="Direct views, with the same names.")
    ],
    dataset: DatasetOption,
    bundle: Annotated[
        Path | None,
        typer.Option(
            metavar="BUNDLE.npz", help="The calibration, from `uncomb calibrate`. Training corenet needs it."
        ),
    ] = None,
    registered: Annotated[
        bool, typer.Option("--registered", help="Trust that the pairs already overlay.")
    ] = False,
    sample_type: SampleTypeOption = "",
    slide: SlideOption = "",
    operator: OperatorOption = "",
    notes: NotesOption = "",
    label: LabelOption = None,
    white_level: WhiteLevelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add pairs from two folders, matched by name.

    A trailing _L1, _L2 and so on is the light level, and the rest of the name is the region.
    The fb/ and gt/ of an export bring back all that its dataset held.
    """
    from uncomb import models
    from uncomb.app.storage.dataset import DatasetWriter, Sample
    from uncomb.app.workflows.importing.importer import Importer
    from uncomb.app.workflows.importing.matching import match_folders

    matches = match_folders(fb_folder, gt_folder)
    for path in matches.unmatched:
        say(f"Left out {path}: the other folder has no file of that name.")
    calibration = models.Bundle.load(bundle) if bundle else None
    sample = Sample(sample_type=sample_type, slide=slide, operator=operator, notes=notes, label=label)
    with DatasetWriter(dataset) as writer, progress("Importing", len(matches.regions)) as advance:
        importer = Importer(writer, sample, calibration, white_level=white_level, registered=registered)
        outcome = importer.run(matches.regions, advance)
    for name, cause in outcome.failed.items():
        say(f"Error: {name} was not imported. {cause}")
    result = {
        "added": len(outcome.added),
        "regions": len(writer.dataset.regions),
        "pairs": writer.dataset.pairs,
        "already_there": outcome.already_there,
        "unmatched": matches.unmatched,
        "failed": outcome.failed,
        "split_changes": outcome.split_changes,
    }
    for change in outcome.split_changes:
        say(change)
    added = counted(len(outcome.added), "region")
    text = f"Added {added} to {dataset}; {outcome.registered} needed registering."
    again = f" {len(outcome.already_there)} were there already." if outcome.already_there else ""
    report(as_json, result, text + again)
    if outcome.failed:
        raise typer.Exit(1)


def export(
    folder: DatasetArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")],
    as_json: JsonOption = False,
) -> None:
    """Write registered fb/ and gt/ folders, their masks and pairs.csv."""
    from uncomb.app.storage.dataset import open_dataset
    from uncomb.app.storage.dataset.export import export_dataset

    dataset = open_dataset(folder)
    with progress("Exporting", len(dataset.regions)) as advance:
        export_dataset(dataset, output, advance)
    result = {"regions": len(dataset.regions), "pairs": dataset.pairs, "folder": output}
    report(as_json, result, f"Wrote {counted(dataset.pairs, 'pair')} to {output}")


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Check, import and export datasets of FB and GT pairs.", no_args_is_help=True)
    group.command()(check)
    group.command("import")(import_pairs)
    group.command()(export)
    app.add_typer(group, name="dataset")
