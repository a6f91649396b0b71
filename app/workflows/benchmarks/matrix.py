"""Every feature by every route at every size, beside its rival. Each cell is a process of its own."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from uncomb.app.bench import peer
from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.workflows.benchmarks.features import EVERY, FEATURES, TINY, Feature, Way
from uncomb.app.workflows.benchmarks.inputs import Case, Inputs
from uncomb.app.workflows.benchmarks.stopwatch import Order, Timing
from uncomb.app.workflows.benchmarks.tables import choose, figure
from uncomb.app.workflows.benchmarks.watched import JOBS, is_offscreen, run_timed
from uncomb.models.errors import UncombError

ROUTES = {"python": JOBS, "cli": JOBS, "window": "uncomb.app.ui.benchmarks.jobs"}
_STEPS_FOR_A_PERCENTILE = 200
_LONGEST_STEP = 10
"""In cells' budgets. A cell whose one step is expected to take longer is left out."""
_STACK_BYTES = 150e6
_QUICK_S = 0.1
_STALL_MS = 50
_COLUMNS = "{:<24}{:<22}{:<8}{:>7}{:>10}{:>16}{:>9}{:>8}{:>9}{:>7} {}"


@dataclass(frozen=True)
class Cell:
    route: str
    feature: str
    unit: str
    case: str
    rival: str | None = None
    at_least: float | None = None
    start_s: float | None = None
    """From the launch, or in the window from the click if there is one, to the first result."""
    steps: int = 0
    median_ms: float | None = None
    p99_ms: float | None = None
    """None if there were too few steps to tell."""
    slowest_ms: float | None = None
    per_second: float | None = None
    peak_mb: float | None = None
    stall_ms: float | None = None
    ratio: float | None = None
    """How many times the rival's rate. For a job of one step, the rival's start over this one's."""
    left_out: str = ""
    failure: str = ""

    @property
    def heading(self) -> str:
        route = f"{self.route} (offscreen)" if self.route == "window" and is_offscreen() else self.route
        names = (
            "Case",
            "Each",
            "Start s",
            "Median ms",
            "99th pct. ms",
            "A second",
            "Peak MB",
            "Stall ms",
            "Ratio",
        )
        tail = _COLUMNS.format(*[""] * 5, "or slowest of n", *[""] * 5).rstrip()
        return f"{_COLUMNS.format(route, *names, 'to')}\n{tail}"

    @property
    def line(self) -> str:
        if self.left_out or self.failure:
            return f"{self.feature:<24}{self.case:<22}{self.left_out or f'FAILED: {self.failure}'}"
        tail = figure(self.p99_ms)
        if self.steps and self.p99_ms is None:
            tail = f"{figure(self.slowest_ms)} of {self.steps}"
        first = self.feature, self.case, self.unit, figure(self.start_s), figure(self.median_ms), tail
        rest = map(figure, (self.per_second, self.peak_mb, self.stall_ms, self.ratio))
        verdicts = [f"{target.name} {target.verdict}" for target in self._targets()]
        return _COLUMNS.format(*first, *rest, "; ".join(filter(None, [self.rival, *verdicts])))

    @property
    def met(self) -> bool | None:
        verdicts = [target.met for target in self._targets()] + [False] * bool(self.failure)
        return all(verdicts) if verdicts else None

    def _targets(self) -> Iterator[Measurement]:
        if self.ratio and self.at_least:
            yield Measurement("ratio", self.ratio, "x", at_least=self.at_least)
        if self.stall_ms:
            yield Measurement("stall", self.stall_ms, "ms", at_most=_STALL_MS)


def run(options: BenchOptions) -> Iterator[Cell]:
    routes = choose("route", options.routes, {name: name for name in ROUTES})
    features = choose("feature", options.features, {feature.name: feature for feature in FEATURES})
    asked = choose("case", options.cases, {case.name: case for case in EVERY}) if options.cases else []
    with tempfile.TemporaryDirectory() as scratch:
        matrix = _Matrix(Path(scratch), options)
        for route in routes:
            for feature in features:
                if way := feature.ways.get(route):
                    cases = asked or ([TINY] if options.quick else way.cases)
                    yield from matrix.table(route, feature, way.cases if way.has_one_case else cases)


