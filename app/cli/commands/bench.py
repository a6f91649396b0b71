"""uncomb bench"""

from pathlib import Path
from textwrap import indent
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
    options = BenchOptions(data, quick, tuple(route or ()), tuple(feature or ()), tuple(case or ()), seconds)
    results = {name: _run(name, options, as_json) for name in chosen}
    verdicts = [row["met"] for rows in results.values() for row in rows if row["met"] is not None]
    report(as_json, results, f"\n{verdicts.count(True)} of {len(verdicts)} targets met.")


def _run(name: str, options: "BenchOptions", as_json: bool) -> list[dict[str, object]]:
    """Prints each result as it comes, and returns them as JSON's rows."""
    from uncomb.app.bench.harness import run_suite

    typer.echo(f"\n{name}", err=as_json)
    rows, heading = [], ""
    for result in run_suite(name, options):
        if getattr(result, "heading", "") != heading:
            heading = getattr(result, "heading", "")
            typer.echo(f"\n{indent(heading, '  ')}", err=as_json)
        typer.echo(f"  {result.line}".rstrip(), err=as_json)
        rows.append({key: _for_json(value) for key, value in (vars(result) | {"met": result.met}).items()})
    if not rows:
        say("  Nothing to measure on this machine.")
    return rows


def _for_json(value: object) -> object:
    """JSON takes none of numpy's own numbers."""
    return value.item() if hasattr(value, "item") else value
