import math

import pytest

from tests.app.workflows.align.bench import align_rig
from uncomb.app.bench import SUITES
from uncomb.app.bench.harness import BenchOptions, find_in_suites, run_suite
from uncomb.app.bench.suites import alignment
from uncomb.app.bench.suites.window.soak import growth


def quick(name):
    return list(run_suite(name, BenchOptions(quick=True)))


def test_every_suite_can_be_found():
    assert all(callable(find_in_suites(function)) for function in SUITES.values())


@pytest.mark.parametrize("name", ["dataset-open", "contact-sheet"])
def test_a_quick_suite_times_its_work(name, qapp):
    figures = quick(name)
    assert len(figures) >= 2
    assert all(each.value > 0 for each in figures)


def test_random_kills_lose_no_confirmed_region():
    assert [each.met for each in quick("dataset-kills")] == [None, None, True, True, True]


def test_good_regions_are_captured_and_pass_their_checks():
    *times, failures = quick("capture")
    assert all(each.value > 0 for each in times)
    assert failures.met


def test_misalignments_are_registered(monkeypatch):
    monkeypatch.setattr(alignment, "SIMULATED", align_rig(monkeypatch))
    assert [each.met for each in quick("alignment") if each.unit in ("px", "")] == [True, True, None, True]


def test_the_real_window_is_measured():
    figures = quick("window")
    assert all(math.isfinite(each.value) for each in figures)
    assert all(each.value > 0 for each in figures if each.unit != "%")
    assert {each.unit for each in figures} == {"s", "ms", "frames/s", "frames", "%", "MB"}


def test_the_real_window_records_every_frame():
    figures = {each.name.partition(": ")[2]: each.value for each in quick("recording")}
    assert figures["frames missing from the clip"] == 0
    assert figures["recorded"] > 0


def test_a_short_soak_shows_and_survives_every_fault_and_loses_nothing():
    figures = quick("soak")
    assert [each for each in figures if each.met is False and "hang" not in each.name] == []
    assert sum(each.met is True for each in figures) > 10


def test_a_leak_counts_as_growth_but_warming_up_and_a_passing_peak_do_not():
    def grown(*counts):
        return growth([{"threads": count} for count in counts])["threads"]

    assert grown(*range(8)) == 3
    assert grown(1, 5, 9, 9, 12, 9, 9, 10) == 0
