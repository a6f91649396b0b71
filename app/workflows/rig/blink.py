"""Proves, by blinking the light, that paired frames come from the same trigger, and corrects them if not."""

import statistics
import threading
import time
from dataclasses import dataclass, replace
from itertools import pairwise

from uncomb.app.workflows.rig.camera_check import LightSweep
from uncomb.app.workflows.rig.camera_thread import CONNECT_S, CameraThread
from uncomb.app.workflows.rig.pairing import FramePair, StampLag, stamp_of, wired_tolerance_s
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
# A trial exposure differs by this share of a period: far above a stamp's jitter, and well short of a pulse.
_TRIAL_SHARE = 0.25
_LONGEST_TRIAL_MS = 20
_TRIAL_FRAMES = 3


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
    frame: Frame
    """The frame without its pixels."""
    level: float

    @classmethod
    def of(cls, frame: Frame) -> "_Sample":
        level = float(frame.image[::4, ::4].mean()) / frame.white_level
        return cls(replace(frame, image=frame.image[:0].copy()), level)


def shares_trigger(rig: Rig) -> bool:
    """Tells whether the rig has two cameras that one pulse, or one software trigger, fires together."""
    triggers = [camera.requested.trigger for camera in rig.cameras.values()]
    together = "hardware" in triggers or triggers == ["software", "software"]
    return together and rig.gt is not None and rig.source != "replay"


def lacks_proof(rig: Rig) -> bool:
    """Tells whether frames are paired by their stamps, under a hardware trigger, with no blink to go by."""
    wired = any(camera.requested.trigger == "hardware" for camera in rig.cameras.values())
    return wired and shares_trigger(rig) and not rig.pairs.stamp_lag.is_measured


def prove_pairing(rig: Rig) -> PairingProof:
    """Blinks the light, at up to its cap, and leaves it off. Raises UncombError if that proves nothing.

    The first frame exposed wholly after a change of light belongs to the same trigger in both cameras,
    whatever their exposures and their clocks. Under a hardware trigger, each exposure is then changed for a
    moment, so that the correction holds at any other.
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

    if all(each.trigger == "software" for each in settings):
        pairs = [pair for pair in firsts if pair.fb.trigger_count == pair.gt.trigger_count]
        _require_agreement(pairs)
        return PairingProof(1e3 * statistics.median(pair.skew_s for pair in pairs), corrected=False)

    lag_s, tolerance_s = statistics.median_low([*map(_lag_s, firsts)] or [0.0]), wired_tolerance_s(period_s)
    pairs = [pair for pair in firsts if abs(_lag_s(pair) - lag_s) <= tolerance_s]
    _require_agreement(pairs)
    old_skews_s = [pair.skew_s - rig.pairs.stamp_lag.between(pair.fb, pair.gt) for pair in pairs]
    ends = _stamps_end(rig.fb, rig.gt, -lag_s, period_s), _stamps_end(rig.gt, rig.fb, lag_s, period_s)
    rig.set_stamp_lag(StampLag(lag_s - StampLag(0, *ends).at(*settings), *ends, rig.camera_serials))
    return PairingProof(1e3 * lag_s, corrected=abs(statistics.median(old_skews_s)) > tolerance_s)


def _lag_s(pair: FramePair) -> float:
    return stamp_of(pair.gt) - stamp_of(pair.fb)


def _require_agreement(pairs: list[FramePair]) -> None:
    if len(pairs) < _AGREEING:
        raise UncombError(
            f"The cameras agreed on only {len(pairs)} of {_CHANGES} changes of light: "
            "check that both answer every trigger, and lower its rate."
        )


def _stamps_end(camera: CameraThread, partner: CameraThread, lag_s: float, period_s: float) -> bool:
    """Tells whether a camera's stamps move with its exposure, which this changes for a moment.

    `lag_s` is how much later than its partner it dates a pulse, at the present exposure.
    """
    if not (exposure_ms := camera.wait_ready().settings.exposure_ms):
        return False
    step_ms = min(1e3 * period_s * _TRIAL_SHARE, _LONGEST_TRIAL_MS)
    trial_ms = exposure_ms - step_ms if exposure_ms > 2 * step_ms else exposure_ms + step_ms
    pulses_s: list[float] = []
    forget = partner.listen(lambda frame: pulses_s.append(stamp_of(frame)))
    try:
        tried = camera.change(exposure_ms=trial_ms).result(CONNECT_S).settings
        stamps_s = [stamp_of(camera.fresh_frame()) for _ in range(_TRIAL_FRAMES)]
        partner.fresh_frame()
    finally:
        forget()
        camera.change(exposure_ms=exposure_ms).result(CONNECT_S)

    def misfit_s(lag_s: float) -> float:
        return statistics.median(min(abs(stamp - lag_s - pulse) for pulse in pulses_s) for stamp in stamps_s)

    return misfit_s(lag_s + ((tried.exposure_ms or exposure_ms) - exposure_ms) / 1e3) < misfit_s(lag_s)


def _blink(rig: Rig) -> tuple[list[FramePair], float]:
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
                firsts.append(FramePair(fb.frame, gt.frame))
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
        for frame_id in range(before.frame.id + 1, after.frame.id + 1):
            sample = self._samples.get(frame_id)
            if sample and (sample.level - before.level) / (after.level - before.level) >= _SETTLED_SHARE:
                return sample if frame_id - 1 in self._samples else None
        return None

    def period_s(self) -> float:
        frames = [sample.frame for sample in self._samples.copy().values()]
        return abs(statistics.median((b.time_s - a.time_s) / (b.id - a.id) for a, b in pairwise(frames)))
