"""The guided start: exposures and light levels that use the range, with a flat and a dark for each camera."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from uncomb.app.storage.dataset import Dataset, DatasetError, NewFrame, Setup
from uncomb.app.storage.dataset.records import Exposure, Lighting, LockedCamera, SetupFile
from uncomb.app.workflows.collect.exposures import fit_bright_field, fit_dark_field, peak_shares, set_exposure
from uncomb.app.workflows.collect.light_stepper import KNOB_TOLERANCE, LightStepper
from uncomb.app.workflows.rig import CameraThread, FramePair, Rig
from uncomb.drivers.camera import CameraInfo
from uncomb.drivers.errors import DeviceError
from uncomb.models import Bundle
from uncomb.models.arrays import Floats
from uncomb.models.errors import CalibrationError, UncombError
from uncomb.models.registration.measures import brightness, peak

LEVEL_SHARES = (0.25, 0.5, 0.75, 1.0)

_KEPT_PEAKS = (0.7, 0.93)
"""The peaks within which an earlier day's settings are kept, so that levels keep their meaning."""
_BRIGHTEST_DARK = 0.5  # Of the flat: more than any black level.
_REPLY_TIMEOUT_S = 15


@dataclass(frozen=True, eq=False)
class FlatAndDark:
    """One camera's averaged references, the flat at the brightest level."""

    dark: Floats
    flat: Floats | None
    """None on a dark field, and for a calibration that was made elsewhere."""


@dataclass(frozen=True, eq=False)
class ProposedSetup:
    lighting: Lighting
    bundle: Bundle
    fb: FlatAndDark
    gt: FlatAndDark
    peaks: tuple[float, float] = (0, 0)
    """The share of each camera's range that the field reached at the brightest level."""
    note: str = ""
    """What the operator may not expect, such as a change to an exposure that they set."""

    @property
    def images(self) -> dict[SetupFile, NewFrame]:
        """The references by their file names in a dataset."""
        fb, gt = (
            Exposure(white_level=camera.white_level, settings=camera.settings)
            for camera in (self.lighting.fb, self.lighting.gt)
        )
        frames: dict[SetupFile, tuple[Floats | None, Exposure]] = {
            "fb_dark.ome.tif": (self.fb.dark, fb),
            "fb_flat.ome.tif": (self.fb.flat, fb),
            "gt_dark.ome.tif": (self.gt.dark, gt),
            "gt_flat.ome.tif": (self.gt.flat, gt),
        }
        return {
            name: NewFrame(image, exposure) for name, (image, exposure) in frames.items() if image is not None
        }


def both_cameras(rig: Rig) -> tuple[CameraThread, CameraThread]:
    if rig.gt is None:
        raise DeviceError(
            "Collecting pairs needs a GT camera, and this rig has none: add one to the rig file."
        )
    return rig.fb, rig.gt


def propose(
    rig: Rig,
    stepper: LightStepper,
    earlier: Lighting | None,
    on_step: Callable[[str], None],
    dark_field: bool,
) -> ProposedSetup:
    """Finds exposures and levels, and takes the flats and darks.

    A bright field must be empty. A dark field must show the sample, and gives no flats: the rig's calibration
    is used as it is. A manual light must be at its brightest. A controlled light is left off.
    """
    cameras = both_cameras(rig)
    _require_plain_frames(cameras)
    bundle = rig.bundle if dark_field else None
    if dark_field and bundle is None:
        raise CalibrationError(
            "A dark field has no flat, and this rig has no calibration: calibrate it on the Rig page first."
        )
    on_step("Finding the light levels" if dark_field else "Finding the exposures")
    percents, note = _find_levels(rig, stepper, earlier, dark_field)
    on_step("Measuring the sample" if dark_field else "Taking the flat")
    fb_flat, gt_flat = _averages(cameras)
    on_step("Taking the dark")

    def share_of(pair: FramePair) -> float:
        # The black level is not known yet, but unlike light it has no honeycomb.
        return float(pair.fb.image[::3, ::3].std() / max(fb_flat[::3, ::3].std(), 1e-9))

    stepper.by_hand(0, share_of) if stepper.manual else stepper.settled(stepper.set(0))
    fb_dark, gt_dark = _averages(cameras)
    if not dark_field and brightness(gt_dark) > _BRIGHTEST_DARK * brightness(gt_flat):
        raise CalibrationError("The dark is not dark: check that the light goes off, and shield the sample.")
    if stepper.manual:
        stepper.by_hand(1, share_of)
    on_step("Finding the cores")
    fb, gt = (_as_locked(camera.wait_ready()) for camera in cameras)
    light = rig.light.status
    return ProposedSetup(
        Lighting(
            light=light.name,
            percents=percents,
            manual=stepper.manual,
            fb=fb,
            gt=gt,
            dark_field=dark_field,
            channel=light.channel,
        ),
        bundle or Bundle.from_flat(fb_flat, fb_dark, fb.white_level),
        FlatAndDark(fb_dark, None if dark_field else fb_flat),
        FlatAndDark(gt_dark, None if dark_field else gt_flat),
        (peak(fb_flat) / fb.white_level, peak(gt_flat) / gt.white_level),
        note,
    )


