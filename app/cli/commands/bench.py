"""uncomb bench"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.output import JsonOption, report, say
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.models.benchmark.measurement import Measurement

SUITES = {
    "speed": "models.benchmark.speed",
    "quality": "models.benchmark.quality",
    "window": "app.ui.benchmarks.window",
    "gpu": "models.benchmark.gpu",
    "sizes": "models.benchmark.sizes",
    "simulator": "app.workflows.benchmarks.simulator",
    "rig": "app.workflows.benchmarks.rig",
    "alignment": "app.workflows.benchmarks.alignment",
    "capture": "app.workflows.benchmarks.capture",
    "dataset-open": "app.workflows.benchmarks.dataset_open",
    "dataset-kills": "app.workflows.benchmarks.dataset_kills",
    "contact-sheet": "app.ui.benchmarks.contact_sheet",
    "training": "app.workflows.benchmarks.training",
    "fusion": "models.benchmark.fusion",
    "mosaic": "models.benchmark.mosaic",
    "recording": "app.ui.benchmarks.recording",
    "oct": "app.workflows.benchmarks.oct",
}
_HEADLINE = ["speed", "quality", "window", "gpu"]


def register(app: typer.Typer) -> None:
    app.command()(bench)


def bench(
    suites: Annotated[
        list[str] | None,
        typer.Argument(help=f"all, or any of: {', '.join(SUITES)}. Default: the first four."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Real images: a folder with bundle/, histology/ and oct/.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A short trial, too rough to quote.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure speed and quality against their targets, beside PyFibreBundle."""
    from uncomb.models.benchmark.measurement import BenchOptions

    chosen = list(SUITES) if suites == ["all"] else suites or _HEADLINE
    if unknown := [name for name in chosen if name not in SUITES]:
        raise UncombError(f"There is no benchmark called {unknown[0]}: choose from {', '.join(SUITES)}.")
    if data is None:
        data = next((path for path in [Path("..", "shared", "data")] if path.is_dir()), None)
    elif not data.is_dir():
        raise UncombError(f"There is no folder {data}: check --data.")
    if data is None:
        say("Without --data, scenes are generated and the figures on real images are left out.")
    results: dict[str, list[dict[str, object]]] = {}
    for name in chosen:
        typer.echo(f"\n{name}", err=as_json)
        results[name] = []
        for measurement in import_module(f"uncomb.{SUITES[name]}").run(BenchOptions(data, quick)):
            typer.echo(_line(measurement), err=as_json)
            results[name].append(
                vars(measurement) | {"value": _finite(measurement.value), "met": measurement.met}
            )
        if not results[name]:
            say("  Nothing to measure on this machine.")
    verdicts = [row["met"] for rows in results.values() for row in rows if row["met"] is not None]
    report(as_json, results, f"\n{verdicts.count(True)} of {len(verdicts)} targets met.")


def _finite(value: float) -> float | None:
    return float(value) if abs(value) < float("inf") else None


def _line(measurement: "Measurement") -> str:
    bounds = {"at least": measurement.at_least, "at most": measurement.at_most}
    target = " and ".join(f"{words} {bound:.3g}" for words, bound in bounds.items() if bound is not None)
    verdict = {True: f"met: {target}", False: f"MISSED: {target}", None: ""}[measurement.met]
    value = f"{measurement.value:,.0f}" if abs(measurement.value) >= 1000 else f"{measurement.value:.4g}"
    return f"  {measurement.name:<76} {value:>9} {measurement.unit:<9} {verdict}".rstrip()
