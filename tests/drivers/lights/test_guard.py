import threading
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.waiting import wait_until
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.guard import LightGuard
from uncomb.drivers.lights.idle import IdleTimer
from uncomb.drivers.lights.status import LightState
from uncomb.drivers.simulated.light import SimulatedLight
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue


class SlowLight(SimulatedLight):
    """Holds each change of level until it is released."""

    def __init__(self):
        super().__init__()
        self.busy, self.release = threading.Event(), threading.Event()
        self.levels, self.ever_on, self.threads = [], False, set()

    def set_percent(self, percent):
        self.busy.set()
        assert self.release.wait(30)
        self.levels.append(percent)
        super().set_percent(percent)

    def switch(self, on):
        self.ever_on |= on
        self.threads.add(threading.current_thread())
        super().switch(on)


def test_off_overtakes_waiting_levels_and_the_one_under_way(guarded):
    light = SlowLight()
    guard = guarded(light)
    overtaken = [guard.set(10)]
    assert light.busy.wait(30)
    overtaken += [guard.set(20), guard.set(30)]
    off = guard.off()
    assert not off.cancel()
    light.release.set()
    assert not off.result(30).on
    assert all(isinstance(request.exception(30), DeviceError) for request in overtaken)
    assert (light.levels, light.ever_on) == ([10], False)
    assert threading.current_thread() not in light.threads


def test_a_dragged_slider_sends_only_its_last_level(guarded):
    light = SlowLight()
    guard = guarded(light)
    guard.set(1)
    assert light.busy.wait(30)
    requests = [guard.set(percent) for percent in range(2, 51)]
    light.release.set()
    assert {request.result(30).percent for request in requests} == {50}
    assert light.levels == [1, 50]


@given(st.lists(st.just(0) | st.floats(0, 100), min_size=1, max_size=8), st.floats(1, 100))
def test_the_last_request_decides_and_none_is_left_waiting(levels, cap):
    light = SlowLight()
    light.release.set()
    guard = LightGuard(light, max_percent=cap)
    requests = [guard.set(level) for level in levels]
    status = requests[-1].result(30)
    guard.close()
    assert all(request.done() for request in requests)
    assert status.on == (levels[-1] > 0)
    assert all(level <= cap + 1e-9 for level in light.levels)
    assert not light.read().on


@pytest.mark.parametrize("percent", [-1, 101, float("nan")])
def test_an_impossible_level_is_refused(percent, guarded):
    with pytest.raises(DeviceError, match="from 0 to 100"):
        guarded(SimulatedLight()).set(percent)


def test_the_listener_hears_of_a_change_before_the_caller(guarded):
    heard = []
    guard = guarded(SimulatedLight(), on_change=heard.append)
    first = guard.set(30).result(30)
    assert heard[-1] == first
    assert guard.set(30).result(30).generation == first.generation
    assert guard.set(31).result(30).generation == first.generation + 1


def test_a_level_that_does_not_read_back_is_a_fault(guarded):
    class Stuck(SimulatedLight):
        def set_percent(self, percent):
            super().set_percent(95)

    light = Stuck()
    with pytest.raises(DeviceError, match="set to 10% but reads 95%"):
        guarded(light).set(10).result(30)
    assert not light.read().on


def test_a_bug_in_a_driver_becomes_a_visible_fault(guarded):
    light = SimulatedLight()
    guard = guarded(light)
    guard.set(10).result(30)
    light.set_percent = lambda _: 1 / 0
    with pytest.raises(DeviceError, match="ZeroDivisionError"):
        guard.set(20).result(30)
    assert not light.read().on


def test_a_passing_fault_still_says_why_the_light_went_off(guarded):
    light = SimulatedLight()
    guard = guarded(light)
    guard.set(10).result(30)
    light.broken = True
    wait_until(lambda: guard.status.state is LightState.FAULT)
    light.broken = False
    wait_until(lambda: guard.status.state is LightState.READY)
    assert "off after a fault" in guard.status.message
    assert guard.set(10).result(30).message == ""


