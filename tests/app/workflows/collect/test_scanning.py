import numpy as np
import pytest

from tests.app.cli.running import uncomb
from tests.app.workflows.collect.quick_rig import rig_file, small_bench  # noqa: F401
from uncomb.app.storage.dataset import DatasetWriter, Sample, open_dataset
from uncomb.app.storage.dataset.corrections import plan_correction
from uncomb.app.storage.dataset.records import ScanGrid
from uncomb.app.workflows.collect.autofocus import find_focus
from uncomb.app.workflows.collect.collector import Collector
from uncomb.app.workflows.collect.headless import CollectionCounts
from uncomb.app.workflows.collect.orientation import Orientation
from uncomb.app.workflows.collect.scanning import Scanner, SlideScanRequest, unfinished_scan
from uncomb.app.workflows.rig import open_rig
from uncomb.drivers.stage import StageCoordinates
from uncomb.drivers.stages.simulated import focus_at
from uncomb.models.errors import UncombError
from uncomb.models.registration.geometry import centre_of, similarity, warp

STAGE = '[stage]\ndriver = "simulated"\n'


def collect(folder, *options, extra=STAGE, camera=""):
    rig = rig_file(folder, extra=extra, camera=camera)
    return uncomb("collect", "--rig", rig, "--dataset", folder / "d", "--json", *options)


def test_a_scan_focuses_skips_bare_glass_and_resumes_where_it_was_cut_short(tmp_path, monkeypatch):
    set_scan = DatasetWriter.set_scan

    def crash_between_a_region_and_its_record(writer, scan):
        if len(writer.dataset.regions) == 2:
            raise UncombError("Crashed.")
        set_scan(writer, scan)

    with monkeypatch.context() as patch:
        patch.setattr(DatasetWriter, "set_scan", crash_between_a_region_and_its_record)
        assert "Crashed" in collect(tmp_path, "--grid", "2 X 3", "--step", 520, "--regions", 4).err
    other_slide = collect(tmp_path, "--resume", extra=STAGE + "[simulator]\nseed = 0\nspecimen = 'usaf'")
    assert (other_slide.code, "no longer where the scan left it" in other_slide.err) == (1, True)
    with DatasetWriter(tmp_path / "d") as writer:
        writer.correct(plan_correction(writer.dataset.regions, {1, 2}, "B7", "kidney"))
    resumed = collect(tmp_path, "--resume")
    assert (resumed.code, resumed.json["regions"], resumed.json["empty"], resumed.json["skipped"]) == (
        0,
        4,
        1,
        [],
    )
    regions = open_dataset(tmp_path / "d").regions
    assert [region.scan.field for region in regions] == [0, 1, 3, 4]
    assert {(region.sample.slide, region.sample.sample_type) for region in regions} == {("B7", "kidney")}
    assert len({region.setup for region in regions}) == 1
    places = [region.scan.position for region in regions]
    assert [place.z_um for place in places] == pytest.approx([focus_at(x, y) for x, y, _ in places], abs=1)
    assert "no unfinished scan" in collect(tmp_path, "--resume").err


def test_a_dark_field_with_glow_is_scanned_at_the_operators_exposure(tmp_path):
    extra = (
        STAGE + 'z_um = [-50, 50]\n[simulator]\nspecimen = "fluorescence"\n[simulated_probe]\nglow = 0.3\n'
    )
    ran = collect(tmp_path, "--grid", "2x2", "--step", 520, extra=extra, camera="exposure_ms = 4")
    assert (ran.code, ran.json["regions"], ran.json["empty"], ran.json["skipped"]) == (0, 3, 1, [])
    dataset = open_dataset(tmp_path / "d")
    pairs = [pair for region in dataset.regions for pair in region.pairs]
    assert {frame.settings.exposure_ms for pair in pairs for frame in (pair.fb, pair.gt)} == {4}
    assert dataset.setup(dataset.regions[0].setup).lighting.dark_field


@pytest.mark.parametrize(
    ("options", "extra", "cause"),
    [
        (("--grid", "3x3"), "", "has none"),
        (("--grid", "9x1"), STAGE + "x_um = [0, 1000]", "outside the stage's limits"),
        (("--grid", "3"), STAGE, "not a grid"),
        (("--grid", "0x3"), STAGE, "from 1 to"),
        (("--grid", "3x3", "--step", "nan"), STAGE, "above 0"),
        ((), STAGE, "--regions"),
    ],
)
def test_a_scan_that_cannot_be_done_is_refused_before_any_region(tmp_path, options, extra, cause):
    ran = collect(tmp_path, *options, extra=extra)
    assert (ran.code, cause in ran.err, list(tmp_path.glob("d/regions/*"))) == (1, True, [])


