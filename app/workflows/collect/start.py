"""The guided start: exposures and light levels that use the range, with a flat and a dark for each camera."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from uncomb.app.storage.dataset.records import Lighting, LockedCamera
from uncomb.app.workflows.collect.light_stepper import KNOB_TOLERANCE, LightStepper
from uncomb.app.workflows.collect.measures import brightness, peak
from uncomb.app.workflows.rig import CameraThread, FramePair, Rig
from uncomb.drivers.camera import CameraInfo
from uncomb.drivers.errors import DeviceError
from uncomb.models import Bundle
from uncomb.models.arrays import Floats
from uncomb.models.errors import CalibrationError, UncombError

LEVEL_SHARES = (0.25, 0.5, 0.75, 1.0)

_TARGET_PEAK = 0.85
"""The share of the white level for an empty field's brightest pixels. The rest is room for drift."""
_KEPT_PEAKS = (0.7, 0.93)
"""The peaks within which an earlier day's settings are kept, so that levels keep their meaning."""
_LEAST_TOP_SHARE = 0.3
"""The dimmest top level, as a share of the cap. Below it a controller's steps are too coarse for four."""
_LONGEST_EXPOSURE_MS = 500
_EXPOSURE_ROUNDS = 12  # Enough to cross a camera's whole range at the steps below.
_PEAK_TOLERANCE = 0.03  # It keeps the peak well inside _KEPT_PEAKS.
_CLIPPED_PEAK, _STEP_IF_CLIPPED = 0.99, 0.4  # A clipped frame does not say by how much.
_LARGEST_STEP = 6  # A dark frame's peak is mostly black level, so it predicts little.
_USABLE_PEAKS = (0.25, 0.97)  # Outside these, the dimmest level is noise or the brightest clips.
_LEAST_SHARE_IF_FIXED = 0.04  # With a fixed exposure, only the light can stop a camera clipping.
_BRIGHTEST_DARK = 0.5  # Of the flat: more than any black level.
_REPLY_TIMEOUT_S = 15


@dataclass(frozen=True, eq=False)
class FlatAndDark:
    """One camera's averaged references, the flat at the brightest level."""

    dark: Floats
    flat: Floats


@dataclass(frozen=True, eq=False)
class ProposedSetup:
    lighting: Lighting
    bundle: Bundle
    fb: FlatAndDark
    gt: FlatAndDark
    peaks: tuple[float, float]
    """The share of each camera's range that an empty field reaches."""


def both_cameras(rig: Rig) -> tuple[CameraThread, CameraThread]:
    if rig.gt is None:
        raise DeviceError(
            "Collecting pairs needs a GT camera, and this rig has none: add one to the rig file."
        )
    return rig.fb, rig.gt


def propose(
    rig: Rig, stepper: LightStepper, earlier: Lighting | None, on_step: Callable[[str], None]
) -> ProposedSetup:
    """Finds exposures and levels, and takes the flats and darks.

    The field must be empty, and a manual light at its brightest. A controlled light is left off.
    """
    cameras = both_cameras(rig)
    cap = rig.light.status.max_percent
    on_step("Finding the exposures")
    if earlier and _can_resume(rig, earlier) and _still_suits(rig, stepper, earlier):
        percents = earlier.percents
    else:
        top = _find_exposures(rig, stepper, cap if stepper.manual else cap / 2)
        percents = tuple(round(share * (100 if stepper.manual else top), 1) for share in LEVEL_SHARES)
    on_step("Taking the flat")
    fb_flat, gt_flat = _averages(cameras)
    on_step("Taking the dark")

    def share_of(pair: FramePair) -> float:
        # The black level is not known yet, but unlike light it has no honeycomb.
        return float(pair.fb.image[::3, ::3].std() / max(fb_flat[::3, ::3].std(), 1e-9))

    stepper.by_hand(0, share_of) if stepper.manual else stepper.settled(stepper.set(0))
    fb_dark, gt_dark = _averages(cameras)
    if brightness(gt_dark) > _BRIGHTEST_DARK * brightness(gt_flat):
        raise CalibrationError("The dark is not dark: check that the light goes off, and shield the sample.")
    if stepper.manual:
        stepper.by_hand(1, share_of)
    on_step("Finding the cores")
    fb, gt = (_as_locked(camera.wait_ready()) for camera in cameras)
    return ProposedSetup(
        Lighting(light=rig.light.status.name, percents=percents, manual=stepper.manual, fb=fb, gt=gt),
        Bundle.from_flat(fb_flat, fb_dark, fb.white_level),
        FlatAndDark(fb_dark, fb_flat),
        FlatAndDark(gt_dark, gt_flat),
        (peak(fb_flat) / fb.white_level, peak(gt_flat) / gt.white_level),
    )


def with_levels(proposal: ProposedSetup, percents: tuple[float, ...], cap: float) -> ProposedSetup:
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
            camera.change(exposure_ms=wanted.exposure_ms, gain=wanted.gain).result(_REPLY_TIMEOUT_S)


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


def _still_suits(rig: Rig, stepper: LightStepper, earlier: Lighting) -> bool:
    hold_locked(rig, earlier)
    pair = stepper.settled(
        stepper.set(rig.light.status.max_percent if stepper.manual else earlier.percents[-1])
    ).pair
    return all(_KEPT_PEAKS[0] <= share <= _KEPT_PEAKS[1] for share in _peaks(pair))


def _peaks(pair: FramePair) -> list[float]:
    return [peak(frame.image) / frame.white_level for frame in (pair.fb, pair.gt)]


def _find_exposures(rig: Rig, stepper: LightStepper, percent: float) -> float:
    """Returns the brightest level. The light moves first, so the FB camera keeps its exposure if it can."""
    cameras, cap = both_cameras(rig), rig.light.status.max_percent
    fixed = ["exposure_ms" not in camera.wait_ready().limits for camera in cameras]
    for attempts_left in reversed(range(_EXPOSURE_ROUNDS)):
        percent = stepper.set(percent)
        peaks = _peaks(stepper.settled().pair)
        if not attempts_left or all(abs(share - _TARGET_PEAK) < _PEAK_TOLERANCE for share in peaks):
            break
        factors = [
            _STEP_IF_CLIPPED if share > _CLIPPED_PEAK else min(_TARGET_PEAK / max(share, 1e-3), _LARGEST_STEP)
            for share in peaks
        ]
        led = min((f for f, is_fixed in zip(factors, fixed, strict=True) if is_fixed), default=factors[0])
        least = cap * (_LEAST_SHARE_IF_FIXED if any(fixed) else _LEAST_TOP_SHARE)
        wanted = percent if stepper.manual else min(max(percent * led, least), cap)
        for camera, factor in zip(cameras, factors, strict=True):
            _scale_exposure(camera, factor * percent / wanted)
        percent = wanted
    for camera, share in zip(cameras, peaks, strict=True):
        if share > _USABLE_PEAKS[1]:
            raise CalibrationError(
                f"The {camera.name} clips at its shortest exposure: dim the light or its gain."
            )
        if share < _USABLE_PEAKS[0]:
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
            camera.change(exposure_ms=wanted).result(_REPLY_TIMEOUT_S)


def _averages(cameras: tuple[CameraThread, CameraThread]) -> list[Floats]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(CameraThread.average, cameras))
