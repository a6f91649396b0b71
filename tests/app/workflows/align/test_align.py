import numpy as np
import pytest

from tests.app.workflows.align.bench import align_rig
from uncomb.app.workflows.align.engine import AlignmentTracker
from uncomb.app.workflows.align.focus import FocusMeters, measure_focus
from uncomb.app.workflows.align.insets import inset_windows
from uncomb.app.workflows.align.practice import PracticeTarget
from uncomb.app.workflows.align.saved import nominal_scale, set_nominal_scale, signed_off
from uncomb.app.workflows.align.signing import measure_resolution, sign_off
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import SensorRegion
from uncomb.models import Bundle
from uncomb.models.errors import UncombError
from uncomb.models.registration.views import HoneycombFilter


@pytest.fixture
def session(monkeypatch):
    session = Session()
    session.method = "kriging"
    session.open(align_rig(monkeypatch))
    PracticeTarget().insert(session.rig.wait_ready(), "usaf")
    yield session
    session.close()


def follow(tracker):
    pair = tracker.rig.fresh_pair()
    return tracker.follow(pair.fb, pair.gt)


def test_the_figures_are_the_knobs_and_none_outlives_its_frames(session):
    rig, tracker = session.rig, AlignmentTracker(session.rig)
    rig.simulator.adjust(x_px=0.5)
    assert follow(tracker).misalignment.passes
    rig.simulator.adjust(x_px=14, y_px=-9, rotation_deg=-2, scale=1.03)
    snapshot = follow(tracker)
    found = snapshot.misalignment
    assert (found.x_px, found.y_px) == pytest.approx((14, -9), abs=0.05)
    assert (found.rotation_deg, 100 * found.scale) == pytest.approx((-2, 103), abs=0.03)
    assert snapshot.registration.residual_px < 0.1 < 20 < found.worst_px
    assert snapshot.best_px == pytest.approx(0.5, abs=0.1)

    rig.simulator.adjust(sample_in=False)
    snapshot = follow(tracker)
    assert (snapshot.registration, snapshot.trend[-1][1]) == (None, None)
    assert "blank" in snapshot.refusal


def test_a_slow_turn_of_any_screw_keeps_the_light_on_but_a_rig_left_alone_does_not(session, monkeypatch):
    monkeypatch.setattr("uncomb.app.workflows.align.engine._FOCUS_EVERY_S", 0)
    rig, tracker, woken = session.rig, AlignmentTracker(session.rig), []
    follow(tracker)
    monkeypatch.setattr(rig.light, "keep_awake", lambda: woken.append(True))
    counts = []
    for knobs in ({}, {"x_px": 0.2}, {"x_px": 0.4}, {"gt_focus_um": 8}, {}):
        rig.simulator.adjust(**knobs)
        follow(tracker)
        counts.append(len(woken))
    assert counts == [0, 0, 1, 2, 2]


def test_each_focus_knob_moves_its_own_meter_most(session):
    rig, decomb = session.rig, HoneycombFilter(session.rig.bundle)

    def focus(**knobs):
        rig.simulator.realign()
        rig.simulator.adjust(**knobs)
        pair = rig.fresh_pair()
        return measure_focus(pair.fb.image, decomb(pair.fb.image), pair.gt.image)

    best = focus()
    for meter, knobs in {
        "gt": {"gt_focus_um": 8},
        "cores": {"core_focus_um": 3},
        "input": {"input_focus_um": 14},
    }.items():
        shares = {name: value / best[name] for name, value in focus(**knobs).items()}
        assert shares.pop(meter) < 0.88
        assert min(shares.values()) > 0.93


def test_the_stage_goes_back_to_its_region_after_practice(session):
    simulator, practice = session.rig.simulator, PracticeTarget()
    simulator.set_specimen("tissue")
    simulator.go_to_region(2)
    practice.insert(session.rig, "usaf")
    practice.remove()
    assert (simulator.specimen, simulator.region.index) == ("tissue", 2)


def test_a_meter_claims_no_peak_until_it_has_moved():
    meters = FocusMeters()
    readings = [meters.follow({"gt": value})["gt"] for value in (1, 1, 2, 2, 1, None)]
    assert [each.has_varied for each in readings[:3]] == [False, False, True]
    assert readings[3].share_of_best == 1 > readings[4].share_of_best
    assert readings[5].share_of_best is None


