"""Keeps the calibration that fits the FB camera's settings and the probe in view, on a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice

import numpy as np

from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.rig.acquisition import silence_limit_s
from uncomb.app.workflows.rig.camera_thread import CameraThread
from uncomb.app.workflows.rig.geometry import FrameGeometry
from uncomb.app.workflows.rig.probes import CalibrationRecord, Origin, Probe, ProbeLibrary
from uncomb.drivers.camera import CameraInfo, Frame
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.mapping import map_bundle
from uncomb.models.bundle.pitch import find_pitch
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.recognition import pick_bundle
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import CalibrationError, FrameMismatchError
from uncomb.models.levels import Levels

_LOOK_EVERY_S, _AWAIT_FRAME_S = 0.25, 0.1
_REST = 5
"""After a look, the thread rests this many times the CPU time that it took, to leave the rest to Live."""
_LONGEST_REST_S = 5.0
_MISSES_FOR_UNKNOWN = 2
"""One frame may have caught a plug in motion."""
_MOST_CLIPPED = 0.05
"""With a larger share of its pixels clipped, a frame may hide the cores of a known probe."""
_SLOW_LOOK_S = 0.5
"""Cores that are where they were are found in milliseconds, so a look this long is a search for them."""
_PROBES_AT_ONCE = 4
"""They share the work on a frame. More would be read from disk though an earlier one fits."""
_CLOSE_S = 10.0
_NO_CALIBRATION = "This camera has no calibration at this region, binning and format: make one."
_UNKNOWN = "The probe in view is not one that this rig knows: calibrate it, or check the focus."
_UNFIT = "The calibration is of another probe than these frames: choose their own flat."
_log = logging.getLogger(__name__)


class ProbeState(StrEnum):
    LOADING = "loading"
    UNCALIBRATED = "uncalibrated"
    UNSEEN = "unseen"
    """A calibration is ready, but the newest frames are too dark or blurred to show whose cores they have."""
    SEEN = "seen"
    UNKNOWN = "unknown"
    """The frames show cores that no calibration has."""


@dataclass(frozen=True, eq=False)
class ProbeStatus:
    """The calibration in use, and whether the frames bear it out."""

    state: ProbeState = ProbeState.UNCALIBRATED
    note: str = "The FB camera is not connected yet."
    """Why there is no calibration that fits, with the remedy."""
    geometry: FrameGeometry | None = None
    bundle: Bundle | None = None
    probe_id: str | None = None
    name: str = ""
    record: CalibrationRecord | None = None
    """The calibration as it was taken. `bundle` is that, or that mapped to `geometry`."""
    pose: BundlePose | None = None
    """Where the calibration's cores were last seen."""
    was_recognised: bool = False
    """Whether the rig picked this calibration by the cores in view, and not by the last use or a user."""

    @property
    def is_mapped(self) -> bool:
        return bool(self.bundle and self.record and self.bundle.fingerprint != self.record.fingerprint)