def test_a_closed_guard_answers_at_once(guarded):
    guard = guarded(SimulatedLight())
    guard.close()
    assert not guard.off().result(0).on
    with pytest.raises(DeviceError, match="closed"):
        guard.set(10).result(0)


def test_an_unused_light_warns_and_then_goes_off(guarded):
    light, shown = SimulatedLight(), []
    guard = guarded(light, idle_limit_s=0.2)
    guard.watch(lambda: shown.append(guard.status))
    guard.set(10).result(30)
    wait_until(lambda: not guard.status.on)
    assert shown[-1].on
    assert shown[-1].idle_off_in_s > 0
    assert "goes off in 1 s" in shown[-1].message
    assert "Nobody was using" in guard.status.message
    assert not light.read().on


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def left_after(timer, clock, *steps_s):
    for step_s in steps_s:
        clock.now += step_s
        left = timer.seconds_left()
    return left


def test_use_cancels_the_warning():
    clock = Clock()
    timer = IdleTimer(600, clock)
    assert left_after(timer, clock, 539) is None
    assert left_after(timer, clock, 1, 45) == 15
    timer.touch()
    assert left_after(timer, clock, 539) is None
    with timer.hold():
        assert left_after(timer, clock, 5000, 5000) is None
    assert left_after(timer, clock, 540, 60) == 0


def test_a_computer_that_slept_still_warns_in_full():
    clock = Clock()
    assert left_after(IdleTimer(600, clock), clock, 10_000) == 60


def test_no_limit_never_warns():
    clock = Clock()
    assert left_after(IdleTimer(0, clock), clock, 1e6, 1e6) is None


@pytest.mark.parametrize(
    "sensor", [Sensor(), Sensor(bits=12, full_well_e=300, black=0)], ids=["clean", "noisy"]
)
@pytest.mark.parametrize(
    ("shift_px", "level", "expected"), [(0, 0.5, 0), (0, 0, 0), (1, 0.5, None), (5, 0.05, None)]
)
def test_a_moving_view_is_in_use_and_a_still_one_is_not(shift_px, level, expected, sensor):
    clock, rng = Clock(), np.random.default_rng(0)
    timer, scene = IdleTimer(600, clock), lens_tissue((400, 400), 1.5, rng)

    def view():
        moved = np.roll(scene, shift_px * round(clock.now / 30), axis=1)
        return sensor.expose(moved, level * rng.uniform(0.98, 1.02), rng)

    timer.view = view
    assert left_after(timer, clock, *[30] * 30) == expected


def test_only_a_light_left_on_at_closing_is_logged_as_a_warning(guarded, caplog):
    """Python prints warnings to standard error, where a command reports each fault itself."""
    light = SimulatedLight()
    guard = guarded(light)
    guard.set(10).result(30)
    light.broken = True
    wait_until(lambda: "may still be on" in guard.status.message)
    assert caplog.messages == []
    guard.close()
    assert caplog.messages == ["Simulated LED may still be on: switch it off at the controller."]


@pytest.mark.parametrize("fault", ["mute", "refuses off"])
def test_a_light_that_is_not_confirmed_off_at_the_start_may_still_be_on(guarded, caplog, fault):
    class LeftOn(SimulatedLight):
        def read(self):
            if fault == "mute":
                raise DeviceError("It does not answer.")
            return LightReading(on=True, percent=60)

    guard = guarded(LeftOn())
    with pytest.raises(DeviceError, match="may still be on"):
        guard.wait_until_ready(30)
    guard.close()
    assert caplog.messages == ["Simulated LED may still be on: switch it off at the controller."]


def test_connecting_reads_the_device_once(guarded):
    light = SimulatedLight()
    light.read = Mock(wraps=light.read)
    guarded(light, poll_s=30).wait_until_ready(30)
    assert light.read.call_count == 1