def test_a_grid_visits_each_field_once_by_single_steps():
    grid = ScanGrid(columns=4, rows=3, step_um=10, corner=StageCoordinates(5, -5))
    places = np.array([grid.position_of(field)[:2] for field in range(grid.fields)])
    assert len(np.unique(places, axis=0)) == 12
    assert (np.abs(np.diff(places, axis=0)).sum(axis=1) == 10).all()


@pytest.mark.parametrize("best_um", [-70, -31, 0, 2.5, 40, 58])
def test_the_search_for_focus_finds_a_peak_or_none_and_stays_within_its_limits(best_um):
    tried = []
    found = find_focus(lambda z: tried.append(z) or 1 / (100 + (z - best_um) ** 2), 0, 6, (-60, 60))
    assert found == (pytest.approx(best_um, abs=0.5) if abs(best_um) < 55 else None)
    assert max(map(abs, tried)) <= 60
    assert find_focus(lambda z: 1 + 0.001 * np.sin(z), 0, 6, (-60, 60)) is None


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_the_gt_is_shown_as_its_registration_would_lay_it(mirrored, degrees):
    gt = np.random.default_rng(0).integers(0, 255, (16, 16), np.uint8)
    matrix = similarity(centre_of(gt.shape), centre_of(gt.shape), degrees, mirrored=mirrored)[:2]
    laid, valid = warp(gt, matrix, gt.shape)
    assert valid.any()
    assert (Orientation.of(matrix).apply(gt)[valid] == laid[valid]).all()


def test_a_failed_lamp_is_not_taken_for_bare_glass(tmp_path):
    with (
        open_rig(rig_file(tmp_path, extra=STAGE), calibrated=False) as rig,
        DatasetWriter(tmp_path / "d") as writer,
    ):
        collector = Collector(rig, writer)
        collector.lock(proposal := collector.propose())
        assert collector.checker.is_empty(proposal.gt.flat)
        # A camera with no offset gives its dark exactly, with no noise to pass for contrast.
        assert not collector.checker.is_empty(proposal.gt.dark)


def test_a_dark_field_scan_ends_when_the_lamp_dies_and_resumes_from_the_first_unlit_field(tmp_path):
    extra = STAGE + '[simulator]\nspecimen = "fluorescence"\n'
    with (
        open_rig(rig_file(tmp_path, extra=extra, camera="exposure_ms = 4")) as rig,
        DatasetWriter(tmp_path / "d") as writer,
    ):
        collector, counts = Collector(rig, writer), CollectionCounts()
        collector.lock(collector.propose())
        rig.light.off().result(30)
        unlit, fresh_pair, lamp_lasts = rig.fresh_pair(), rig.fresh_pair, 1
        # The controller goes on reporting that the light is on.
        rig.fresh_pair = lambda: unlit if len(writer.dataset.regions) >= lamp_lasts else fresh_pair()
        scanner = Scanner(collector, lambda _: None, counts)
        for columns in (12, 2):
            lamp_lasts = len(writer.dataset.regions) + 1
            rig.stage.move_to(StageCoordinates(0, 520 * len(writer.dataset.regions))).result()
            ending = scanner.run(scanner.plan(SlideScanRequest(columns, 1, 520, Sample()), None))
            assert "light may have failed" in ending
            left = unfinished_scan(writer.dataset)
            assert (left.next_field, left.empty, counts.empty) == (1, 0, 0)
        lamp_lasts = np.inf
        assert scanner.run(left) == ""
        assert unfinished_scan(writer.dataset) is None
        lamp_lasts = 0
        assert "Every field was dark" in scanner.run(
            scanner.plan(SlideScanRequest(2, 1, 520, Sample()), None)
        )


def test_light_off_between_fields_ends_a_scan_and_the_light_stays_off(tmp_path):
    with (
        open_rig(rig_file(tmp_path, extra=STAGE), calibrated=False) as rig,
        DatasetWriter(tmp_path / "d") as writer,
    ):
        collector = Collector(rig, writer)
        collector.lock(collector.propose())
        scanner = Scanner(collector, lambda _: rig.light.off().result(30), CollectionCounts())
        with pytest.raises(UncombError, match="switched off"):
            scanner.run(scanner.plan(SlideScanRequest(3, 1, None, Sample()), None))
        assert (rig.light.status.on, rig.stage.position().x_um, len(writer.dataset.regions)) == (False, 0, 1)
