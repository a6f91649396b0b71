"""A rig's library of probes, each with a name and the history of its calibrations."""

import json
import re
import shutil
import threading
import unicodedata
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, TypeAdapter

from uncomb.app.storage.documents import read_json
from uncomb.app.workflows.rig.geometry import FrameGeometry, cores_coincide
from uncomb.app.workflows.rig.rig_file import RigFileError
from uncomb.models.atomic import atomic_path
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.recognition import match_bundles
from uncomb.models.errors import CalibrationError, UncombError

FORMAT_VERSION = 1
MAX_NAME = 60
Origin = Literal["flat", "scene"]
_Fingerprint = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
_CACHED_BUNDLES = 8
_LOOSE_CALIBRATION = re.compile(r"calibration-([0-9a-f]{16})\.npz")
"""Before there was a library, a rig kept one calibration for each geometry's key, under such a name."""


@dataclass(frozen=True)
class CalibrationRecord:
    fingerprint: _Fingerprint
    time: AwareDatetime
    origin: Origin
    cores: int
    dead_cores: int
    geometry: FrameGeometry | None
    """None for a loose calibration, until the camera is found at its `loose_key`."""
    loose_key: _Fingerprint | None = None

    @property
    def summary(self) -> str:
        source = "from a flat" if self.origin == "flat" else "self-calibrated"
        return f"{self.time.astimezone():%Y-%m-%d %H:%M}, {source}, {self.cores:,} cores"

    def is_for(self, geometry: FrameGeometry) -> bool:
        return self.geometry.key == geometry.key if self.geometry else self.loose_key == geometry.plain.key


@dataclass(frozen=True)
class Probe:
    id: _Fingerprint
    """The name of its folder, which is its first calibration's fingerprint."""
    name: str
    last_used: AwareDatetime
    calibrations: Annotated[tuple[CalibrationRecord, ...], Field(min_length=1)]
    """Its history, oldest first."""
    preferred: tuple[_Fingerprint, ...] = field(default=())
    """Fingerprints, newest choice first. Going back to an earlier calibration leaves only that one."""

    @property
    def current(self) -> CalibrationRecord:
        return self.ranked()[0]

    def ranked(self, geometry: FrameGeometry | None = None) -> list[CalibrationRecord]:
        """Returns its calibrations, best first. Of those preferred, one taken at `geometry` leads."""

        newest_first = self.calibrations[::-1]

        def rank(record: CalibrationRecord) -> tuple[bool, int]:
            if record.fingerprint not in self.preferred:
                return True, len(self.preferred)
            return not (geometry and record.is_for(geometry)), self.preferred.index(record.fingerprint)

        return sorted(newest_first, key=rank)


_PROBE = TypeAdapter(Probe)


