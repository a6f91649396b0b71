"""Serial ports for stand-in controllers: a pseudo-terminal, or on Windows, which has none, a socket."""

import os
import select
import socket
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import serial
from serial.urlhandler import protocol_socket

_POLL_S = 0.005
_CHUNK = 4096


class VirtualCable:
    """A port under a fixed name, so that it can be pulled and put back.

    `respond` is called on a thread with the text that has arrived, often none, and returns the reply.
    """

    def __init__(self, folder, respond):
        self.port, self._respond = folder / "port", respond
        self.plug()

    def plug(self):
        self._plugged = True
        end = (_Listener if sys.platform == "win32" else _Terminal)(self.port)
        self._thread = threading.Thread(target=self._serve, args=[end], daemon=True)
        self._thread.start()

    def unplug(self):
        self._plugged = False
        self._thread.join()

    def _serve(self, end):
        with closing(end), suppress(OSError):
            while self._plugged:
                if reply := self._respond(end.read().decode("latin-1")):
                    end.write(reply.encode())


class _Terminal:
    def __init__(self, link):
        self._link = link
        self._master, self._slave = os.openpty()
        link.symlink_to(os.ttyname(self._slave))

    def read(self):
        return os.read(self._master, _CHUNK) if select.select([self._master], [], [], _POLL_S)[0] else b""

    def write(self, data):
        os.write(self._master, data)

    def close(self):
        self._link.unlink()
        os.close(self._master)
        os.close(self._slave)


class _Listener:
    """Serves one `SocketSerial` after another. The file at `path` tells them where."""

    def __init__(self, path):
        self._server, self._client = socket.create_server(("127.0.0.1", 0)), None
        path.write_text(f"socket://127.0.0.1:{self._server.getsockname()[1]}")

    def read(self):
        if not select.select([self._client or self._server], [], [], _POLL_S)[0]:
            return b""
        if not self._client:
            self._client = self._server.accept()[0]
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            return b""
        with suppress(ConnectionError):
            if received := self._client.recv(_CHUNK):
                return received
        self._client.close()
        self._client = None
        return b""

    def write(self, data):
        if self._client:
            with suppress(ConnectionError):
                self._client.sendall(data)

    def close(self):
        self._server.close()
        if self._client:
            self._client.close()


class SocketSerial(protocol_socket.Serial):
    """pyserial's port over a socket, counting its input and refusing a second user as a COM port does."""

    _in_use: set[str] = set()  # noqa: RUF012

    def from_url(self, name):
        return super().from_url(Path(name).read_text())

    def open(self):
        if self.port in self._in_use:
            raise serial.SerialException(f"could not open port: {PermissionError(13, 'Access is denied.')!r}")
        super().open()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._in_use.add(self.port)

    def close(self):
        if self.is_open:
            self._in_use.remove(self.port)
            self._socket.close()
            self.is_open = False

    @property
    def in_waiting(self):
        if not super().in_waiting:
            return 0
        if waiting := self._socket.recv(_CHUNK, socket.MSG_PEEK):
            return len(waiting)
        raise serial.SerialException("the port is gone")


# A program that a test starts imports this module to reach the test's cable.
if sys.platform == "win32":
    serial.Serial = SocketSerial
