"""One session at the rig: set up, lock, then capture, check and save region after region."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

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
from uncomb.app.storage.dataset.records import Exposure, Lighting, Override, SetupFile
from uncomb.app.workflows.align.saved import SignOff, nominal_scale, signed_off
from uncomb.app.workflows.collect import start
from uncomb.app.workflows.collect.checks import EdgeWidths, RegionChecker, RegionInspection
from uncomb.app.workflows.collect.findings import Check, Finding
from uncomb.app.workflows.collect.light_stepper import LevelCapture, LightStepper, ManualLightPrompt
from uncomb.app.workflows.collect.measures import brightness
from uncomb.app.workflows.collect.repeats import RepeatFinder
from uncomb.app.workflows.collect.simulated_operator import SimulatedOperator
from uncomb.app.workflows.collect.start import ProposedSetup
from uncomb.app.workflows.rig import FramePair, Rig
from uncomb.drivers.camera import Frame
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.names import name_key
from uncomb.models.registration.geometry import PASS_PX, Registration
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
        self._edges: dict[str, dict[int, EdgeWidths]] = defaultdict(dict)

    @property
    def lighting(self) -> Lighting | None:
        return self._locked.proposal.lighting if self._locked else None

    def stop(self) -> None:
        """Ends a set-up or capture at its next frame, with a StoppedError."""
        self._stop.set()

    def propose(self) -> ProposedSetup:
        """Takes the flat and the dark. The field must be empty, and a manual light at its brightest."""
        self.unlock()
        self.rig.wait_ready()
        with self._working() as stepper:
            if self.hands:
                self.hands.clear()
            try:
                return start.propose(self.rig, stepper, self._earlier_lighting(), self._announce)
            finally:
                if self.hands:
                    self.hands.put_back()

    def lock(self, proposal: ProposedSetup) -> None:
        """Saves the references with the dataset, gives the rig the new calibration, and lights the sample."""
        with self._working() as stepper:
            self._announce("Locking the settings")
            start.hold_locked(self.rig, proposal.lighting)
            self.rig.use_bundle(proposal.bundle)
            self._sign_off = self.reference = None
            checker = RegionChecker(proposal, nominal_scale(self.rig))
            self._index_saved_regions()
            images: dict[SetupFile, Image] = {
                "fb_dark.ome.tif": proposal.fb.dark,
                "fb_flat.ome.tif": proposal.fb.flat,
                "gt_dark.ome.tif": proposal.gt.dark,
                "gt_flat.ome.tif": proposal.gt.flat,
            }
            simulated = self.rig.source == "simulated"
            setup = self.writer.add_setup(
                proposal.bundle,
                simulated=simulated,
                lighting=proposal.lighting,
                images={name: NewFrame(image) for name, image in images.items()},
            )
            _set_viewing_light(stepper, proposal.lighting)
            # A small image is mirrored to fill the field, so by itself it fits in more than one way.
            if self.hands and self.hands.shows_images:
                with self.hands.showing_target(), suppress(CannotMeasureError):
                    pair = self.rig.fresh_pair()
                    self.reference = checker.registrar.register(pair.fb.image, pair.gt.image)
            self._locked = _Locked(proposal, setup, checker)

    def light_up(self) -> None:
        """Lights the sample again after the light was switched off, as by its idle limit."""
        with self._working() as stepper:
            _set_viewing_light(stepper, self._require_locked().proposal.lighting)

    def unlock(self) -> None:
        self._locked = None

    def move_on(self) -> None:
        """Brings a fresh region into view on the simulated rig. On a real one, that is the operator's job."""
        if self.hands:
            self.hands.advance([*self.writer.dataset.regions, *self.writer.undone])

    def capture(self, sample: Sample) -> CapturedRegion:
        locked = self._require_locked()
        with self._working() as stepper:
            start.hold_locked(self.rig, locked.proposal.lighting)
            self._follow_sign_off()
            shots = self._capture_levels(stepper, locked.proposal)
            self._announce("Checking")
            sample = self.hands.describe(sample) if self.hands else sample
            saved = {region.number: region for region in self.writer.dataset.regions}
            edges = [widths for n, widths in self._edges[name_key(sample.slide)].items() if n in saved]
            inspection = locked.checker.inspect(shots, self.reference, edges)
            findings = list(inspection.findings)
            self._index_saved_regions()
            if inspection.edges and (overlapped := self._repeats.find(inspection.preview, list(saved))):
                findings.append(
                    Finding(Check.REPEAT, f"This overlaps region {overlapped}: move to a fresh one.")
                )
        return CapturedRegion(
            shots, sample, inspection, tuple(findings), inspection.registration or self.reference
        )

    def save(self, captured: CapturedRegion, reason: str = "") -> Region:
        """Saves a captured region. One that failed a check needs a reason, which goes on its record."""
        locked, registration = self._require_locked(), captured.registration
        if captured.findings and not reason.strip():
            raise UncombError("This region failed its checks: retake it, or give a reason to keep it.")
        if registration is None:
            raise UncombError("The cameras' alignment is not known yet: capture a region that passes first.")
        measured = captured.inspection.registration is not None
        drift_px = registration.distance_px(self.reference) if measured and self.reference else None
        region = self.writer.add_region(
            [
                NewPair(
                    level,
                    _as_new(level_capture.pair.fb),
                    _as_new(level_capture.pair.gt),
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
            stage=self.hands.place if self.hands and self.hands.is_in_place() else None,
            preview=captured.inspection.preview,
        )
        if measured and (drift_px is None or drift_px >= PASS_PX):
            self.reference = registration
        if captured.inspection.edges:
            self._edges[name_key(captured.sample.slide)][region.number] = captured.inspection.edges
        return region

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
            self._announce(f"Level {level} of {len(percents)}")
            shots.append(
                stepper.by_hand(percent / 100, share_of)
                if stepper.manual
                else stepper.settled(stepper.set(percent))
            )
        _set_viewing_light(stepper, proposal.lighting)
        return tuple(shots)

    @contextmanager
    def _working(self) -> Iterator[LightStepper]:
        self._stop.clear()
        try:
            with self.rig.light.in_use():
                yield LightStepper(self.rig, self._stop, self._show_knob)
        finally:
            self.step = ""

    def _announce(self, step: str) -> None:
        self.step = step

    def _show_knob(self, knob: ManualLightPrompt | None) -> None:
        if knob and self.knob is None:
            self._on_instruction(f"{knob.instruction}.")
        self.knob = knob

    def _require_locked(self) -> _Locked:
        if self._locked is None:
            raise UncombError("The light levels are not locked yet: set up first.")
        return self._locked

    def _earlier_lighting(self) -> Lighting | None:
        dataset = self.writer.dataset
        with suppress(UncombError):
            return dataset.setup(dataset.regions[-1].setup).lighting if dataset.regions else None
        return None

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


def _as_new(frame: Frame) -> NewFrame:
    taken = datetime.now(UTC) - timedelta(seconds=time.perf_counter() - frame.time_s)
    exposure = Exposure(white_level=frame.white_level, time=taken, frame_id=frame.id, settings=frame.settings)
    return NewFrame(frame.image, exposure)