class _Matrix:
    def __init__(self, folder: Path, options: BenchOptions) -> None:
        self._folder, self._options = folder, options
        self._inputs = cache(self._make_inputs)
        self._cells: dict[tuple[str, str], dict[Case, Cell]] = {}

    def table(self, route: str, feature: Feature, cases: Sequence[Case]) -> Iterator[Cell]:
        """The rival's rows follow the first table that needs them."""
        rival = feature.rival if route != "window" else None
        if rival and rival.name.startswith(peer.NAME) and not peer.INSTALLED:
            rival = None
        if rival is None:
            yield from (self._cell(route, feature, case) for case in cases)
            return
        rival_route = route if route in rival.ways else "python"
        theirs = self._cells.setdefault((rival_route, rival.name), {})
        known = set(theirs)
        for case in cases:
            cell = self._cell(route, feature, case)
            ratio = _ratio(cell, self._cell(rival_route, rival, case)) if cell.start_s else None
            yield replace(cell, rival=rival.name, at_least=feature.at_least, ratio=ratio)
        yield from (cell for case, cell in theirs.items() if case not in known)

    def _cell(self, route: str, feature: Feature, case: Case) -> Cell:
        cells = self._cells.setdefault((route, feature.name), {})
        if case not in cells:
            cell, seconds = Cell(route, feature.name, feature.unit, case.name), self._options.seconds
            if (step_s := _expected_step_s(case, cells)) > _LONGEST_STEP * seconds:
                needed = np.ceil(step_s / _LONGEST_STEP)
                cell = replace(
                    cell, left_out=f"Left out, at about {step_s:.0f} s: give --seconds {needed:g}."
                )
            else:
                try:
                    cell = _filled(cell, self._time(route, feature.ways[route], feature.warm_up, case))
                except UncombError as error:
                    cell = replace(cell, failure=str(error))
            cells[case] = cell
        return cells[case]

    def _time(self, route: str, way: Way, warm_up: int, case: Case) -> Timing:
        job = self._inputs(case).words(way.job.format(pitch=case.pitch_px))
        seconds = _QUICK_S if self._options.quick else self._options.seconds
        return run_timed(ROUTES[route], Order(job, seconds, warm_up, way.step))

    def _make_inputs(self, case: Case) -> Inputs:
        count = 16 if self._options.quick else max(16, round(_STACK_BYTES / case.frame_bytes))
        return Inputs(self._folder / case.name, case, count)


def _expected_step_s(case: Case, cells: dict[Case, Cell]) -> float:
    """By the pixels, from the largest case that was measured."""
    for smaller, cell in reversed(cells.items()):
        if cell.start_s:
            step_s = cell.median_ms / 1e3 if cell.median_ms else cell.start_s / 2
            return step_s * case.frame_bytes / smaller.frame_bytes
    return 0


def _filled(cell: Cell, timing: Timing) -> Cell:
    cell = replace(cell, start_s=timing.start_s, peak_mb=timing.peak_mb, stall_ms=timing.stall_ms)
    if not (steps := timing.steps_ms):
        return cell
    return replace(
        cell,
        steps=len(steps),
        median_ms=float(np.median(steps)),
        p99_ms=float(np.quantile(steps, 0.99)) if len(steps) >= _STEPS_FOR_A_PERCENTILE else None,
        slowest_ms=max(steps),
        per_second=len(steps) / timing.elapsed_s,
    )


def _ratio(ours: Cell, theirs: Cell) -> float | None:
    """Of rates and not of medians, since a pipeline hands over its results in bursts."""
    if ours.per_second:
        return ours.per_second / theirs.per_second if theirs.per_second else None
    return theirs.start_s / ours.start_s if ours.start_s and theirs.start_s else None
