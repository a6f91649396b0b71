"""Cables from a real driver to a stand-in controller."""

import pyvisa
from pyvisa_sim.component import NoResponse

from tests.drivers.serial_ports import VirtualCable

VISA_ADDRESS = "USB0::0x1313::0x80C8::M00123456::0::INSTR"
_VISA_DEVICES = f"""
spec: "1.0"
devices:
  led: {{eom: {{USB INSTR: {{q: "\\n", r: "\\n"}}}}}}
resources:
  {VISA_ADDRESS}: {{device: led}}
  USB0::0x0699::0x0401::SCOPE::0::INSTR: {{device: led}}
"""


class SerialCable(VirtualCable):
    def __init__(self, controller, folder):
        self.controller, self._unfinished = controller, ""
        super().__init__(folder, self._reply_to)
        self.settings = {"port": str(self.port)}

    def _reply_to(self, received):
        *lines, self._unfinished = (self._unfinished + received).split(self.controller.ending)
        replies = filter(None, map(self.controller.receive, lines))
        return "".join(reply + self.controller.reply_ending for reply in replies)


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