class ProbeLibrary:
    """The probes kept in a rig's folder or, with no folder, in memory. Any thread may use it.

    `all` and `problems` are snapshots that never wait. Every method may read or write files.
    """

    def __init__(self, rig_folder: Path | None = None) -> None:
        self.all: tuple[Probe, ...] = ()
        """The probes, most recently used first."""
        self.problems: tuple[str, ...] = ()
        """A sentence for each file that cannot be read."""
        self.rig_folder = rig_folder
        self._lock = threading.RLock()
        self._cache: OrderedDict[str, Bundle] = OrderedDict()
        # All that has no folder to go to, or a read-only one.
        self._unsaved_probes: dict[str, Probe] = {}
        self._unsaved_bundles: dict[str, Bundle] = {}

    def reload(self) -> "ProbeLibrary":
        """Reads the folder again, and takes in any loose calibrations. Returns the library."""
        with self._lock:
            self._read()
            self._adopt_loose_calibrations()
        return self

    def get(self, probe_id: str | None) -> Probe | None:
        return next((probe for probe in self.all if probe.id == probe_id), None)

    def named(self, name: str) -> Probe:
        """Returns the probe of this name, in any case. Raises UncombError, listing the names, if none is."""
        for probe in self.all:
            if _comparable(probe.name) == _comparable(name):
                return probe
        names = ", ".join(probe.name for probe in self.all)
        remedy = f"use one of {names}" if names else "calibrate one in the window first"
        raise UncombError(f"This rig has no probe named {name!r:.80}: {remedy}.")

    def bundle(self, probe: Probe, record: CalibrationRecord) -> Bundle:
        """Returns a calibration as it was taken. Raises CalibrationError if its file is damaged."""
        with self._lock:
            key = record.fingerprint
            bundle = self._unsaved_bundles.get(key) or self._cache.pop(key, None)
            return self._remember(bundle or Bundle.load(self._folder(probe) / f"{key}.npz"))

    def add(self, bundle: Bundle, geometry: FrameGeometry, origin: Origin = "flat") -> Probe:
        """Keeps a calibration as the current one of the probe with its cores, or else of a new probe."""
        with self._lock:
            self.reload()
            probe = self._with_calibration(bundle, _describe(bundle, _now(), origin, geometry))
            probe = replace(probe, last_used=_now())
            self._write(probe, bundle)
            return probe

    def rename(self, probe_id: str, name: str) -> Probe:
        """Raises UncombError for a name that is empty, too long or another probe's."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        if not 0 < len(name) <= MAX_NAME or not name.isprintable():
            raise UncombError(f"A probe's name is 1 to {MAX_NAME} printable characters: give another.")

        def renamed(probe: Probe) -> Probe:
            if any(
                other.id != probe.id and _comparable(other.name) == _comparable(name) for other in self.all
            ):
                raise UncombError(f"Another probe is named {name}: give another name.")
            return replace(probe, name=name)

        return self._change(probe_id, renamed)

    def go_back(self, probe_id: str, fingerprint: str) -> Probe:
        """Makes one of a probe's calibrations its current one. The later ones stay in its history."""

        def chosen(probe: Probe) -> Probe:
            self.bundle(probe, next(each for each in probe.calibrations if each.fingerprint == fingerprint))
            return replace(probe, preferred=(fingerprint,))

        return self._change(probe_id, chosen)

    def note_use(self, probe_id: str, record: CalibrationRecord) -> None:
        """Notes that a probe is in use, and the geometry that a loose calibration turned out to have."""

        def used(probe: Probe) -> Probe:
            history = (record if old.fingerprint == record.fingerprint else old for old in probe.calibrations)
            return replace(probe, last_used=_now(), calibrations=tuple(history))

        # A rig in a read-only folder still works, and so does a probe that was removed meanwhile.
        with suppress(OSError, UncombError):
            self._change(probe_id, used)

    def remove(self, probe_id: str) -> None:
        """Deletes a probe and all its calibrations. Datasets and clips keep their own copies."""
        with self._lock:
            probe = self._present(probe_id)
            if self.rig_folder:
                for key in filter(None, (record.loose_key for record in probe.calibrations)):
                    (self.rig_folder / f"calibration-{key}.npz").unlink(missing_ok=True)
                if self._folder(probe).is_dir():
                    (self._folder(probe) / "probe.json").unlink(missing_ok=True)
                    shutil.rmtree(self._folder(probe))
            self._unsaved_probes.pop(probe.id, None)
            for record in probe.calibrations:
                self._unsaved_bundles.pop(record.fingerprint, None)
            self._read()

    def _change(self, probe_id: str, change: Callable[[Probe], Probe]) -> Probe:
        with self._lock:
            probe = change(self._present(probe_id))
            self._write(probe)
            return probe

    def _present(self, probe_id: str) -> Probe:
        # Read afresh, since a command may have changed it while the window is open.
        self._read()
        if probe := self.get(probe_id):
            return probe
        raise UncombError("That probe is no longer in the rig's library: choose another.")

    def _with_calibration(self, bundle: Bundle, record: CalibrationRecord) -> Probe:
        """Returns the probe that has these cores, or a new one, with the calibration as its current one."""
        probe, key = self._owner_of(bundle, record.geometry), record.fingerprint
        if probe is None:
            taken = {_comparable(other.name) for other in self.all}
            name = next(f"Probe {n}" for n in count(len(self.all) + 1) if f"probe {n}" not in taken)
            return Probe(key, name, record.time, (record,), (key,))
        history = probe.calibrations
        if all(old.fingerprint != key for old in history):
            history += (record,)
        elif record.loose_key:
            history = tuple(
                replace(old, loose_key=record.loose_key) if old.fingerprint == key else old for old in history
            )
        preferred = (key, *(other for other in probe.preferred if other != key))
        return replace(probe, calibrations=history, preferred=preferred)

    def _owner_of(self, bundle: Bundle, geometry: FrameGeometry | None) -> Probe | None:
        for probe in self.all:
            if any(record.fingerprint == bundle.fingerprint for record in probe.calibrations):
                return probe
        for probe in self.all:
            for record in dict.fromkeys((probe.current, probe.calibrations[0])):
                with suppress(CalibrationError):
                    if _is_same_probe(self.bundle(probe, record), record.geometry, bundle, geometry):
                        return probe
        return None

    def _adopt_loose_calibrations(self) -> None:
        """Copies them into the library, oldest first, and leaves them where an earlier release looks."""
        known = {record.loose_key for probe in self.all for record in probe.calibrations}
        paths = self.rig_folder.glob("calibration-*.npz") if self.rig_folder else ()
        for path in sorted(paths, key=lambda each: each.stat().st_mtime):
            if not (name := _LOOSE_CALIBRATION.fullmatch(path.name)) or name[1] in known:
                continue
            problems = self.problems
            try:
                bundle = Bundle.load(path)
            except CalibrationError as error:
                self.problems = (*problems, str(error))
                continue
            time = datetime.fromtimestamp(path.stat().st_mtime).astimezone()
            probe = self._with_calibration(
                bundle, replace(_describe(bundle, time, "flat"), loose_key=name[1])
            )
            try:
                self._write(probe, bundle)
            except OSError:
                self._keep_in_memory(probe, bundle)
            self.problems = problems

    def _read(self) -> None:
        probes, problems = {}, []
        for path in self.rig_folder.glob("probes/[!.]*/probe.json") if self.rig_folder else ():
            try:
                probe = read_json(
                    path, FORMAT_VERSION, lambda stored: _PROBE.validate_python(stored["probe"]), RigFileError
                )
            except RigFileError as error:
                problems.append(str(error))
            else:
                # A file manager's copy of a folder has another name, and is no second probe.
                if probe.id == path.parent.name:
                    probes[probe.id] = probe
        ordered = sorted((probes | self._unsaved_probes).values(), key=lambda probe: probe.last_used)
        self.all, self.problems = tuple(reversed(ordered)), tuple(problems)

    def _write(self, probe: Probe, bundle: Bundle | None = None) -> None:
        if self.rig_folder is None:
            self._keep_in_memory(probe, bundle)
            return
        folder = self._folder(probe)
        waiting = [self._unsaved_bundles.get(record.fingerprint) for record in probe.calibrations]
        # Calibrations first, so that the record never names a file that is not there.
        for each in filter(None, (bundle, *waiting)):
            each.save(folder / f"{each.fingerprint}.npz")
            self._remember(each)
        stored = {"version": FORMAT_VERSION, "probe": _PROBE.dump_python(probe, mode="json")}
        with atomic_path(folder / "probe.json") as partial:
            partial.write_text(json.dumps(stored, indent=1), "utf-8")
        self._unsaved_probes.pop(probe.id, None)
        self._read()

    def _keep_in_memory(self, probe: Probe, bundle: Bundle | None) -> None:
        self._unsaved_probes[probe.id] = probe
        if bundle:
            self._unsaved_bundles[bundle.fingerprint] = bundle
        self._read()

    def _remember(self, bundle: Bundle) -> Bundle:
        self._cache[bundle.fingerprint] = bundle
        if len(self._cache) > _CACHED_BUNDLES:
            self._cache.popitem(last=False)
        return bundle

    def _folder(self, probe: Probe) -> Path:
        assert self.rig_folder
        return self.rig_folder / "probes" / probe.id


def _is_same_probe(
    old: Bundle, old_geometry: FrameGeometry | None, new: Bundle, geometry: FrameGeometry | None
) -> bool:
    """Most new flats find the probe where it was, which is much quicker to see than to search for."""
    matrices = old_geometry.maps_to(geometry) if old_geometry and geometry else []
    if any(cores_coincide(BundlePose(matrix).apply(old.centres), new.centres) for matrix in matrices):
        return True
    is_alike = old_geometry and geometry and old_geometry.mirrored == geometry.mirrored
    return match_bundles(old, new, mirrored=not is_alike) is not None


def _describe(
    bundle: Bundle, time: datetime, origin: Origin, geometry: FrameGeometry | None = None
) -> CalibrationRecord:
    return CalibrationRecord(bundle.fingerprint, time, origin, bundle.cores, bundle.dead_cores, geometry)


def _comparable(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _now() -> datetime:
    return datetime.now().astimezone()
