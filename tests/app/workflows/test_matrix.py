import pkgutil
from importlib import import_module
from inspect import signature

import pytest

from uncomb.app.bench.harness import BenchOptions
from uncomb.app.workflows.benchmarks import matrix
from uncomb.app.workflows.benchmarks.features import EVERY, FEATURES, SPREAD, TINY
from uncomb.app.workflows.benchmarks.inputs import Inputs
from uncomb.app.workflows.benchmarks.stopwatch import Order, Timing
from uncomb.app.workflows.benchmarks.watched import JOBS, run_timed
from uncomb.models import UncombError
from uncomb.models.restoration.registry import METHODS


def test_every_way_names_a_job_its_inputs_and_a_step_that_exist(tmp_path):
    inputs = Inputs(tmp_path, TINY, 4, views=3)
    for feature in [*FEATURES, *(feature.rival for feature in FEATURES if feature.rival)]:
        for route, way in feature.ways.items():
            job, *words = inputs.words(way.job)
            module = import_module(matrix.ROUTES[route])
            if route == "window":
                signature(getattr(module.Jobs, job)).bind(*words)
            else:
                signature(getattr(module, job)).bind(None, *words)
            assert not way.step or callable(pkgutil.resolve_name(way.step))
    assert {feature.name for feature in FEATURES} > set(METHODS)


def test_the_spread_has_every_frame_size_both_colours_and_both_ends_of_the_cores():
    for trait in ("width", "colour", "cores"):
        assert {getattr(case, trait) for case in SPREAD} == {getattr(case, trait) for case in EVERY}


@pytest.fixture
def cells(monkeypatch):
    def cells(time, **choice):
        monkeypatch.setattr(Inputs, "words", lambda inputs, _: inputs.case)
        monkeypatch.setattr(matrix, "run_timed", lambda _, order: time(order.job))
        return list(matrix.run(BenchOptions(routes=("python",), features=("import",), **choice)))

    return cells


def test_a_percentile_needs_enough_steps(cells):
    def cell(count):
        return cells(lambda _: Timing(1, [2.0] * (count - 1) + [50.0], 1))[0]

    few, many = cell(199), cell(200)
    assert (few.p99_ms, few.slowest_ms, many.p99_ms) == (None, 50, 2)
    assert "50 of 199" in few.line


def test_a_slow_cell_is_left_out_until_it_is_given_the_time(cells):
    def time(case):
        return Timing(1, [case.frame_bytes / 100], case.frame_bytes / 1e5)

    rows = cells(time)
    assert [bool(row.steps) for row in rows] == [True, True, False, False]
    assert "about 50 s: give --seconds 6" in rows[-1].line
    assert all(row.steps for row in cells(time, seconds=6))


def test_a_failed_cell_misses_its_target_and_the_rest_go_on(cells):
    def time(case):
        if case == SPREAD[0]:
            raise UncombError("It crashed.")
        return Timing(1)

    rows = cells(time)
    assert "FAILED: It crashed." in rows[0].line
    assert [row.met for row in rows] == [False, None, None, None]


def test_a_job_that_fails_says_why():
    with pytest.raises(UncombError, match=r"missing\.tif does not exist"):
        run_timed(JOBS, Order(["uncomb", "calibrate", "missing.tif", "-o", "bundle.npz"], None))
