import csv
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import tifffile

from tests.app.workflows.collect.quick_rig import SIDE_PX, rig_config, rig_file, small_bench  # noqa: F401
from tests.drivers.lights.two_leds import with_two_leds
from uncomb.app.storage.dataset import DatasetWriter, Sample, open_dataset
from uncomb.app.storage.dataset.check import find_problems
from uncomb.app.storage.dataset.export import export_dataset
from uncomb.app.workflows.align.saved import SignOff, camera_keys, keep_sign_off
from uncomb.app.workflows.collect.collector import Collector
from uncomb.app.workflows.collect.findings import Check
from uncomb.app.workflows.collect.light_stepper import StoppedError
from uncomb.app.workflows.collect.start import _can_resume, with_levels
from uncomb.app.workflows.rig import Rig, open_rig
from uncomb.drivers.errors import DeviceError
from uncomb.models import Bundle
from uncomb.models.errors import UncombError

SAMPLE = Sample(slide="s1")


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """Set up, with one good region saved."""
    folder = tmp_path_factory.mktemp("collect")
    with open_rig(rig_file(folder), calibrated=False) as rig, DatasetWriter(folder / "pairs") as writer:
        collector = Collector(rig, writer)
        collector.lock(collector.propose())
        collector.move_on()
        collector.save(collector.capture(SAMPLE))
        yield collector


@pytest.fixture
def collector(locked):
    reference = locked.reference
    locked.rig.simulator.realign()
    locked.move_on()
    yield locked
    locked.reference = reference


def failed(collector):
    return {finding.check for finding in collector.capture(SAMPLE).findings}


def on_level(collector, monkeypatch, level, action):
    """Calls `action` as the simulated LED is set to that level."""
    light, percent = collector.rig.simulator.light, collector.lighting.percents[level - 1]
    set_percent = light.set_percent

    def hooked(asked):
        set_percent(asked)
        if asked == pytest.approx(percent, abs=0.06):
            action()

    monkeypatch.setattr(light, "set_percent", hooked)


def shine(collector, monkeypatch, change):
    """Changes the light that reaches the sample, behind the controller's back."""
    light = collector.rig.simulator.light
    output_at = light.output_at
    monkeypatch.setattr(light, "output_at", lambda time_s: change(output_at(time_s)))


def test_a_region_holds_four_rising_levels_that_use_the_range_and_overlay(collector):
    dataset = open_dataset(collector.writer.folder)
    region = dataset.regions[0]
    assert (region.levels, region.simulated, region.overrides) == ((1, 2, 3, 4), True, ())
    for role in ("fb", "gt"):
        frames = [dataset.raw(region, level, role) for level in region.levels]
        means = np.array([frame.mean() - 4 for frame in frames])
        assert means / means[-1] == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.02)
        assert 150 < np.quantile(frames[-1], 0.9999) < 255
        assert len({pair.frame(role).settings for pair in region.pairs}) == 1
    assert [pair.light_percent for pair in region.pairs] == pytest.approx(
        collector.lighting.percents, abs=0.06
    )
    np.testing.assert_allclose(region.placement.gt_to_fb, [[-1, 0, SIDE_PX - 1], [0, 1, 0]], atol=0.15)
    assert len(dataset.setup(region.setup).files) == 5
    assert not find_problems(dataset)


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ({"sample_in": False}, Check.EMPTY, "empty"),
        ({"gt_focus_um": 30}, Check.DEFOCUS, "GT camera"),
        ({"gt_focus_um": 11}, Check.DEFOCUS, "GT camera"),
        ({"input_focus_um": 30}, Check.DEFOCUS, "input"),
        ({"gt_focus_um": 30, "input_focus_um": 30}, Check.DEFOCUS, "sample"),
        ({"core_focus_um": 4}, Check.DEFOCUS, "cores"),
        ({"x_px": 2}, Check.ALIGNMENT, "drifted 2."),
    ],
)
def test_a_fault_on_the_bench_is_named(collector, fault, check, words):
    collector.rig.simulator.adjust(**fault)
    findings = collector.capture(SAMPLE).findings
    assert any(finding.check is check and words in finding.message for finding in findings), findings


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda output: 1.6 * output, Check.CLIPPING),
        (lambda output: 0.08 * output, Check.LOW_SIGNAL),
        (lambda output: min(output, 0.32), Check.BRIGHTNESS),
    ],
)
def test_a_fault_of_the_light_is_seen_in_the_images(collector, monkeypatch, change, check):
    shine(collector, monkeypatch, change)
    assert check in failed(collector)


