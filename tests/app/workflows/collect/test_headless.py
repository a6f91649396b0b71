from tests.app.workflows.collect.quick_rig import rig_file, small_bench  # noqa: F401
from uncomb.app.storage.dataset import DatasetWriter, Sample
from uncomb.app.workflows.collect.collector import Collector
from uncomb.app.workflows.collect.findings import Check
from uncomb.app.workflows.collect.headless import CollectionCounts, Operator, collect_regions
from uncomb.app.workflows.rig import open_rig


def test_a_person_is_asked_for_each_region_and_faults_are_retaken_accepted_or_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr("uncomb.app.workflows.collect.headless.MOST_SKIPS_IN_A_ROW", 2)
    cropped = rig_file(tmp_path, camera="region = [32, 32, 256, 256]")
    with open_rig(cropped, calibrated=False) as rig, DatasetWriter(tmp_path / "d") as writer:
        bench, collector, counts, asked = rig.simulator, Collector(rig, writer), CollectionCounts(), []
        collector.hands = None
        hands = iter(
            [
                lambda: bench.adjust(sample_in=False),
                lambda: (bench.go_to_region(0), bench.adjust(moving=True)),
                lambda: (bench.go_to_region(1), bench.adjust(gt_focus_um=30)),
            ]
        )

        def ask(instruction):
            asked.append(instruction)
            next(hands, bench.realign)()

        def tell(news):
            if news.startswith("Retaking"):
                bench.adjust(moving=False)

        collect_regions(collector, 3, Sample(), Operator(ask, tell), counts, [Check.DEFOCUS])
    assert asked[:2] == ["Take the sample out", "Bring region 1 of 3 into view"]
    assert counts.retakes == 1
    assert [[each.check for each in region.overrides] for region in counts.saved] == [[], ["defocus"]]
    assert counts.skipped == [["This overlaps region 2: move to a fresh one."]] * 2
