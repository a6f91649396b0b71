"""Cables from a real driver to a stand-in controller."""

import os
import select
import threading
from contextlib import suppress

import pytest
import pyvisa
from pyvisa_sim.component import NoResponse

VISA_ADDRESS = "USB0::0x1313::0x80C8::M00123456::0::INSTR"
_VISA_DEVICES = f"""
spec: "1.0"
devices:
  led: {{eom: {{USB INSTR: {{q: "\\n", r: "\\n"}}}}}}
resources:
  {VISA_ADDRESS}: {{device: led}}
  USB0::0x0699::0x0401::SCOPE::0::INSTR: {{device: led}}
"""


class SerialCable:
    """A pseudo-terminal under a fixed name, so that it can be pulled and put back."""

    def __init__(self, controller, folder):
        if os.name != "posix":
            pytest.skip("needs a pseudo-terminal")
        self.controller, self._link = controller, folder / "port"
        self.settings = {"port": str(self._link)}
        self.plug()

    def plug(self):
        self._plugged = True
        master, slave = os.openpty()
        self._link.symlink_to(os.ttyname(slave))
        self._thread = threading.Thread(target=self._serve, args=(master, slave), daemon=True)
        self._thread.start()

    def unplug(self):
        self._plugged = False
        self._link.unlink(missing_ok=True)
        self._thread.join()

    def _serve(self, master, slave):
        controller, received = self.controller, ""
        with suppress(OSError):
            while self._plugged:
                if select.select([master], [], [], 0.01)[0]:
                    *lines, received = (received + os.read(master, 1000).decode()).split(controller.ending)
                    for reply in filter(None, map(controller.receive, lines)):
                        os.write(master, (reply + controller.reply_ending).encode())
        os.close(master)
        os.close(slave)


class VisaCable:
    """PyVISA on pyvisa-sim, whose fixed dialogues are replaced by the stand-in's."""

    def __init__(self, controller, folder):
        self.controller, self._plugged = controller, True
        devices = folder / "devices.yaml"
        devices.write_text(_VISA_DEVICES)
        self.settings = {"port": VISA_ADDRESS, "visa_library": f"{devices}@sim"}
        self._manager = pyvisa.ResourceManager(self.settings["visa_library"])
        self._manager.visalib.devices[VISA_ADDRESS]._match = self._match

    def plug(self):
        self._plugged = True

    def unplug(self):
        self._plugged = False

    def _match(self, query):
        if not self._plugged:
            raise pyvisa.VisaIOError(pyvisa.constants.StatusCode.error_connection_lost)
        reply = self.controller.receive(query.decode())
        return NoResponse if reply is None else reply.encode()
