"""One session at the rig: set up, lock, then capture, check and save region after region."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from uncomb.app.storage.dataset import (
    Dataset,
    DatasetWriter,
    NewFrame,
    NewPair,
    Placement,
    Region,
    Sample,
    Setup,
)
from uncomb.app.storage.dataset.records import Exposure, Lighting, Override, ScanPlace
from uncomb.app.workflows.align.saved import SignOff, nominal_scale, signed_off
from uncomb.app.workflows.collect import start
from uncomb.app.workflows.collect.checks import RegionChecker, RegionInspection
from uncomb.app.workflows.collect.defocus import Sharpness, find_defocus
from uncomb.app.workflows.collect.findings import Check, Finding
from uncomb.app.workflows.collect.light_stepper import LevelCapture, LightStepper, ManualLightPrompt
from uncomb.app.workflows.collect.repeats import RepeatFinder
from uncomb.app.workflows.collect.simulated_operator import SimulatedOperator
from uncomb.app.workflows.collect.start import ProposedSetup
from uncomb.app.workflows.rig import FramePair, Rig
from uncomb.drivers.camera import Frame
from uncomb.models import Bundle
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.names import name_key
from uncomb.models.registration.geometry import PASS_PX, Registration
from uncomb.models.registration.measures import brightness
from uncomb.models.registration.refusal import CannotMeasureError


@dataclass(frozen=True, eq=False)
class CapturedRegion:
    """A region that has been captured and checked, but not saved."""

    shots: tuple[LevelCapture, ...]
    sample: Sample
    inspection: RegionInspection
    findings: tuple[Finding, ...]
    registration: Registration | None
    """The region's own registration, else the one in force. With neither, it cannot be saved."""


@dataclass(frozen=True, eq=False)
class _Locked:
    proposal: ProposedSetup
    setup: Setup
    checker: RegionChecker
    rig_bundle: Bundle | None
    """The rig's calibration when this was locked."""


