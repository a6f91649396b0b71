"""The guided start: exposures and light levels that use the range, with a flat and a dark for each camera."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from uncomb.app.storage.dataset.records import Lighting, LockedCamera
from uncomb.app.workflows.collect.lamp import KNOB_TOLERANCE, Lamp
from uncomb.app.workflows.collect.measures import brightness, peak
from uncomb.app.workflows.rig import CameraThread, FramePair, Rig
from uncomb.drivers.camera import CameraInfo
from uncomb.drivers.errors import DeviceError
from uncomb.models import Bundle
from uncomb.models.arrays import Floats
from uncomb.models.errors import CalibrationError, UncombError

SHARES = (0.25, 0.5, 0.75, 1.0)

_TARGET = 0.85
"""Of the white level, for an empty field's brightest pixels. The rest is room for drift and noise."""
_KEPT = (0.7, 0.93)
"""Settings that an earlier day locked stay while they reach this range, so that levels keep their meaning."""
_LEAST_TOP_SHARE = 0.3
"""Of the light's cap. Lower down, a controller's steps are too coarse for four levels."""
_LONGEST_EXPOSURE_MS = 500
_REPLY_S = 15


@dataclass(frozen=True, eq=False)
class Fields:
    """One camera's averaged references, the flat at the brightest level."""

    dark: Floats
    flat: Floats


@dataclass(frozen=True, eq=False)
class Proposal:
    lighting: Lighting
    bundle: Bundle
    fb: Fields
    gt: Fields
    peaks: tuple[float, float]
    """The share of each camera's range that an empty field reaches."""


def both_cameras(rig: Rig) -> tuple[CameraThread, CameraThread]:
    if rig.gt is None:
        raise DeviceError(
            "Collecting pairs needs a GT camera, and this rig has none: add one to the rig file."
        )
    return rig.fb, rig.gt


def propose(rig: Rig, lamp: Lamp, earlier: Lighting | None, on_step: Callable[[str], None]) -> Proposal:
    """The field must be empty, and a manual light at its brightest. A controlled light is left off."""
    cameras = both_cameras(rig)
    cap = rig.light.status.max_percent
    on_step("Finding the exposures")
    if earlier and _can_resume(rig, earlier) and _still_suits(rig, lamp, earlier):
        percents = earlier.percents
    else:
        top = _find_exposures(rig, lamp, cap if lamp.manual else cap / 2)
        percents = tuple(round(share * (100 if lamp.manual else top), 1) for share in SHARES)
    on_step("Taking the flat")
    fb_flat, gt_flat = _averages(cameras)
    on_step("Taking the dark")

    def share_of(pair: FramePair) -> float:
        # The black level is not known yet, but unlike light it has no honeycomb.
        return float(pair.fb.image[::3, ::3].std() / max(fb_flat[::3, ::3].std(), 1e-9))

    lamp.by_hand(0, share_of) if lamp.manual else lamp.settled(lamp.set(0))
    fb_dark, gt_dark = _averages(cameras)
    if brightness(gt_dark) > 0.5 * brightness(gt_flat):
        raise CalibrationError("The dark is not dark: check that the light goes off, and shield the sample.")
    if lamp.manual:
        lamp.by_hand(1, share_of)
    on_step("Finding the cores")
    fb, gt = (_as_locked(camera.wait_ready()) for camera in cameras)
    return Proposal(
        Lighting(light=rig.light.status.name, percents=percents, manual=lamp.manual, fb=fb, gt=gt),
        Bundle.from_flat(fb_flat, fb_dark, fb.white_level),
        Fields(fb_dark, fb_flat),
        Fields(gt_dark, gt_flat),
        (peak(fb_flat) / fb.white_level, peak(gt_flat) / gt.white_level),
    )


def with_levels(proposal: Proposal, percents: tuple[float, ...], cap: float) -> Proposal:
    if not all(low < high for low, high in pairwise((0, *percents))) or percents[-1] > cap:
        raise UncombError(f"Each light level must be above the last, and at most {cap:g}%: correct them.")
    # The knob stays at the last level, and the next region's levels are shares of what it finds there.
    if proposal.lighting.manual and percents[-1] != 100:
        raise UncombError("A manual light's levels are shares of its brightest: make the last one 100%.")
    if proposal.lighting.manual and min(np.diff((0, *percents))) < 200 * KNOB_TOLERANCE:
        raise UncombError(f"A knob cannot tell levels under {2 * KNOB_TOLERANCE:.0%} apart: spread them out.")
    return replace(proposal, lighting=proposal.lighting.model_copy(update={"percents": percents}))