def recall(rig: Rig, dataset: Dataset, setup: Setup) -> ProposedSetup | None:
    """Returns a stored set-up, or None unless this rig still has its light and cameras."""
    if setup.lighting is None or not _can_resume(rig, setup.lighting):
        return None
    fb_dark, gt_dark = (dataset.reference(setup, name) for name in ("fb_dark.ome.tif", "gt_dark.ome.tif"))
    if fb_dark is None or gt_dark is None or (bundle := dataset.bundle_of(setup)) is None:
        return None
    fb = FlatAndDark(fb_dark, dataset.reference(setup, "fb_flat.ome.tif"))
    return ProposedSetup(
        setup.lighting, bundle, fb, FlatAndDark(gt_dark, dataset.reference(setup, "gt_flat.ome.tif"))
    )


def last_lighting(dataset: Dataset) -> Lighting | None:
    with suppress(DatasetError):
        return dataset.setup(dataset.regions[-1].setup).lighting if dataset.regions else None
    return None


def expects_dark_field(specimen: object, dataset: Dataset | None) -> bool:
    """Tells the kind of field from the simulator's specimen, if any, or else from the last region."""
    if isinstance(specimen, str):
        return specimen == "fluorescence"
    return bool(dataset and (lighting := last_lighting(dataset)) and lighting.dark_field)


def _find_levels(
    rig: Rig, stepper: LightStepper, earlier: Lighting | None, dark_field: bool
) -> tuple[tuple[float, ...], str]:
    """Returns the light levels, and a note if an exposure that the operator set could not be kept."""
    cameras = both_cameras(rig)
    exposures = [camera.wait_ready().settings.exposure_ms for camera in cameras]
    kept = [dark_field or camera.requested.exposure_ms is not None for camera in cameras]
    if earlier and earlier.dark_field == dark_field and _can_resume(rig, earlier):
        then = (earlier.fb.settings, earlier.gt.settings)
        is_unchanged = all(
            now == old.exposure_ms for now, old, keep in zip(exposures, then, kept, strict=True) if keep
        )
        if is_unchanged and _still_suits(rig, stepper, earlier):
            return earlier.percents, ""
    note = ""
    try:
        top = fit_dark_field(cameras, stepper) if dark_field else fit_bright_field(cameras, stepper, kept)
        if top is None:
            top = fit_bright_field(cameras, stepper, [False, False])
            note = "No light level suits the exposures that were set, so they were changed."
    except CalibrationError:
        for camera, exposure_ms in zip(cameras, exposures, strict=True):
            set_exposure(camera, exposure_ms)
        raise
    assert top is not None
    return tuple(round(share * (100 if stepper.manual else top), 1) for share in LEVEL_SHARES), note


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
    _require_plain_frames(both_cameras(rig))
    if lighting.channel not in (None, channel := rig.light.status.channel):
        raise UncombError(
            f"The light is on channel {channel}, and was set up on {lighting.channel}: "
            "switch back, or set up again."
        )
    for camera, locked in zip(both_cameras(rig), (lighting.fb, lighting.gt), strict=True):
        info, wanted = camera.wait_ready(), locked.settings
        if not _is_same_camera(info, locked):
            raise UncombError(
                f"The {camera.name}'s region, binning or format has changed since the start: set up again."
            )
        if (info.settings.exposure_ms, info.settings.gain) != (wanted.exposure_ms, wanted.gain):
            camera.change(exposure_ms=wanted.exposure_ms, gain=wanted.gain).result(_REPLY_TIMEOUT_S)


def _require_plain_frames(cameras: tuple[CameraThread, CameraThread]) -> None:
    for camera in cameras:
        if problems := camera.wait_ready().problems:
            raise UncombError(f"{camera.name}: {problems[0]}")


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
    # Another wavelength needs its own flats and levels.
    same_light &= earlier.channel in (None, light.channel)
    return same_light and _is_same_camera(fb, earlier.fb) and _is_same_camera(gt, earlier.gt)


def _still_suits(rig: Rig, stepper: LightStepper, earlier: Lighting) -> bool:
    """Goes to an earlier day's brightest level. A dark field's peaks depend on the sample, so only clip."""
    if not earlier.dark_field:
        hold_locked(rig, earlier)
    pair = stepper.settled(stepper.set(stepper.max_percent if stepper.manual else earlier.percents[-1])).pair
    least = 0 if earlier.dark_field else _KEPT_PEAKS[0]
    return all(least <= share <= _KEPT_PEAKS[1] for share in peak_shares(pair))


def _averages(cameras: tuple[CameraThread, CameraThread]) -> list[Floats]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(CameraThread.average, cameras))
