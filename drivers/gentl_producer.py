"""GenTL producers: finding them, and sharing each among its cameras."""

import os
import threading
import time
from pathlib import Path
from typing import Any

from uncomb.drivers.ascii_path import ascii_path
from uncomb.drivers.camera import FoundCamera
from uncomb.drivers.errors import DriverUnavailableError
from uncomb.drivers.genicam.link import brief, load_library, not_found, tear_down

SEARCH_PATH = "GENICAM_GENTL64_PATH"
EMULATED_PRODUCER = "viky.cti"
# The binding holds the GIL while a producer searches, so searches are short and seldom.
_SEARCH_MS = 200
_SEARCH_REST = 10
"""The pause between searches, as a multiple of the time that the last one took."""

lock = threading.RLock()
_producers: dict[Path, "Producer"] = {}


def harvesters() -> Any:
    return load_library("harvesters.core", "harvesters")


def installed_producers() -> list[Path]:
    folders = [Path(folder) for folder in os.environ.get(SEARCH_PATH, "").split(os.pathsep) if folder]
    return list(dict.fromkeys(file for folder in folders for file in sorted(folder.glob("*.cti"))))


def emulated_producer() -> Path | None:
    """Returns the simulator in the genicam wheel, with serials 0, 1 and 2. The macOS wheel has none."""
    return next(Path(str(load_library("genicam", "genicam").__file__)).parent.glob(EMULATED_PRODUCER), None)


def producer_at(path: Path) -> "Producer":
    """Returns the one Producer for a file, which a process can load only once. Hold `lock` while using it."""
    if not path.is_file():
        # A bare name, such as "vendor.cti", may be one of the installed ones.
        named = [
            file for file in (*installed_producers(), emulated_producer()) if file and file.name == path.name
        ]
        if not named:
            raise DriverUnavailableError(
                f"There is no producer at {path}, nor one of that name on {SEARCH_PATH}: "
                "set producer to the path of a .cti file."
            )
        path = named[0]
    path = path.resolve()
    return _producers.setdefault(path, Producer(path))


class Producer:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._harvester: Any = None
        self._next_search_s = 0.0
        self._outdated = False

    def cameras(self) -> list[FoundCamera]:
        """Searches afresh."""
        self._search()
        return [
            FoundCamera("gentl", serial, _model(info), str(self.path))
            for serial, info in self._known().items()
        ]

    def acquire(self, serial: str) -> tuple[Any, str]:
        """Returns the camera's ImageAcquirer, and its model."""
        if (self._outdated or serial not in self._known()) and time.perf_counter() >= self._next_search_s:
            self._search()
        if (info := self._known().get(serial)) is None:
            raise not_found(serial, self.path.name, self._known())
        core = harvesters()
        options = core.ParameterSet({core.ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False})
        try:
            return self._harvester.create(info, config=options), _model(info)
        except Exception:
            # A camera that was plugged in again may have a new entry.
            self._outdated = True
            raise

    def release(self, acquirer: Any) -> None:
        device = acquirer.device.module
        streams = [stream.module for stream in acquirer.data_streams]
        # If `destroy` fails half way it leaves the device open, and the camera could never come back.
        tear_down(acquirer.stop, acquirer.destroy, *(stream.close for stream in streams), device.close)
        acquirer._finalizer.detach()
        self._harvester._ias.remove(acquirer)

    def _known(self) -> dict[str, Any]:
        infos = self._harvester.device_info_list if self._harvester else []
        return {info.property_dict["serial_number"] or info.property_dict["id_"]: info for info in infos}

    def _search(self) -> None:
        core = harvesters()
        started_s, self._outdated = time.perf_counter(), False
        try:
            if self._harvester and self._harvester._ias:
                self._search_beside_open_cameras(core)
            else:
                self._reload(core)
        finally:
            self._next_search_s = started_s + _SEARCH_REST * (time.perf_counter() - started_s)

    def _reload(self, core: Any) -> None:
        if self._harvester is None:
            harvester = core.Harvester()
            harvester.timeout_for_update = _SEARCH_MS
            try:
                harvester.add_file(ascii_path(self.path), check_validity=True)
            except OSError as error:
                raise self._unusable(brief(error)) from error
            self._harvester = harvester
        self._harvester.update()
        if not self._harvester._systems:
            self._harvester = None
            raise self._unusable("it does not start")

    def _search_beside_open_cameras(self, core: Any) -> None:
        """Asks the open interfaces for their cameras, since `Harvester.update` would close the open ones."""
        found = []
        for interface in self._harvester._ifaces:
            interface.update_device_info_list(_SEARCH_MS)
            found += [core.DeviceInfo(module=info, parent=interface) for info in interface.device_info_list]
        self._harvester.device_info_list[:] = found

    def _unusable(self, cause: str) -> DriverUnavailableError:
        return DriverUnavailableError(
            f"The producer {self.path.name} cannot be loaded ({cause}): install its 64-bit version again."
        )


def _model(info: Any) -> str:
    return str(info.property_dict["model"] or "GenTL camera")