def describe_levels(lighting: Lighting) -> str:
    return f"Light at {', '.join(f'{percent:g}' for percent in lighting.percents)}%."


def describe_exposures(lighting: Lighting) -> str:
    exposures = (("FB", lighting.fb.settings.exposure_ms), ("GT", lighting.gt.settings.exposure_ms))
    texts = [f"{name} {ms:.3g} ms" if ms else f"{name} fixed" for name, ms in exposures]
    return f"Exposure: {', '.join(texts)}."


def hold_locked(rig: Rig, lighting: Lighting) -> None:
    """Puts back an exposure or gain that was changed since the lock, and refuses other changes."""
    for camera, locked in zip(both_cameras(rig), (lighting.fb, lighting.gt), strict=True):
        info, wanted = camera.wait_ready(), locked.settings
        if not _is_same_camera(info, locked):
            raise UncombError(
                f"The {camera.name}'s region, binning or format has changed since the start: set up again."
            )
        if (info.settings.exposure_ms, info.settings.gain) != (wanted.exposure_ms, wanted.gain):
            camera.change(exposure_ms=wanted.exposure_ms, gain=wanted.gain).result(_REPLY_S)


def _as_locked(info: CameraInfo) -> LockedCamera:
    return LockedCamera(
        model=info.model, serial=info.serial, settings=info.settings, white_level=info.white_level
    )


def _is_same_camera(info: CameraInfo, locked: LockedCamera) -> bool:
    fields = ("region", "binning", "pixel_format")
    return info.serial == locked.serial and all(
        getattr(info.settings, field) == getattr(locked.settings, field) for field in fields
    )


def _can_resume(rig: Rig, earlier: Lighting) -> bool:
    fb, gt = (camera.wait_ready() for camera in both_cameras(rig))
    light = rig.light.status
    same_light = earlier.light == light.name and (light.manual or earlier.percents[-1] <= light.max_percent)
    return same_light and _is_same_camera(fb, earlier.fb) and _is_same_camera(gt, earlier.gt)


def _still_suits(rig: Rig, lamp: Lamp, earlier: Lighting) -> bool:
    hold_locked(rig, earlier)
    pair = lamp.settled(lamp.set(rig.light.status.max_percent if lamp.manual else earlier.percents[-1])).pair
    return all(_KEPT[0] <= share <= _KEPT[1] for share in _peaks(pair))


def _peaks(pair: FramePair) -> list[float]:
    return [peak(frame.image) / frame.white_level for frame in (pair.fb, pair.gt)]


def _find_exposures(rig: Rig, lamp: Lamp, percent: float) -> float:
    """Returns the brightest level. The light moves first, so the FB camera keeps its exposure if it can."""
    cameras, cap = both_cameras(rig), rig.light.status.max_percent
    fixed = ["exposure_ms" not in camera.wait_ready().limits for camera in cameras]
    for attempts_left in reversed(range(12)):
        percent = lamp.set(percent)
        peaks = _peaks(lamp.settled().pair)
        if not attempts_left or all(abs(share - _TARGET) < 0.03 for share in peaks):
            break
        # A clipped frame does not say by how much.
        factors = [0.4 if share > 0.99 else min(_TARGET / max(share, 1e-3), 6) for share in peaks]
        led = min((f for f, is_fixed in zip(factors, fixed, strict=True) if is_fixed), default=factors[0])
        least = cap * (0.04 if any(fixed) else _LEAST_TOP_SHARE)
        wanted = percent if lamp.manual else min(max(percent * led, least), cap)
        for camera, factor in zip(cameras, factors, strict=True):
            _scale_exposure(camera, factor * percent / wanted)
        percent = wanted
    for camera, share in zip(cameras, peaks, strict=True):
        if share > 0.97:
            raise CalibrationError(
                f"The {camera.name} clips at its shortest exposure: dim the light or its gain."
            )
        if share < 0.25:
            raise CalibrationError(
                f"The {camera.name} reaches only {share:.0%} of its range at its longest exposure: "
                "check that the light is on and that nothing blocks it."
            )
    return percent


def _scale_exposure(camera: CameraThread, factor: float) -> None:
    info = camera.wait_ready()
    if (limits := info.limits.get("exposure_ms")) and (now := info.settings.exposure_ms):
        wanted = limits.clip(min(float(f"{now * factor:.3g}"), _LONGEST_EXPOSURE_MS))
        if abs(wanted / now - 1) > 0.01:
            camera.change(exposure_ms=wanted).result(_REPLY_S)


def _averages(cameras: tuple[CameraThread, CameraThread]) -> list[Floats]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(CameraThread.average, cameras))