class Collector:
    """Collects regions into a dataset.

    One thread at a time calls its methods, but any may read it or `stop`.
    """

    def __init__(
        self, rig: Rig, writer: DatasetWriter, on_instruction: Callable[[str], None] = lambda _: None
    ) -> None:
        """`on_instruction` hears each new thing that a person must do with a manual light."""
        start.both_cameras(rig)
        _refuse_mixing(rig, writer.dataset)
        self.rig, self.writer = rig, writer
        self.hands = SimulatedOperator(rig) if rig.simulator else None
        self.step = ""
        """What it is doing, for people."""
        self.knob: ManualLightPrompt | None = None
        self.reference: Registration | None = None
        """What drift is measured from: the rig's sign-off, else the first region, or the last override."""
        self._sign_off: SignOff | None = None
        self._on_instruction = on_instruction
        self._locked: _Locked | None = None
        self._stop = threading.Event()
        self._repeats = RepeatFinder()
        self._sharpness: dict[int, Sharpness] = {}
        self._stepper: LightStepper | None = None

    @property
    def lighting(self) -> Lighting | None:
        return self._locked.proposal.lighting if self._locked else None

    @property
    def setup(self) -> Setup:
        return self._require_locked().setup

    @property
    def checker(self) -> RegionChecker:
        return self._require_locked().checker

    @property
    def field_px(self) -> float:
        """The width of the larger of the two cameras' fields, in FB pixels."""
        proposal = self._require_locked().proposal
        scale = self.reference.scale if self.reference else nominal_scale(self.rig)
        bundle_px = float(np.ptp(proposal.bundle.centres, axis=0).max())
        return max(bundle_px, scale * max(proposal.gt.dark.shape[:2]))

    def stop(self) -> None:
        """Ends a set-up, capture or scan at its next frame, with a StoppedError."""
        self._stop.set()

    def propose(self, dark_field: bool | None = None) -> ProposedSetup:
        """Takes the references, with a manual light at its brightest.

        A bright field must be empty, and a dark one show the sample. None expects the last kind used.
        """
        self.unlock()
        self.rig.wait_ready()
        dataset, simulator = self.writer.dataset, self.rig.simulator
        if dark_field is None:
            dark_field = start.expects_dark_field(simulator and simulator.specimen, dataset)
        with self.working() as stepper:
            if self.hands and not dark_field:
                self.hands.clear()
            try:
                return start.propose(
                    self.rig, stepper, start.last_lighting(dataset), self.announce, dark_field
                )
            finally:
                if self.hands:
                    self.hands.put_back()

    def lock(self, proposal: ProposedSetup, stored: Setup | None = None) -> None:
        """Saves the references with the dataset, gives the rig the new calibration, and lights the sample.

        A set-up that is `stored` in the dataset already is only locked, and the rig keeps its calibration.
        """
        with self.working() as stepper:
            self.announce("Locking the settings")
            start.hold_locked(self.rig, proposal.lighting)
            if stored is None and proposal.bundle is not self.rig.bundle:
                self.rig.use_bundle(proposal.bundle)
            locked = self._begin_setup(proposal, stored)
            self._index_saved_regions()
            _set_viewing_light(stepper, proposal.lighting)
            # A small image is mirrored to fill the field, so by itself it fits in more than one way.
            if self.hands and self.hands.shows_images:
                with self.hands.showing_target(), suppress(CannotMeasureError):
                    pair = self.rig.fresh_pair()
                    self.reference = locked.checker.registrar.register(pair.fb.image, pair.gt.image)
            self._locked = locked

    def lock_stored(self, identifier: str) -> bool:
        """Locks one of the dataset's set-ups again, and returns whether the rig still suits it."""
        self.rig.wait_ready()
        setup = self.writer.dataset.setup(identifier)
        if proposal := start.recall(self.rig, self.writer.dataset, setup):
            self.lock(proposal, setup)
        return proposal is not None

    def shows(self, region: Region) -> bool:
        """Tells whether a saved region is in view."""
        self._index_saved_regions()
        preview = self.checker.preview(self.rig.fresh_pair().gt.image)
        return self._repeats.find(preview, [region.number]) is not None

    def light_up(self) -> None:
        """Lights the sample again after the light was switched off, as by its idle limit."""
        with self.working() as stepper:
            _set_viewing_light(stepper, self._require_locked().proposal.lighting)

    def unlock(self) -> None:
        self._locked = None

    def move_on(self) -> None:
        """Brings a fresh region into view on the simulated rig. On a real one, that is the operator's job."""
        if self.hands:
            self.hands.advance([*self.writer.dataset.regions, *self.writer.undone])

    def capture(self, sample: Sample, *, focused: bool = False) -> CapturedRegion:
        """Captures and checks a region. If it was `focused` by a search, any softness is the sample's own."""
        with self.working() as stepper:
            start.hold_locked(self.rig, self._require_locked().proposal.lighting)
            locked = self._follow_calibration()
            self._follow_sign_off()
            shots = self._capture_levels(stepper, locked.proposal)
            self.announce("Checking")
            sample = self.hands.describe(sample) if self.hands else sample
            saved = {region.number: region for region in self.writer.dataset.regions}
            inspection = locked.checker.inspect(shots, self.reference)
            findings = list(inspection.findings)
            if inspection.sharpness:
                findings += self._check_focus(inspection.sharpness, sample, saved, focused)
            self._index_saved_regions()
            if inspection.sharpness and (overlapped := self._repeats.find(inspection.preview, list(saved))):
                findings.append(
                    Finding(Check.REPEAT, f"This overlaps region {overlapped}: move to a fresh one.")
                )
        return CapturedRegion(
            shots, sample, inspection, tuple(findings), inspection.registration or self.reference
        )

    def save(self, captured: CapturedRegion, reason: str = "", scan: ScanPlace | None = None) -> Region:
        """Saves a captured region. One that failed a check needs a reason, which goes on its record."""
        locked, registration = self._require_locked(), captured.registration
        if captured.findings and not reason.strip():
            raise UncombError("This region failed its checks: retake it, or give a reason to keep it.")
        if registration is None:
            raise UncombError("The cameras' alignment is not known yet: capture a region that passes first.")
        measured = captured.inspection.registration is not None
        drift_px = registration.distance_px(self.reference) if measured and self.reference else None
        fb_um = self.rig.um_per_px
        gt_um = fb_um and fb_um * registration.scale
        region = self.writer.add_region(
            [
                NewPair(
                    level,
                    _as_new(level_capture.pair.fb, fb_um),
                    _as_new(level_capture.pair.gt, gt_um),
                    level_capture.percent,
                )
                for level, level_capture in enumerate(captured.shots, 1)
            ],
            locked.setup,
            Placement.of(registration, "measured" if measured else "inherited", drift_px),
            captured.sample,
            overrides=[
                Override(check=f.check.value, finding=f.message, reason=reason) for f in captured.findings
            ],
            stage=self.hands.place if self.hands and not scan and self.hands.is_in_place() else None,
            scan=scan,
            preview=captured.inspection.preview,
        )
        if measured and (drift_px is None or drift_px >= PASS_PX):
            self.reference = registration
        if captured.inspection.sharpness:
            self._sharpness[region.number] = captured.inspection.sharpness
        return region

    @contextmanager
    def working(self) -> Iterator[LightStepper]:
        """Holds the light for a job. Nested jobs share it, so that Light off or Stop ends them all."""
        if self._stepper:
            yield self._stepper
            return
        self._stop.clear()
        try:
            with self.rig.light.in_use():
                self._stepper = LightStepper(self.rig, self._stop, self._show_knob)
                yield self._stepper
        finally:
            self.step, self._stepper = "", None

    def announce(self, step: str) -> None:
        self.step = step

    def _begin_setup(self, proposal: ProposedSetup, stored: Setup | None = None) -> _Locked:
        checker = RegionChecker(proposal, nominal_scale(self.rig))
        setup = stored or self.writer.add_setup(
            proposal.bundle,
            simulated=self.rig.source == "simulated",
            lighting=proposal.lighting,
            images=proposal.images,
        )
        self._sign_off = self.reference = None
        self._sharpness.clear()
        return _Locked(proposal, setup, checker, self.rig.bundle)

    def _follow_calibration(self) -> _Locked:
        """Begins a new set-up if the rig has another probe or calibration, for the regions to come."""
        locked, bundle = self._require_locked(), self.rig.bundle
        if bundle is locked.rig_bundle or (bundle and bundle.fingerprint == locked.setup.calibration):
            return locked
        if bundle is None:
            raise UncombError("The rig has no calibration for the probe that is in it now: set up again.")
        proposal = replace(locked.proposal, bundle=bundle, fb=replace(locked.proposal.fb, flat=None))
        self._locked = self._begin_setup(proposal)
        return self._locked

    def _check_focus(
        self, sharpness: Sharpness, sample: Sample, saved: Mapping[int, Region], focused: bool
    ) -> list[Finding]:
        earlier = [(saved[number], each) for number, each in self._sharpness.items() if number in saved]
        on_slide = [
            each for region, each in earlier if name_key(region.sample.slide) == name_key(sample.slide)
        ]
        in_focus = [
            each for region, each in earlier if Check.DEFOCUS not in (o.check for o in region.overrides)
        ]
        signed_px2 = self._sign_off.relative_blur_px2 if self._sign_off and self._sign_off.passes else None
        pitch_px = self._require_locked().proposal.bundle.pitch_px
        signed = None if signed_px2 is None else signed_px2 / pitch_px**2
        return find_defocus(sharpness, signed, in_focus, on_slide, focused=focused)

    def _follow_sign_off(self) -> None:
        """Adopts a newer sign-off, since the cameras may be aligned again between regions."""
        sign_off = signed_off(self.rig)
        if sign_off and sign_off != self._sign_off:
            self._sign_off, self.reference = sign_off, sign_off.registration

    def _capture_levels(self, stepper: LightStepper, proposal: ProposedSetup) -> tuple[LevelCapture, ...]:
        percents, shots = proposal.lighting.percents, []
        black = brightness(proposal.gt.dark)
        if stepper.manual:
            _set_viewing_light(stepper, proposal.lighting)
            # A sample's own brightness is unknown, so levels are shares of what the press found.
            full = max(brightness(stepper.settled().pair.gt.image) - black, 1e-6)

            def share_of(pair: FramePair) -> float:
                return (brightness(pair.gt.image) - black) / full

        for level, percent in enumerate(percents, 1):
            self.announce(f"Level {level} of {len(percents)}")
            shots.append(
                stepper.by_hand(percent / 100, share_of)
                if stepper.manual
                else stepper.settled(stepper.set(percent))
            )
        _set_viewing_light(stepper, proposal.lighting)
        return tuple(shots)

    def _show_knob(self, knob: ManualLightPrompt | None) -> None:
        if knob and self.knob is None:
            self._on_instruction(f"{knob.instruction}.")
        self.knob = knob

    def _require_locked(self) -> _Locked:
        if self._locked is None:
            raise UncombError("The light levels are not locked yet: set up first.")
        return self._locked

    def _index_saved_regions(self) -> None:
        dataset = self.writer.dataset
        for region in dataset.regions:
            if region.number not in self._repeats:
                # A lost preview must not stop the day's work.
                with suppress(UncombError):
                    self._repeats.remember(region.number, dataset.preview(region))


def _refuse_mixing(rig: Rig, dataset: Dataset) -> None:
    """Refuses to mix simulated regions with real ones, as a forgotten --rig would."""
    simulated = rig.source == "simulated"
    collected = (region for region in dataset.regions if region.pairs[0].fb.source is None)
    if any(region.simulated != simulated for region in collected):
        theirs, ours = ("real", "simulated") if simulated else ("simulated", "real")
        raise UncombError(
            f"{dataset.folder} holds {theirs} regions but this rig is {ours}: choose another dataset or rig."
        )


def _set_viewing_light(stepper: LightStepper, lighting: Lighting) -> None:
    """Sets enough light to find the next region by. A manual light waits at its brightest mark."""
    stepper.set(100 if lighting.manual else lighting.percents[len(lighting.percents) // 2])


def _as_new(frame: Frame, um_per_px: float | None) -> NewFrame:
    taken = datetime.now(UTC) - timedelta(seconds=time.perf_counter() - frame.time_s)
    exposure = Exposure(
        white_level=frame.white_level,
        time=taken,
        frame_id=frame.id,
        settings=frame.settings,
        um_per_px=um_per_px,
    )
    return NewFrame(frame.image, exposure)
