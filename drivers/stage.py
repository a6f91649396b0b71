"""What every stage driver offers. The app reaches a stage only through `stages.guard.StageGuard`."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol


class StageCoordinates(NamedTuple):
    """A place in the controller's own coordinates, in micrometres."""

    x_um: float
    y_um: float
    z_um: float | None = None
    """None in a reading if there is no Z axis, and in a target if Z is to stay where it is."""


@dataclass(frozen=True)
class StageReading:
    position: StageCoordinates
    moving: bool
    needs_homing: bool = False
    """Whether the controller has lost its origin, so that `position` means nothing."""


class Stage(Protocol):
    """One controller, used by one thread. Every call is bounded, and raises `DeviceError`."""

    @property
    def name(self) -> str:
        """The name that people see, such as "ASI stage on COM3"."""

    @property
    def resolution_um(self) -> float:
        """The smallest move of its coarsest axis. It is final once the stage is open."""

    def open(self) -> None:
        """Connects and checks the controller's answers, without moving anything. It may follow `close`."""

    def read(self) -> StageReading:
        """Asks the controller, and raises if it reports a fault."""

    def start_move(self, target: StageCoordinates) -> None:
        """Starts a move, and returns without waiting for its end."""

    def start_homing(self) -> None:
        """Starts the search for the origin. It is called only while a reading says that one is needed."""

    def stop(self) -> None:
        """Ends any move in a way that keeps the position known. It is safe at rest."""

    def close(self) -> None:
        """Frees the port. It never raises, and is safe when the stage is not open."""
