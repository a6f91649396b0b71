"""uncomb bench"""

from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.bench import SUITES
from uncomb.app.cli.output import JsonOption, report, say
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.app.bench.harness import BenchOptions

_HEADLINE = ["speed", "quality", "window", "gpu"]
_NOT_IN_ALL = ("sizes", "soak")
"""One is part of matrix, and the other takes half an hour by itself."""
_USUAL_DATA = Path("..", "shared", "data")
_LONGEST_S = 600


def register(app: typer.Typer) -> None:
    app.command()(bench)


def bench(
    suites: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE", help=f"Any of: {', '.join(SUITES)}; or all. Default: the first four."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Real images: a folder with bundle/, histology/ and oct/."),
    ] = None,
    route: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Of matrix: python, cli or window.")
    ] = None,
    feature: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Of matrix or scaling: such as fusion or export.")
    ] = None,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Of matrix: such as 800x800, colour, 100k or all."),
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="How long to sample each cell of matrix.")] = 1,
    quick: Annotated[bool, typer.Option("--quick", help="A short trial, too rough to quote.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure speed and quality against their targets.

    PyFibreBundle is measured beside Uncomb if it is installed. `all` leaves out soak.
    --route, --feature and --case may be repeated, and with no suite choose matrix.
    """
    from uncomb.app.bench.harness import BenchOptions

    chosen = suites or (["matrix"] if route or feature or case else _HEADLINE)
    if chosen == ["all"]:
        chosen = [name for name in SUITES if name not in _NOT_IN_ALL]
    if unknown := [name for name in chosen if name not in SUITES]:
        raise UncombError(f"There is no benchmark called {unknown[0]}: choose from {', '.join(SUITES)}.")
    if not 0 < seconds <= _LONGEST_S:
        raise UncombError(f"A cell cannot be sampled for {seconds:g} s: give above 0 and up to {_LONGEST_S}.")
    if data is None and _USUAL_DATA.is_dir():
        data = _USUAL_DATA
    if data is None:
        say("Without --data, scenes are generated and the figures on real images are left out.")
    elif not data.is_dir():
        raise UncombError(f"There is no folder {data}: check --data.")
    options = BenchOptions(data, quick, route or (), feature or (), case or (), seconds)
    results = {name: _run(name, options, as_json) for name in chosen}
    verdicts = [row["met"] for rows in results.values() for row in rows if row["met"] is not None]
    report(as_json, results, f"\n{verdicts.count(True)} of {len(verdicts)} targets met.")


def _run(name: str, options: "BenchOptions", as_json: bool) -> list[dict[str, object]]:
    """Prints each measurement as it comes, and returns them all as rows of JSON."""
    from uncomb.app.bench.harness import as_lines, run_suite

    typer.echo(f"\n{name}", err=as_json)
    printed, kept = tee(run_suite(name, options))
    try:
        for line in as_lines(printed):
            typer.echo(f"  {line}", err=as_json)
    except ModuleNotFoundError as error:
        if error.name != "psutil":
            raise
        raise UncombError(f"The {name} benchmark needs psutil: install Uncomb's bench extra.") from None
    rows = [vars(each) | {"value": float(each.value), "met": each.met} for each in kept]
    if not rows:
        say("  Nothing to measure on this machine.")
    return rows
