"""Proves, by blinking the light, that paired frames come from the same trigger, and corrects them if not."""

import statistics
import threading
import time
from dataclasses import dataclass
from itertools import pairwise

from uncomb.app.workflows.rig.camera_check import LightSweep
from uncomb.app.workflows.rig.camera_thread import CONNECT_S, CameraThread
from uncomb.app.workflows.rig.pairing import StampLag, wired_tolerance_s
from uncomb.app.workflows.rig.rig import Rig
from uncomb.drivers.camera import Frame
from uncomb.models.errors import UncombError

_CHANGES = 12
_AGREEING = 8
"""A change just after a pulse may show a frame earlier in the longer exposure, so some must be outvoted."""
_DIM_SHARE = 0.25  # Never off, so that someone's "off" can be told from the blink.
_SETTLED_SHARE = 0.9
_LEAST_CONTRAST = 0.01  # Of the white level, in a frame's mean.
_PHASE_STEP = 0.618  # Of a period. The golden ratio spreads the changes evenly between two pulses.


@dataclass(frozen=True)
class PairingProof:
    """What the blinks showed. `lag_ms` is how much later the GT camera dates a trigger than the FB camera."""

    lag_ms: float
    corrected: bool

    @property
    def summary(self) -> str:
        if not self.corrected:
            return "Each pair's frames come from the same trigger."
        return (
            f"The cameras date the same pulse {abs(self.lag_ms):.1f} ms apart, so their frames were "
            "paired wrongly. That is now corrected, but not in pairs that were stored before."
        )


@dataclass(frozen=True)
class _Sample:
    id: int
    time_s: float
    trigger_count: int | None
    level: float

    @classmethod
    def of(cls, frame: Frame) -> "_Sample":
        level = float(frame.image[::4, ::4].mean()) / frame.white_level
        return cls(frame.id, frame.time_s, frame.trigger_count, level)


def shares_trigger(rig: Rig) -> bool:
    """Tells whether the rig has two cameras that one pulse, or one software trigger, fires together."""
    triggers = [camera.requested.trigger for camera in rig.cameras.values()]
    together = "hardware" in triggers or triggers == ["software", "software"]
    return together and rig.gt is not None and rig.source != "replay"


def prove_pairing(rig: Rig) -> PairingProof:
    """Blinks the light, at up to its cap, and leaves it off. Raises UncombError if that proves nothing.

    The first frame exposed wholly after a change of light belongs to the same trigger in both cameras,
    whatever their exposures and their clocks.
    """
    rig.wait_ready()
    if rig.gt is None or not shares_trigger(rig):
        raise UncombError("Blinking checks two cameras that share a trigger: give both the same one.")
    if rig.light.status.manual:
        raise UncombError("Uncomb cannot blink a manual light: connect a light's controller.")
    settings = rig.fb.wait_ready().settings, rig.gt.wait_ready().settings
    with rig.light.in_use():
        try:
            firsts, period_s = _blink(rig)
        finally:
            rig.light.off().result(CONNECT_S)
    if settings != (rig.fb.wait_ready().settings, rig.gt.wait_ready().settings):
        raise UncombError("A camera's settings changed meanwhile: blink again.")

    by_count = all(each.trigger == "software" for each in settings)
    lags_s = [
        gt.time_s - fb.time_s for fb, gt in firsts if fb.trigger_count == gt.trigger_count or not by_count
    ]
    lag_s, tolerance_s = statistics.median_low(lags_s or [0.0]), wired_tolerance_s(period_s)
    agreeing = sum(by_count or abs(each - lag_s) <= tolerance_s for each in lags_s)
    if agreeing < _AGREEING:
        raise UncombError(
            f"The cameras agreed on only {agreeing} of {_CHANGES} changes of light: "
            "check that both answer every trigger, and lower its rate."
        )
    if by_count:
        return PairingProof(1e3 * lag_s, corrected=False)
    was_wrong = abs(lag_s - rig.pairs.stamp_lag.at(*settings)) > tolerance_s
    rig.set_stamp_lag(StampLag.measured(lag_s, *settings, rig.camera_serials))
    return PairingProof(1e3 * lag_s, was_wrong)


def _blink(rig: Rig) -> tuple[list[tuple[_Sample, _Sample]], float]:
    """Returns the FB and GT cameras' first settled frames after each change, and the trigger's period."""
    sweep, cameras = LightSweep(rig, threading.Event()), list(rig.cameras.values())
    bright = min(sweep.find_top(camera, camera.wait_ready()) for camera in cameras)
    sweep.set(bright)
    traces = [_Trace(camera) for camera in cameras]
    forgets = [trace.camera.listen(trace.add) for trace in traces]
    firsts, period_s = [], 0.0
    try:
        for trace in traces:
            trace.settle()
        for change in range(_CHANGES):
            time.sleep(period_s * (change * _PHASE_STEP % 1))
            sweep.set(bright if change % 2 else bright * _DIM_SHARE)
            fb, gt = (trace.first_settled() for trace in traces)
            if fb and gt:
                firsts.append((fb, gt))
            period_s = min(trace.period_s() for trace in traces)
    finally:
        for forget in forgets:
            forget()
    return firsts, period_s


class _Trace:
    """One camera's brightness, frame by frame."""

    def __init__(self, camera: CameraThread) -> None:
        self.camera = camera
        self._samples: dict[int, _Sample] = {}

    def add(self, frame: Frame) -> None:
        self._samples[frame.id] = _Sample.of(frame)

    def settle(self) -> _Sample:
        # A camera that dates its frames late can pass off one that began before the change as fresh.
        self.camera.fresh_frame()
        self.add(frame := self.camera.fresh_frame())
        self._settled = self._samples[frame.id]
        return self._settled

    def first_settled(self) -> _Sample | None:
        """Returns the first frame at the light's new level, or None if the one before it was lost."""
        before = self._settled
        after = self.settle()
        if abs(after.level - before.level) < _LEAST_CONTRAST:
            raise UncombError(
                f"The {self.camera.name} did not see the light blink: show it a still, bright field, "
                "at an exposure that does not clip."
            )
        for frame_id in range(before.id + 1, after.id + 1):
            sample = self._samples.get(frame_id)
            if sample and (sample.level - before.level) / (after.level - before.level) >= _SETTLED_SHARE:
                return sample if frame_id - 1 in self._samples else None
        return None

    def period_s(self) -> float:
        samples = list(self._samples.copy().values())
        return abs(statistics.median((b.time_s - a.time_s) / (b.id - a.id) for a, b in pairwise(samples)))
