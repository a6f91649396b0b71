"""Lines of ASCII over a serial port, with bounded waits, for the controllers that speak them."""

import errno
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from uncomb.drivers.errors import DeviceBusyError, DeviceError, DeviceMissingError, DriverUnavailableError

NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
REPLY_TIMEOUT_S = 1.0
_READ_SLICE_S = 0.05
_LONGEST_LINE = 1000


class SerialLine:
    """A port with 8 data bits, no parity and 1 stop bit.

    Replies may end in CR, LF or both, in either order.
    """

    def __init__(self, title: str, port: str, baud: int, ending: str) -> None:
        try:
            import serial
        except ImportError as error:
            raise DriverUnavailableError(
                f"{title} needs pyserial, which did not load: reinstall it."
            ) from error
        self.name = f"{title} on {port}"
        self._ending = ending
        self._serial = serial.Serial(None, baud, timeout=_READ_SLICE_S, write_timeout=1, exclusive=True)
        self._serial.port = port

    def open(self) -> None:
        try:
            self._serial.open()
        except (OSError, ValueError) as error:
            code = getattr(error, "errno", None)
            # On Windows pyserial keeps only the text of the error, and a port in use is "denied".
            if code in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in str(error):
                raise DeviceBusyError(f"{self.name} is in use: close the program that has it.") from error
            if code == errno.EACCES:
                raise DeviceError(
                    f"{self.name} may not be opened: add your user to the port's group, often dialout."
                ) from error
            raise DeviceMissingError(f"{self.name} was not found: check its cable and the port.") from error

    def close(self) -> None:
        with suppress(OSError):
            self._serial.close()

    def discard_input(self) -> None:
        """Drops greetings and late replies. It fails if the port is gone, which also makes it a probe."""
        with self._connected():
            self._serial.read(self._serial.in_waiting)

    def send(self, command: str) -> None:
        self.discard_input()
        with self._connected():
            self._serial.write((command + self._ending).encode("ascii"))

    def ask(self, command: str, pattern: str) -> re.Match[str]:
        """Sends a command and finds `pattern` in its reply, passing over echoes and other lines."""
        self.send(command)
        heard = ""
        for line in self._lines():
            if line != command.strip():
                if match := re.search(pattern, line):
                    return match
                heard = line
        if heard:
            raise DeviceError(
                f"{self.name} answered {command!r} with {heard[:60]!r}: check the driver and the port."
            )
        raise DeviceError(f"{self.name} does not answer: check its power, its cable and the port.")

    def _lines(self) -> Iterator[str]:
        deadline = time.perf_counter() + REPLY_TIMEOUT_S
        partial, late = "", False
        while not late:
            # One more read follows the deadline, in case it was this thread that ran late.
            late = time.perf_counter() > deadline
            with self._connected():
                received = self._serial.read(1)
                received += self._serial.read(self._serial.in_waiting)
            *lines, partial = re.split("[\r\n]", partial[-_LONGEST_LINE:] + received.decode("latin-1"))
            yield from filter(None, (line.strip()[:_LONGEST_LINE] for line in lines))

    @contextmanager
    def _connected(self) -> Iterator[None]:
        gone = DeviceMissingError(f"{self.name} is not connected: check its power and its cable.")
        if not self._serial.is_open:
            raise gone
        try:
            yield
        except OSError as error:
            raise gone from error


class SerialLight:
    """What every light on a serial port has in common."""

    def __init__(self, line: SerialLine) -> None:
        self._line = line
        self.name = line.name

    def close(self) -> None:
        self._line.close()
