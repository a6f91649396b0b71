import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.drivers.cameras.helpers import PATIENCE_S
from uncomb.app.workflows.rig import trigger
from uncomb.app.workflows.rig.pairing import Pairer
from uncomb.app.workflows.rig.trigger import TriggerClock
from uncomb.drivers import pacing
from uncomb.drivers.camera import BUFFERS, CameraSettings, Frame


def frame(number, time_s, trigger="free", first_id=0):
    count = number if trigger == "software" else None
    settings = CameraSettings(trigger=trigger)
    return Frame(np.array([[number]]), first_id + number, time_s, settings=settings, trigger_count=count)


def pair_up(fb, gt, rng):
    """Delivers each camera's frames in order, but in uneven bursts."""
    pairer, pairs = Pairer(), []
    pairer.listen(pairs.append)
    delays_s = rng.uniform(0, 0.1, 2)
    arrivals = [(each.time_s + delays_s[0], pairer.add_fb, each) for each in fb]
    arrivals += [(each.time_s + delays_s[1], pairer.add_gt, each) for each in gt]
    for _, add, each in sorted(arrivals, key=lambda arrival: arrival[0]):
        add(each)
    return pairs, pairer


@given(st.sampled_from(["software", "hardware"]), st.sets(st.integers(0, 38)), st.sets(st.integers(0, 38)))
def test_triggered_frames_find_their_partners_whatever_is_lost(trigger, fb_lost, gt_lost):
    rng = np.random.default_rng(len(fb_lost))
    fb, gt = (
        [frame(n, n / 100 + rng.uniform(0, 1e-3), trigger, first_id) for n in range(40) if n not in lost]
        for lost, first_id in ((fb_lost, 0), (gt_lost, 777))
    )
    pairs, pairer = pair_up(fb, gt, rng)
    whole = [n for n in range(40) if n not in fb_lost | gt_lost]
    assert [(pair.fb.image[0, 0], pair.gt.image[0, 0]) for pair in pairs] == [(n, n) for n in whole]
    assert pairer.orphans == len(fb_lost ^ gt_lost)


@given(st.floats(0, 1), st.sampled_from([30, 45, 100]))
def test_free_running_cameras_pair_the_nearest_frames_and_record_the_skew(phase, gt_rate_hz):
    fb = [frame(n, n / 30) for n in range(30)]
    gt = [frame(n, (n + phase) / gt_rate_hz) for n in range(gt_rate_hz)]
    pairs, _ = pair_up(fb, gt, np.random.default_rng(0))
    assert len(pairs) >= 28
    for pair in pairs:
        assert pair.skew_s == pair.gt.time_s - pair.fb.time_s
        assert abs(pair.skew_s) <= 0.55 / gt_rate_hz


def test_a_camera_without_a_partner_holds_few_frames():
    pairer = Pairer()
    for number in range(1000):
        pairer.add_fb(frame(number, number / 100))
    assert (pairer.count, pairer.orphans) == (0, 1000 - BUFFERS)


def test_a_long_exposure_finds_its_partner_among_a_fast_cameras_frames():
    pairer, slow = Pairer(), CameraSettings(exposure_ms=500)
    for number in range(1, 1001):
        pairer.add_gt(frame(number, number / 200))
        if number % 100 == 0:
            pairer.add_fb(replace(frame(number // 100, number / 200 - 0.5), settings=slow))
    # The first frame only tells how long the exposure is.
    assert (pairer.count, pairer.newest().skew_s) == (9, pytest.approx(0))


def test_the_trigger_waits_for_both_cameras_and_gives_them_one_count():
    clock, counts = TriggerClock(), {"fb": [], "gt": []}

    def fire(role):
        counts[role] += [clock.next_count(role, 0.001, PATIENCE_S) for _ in range(20)]

    for role in counts:
        clock.join(role, PATIENCE_S)
    assert clock.next_count("fb", 0.001, 0.01) is None
    other = threading.Thread(target=fire, args=["gt"])
    other.start()
    fire("fb")
    other.join()
    assert counts["fb"] == counts["gt"] == list(range(20))


@pytest.mark.parametrize("fate", ["leaves", "hangs"])
def test_the_trigger_goes_on_without_a_lost_camera(fate):
    clock = TriggerClock()
    clock.join("gt", 0.02 if fate == "hangs" else 1e6)
    if fate == "leaves":
        clock.leave("gt")
    assert [clock.next_count("fb", 0.001, PATIENCE_S) for _ in range(3)] == [0, 1, 2]


def test_the_software_trigger_keeps_time_where_waits_end_on_a_coarse_tick(monkeypatch):
    now = SimpleNamespace(s=0.0)

    def sleep(wait_s):
        now.s += wait_s + 1e-6

    for module in (trigger, pacing):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: now.s, sleep=sleep))
    monkeypatch.setattr(trigger, "_TICK_S", 0.016)
    clock = TriggerClock()
    clock._changed.wait = lambda wait_s: sleep(wait_s + -(now.s + wait_s) % 0.0156)
    for count in range(20):
        assert clock.next_count("fb", 0.025, 1) == count
        assert now.s == pytest.approx(0.025 * count, abs=1e-4)
