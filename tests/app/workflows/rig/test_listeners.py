"""A listener's exception is its own: the camera and the other listeners go on, and the true fault shows."""

import pytest

from tests.drivers.cameras.helpers import PATIENCE_S, FakeLink, running
from tests.waiting import wait_until
from uncomb.app.workflows.rig import CameraState
from uncomb.app.workflows.rig.feed import Feed, FeedError
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.guard import LightGuard
from uncomb.drivers.simulated.light import SimulatedLight


@pytest.mark.parametrize("error", [KeyError("oops"), OSError("oops"), DeviceError("oops")])
def test_the_camera_and_other_listeners_go_on_and_the_status_names_the_fault(error):
    def fail(_):
        raise error

    link, before, told = FakeLink(), [], []
    with running(link.camera()) as camera:
        camera.wait_ready()
        generation = camera.generation
        camera.listen(before.append)
        camera.listen(fail, on_error=told.append)
        camera.listen(fail, on_error=fail)
        with camera.subscribe() as after:
            for value in range(5):
                link.send(value)
            assert [after.get(PATIENCE_S).image.flat[0] for _ in range(5)] == [0, 1, 2, 3, 4]
        status = camera.status()
        assert (len(before), told) == (5, [error] * 5)
        assert (status.state, camera.generation) == (CameraState.STREAMING, generation)
        assert "oops" in status.message
        assert "plug" not in status.message


def test_a_loss_upstream_ends_subscriptions_after_what_came_before():
    source, derived = Feed(int), Feed(int)
    source.listen(lambda item: derived.publish(6 // item), on_error=derived.report_loss)
    with derived.subscribe() as items:
        for item in (1, 2, 0, 3):
            source.publish(item)
        assert [items.get(0), items.get(0)] == [6, 3]
        with pytest.raises(FeedError, match="ZeroDivisionError"):
            items.get(0)
    assert derived.newest() == 2
    assert "ZeroDivisionError" in source.listener_fault(within_s=60)
    assert source.listener_fault(within_s=0) == ""


def test_a_failed_listener_of_the_light_is_not_blamed_on_the_light():
    light = SimulatedLight()
    guard = LightGuard(light, on_change=lambda status: 1 / (not status.on))
    try:
        guard.wait_until_ready(PATIENCE_S)
        with pytest.raises(DeviceError, match="ZeroDivisionError in Uncomb, not in the light"):
            guard.set(40).result(PATIENCE_S)
        wait_until(lambda: not guard.status.on)
    finally:
        guard.close()
