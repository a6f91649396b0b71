"""Finding a brightest light level, and exposures, that use the cameras' range."""

from collections.abc import Sequence

from uncomb.app.workflows.collect.light_stepper import LightStepper
from uncomb.app.workflows.rig import CameraThread, FramePair
from uncomb.models.errors import CalibrationError
from uncomb.models.registration.measures import peak

_TARGET_PEAK = 0.85
"""The share of the white level for an empty field's brightest pixels. The rest is room for drift."""
_LEAST_TOP_SHARE = 0.3
"""The dimmest top level, as a share of the cap. Below it a controller's steps are too coarse for four."""
_LONGEST_EXPOSURE_MS = 500
_EXPOSURE_ROUNDS = 12  # Enough to cross a camera's whole range at the steps below.
_PEAK_TOLERANCE = 0.03  # It keeps the peak where a later day keeps the settings.
_CLIPPED_PEAK, _STEP_IF_CLIPPED = 0.99, 0.4  # A clipped frame does not say by how much.
_LARGEST_STEP = 6  # A dark frame's peak is mostly black level, so it predicts little.
_USABLE_PEAKS = (0.25, 0.97)  # Outside these, the dimmest level is noise or the brightest clips.
_LEAST_SHARE_IF_FIXED = 0.04  # With a fixed exposure, only the light can stop a camera clipping.
_LEAST_PEAK_IF_KEPT = 0.4  # Below it, the operator's exposure would make most regions fail as too dark.
_DARK_FIELD_PEAK = 0.6  # The next region may be brighter than the one in view.
_REPLY_TIMEOUT_S = 15


def peak_shares(pair: FramePair) -> list[float]:
    """Returns the share of its range that each camera's brightest pixels reach, FB first."""
    return [peak(frame.image) / frame.white_level for frame in (pair.fb, pair.gt)]


def fit_bright_field(
    cameras: Sequence[CameraThread], stepper: LightStepper, kept: Sequence[bool]
) -> float | None:
    """Sets the exposures for an empty field, and returns the brightest level.

    The cameras marked in `kept` keep theirs. It returns None if no light level suits those.
    """
    percent, peaks = _search(cameras, stepper, kept, _TARGET_PEAK)
    if any(kept):
        return percent if all(_LEAST_PEAK_IF_KEPT <= share <= _USABLE_PEAKS[1] for share in peaks) else None
    for camera, share in zip(cameras, peaks, strict=True):
        if share > _USABLE_PEAKS[1]:
            raise CalibrationError(
                f"The {camera.name} clips at its shortest exposure: dim the light or its gain."
            )
        if share < _USABLE_PEAKS[0]:
            raise CalibrationError(
                f"The {camera.name} reaches only {share:.0%} of its range at its longest exposure: "
                "check that the light is on and that nothing blocks it, or choose a dark field."
            )
    return percent


def fit_dark_field(cameras: Sequence[CameraThread], stepper: LightStepper) -> float:
    """Returns a brightest level for the sample in view. No exposure changes."""
    return _search(cameras, stepper, [True] * len(cameras), _DARK_FIELD_PEAK)[0]


def set_exposure(camera: CameraThread, exposure_ms: float | None) -> None:
    if exposure_ms and exposure_ms != camera.wait_ready().settings.exposure_ms:
        camera.change(exposure_ms=exposure_ms).result(_REPLY_TIMEOUT_S)


def _search(
    cameras: Sequence[CameraThread], stepper: LightStepper, kept: Sequence[bool], target: float
) -> tuple[float, list[float]]:
    """Returns the level and its peaks. The light moves first, so the FB keeps its exposure if it can."""
    cap = stepper.max_percent
    fixed = [
        keep or "exposure_ms" not in camera.wait_ready().limits
        for camera, keep in zip(cameras, kept, strict=True)
    ]
    wanted = cap if stepper.manual else cap / 2
    for _ in range(_EXPOSURE_ROUNDS):
        percent = stepper.set(wanted)
        peaks = peak_shares(stepper.settled().pair)
        factors = [
            _STEP_IF_CLIPPED if share > _CLIPPED_PEAK else min(target / max(share, 1e-3), _LARGEST_STEP)
            for share in peaks
        ]
        led = min((f for f, is_fixed in zip(factors, fixed, strict=True) if is_fixed), default=factors[0])
        least = cap * (_LEAST_SHARE_IF_FIXED if any(fixed) else _LEAST_TOP_SHARE)
        wanted = percent if stepper.manual else min(max(percent * led, least), cap)
        free = [
            (camera, f) for camera, f, is_fixed in zip(cameras, factors, fixed, strict=True) if not is_fixed
        ]
        changes = [*(factor for _, factor in free), wanted / max(percent, least)]
        if all(abs(change - 1) < _PEAK_TOLERANCE / target for change in changes):
            break
        for camera, factor in free:
            _scale_exposure(camera, factor * percent / wanted)
    return percent, peaks


def _scale_exposure(camera: CameraThread, factor: float) -> None:
    info = camera.wait_ready()
    if (limits := info.limits.get("exposure_ms")) and (now := info.settings.exposure_ms):
        wanted = limits.clip(min(float(f"{now * factor:.3g}"), _LONGEST_EXPOSURE_MS))
        if abs(wanted / now - 1) > 0.01:
            set_exposure(camera, wanted)
