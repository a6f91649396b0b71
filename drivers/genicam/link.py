"""The little that differs between vendors' libraries: reaching features, and fetching buffers."""

import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

from uncomb.drivers.errors import DeviceBusyError, DeviceError, DeviceMissingError, DriverUnavailableError

_EMULATORS = ("Emulation", "Viky", "TLSimu")
"""How the model names of pylon's emulator and of GenICam's simulated producers begin."""
_loading = threading.Lock()


def is_emulator(model: str) -> bool:
    return model.startswith(_EMULATORS)


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    step: float | None = None
    unit: str = ""


@dataclass(frozen=True)
class Buffer:
    """A view of the library's memory. None stands for what the library does not report."""

    data: memoryview
    width: int | None = None
    height: int | None = None
    padding_bytes: int = 0
    pixel_code: int | None = None
    block_id: int | None = None
    ticks: int | None = None


class Link(Protocol):
    """One open camera. Methods raise the library's own exceptions, which are listed in `errors`."""

    errors: tuple[type[Exception], ...]
    model: str

    def feature_types(self) -> dict[str, int]:
        """Returns the name of every feature, with its GenApi interface type."""

    def readable(self, name: str) -> bool:
        """Tells whether a feature can be read. One that the camera lacks cannot."""

    def writable(self, name: str) -> bool: ...

    def get(self, name: str) -> Any: ...

    def set(self, name: str, value: object) -> None: ...

    def span(self, name: str) -> Span: ...

    def options(self, name: str) -> tuple[str, ...]: ...

    def execute(self, name: str) -> None: ...

    def start(self, buffers: int) -> None: ...

    def trigger(self) -> None: ...

    def fetch(self, timeout_s: float) -> AbstractContextManager[Buffer | None]:
        """Gives the buffer back on every path. Raises IncompleteFrameError or DeviceMissingError."""

    def stop(self) -> None: ...

    def close(self) -> None:
        """Frees the device, and never raises."""


def load_library(module: str, package: str) -> ModuleType:
    try:
        with _loading:
            if loaded := sys.modules.get(module):
                return loaded
            # SWIG warns while it loads, and crashes if warnings are errors. harvesters changes the filters.
            with warnings.catch_warnings(action="ignore"):
                return importlib.import_module(module)
    except Exception as error:
        raise DriverUnavailableError(
            f"{package} cannot be loaded ({brief(error)}): run `pip install --force-reinstall {package}`."
        ) from error


def in_use(serial: str) -> DeviceBusyError:
    return DeviceBusyError(
        f"Camera {serial} is in use: close the program that has it, or wait if that crashed."
    )


def unplugged(serial: str) -> DeviceMissingError:
    return DeviceMissingError(f"Camera {serial} was unplugged: plug it in and it will resume.")


def not_found(serial: str, finder: str, seen: Iterable[str]) -> DeviceMissingError:
    others = ", ".join(seen) or "none"
    return DeviceMissingError(
        f"Camera {serial} is not connected ({finder} sees {others}): check its cable and serial."
    )


def brief(error: Exception) -> str:
    """Returns a library's message without the source file and line that GenICam appends."""
    return str(error).split(" : ")[0].strip().rstrip(".")[:200] or type(error).__name__


@contextmanager
def translated(errors: tuple[type[Exception], ...], doing: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise DeviceError(f"The camera failed to {doing} ({brief(error)}): {remedy}.") from error


def tear_down(*steps: Callable[[], object]) -> None:
    """Takes every step: after an unplugging any may raise, and the later ones still free the camera."""
    for step in steps:
        with suppress(Exception):
            step()