def test_sign_off_keeps_the_registration_and_writes_a_report(session, tmp_path):
    rig = session.rig
    rig.simulator.adjust(x_px=0.5, scale=1.2)
    with pytest.raises(UncombError, match="adjust, and sign off again"):
        sign_off(session, "Zoë")
    assert signed_off(rig) is None

    set_nominal_scale(rig, 1.2)
    record, report = sign_off(session, " <b>Zoë</b> ")
    assert signed_off(rig) == record
    assert record.passes
    assert record.registration.matrix == pytest.approx(rig.simulator.true_gt_to_fb(), abs=0.1)
    page = report.read_text(encoding="utf-8")
    for text in ("PASS", "(SIMULATED)", "&lt;b&gt;Zoë&lt;/b&gt;", "lp/mm", "<svg"):
        assert text in page
    assert page.count("data:image/png") == 3
    assert session.um_per_px == pytest.approx(rig.simulator.um_per_px, rel=0.003)
    assert session.um_per_px != rig.simulator.um_per_px, "it is the measured one"

    rig.gt.change(region=SensorRegion(0, 0, 400, 400)).result(30)
    assert signed_off(rig) is None


@pytest.mark.parametrize(
    ("knobs", "screw"),
    [
        ({"gt_focus_um": 11}, "GT camera"),
        ({"core_focus_um": 6}, "FB camera"),
        ({"input_focus_um": 20}, "Bundle input"),
    ],
)
def test_an_aligned_rig_out_of_focus_fails_even_if_no_meter_has_seen_better(session, knobs, screw):
    session.rig.simulator.adjust(**knobs)
    snapshot = follow(AlignmentTracker(session.rig))
    assert (snapshot.misalignment.passes, snapshot.passes) == (True, False)
    assert [fault[: len(screw)] for fault in snapshot.focus_faults] == [screw]


def test_a_sign_off_needs_a_name_and_the_meters_near_their_best(session):
    rig, best = session.rig, follow(AlignmentTracker(session.rig)).best_focus
    with pytest.raises(UncombError, match="type your name"):
        sign_off(session, " ")
    # Both views soften together, so only the meters can tell.
    rig.simulator.adjust(gt_focus_um=14, input_focus_um=14)
    with pytest.raises(UncombError, match=r"GT camera focus is at \d+% of its best"):
        sign_off(session, "Zoë", best_focus=best)
    _, report = sign_off(session, "Zoë", best_focus=best, even_if_failing=True)
    assert not signed_off(rig).passes
    assert "PASS" not in report.read_text(encoding="utf-8")


def test_the_raw_frames_resolution_is_read_after_the_probe_is_plugged_in_again(session):
    before = measure_resolution(session).pictures["Raw"].finest
    session.rig.simulator.replug(1)
    after = measure_resolution(session).pictures["Raw"].finest
    assert after.line_pairs_per_mm == pytest.approx(before.line_pairs_per_mm, rel=0.3)


def test_a_sign_off_outlasts_a_replug_but_not_a_flat_taken_there(session):
    rig = session.rig
    record, _ = sign_off(session, "Zoë", even_if_failing=True)
    rig.simulator.replug(1)
    rig.wait_for_probe(60)
    assert signed_off(rig) == record
    dark, flat = rig.simulator.dark_and_flat(rig.fb.info.settings)
    rig.use_bundle(Bundle.from_flat(flat, dark))
    assert signed_off(rig) is None


def test_a_practice_sign_off_ends_with_its_bench(session):
    session.rig.simulator.adjust(x_px=30)
    record, report = sign_off(session, "Zoë", even_if_failing=True)
    assert not record.passes
    assert "FAIL" in report.read_text(encoding="utf-8")
    session.open(session.rig.config)
    assert signed_off(session.rig.wait_ready()) is None


def test_an_impossible_nominal_scale_is_not_kept(session):
    for scale in (0, -1, 11, float("nan")):
        with pytest.raises(UncombError, match="nominal scale cannot be"):
            set_nominal_scale(session.rig, scale)
    assert nominal_scale(session.rig) == 1


@pytest.mark.parametrize("target", ["usaf", "usaf-negative"])
def test_every_inset_shows_bars_of_its_own_and_stays(session, target):
    PracticeTarget().insert(session.rig, target)
    tracker = AlignmentTracker(session.rig)
    snapshot = follow(tracker)
    windows, shown = inset_windows(snapshot.picture, snapshot.mask), np.zeros(snapshot.picture.shape)
    for window in windows.values():
        assert 0.08 < np.mean(snapshot.picture[window][snapshot.mask[window]] > 110) < 0.92
        shown[window] += 1
    assert shown.max() == 1
    assert inset_windows(follow(tracker).picture, snapshot.mask, windows) == windows
