from uncomb.app.bench.harness import BenchOptions
from uncomb.app.ui.benchmarks import soak
from uncomb.app.ui.benchmarks.soak_probe import growth


def test_a_short_soak_shows_and_survives_every_fault_and_loses_nothing():
    results = list(soak.run(BenchOptions(quick=True)))
    assert [each for each in results if each.met is False and "hang" not in each.name] == []
    assert sum(each.met is True for each in results) > 10


def test_a_leak_counts_as_growth_but_warming_up_and_a_passing_peak_do_not():
    def grown(*counts):
        return growth([{"threads": count} for count in counts])["threads_growth"]

    assert grown(*range(8)) == 3
    assert grown(1, 5, 9, 9, 12, 9, 9, 10) == 0