class ProbeWatcher:
    """Picks a calibration from a library for the camera's settings, and another when the probe is swapped.

    Args:
        library: The rig's probes.
        make_afresh: Calibrates a simulator or a replay, whose library starts empty.
        is_replay: Whether the calibration was chosen for these very frames, and so stays even if unfit.
        in_background: Whether frames may come before their calibration.
    """

    def __init__(
        self,
        library: ProbeLibrary,
        make_afresh: Callable[[CameraInfo], Bundle] | None,
        is_replay: bool,
        in_background: bool,
    ) -> None:
        self.library, self.status = library, ProbeStatus()
        self._make_afresh, self._is_replay, self._in_background = make_afresh, is_replay, in_background
        self._camera: CameraThread | None = None
        self._info: CameraInfo | None = None
        self._sampler: CoreSampler | None = None
        self._misses = 0
        self._look_began_s, self._judged_s = math.inf, -math.inf
        self._lock = threading.Lock()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="probes", daemon=True)

    def confirmed_status(self) -> ProbeStatus:
        """Returns `status`, which does not claim to see the probe while it is being searched for."""
        is_searching = time.perf_counter() - self._look_began_s > _SLOW_LOOK_S
        return _unseen(self.status) if is_searching else self.status

    def await_verdict(self, timeout_s: float) -> None:
        """Waits until a frame from after this call has been judged, or the time runs out."""
        deadline_s = (asked_s := time.perf_counter()) + timeout_s
        while self._thread.is_alive() and self._judged_s < asked_s and time.perf_counter() < deadline_s:
            self._wake.set()
            time.sleep(_AWAIT_FRAME_S / 5)

    def start(self, camera: CameraThread) -> None:
        self._camera = camera
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(_CLOSE_S)

    def follow_settings(self, info: CameraInfo) -> None:
        """Drops a calibration that the camera's new settings have outdated, and finds one that fits them."""
        geometry = FrameGeometry.of(info)
        with self._lock:
            old, self._info = self.status, info
            if old.geometry and old.geometry.key == geometry.key:
                return
            self.status = loading = _loading(geometry, old.probe_id)
        # A real camera's first is only read from a file, which is too quick to be worth a frame without it.
        if not self._in_background or (old.geometry is None and self._make_afresh is None):
            self._load(loading)
        self._wake.set()

    def use(self, bundle: Bundle, geometry: FrameGeometry, origin: Origin) -> None:
        """Keeps a calibration in the library and puts it to use, unless the settings changed meanwhile."""
        status = self.status
        if status.is_mapped and status.bundle and status.bundle.fingerprint == bundle.fingerprint:
            return
        probe = self.library.add(bundle, geometry, origin)
        with self._lock:
            if self._info is None or FrameGeometry.of(self._info).key == geometry.key:
                self.status = _ready(geometry, probe, probe.current, bundle)
        self._wake.set()

    def follow_library(self) -> None:
        """Takes up a probe's new name, its earlier calibration or its removal. It blocks."""
        while (old := self.status).geometry and old.bundle:
            probe = self.library.get(old.probe_id)
            if probe and old.record and probe.ranked(old.geometry)[0].fingerprint == old.record.fingerprint:
                new = replace(old, name=probe.name)
            else:
                new = next(self._candidates(old.geometry, self._led_by(old.probe_id)), None) or self._none(
                    old.geometry
                )
            if self._replace(old, new):
                return

    def _run(self) -> None:
        looked_at: Frame | None = None
        while not self._stopping.is_set():
            self._wake.clear()
            assert self._camera
            status, frame, began_s = self.status, self._camera.newest(), time.perf_counter()
            pause_s = _AWAIT_FRAME_S
            if status.state is ProbeState.LOADING:
                if self._in_background:
                    self._load(status)
            elif frame and frame is not looked_at and frame.generation >= self._camera.generation:
                looked_at, self._look_began_s, cpu_s = frame, began_s, time.thread_time()
                self._look_safely(status, frame)
                self._look_began_s = math.inf
                if self._misses != 1:
                    self._judged_s = frame.time_s
                # A search that ended well, or that is yet to be confirmed, will not be repeated for long.
                is_passing = self._misses == 1 or self.status.state is ProbeState.SEEN
                rest_s = 0 if is_passing else _REST * (time.thread_time() - cpu_s)
                pause_s = min(max(rest_s, _LOOK_EVERY_S), _LONGEST_REST_S)
            elif frame and self._info and began_s - frame.arrived_s > silence_limit_s(self._info):
                self._replace(status, _unseen(status))
            self._wake.wait(pause_s)

    def _load(self, loading: ProbeStatus) -> None:
        geometry, info = loading.geometry, self._info
        assert geometry
        assert info
        try:
            self.library.reload()
            found = next(self._candidates(geometry, self._led_by(loading.probe_id)), None)
            if found is None and self._make_afresh and self.status is loading:
                bundle = self._make_afresh(info)
                probe = self.library.add(bundle, FrameGeometry.of(info))
                found = _ready(geometry, probe, probe.current, bundle)
            found = found or self._none(geometry)
        except Exception as error:
            found = ProbeStatus(note=explain(error), geometry=geometry)
        with self._lock:
            if self.status is loading:
                self.status = found
        # A loose calibration did not record mirroring, so for a mirrored camera the frames must confirm it.
        if found.record and found.record.geometry is None and geometry == geometry.plain:
            self._note_use(found)

    def _none(self, geometry: FrameGeometry) -> ProbeStatus:
        """Returns the status with no calibration, and why the last one does not serve."""
        causes = list(self.library.problems)
        for probe in self.library.all[:1]:
            try:
                list(self._fitted(probe, probe.ranked(geometry)[0], geometry, None))
            except CalibrationError as error:
                causes.append(str(error))
        return ProbeStatus(note=causes[0] if causes else _NO_CALIBRATION, geometry=geometry)

    def _led_by(self, probe_id: str | None) -> list[Probe]:
        return sorted(self.library.all, key=lambda probe: probe.id != probe_id)

    def _candidates(
        self, geometry: FrameGeometry, probes: Iterable[Probe], shape: tuple[int, int] | None = None
    ) -> Iterator[ProbeStatus]:
        """Yields each probe's best calibration that fits the geometry, and frames of `shape`."""
        for probe in probes:
            for record in probe.ranked(geometry):
                bundles = []
                with suppress(CalibrationError):
                    bundles = list(self._fitted(probe, record, geometry, shape))
                yield from (_ready(geometry, probe, record, bundle) for bundle in bundles)
                if bundles:
                    break

    def _fitted(
        self, probe: Probe, record: CalibrationRecord, geometry: FrameGeometry, shape: tuple[int, int] | None
    ) -> Iterator[Bundle]:
        """Yields a calibration as it is, or each way of mapping it. Raises CalibrationError if all fail."""
        if record.is_for(geometry):
            yield self.library.bundle(probe, record)
            return
        matrices = record.geometry.maps_to(geometry) if record.geometry else []
        shape, refusals = shape or (geometry.region.height, geometry.region.width), []
        for matrix in matrices:
            bundle = self.library.bundle(probe, record)
            try:
                yield map_bundle(bundle, matrix, shape, geometry.white_level, geometry.channels)
            except CalibrationError as error:
                refusals.append(error)
        if refusals and len(refusals) == len(matrices):
            raise refusals[0]

    def _look_safely(self, status: ProbeStatus, frame: Frame) -> None:
        try:
            found = self._look(status, frame)
        except Exception as error:
            explain(error)
            found = _unseen(status)
        is_new = found.bundle is not status.bundle
        is_loose = found.record is not None and found.record.geometry is None
        if self._replace(status, found) and found.state is ProbeState.SEEN and (is_new or is_loose):
            _log.info("Recognised a probe of the library")
            self._note_use(found)

    def _look(self, status: ProbeStatus, frame: Frame) -> ProbeStatus:
        if status.bundle:
            if self._sampler is None or self._sampler.bundle is not status.bundle:
                self._sampler = CoreSampler(status.bundle, frame.stated_white_level)
            with suppress(FrameMismatchError):
                located = self._sampler.locate(frame.image, lend=True)
                self._misses = 0
                return _seen(status, located.pose) if located.cores_seen else _unseen(status)
        if status.geometry is None or not self.library.all or find_pitch(frame.image) is None:
            self._misses = 0
            return _unseen(status)
        return self._search(status, status.geometry, frame)

    def _search(self, status: ProbeStatus, geometry: FrameGeometry, frame: Frame) -> ProbeStatus:
        """Looks through the library for the cores of a frame that the calibration in use does not fit."""
        self.library.reload()
        shape = frame.image.shape[0], frame.image.shape[1]
        # The sampler has just searched for the probe in use, so that one is the least likely.
        probes = sorted(self.library.all, key=lambda probe: probe.id == status.probe_id)
        candidates = self._candidates(geometry, probes, shape)
        sized = (each for each in candidates if each.bundle and each.bundle.shape == shape)
        while batch := list(islice(sized, _PROBES_AT_ONCE)):
            if self._stopping.is_set() or self.status is not status:
                return status
            bundles = [each.bundle for each in batch if each.bundle]
            if picked := pick_bundle(bundles, frame.image):
                (index, pose), self._misses = picked, 0
                if status.bundle and status.bundle.fingerprint == bundles[index].fingerprint:
                    return _unseen(status)
                return _seen(replace(batch[index], was_recognised=True), pose)
        clipped_from = Levels.of(frame.image, frame.white_level).clipped_from
        is_clipped = np.mean(frame.image[::3, ::3] >= clipped_from) > _MOST_CLIPPED
        self._misses = 0 if is_clipped else self._misses + 1
        if self._misses < _MISSES_FOR_UNKNOWN:
            return _unseen(status)
        if self._is_replay:
            return replace(status, state=ProbeState.UNKNOWN, note=_UNFIT)
        if status.state is ProbeState.UNCALIBRATED:
            return status
        return ProbeStatus(ProbeState.UNKNOWN, _UNKNOWN, geometry)

    def _replace(self, old: ProbeStatus, new: ProbeStatus) -> bool:
        """Returns False, and changes nothing, if another thread has replaced `old` meanwhile."""
        with self._lock:
            if self.status is not old:
                return False
            self.status = new
        if self._camera and new.bundle is not old.bundle:
            self._camera.mark_change()
        return True

    def _note_use(self, status: ProbeStatus) -> None:
        if status.probe_id and (record := status.record):
            record = replace(record, geometry=record.geometry or status.geometry)
            self.library.note_use(status.probe_id, record)
            self._replace(status, replace(status, record=record))


def _loading(geometry: FrameGeometry, last_probe_id: str | None) -> ProbeStatus:
    return ProbeStatus(ProbeState.LOADING, "The calibration is loading.", geometry, probe_id=last_probe_id)


def _ready(geometry: FrameGeometry, probe: Probe, record: CalibrationRecord, bundle: Bundle) -> ProbeStatus:
    return ProbeStatus(ProbeState.UNSEEN, "", geometry, bundle, probe.id, probe.name, record)


def _seen(status: ProbeStatus, pose: BundlePose) -> ProbeStatus:
    return replace(status, state=ProbeState.SEEN, note="", pose=pose)


def _unseen(status: ProbeStatus) -> ProbeStatus:
    return replace(status, state=ProbeState.UNSEEN) if status.state is ProbeState.SEEN else status
