"""Every feature by every route at every size, beside its rival. Each row is a process of its own."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncomb.app.bench import peer
from uncomb.app.bench.child import is_offscreen, run_child
from uncomb.app.bench.harness import BenchOptions, Measurement, choose
from uncomb.app.bench.inputs import InputFiles
from uncomb.app.bench.scenes import SIZES, TINY, FrameSize
from uncomb.app.bench.stopwatch import ChildJob
from uncomb.app.bench.suites.features import FEATURES, Feature
from uncomb.models.errors import UncombError

ROUTES = {"python": "jobs", "cli": "jobs", "window": "window.jobs"}
"""Each route, and the module that holds its jobs."""
_LONGEST_STEP = 10
"""A row is left out if one step is expected to take this many times the seconds that it is sampled for."""
_STACK_BYTES = 150e6
"""The size of a stack of frames, which is enough to keep the fastest command busy for a second."""
_Figures = dict[str, Measurement]


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Measures the routes, features and sizes that the options choose."""
    routes = choose("route", options.routes, ROUTES)
    features = choose("feature", options.features, (feature.name for feature in FEATURES))
    cases = choose("case", options.cases, (size.name for size in SIZES)) if options.cases else []
    asked = [size for size in SIZES if size.name in cases] or ([TINY] if options.quick else [])
    matrix = _Matrix(options)
    for route in routes:
        for feature in FEATURES:
            if feature.name in features and (way := getattr(feature, route)):
                # Collecting runs on the simulated rig, whose frames have one size.
                sizes = asked if asked and feature.name != "collect" else way.sizes
                yield from matrix.rows(route, feature, sizes)


class _Matrix:
    def __init__(self, options: BenchOptions) -> None:
        self._options = options
        self._inputs: dict[FrameSize, InputFiles] = {}
        self._measured: dict[tuple[str, str], dict[FrameSize, _Figures]] = defaultdict(dict)

    def rows(self, route: str, feature: Feature, sizes: Sequence[FrameSize]) -> Iterator[Measurement]:
        """Yields a feature's rows, then any of its rival's that no earlier feature needed."""
        rival, rival_rows = feature.rival, list[Measurement]()
        if route == "window" or (rival and peer.NAME in rival.name and not peer.INSTALLED):
            rival = None
        for size in sizes:
            ours = self._measure(route, feature, size)
            yield from ours.values()
            if rival and "Start" in ours:
                rival_route = route if getattr(rival, route) else "python"
                is_new = size not in self._measured[rival_route, rival.name]
                theirs = self._measure(rival_route, rival, size)
                rival_rows += theirs.values() if is_new else []
                if "Start" in theirs:
                    ratio, row = _ratio(ours, theirs), ours["Start"].row
                    yield Measurement(f"Ratio to {rival.name}", ratio, at_least=feature.at_least, row=row)
        yield from rival_rows

    def _measure(self, route: str, feature: Feature, size: FrameSize) -> _Figures:
        measured = self._measured[route, feature.name]
        if size in measured:
            return measured[size]
        place = f"{route} (offscreen)" if route == "window" and is_offscreen() else route
        row, step_s = f"{place}, {feature.name}, {size.name}", _expected_step_s(size, measured)
        if step_s > _LONGEST_STEP * self._options.seconds:
            advice = f"give --seconds {math.ceil(step_s / _LONGEST_STEP)}"
            figures = [Measurement(f"{row}: left out, at about {step_s:.0f} s: {advice}", math.nan)]
        else:
            try:
                timed = run_child(self._job(route, feature, size))
                timed["Rate"] = replace(timed["Rate"], unit=f"{feature.unit}s/s")
                figures = [replace(each, row=row) for name, each in timed.items() if name != "Work"]
            except UncombError as error:
                figures = [Measurement(f"{row}: FAILED: {error}", 1, "failure", at_most=0)]
        return measured.setdefault(size, {each.name: each for each in figures})

    def _job(self, route: str, feature: Feature, size: FrameSize) -> ChildJob:
        options, way = self._options, getattr(feature, route)
        count = 16 if options.quick else max(16, round(_STACK_BYTES / size.frame_bytes))
        inputs = self._inputs.setdefault(size, InputFiles(options.scratch / size.name, size, count))
        function, *arguments = inputs.words(way.job)
        seconds = 0.1 if options.quick else options.seconds
        return ChildJob(f"{ROUTES[route]}:{function}", arguments, seconds, feature.warm_up, way.step)


def _expected_step_s(size: FrameSize, measured: dict[FrameSize, _Figures]) -> float:
    """Scales the step of the largest size that was measured by the number of pixels."""
    for smaller, figures in reversed(measured.items()):
        if "Start" in figures:
            step_s = figures["Median"].value / 1e3 if figures["Steps"].value else figures["Start"].value / 2
            return step_s * size.frame_bytes / smaller.frame_bytes
    return 0


def _ratio(ours: _Figures, theirs: _Figures) -> float:
    """Compares rates, since a pipeline hands over results in bursts; or starts, for a job of one step."""
    if ours["Steps"].value:
        return ours["Rate"].value / theirs["Rate"].value
    return theirs["Start"].value / ours["Start"].value
