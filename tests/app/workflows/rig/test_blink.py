"""Two made-up cameras on one 60 Hz pulse, whose frames show when the light changed."""

import time
from dataclasses import replace

import numpy as np
import pytest

from uncomb.app.workflows.rig import CameraConfig, Rig, RigConfig
from uncomb.app.workflows.rig import rig as rig_module
from uncomb.app.workflows.rig.blink import prove_pairing
from uncomb.drivers.camera import CameraInfo, Frame, SensorRegion
from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.guard import LightGuard
from uncomb.models.errors import UncombError

PERIOD_S, READOUT_S = 1 / 60, 0.015


class Lamp:
    name, step_percent = "Lamp", 1

    def __init__(self):
        self.on, self.percent, self.history = False, 0, [(0, 0)]

    def open(self):
        self.switch(False)

    close = open

    def set_percent(self, percent):
        self.percent = percent
        self.switch(self.on)

    def switch(self, on):
        self.on = on
        self.history.append((time.perf_counter(), self.percent * on))

    def read(self):
        return LightReading(self.on, self.percent)

    def mean(self, start_s, length_s):
        times_s, levels = np.array(self.history).T
        return levels[np.searchsorted(times_s, start_s + np.linspace(0, length_s, 50)) - 1].mean()


class WiredCamera:
    """Writes the pulse's number into a pixel, which tells the tests the truth."""

    def __init__(self, lamp, stamps_end=False, gain=2):
        self.lamp, self.stamps_end, self.gain = lamp, stamps_end, gain

    def configure(self, settings):
        self.exposure_s = settings.exposure_ms / 1e3
        actual = replace(settings, region=SensorRegion(0, 0, 8, 8), pixel_format="Mono8")
        return CameraInfo("Wired", "0", actual, 255, (8, 8))

    def start(self):
        self.pulse = int(time.perf_counter() / PERIOD_S)

    open = stop = close = start

    def grab(self, timeout_s):
        began_s = (self.pulse + 1) * PERIOD_S
        wait_s = began_s + self.exposure_s + READOUT_S - time.perf_counter()
        time.sleep(min(max(wait_s, 0), timeout_s))
        if wait_s > timeout_s:
            return None
        self.pulse += 1
        image = np.full((8, 8), self.gain * self.lamp.mean(began_s, self.exposure_s)).astype(np.uint8)
        image[1, 1] = self.pulse % 64
        return Frame(image, self.pulse, began_s + self.stamps_end * self.exposure_s)


@pytest.fixture
def wired(monkeypatch, tmp_path):
    def start(trigger="hardware", gt_serial="2", **gt_traits):
        lamp = Lamp()
        cameras = {"fb_camera": WiredCamera(lamp), "gt_camera": WiredCamera(lamp, **gt_traits)}
        monkeypatch.setattr(rig_module, "make_camera", lambda role, *_: cameras[role])
        monkeypatch.setattr(
            rig_module, "open_light", lambda _, simulated, on_change: LightGuard(lamp, on_change=on_change)
        )
        fb = CameraConfig(driver="pylon", serial="1", trigger=trigger, exposure_ms=4)
        gt = CameraConfig(driver="pylon", serial=gt_serial, trigger=trigger, exposure_ms=12)
        return Rig(RigConfig(fb_camera=fb, gt_camera=gt), tmp_path / "lab.toml", calibrated=False)

    return start


def is_paired_rightly(rig):
    pair = rig.fresh_pair()
    return pair.fb.image[1, 1] == pair.gt.image[1, 1] and abs(pair.skew_s) < 1e-3


def test_a_camera_that_stamps_the_end_is_found_corrected_and_remembered(wired):
    with wired(stamps_end=True) as rig:
        assert not is_paired_rightly(rig)
        proof = prove_pairing(rig)
        assert (proof.corrected, proof.lag_ms, rig.light.status.on) == (True, pytest.approx(12), False)
        assert is_paired_rightly(rig)
    with wired(stamps_end=True) as rig:
        rig.gt.change(exposure_ms=2).result(30)
        assert is_paired_rightly(rig)
    with wired(gt_serial="another") as rig:
        assert is_paired_rightly(rig)


def test_right_pairs_are_proved_whatever_the_exposures(wired):
    with wired() as rig:
        assert not prove_pairing(rig).corrected
        assert is_paired_rightly(rig)


@pytest.mark.parametrize(("options", "cause"), [({"gain": 0}, "did not see"), ({"trigger": "free"}, "share")])
def test_what_cannot_be_proved_is_refused_with_the_light_off(wired, options, cause):
    with wired(**options) as rig:
        with pytest.raises(UncombError, match=cause):
            prove_pairing(rig)
        assert not rig.light.status.on
