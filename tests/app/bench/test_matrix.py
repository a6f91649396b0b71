import pkgutil
from inspect import signature

import pytest

from uncomb.app.bench.harness import BenchOptions, Measurement, find_in_suites, run_suite
from uncomb.app.bench.inputs import InputFiles
from uncomb.app.bench.scenes import SIZES, SMALL, TINY
from uncomb.app.bench.suites import matrix, scaling
from uncomb.app.bench.suites.features import FEATURES, SPREAD
from uncomb.models import UncombError
from uncomb.models.restoration.registry import REGISTRY


def test_every_route_names_a_job_its_inputs_and_a_step_that_exist(tmp_path):
    inputs = InputFiles(tmp_path, TINY, 4, views=3)
    features = [*FEATURES, *(feature.rival for feature in FEATURES if feature.rival)]
    ways = [(module, getattr(each, route)) for each in features for route, module in matrix.ROUTES.items()]
    for module, way in ways + [("jobs", job) for job in scaling._JOBS.values()]:
        if way:
            job, *words = inputs.words(way.job)
            # A script in the window takes the user in the place of the stopwatch and the rig file.
            signature(find_in_suites(f"{module}:{job}")).bind(*[None] * (module == "jobs"), *words)
            assert not way.step or callable(pkgutil.resolve_name(way.step))
    assert {feature.name for feature in FEATURES} > set(REGISTRY)


def test_the_spread_has_every_frame_size_both_colours_and_both_ends_of_the_cores():
    for trait in ("width", "colour", "cores"):
        assert {getattr(size, trait) for size in SPREAD} == {getattr(size, trait) for size in SIZES}


@pytest.fixture
def measure(monkeypatch):
    """Runs the matrix's import rows, with a function that gives each size's step in ms."""

    def measure(step_ms, **choice):
        def run_child(job):
            values = {"Start": 1, "Steps": 1, "Rate": 1, "Median": step_ms(*job.arguments)}
            return {name: Measurement(name, value) for name, value in values.items()}

        monkeypatch.setattr(InputFiles, "words", lambda inputs, _: ["job", inputs.size])
        monkeypatch.setattr(matrix, "run_child", run_child)
        figures = run_suite("matrix", BenchOptions(routes=["cli"], features=["import"], **choice))
        return [each for each in figures if each.name == "Median" or not each.row]

    return measure


def test_a_slow_row_is_left_out_until_it_is_given_the_time(measure):
    rows = measure(lambda size: size.frame_bytes / 100)
    assert [each.name == "Median" for each in rows] == [True, True, False, False]
    assert "about 50 s: give --seconds 6" in rows[-1].line
    assert [each.name for each in measure(lambda size: size.frame_bytes / 100, seconds=6)] == ["Median"] * 4


def test_a_failed_row_misses_its_target_and_the_rest_go_on(measure):
    def step_ms(size):
        if size == SMALL:
            raise UncombError("It crashed.")
        return 1

    rows = measure(step_ms)
    assert "FAILED: It crashed." in rows[0].line
    assert [each.met for each in rows] == [False, None, None, None]