@pytest.mark.parametrize("shift_px", [1, 40])
def test_a_move_between_levels_is_caught(collector, monkeypatch, shift_px):
    simulator = collector.rig.simulator
    simulator.adjust(x_px=shift_px)
    on_level(collector, monkeypatch, 2, simulator.realign)
    assert failed(collector) == {Check.MOTION}


def test_a_repeat_is_caught_from_the_saved_previews_but_not_once_undone(collector):
    first = collector.writer.dataset.regions[0]
    collector.rig.simulator.go_to_region(first.stage.index)
    assert failed(collector) == {Check.REPEAT}
    collector.writer.undo(first)
    assert failed(collector) == set()
    collector.writer.redo(first)


def test_an_override_needs_a_reason_and_is_on_the_record_with_the_true_registration(collector):
    collector.rig.simulator.adjust(y_px=3)
    captured = collector.capture(SAMPLE)
    with pytest.raises(UncombError, match="reason"):
        collector.save(captured, " ")
    collector.save(captured, "The table was bumped")
    region = open_dataset(collector.writer.folder).regions[-1]
    assert [(each.check, each.reason) for each in region.overrides] == [("alignment", "The table was bumped")]
    assert region.placement.gt_to_fb[1][2] == pytest.approx(3, abs=0.15)
    collector.move_on()
    assert failed(collector) == set()


def test_drift_is_measured_from_a_new_sign_off(collector):
    rig = collector.rig
    rig.simulator.adjust(x_px=5)
    registration = collector.capture(SAMPLE).registration
    keep_sign_off(
        rig, SignOff(registration, 1, datetime.now(UTC), "", camera_keys(rig), rig.bundle.fingerprint, "")
    )
    assert failed(collector) == set()
    rig.simulator.realign()
    assert failed(collector) == {Check.ALIGNMENT}


def test_an_exposure_changed_elsewhere_is_put_back(collector):
    collector.rig.gt.change(exposure_ms=2).result(30)
    captured = collector.capture(SAMPLE)
    assert {level_capture.pair.gt.settings.exposure_ms for level_capture in captured.shots} == {
        collector.lighting.gt.settings.exposure_ms
    }


def test_light_off_ends_a_capture_and_the_light_stays_off(collector, monkeypatch):
    on_level(collector, monkeypatch, 2, collector.rig.light.off)
    with pytest.raises((StoppedError, DeviceError), match="switched off"):
        collector.capture(SAMPLE)
    assert not collector.rig.light.status.on


def test_an_unplugged_camera_loses_nothing_and_collection_resumes(collector, monkeypatch):
    camera, before = collector.rig.simulator.gt_camera, collector.writer.dataset.regions
    with monkeypatch.context() as patch:
        on_level(collector, patch, 2, lambda: setattr(camera, "plugged_in", False))
        with pytest.raises(DeviceError, match="GT camera"):
            collector.capture(SAMPLE)
    assert open_dataset(collector.writer.folder).regions == before
    stale = collector.rig.gt.newest()
    camera.plugged_in = True
    assert collector.rig.gt.wait_newer(stale, 60)
    assert collector.save(collector.capture(SAMPLE)).number == before[-1].number + 1


def test_a_manual_light_is_verified_from_the_images(tmp_path, monkeypatch):
    asked = []
    with (
        open_rig(rig_file(tmp_path, "manual"), calibrated=False) as rig,
        DatasetWriter(tmp_path / "d") as writer,
    ):
        collector = Collector(rig, writer, asked.append)
        proposal = collector.propose()
        for levels, cause in (((20, 40, 60, 80), "last one 100%"), ((25, 30, 75, 100), "spread them out")):
            with pytest.raises(UncombError, match=cause):
                with_levels(proposal, levels, 100)
        collector.lock(proposal)
        collector.move_on()
        region = collector.save(collector.capture(SAMPLE))
        means = np.array([writer.dataset.raw(region, level, "gt").mean() - 4 for level in region.levels])
        assert means / means[-1] == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.05)
        assert [pair.light_percent for pair in region.pairs] == pytest.approx(100 * means / means[-1], abs=1)
        assert "Switch the light off." in asked
        assert "25%" in asked[-4]

        monkeypatch.setattr("uncomb.app.workflows.collect.light_stepper._KNOB_PATIENCE_S", 0.3)
        monkeypatch.setattr(rig.simulator.light, "set_percent", lambda _: None)
        with pytest.raises(UncombError, match="never showed the light steady at 25%"):
            collector.capture(SAMPLE)


