import json
import math
import sys

import numpy as np
import pytest

from uncomb.app.bench import stopwatch
from uncomb.app.bench.child import CRASHED, PEAK, run_child
from uncomb.app.bench.harness import Durations, Measurement, as_lines, time_in_turns
from uncomb.app.bench.stopwatch import ChildJob, Stopwatch
from uncomb.models import UncombError


@pytest.mark.parametrize(("value", "met"), [(0, False), (1, True), (2, True), (3, False), (math.nan, False)])
def test_a_figure_meets_its_targets_only_between_them(value, met):
    assert Measurement("x", value, at_least=1, at_most=2).met is met
    assert Measurement("x", value).met is None


def test_figures_of_a_row_stand_under_one_heading():
    cells = [Measurement(name, 7, "ms", at_most=5, row=row) for row in "ab" for name in ("Start", "Median")]
    heading, first, _ = as_lines(cells)
    assert heading.split() == ["Start", "ms", "Median", "ms"]
    assert first[: len(heading)].split() == ["a", "7", "7"]
    assert "Median MISSED: at most 5" in first


def test_jobs_take_turns_and_each_turn_begins_untimed():
    calls = []
    times = time_in_turns({"a": lambda: calls.append("a"), "b": lambda: calls.append("b")}, 4, turns=2)
    assert "".join(calls) == "aaabbbaaabbb"
    assert [len(each) for each in times.values()] == [4, 4]


@pytest.mark.parametrize("count", [1, 2, 57, 500])
def test_the_statistics_are_numpys(count):
    times = Durations(np.random.default_rng(count).random(count).tolist())
    assert [times.median, times.p99] == pytest.approx(np.quantile(times, [0.5, 0.99]))


@pytest.mark.parametrize(("count", "p99_ms"), [(199, math.nan), (200, 2)])
def test_the_warm_up_is_left_out_and_a_percentile_needs_enough_steps(count, p99_ms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    watch = Stopwatch(ChildJob(""), 1)
    for ended_s in np.cumsum([1, *[0.002] * (count - 1), 0.05]):
        watch.lap(ended_s=ended_s)
    watch.report_steps()
    rows = map(json.loads, (tmp_path / stopwatch.REPORT_FILE).read_text().splitlines())
    figures = {row["name"]: row["value"] for row in rows}
    assert [figures[key] for key in ("Steps", "Median", "Slowest")] == pytest.approx([count, 2, 50])
    assert figures["99th pct."] == pytest.approx(p99_ms, nan_ok=True)


def test_a_job_that_fails_says_why():
    with pytest.raises(UncombError, match=r"missing\.tif does not exist"):
        run_child(ChildJob("jobs:uncomb", ["calibrate", "missing.tif", "-o", "bundle.npz"]))


def test_a_job_that_aborts_says_why():
    script = "import os, sys; print('No display.', file=sys.stderr); os.abort()"
    with pytest.raises(UncombError, match=r"No display\. Fatal Python error: Aborted$"):
        run_child(ChildJob(""), wrapper=[sys.executable, "-X", "faulthandler", "-c", script])


def test_a_long_figure_stays_apart_from_the_one_before():
    _, line = as_lines(Measurement("x", value, row="a") for value in (1.58, 0.000373))
    assert line.split() == ["a", "1.58", "0.000373"]


def test_a_job_that_outlasts_its_limit_is_killed_and_counts_as_a_crash():
    figures = run_child(ChildJob("jobs:collect"), limit_s=0.1, may_crash=True)
    assert figures[CRASHED].met is False
    assert figures[PEAK].value > 0
