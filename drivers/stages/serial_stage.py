"""What the stages on a serial port have in common."""

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.serial_line import SerialLine
from uncomb.drivers.stages.settings import SerialStageSettings


class StageLine(SerialLine):
    """A serial line that also carries single-byte commands and replies of many lines."""

    def send_bytes(self, command: bytes) -> None:
        with self._connected():
            self._serial.write(command)

    def waiting_text(self) -> str:
        """Returns what has arrived, without waiting."""
        with self._connected():
            return self._serial.read(self._serial.in_waiting).decode("latin-1")

    def read_until(self, *starts: str) -> list[str]:
        """Returns the lines up to and including the first that begins with one of `starts`."""
        lines = []
        for line in self._lines():
            lines.append(line)
            if line.startswith(starts):
                return lines
        raise DeviceError(f"{self.name} does not answer: check its power, the driver, the port and the baud.")


class SerialStage:
    resolution_um = 0.1

    def __init__(self, title: str, settings: SerialStageSettings, ending: str) -> None:
        self._line = StageLine(title, settings.port, settings.baud, ending)
        self._axes = "XYZ" if settings.z_um else "XY"
        self.name = self._line.name

    def start_homing(self) -> None:
        raise DeviceError(f"{self.name} keeps its own origin: set it at the controller.")

    def close(self) -> None:
        self._line.close()