def test_the_ome_headers_hold_the_scale_exposure_and_time(collector):
    dataset = open_dataset(collector.writer.folder)
    region = dataset.regions[0]
    for role in ("fb", "gt"):
        stored = region.pair(2).frame(role)
        with tifffile.TiffFile(dataset.path_of(region, f"{role}_L2.ome.tif")) as tiff:
            image = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        pixels = image["Pixels"]
        assert pixels["PhysicalSizeX"] == pytest.approx(collector.rig.simulator.um_per_px, rel=0.002)
        assert pixels["Plane"]["ExposureTime"] == pytest.approx(stored.settings.exposure_ms / 1000)
        assert abs((datetime.fromisoformat(image["AcquisitionDate"]) - stored.time).total_seconds()) < 0.002


def test_regions_keep_their_calibration_through_a_replug_and_get_another_probes(tmp_path):
    with open_rig(rig_file(tmp_path), calibrated=False) as rig, DatasetWriter(tmp_path / "d") as writer:
        collector = Collector(rig, writer)
        collector.lock(collector.propose())
        collector.move_on()
        first, old = collector.save(collector.capture(SAMPLE)), rig.bundle
        rig.simulator.replug(3)
        collector.move_on()
        replugged = collector.save(collector.capture(SAMPLE))
        assert replugged.setup == first.setup
        np.testing.assert_allclose(replugged.placement.gt_to_fb, first.placement.gt_to_fb, atol=0.3)
        rig.simulator.adjust_probe(number=1)
        assert Check.CALIBRATION in failed(collector)
        dark, flat = rig.simulator.dark_and_flat(rig.fb.info.settings)
        rig.use_bundle(new := Bundle.from_flat(flat, dark, 255))
        collector.move_on()
        second = collector.save(collector.capture(SAMPLE))
    assert [writer.dataset.bundle(each).fingerprint for each in (first, second)] == [
        old.fingerprint,
        new.fingerprint,
    ]


@pytest.mark.parametrize(("exposure_ms", "kept"), [(12, True), (0.5, False)])
def test_a_bright_field_keeps_the_operators_exposure_if_the_light_can_suit_it(tmp_path, exposure_ms, kept):
    path = rig_file(tmp_path, camera=f"exposure_ms = {exposure_ms}")
    with open_rig(path, calibrated=False) as rig, DatasetWriter(tmp_path / "d") as writer:
        proposal = Collector(rig, writer).propose()
    exposures = {camera.settings.exposure_ms for camera in (proposal.lighting.fb, proposal.lighting.gt)}
    assert (exposures == {exposure_ms}, not proposal.note) == (kept, kept)
    assert max(proposal.peaks) == pytest.approx(0.85, abs=0.05)


def test_a_dataset_records_the_lights_channel_and_takes_no_region_on_another(tmp_path, monkeypatch):
    config = with_two_leds(monkeypatch, rig_config(tmp_path))
    with Rig(config, calibrated=False) as rig, DatasetWriter(tmp_path / "d") as writer:
        rig.wait_ready().light.choose_channel("C").result(30)
        collector = Collector(rig, writer)
        collector.lock(proposal := collector.propose())
        collector.move_on()
        collector.save(collector.capture(SAMPLE))
        rig.light.choose_channel("B").result(30)
        with pytest.raises(UncombError, match="on channel B, and was set up on C"):
            collector.capture(SAMPLE)
        others = [proposal.lighting.model_copy(update={"channel": channel}) for channel in ("B", "C", None)]
        assert [_can_resume(rig, each) for each in others] == [True, False, True]
    export_dataset(open_dataset(tmp_path / "d"), tmp_path / "plain")
    with (tmp_path / "plain" / "pairs.csv").open(encoding="utf-8-sig") as table:
        assert {row["light_channel"] for row in csv.DictReader(table)} == {"C"}


def test_no_region_is_taken_from_a_camera_whose_frames_are_spoilt(collector, monkeypatch):
    gt = collector.rig.gt
    spoilt = replace(gt.wait_ready(), problems=("It keeps Gamma at 0.45.",))
    monkeypatch.setattr(gt, "wait_ready", lambda *_: spoilt)
    with pytest.raises(UncombError, match="GT camera: It keeps Gamma"):
        collector.capture(SAMPLE)
