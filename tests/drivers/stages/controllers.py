"""Stand-ins for stage controllers, at the wire protocol."""

import math
import re
import time

from tests.drivers.serial_ports import VirtualCable


class Carriage:
    """Three axes that move in a straight line at a steady speed, in micrometres."""

    def __init__(self, place=(1000.0, 2000.0, 10.0)):
        self.speed_um_s, self.moves, self.jammed = 50_000, [], False
        self._start = self._target = place
        self._began_s = 0

    @property
    def place(self):
        share = self.speed_um_s * (time.perf_counter() - self._began_s)
        share /= math.dist(self._start, self._target) or 1e-9
        if share >= 1:
            return self._target
        return tuple(a + share * (b - a) for a, b in zip(self._start, self._target, strict=True))

    @property
    def moving(self):
        return self.place != self._target

    def go(self, **axes):
        self.moves.append(axes)
        if not self.jammed:
            self._start, self._began_s = self.place, time.perf_counter()
            self._target = tuple(axes.get(axis, now) for axis, now in zip("XYZ", self._start, strict=True))

    def halt(self):
        self._start = self._target = self.place


class Controller:
    realtime = ""

    def __init__(self):
        self.carriage = Carriage()

    def unprompted(self):
        return None


class Asi(Controller):
    """Its cards hold Z before X and Y, and it answers a query in that order."""

    ending, reply_ending = "\r", "\r\n"

    def receive(self, line):
        command, *words = line.upper().split()
        if command in ("/", "STATUS"):
            return "B" if self.carriage.moving else "N"
        if command in ("W", "WHERE"):
            places = dict(zip("XYZ", self.carriage.place, strict=True))
            return ":A " + " ".join(f"{10 * places[axis]:.1f}" for axis in "ZXY" if axis in words) + " "
        if command in ("M", "MOVE"):
            self.carriage.go(**{word[0]: float(word[2:]) / 10 for word in words})
            return ":A"
        if command in ("\\", "HALT"):
            reply = ":N-21" if self.carriage.moving else ":A"
            self.carriage.halt()
            return reply
        return ":N-1"


class Prior(Controller):
    """It counts in steps that are not micrometres, and says "R" when a move ends."""

    ending = reply_ending = "\r"
    units_um = (0.5, 0.5, 0.1)
    _owes_reply = False

    def receive(self, line):
        command, *words = re.split("[, ]", line.upper())
        if command == "COMP":
            return "0"
        if command == "RES":
            return str(self.units_um[2 if words == ["Z"] else 0])
        if command == "$":
            # A filter wheel is turning too.
            return str(16 + 3 * self.carriage.moving)
        if command == "P":
            return ",".join(
                str(round(a / b)) for a, b in zip(self.carriage.place, self.units_um, strict=True)
            )
        if command == "G":
            self.carriage.go(
                **{a: int(n) * um for a, n, um in zip("XYZ", words, self.units_um, strict=False)}
            )
        elif command == "I":
            self.carriage.halt()
        else:
            return "E,5"
        self._owes_reply = True
        return None

    def unprompted(self):
        if self._owes_reply and not self.carriage.moving:
            self._owes_reply = False
            return "R"
        return None


class Grbl(Controller):
    """It is left in inches and relative moves, with a work offset, as another program might leave it."""

    ending, reply_ending, realtime = "\n", "\r\n", "?\x85\x18"

    def __init__(self):
        super().__init__()
        self.stored = {10: 1, 13: 0, 22: 1, 100: 800, 101: 800, 102: 3200, 122: 10}
        self.alarm = self.homing = False

    def receive(self, line):
        if line == "\x18":
            self.alarm |= self.carriage.moving
            self.homing = False
            self.carriage.halt()
            return "\r\nGrbl 1.1h ['$' for help]"
        if self.homing:
            return None
        if line == "?":
            state = "Alarm" if self.alarm else "Jog" if self.carriage.moving else "Idle"
            unit, digits = (25_400, 4) if self.stored[13] else (1000, 3)
            return (
                f"<{state}|MPos:{','.join(f'{um / unit:.{digits}f}' for um in self.carriage.place)}|FS:0,0>"
            )
        if line == "\x85":
            return self.carriage.halt()
        if line == "$$":
            return "".join(f"${number}={value}\r\n" for number, value in self.stored.items()) + "ok"
        if line == "$H":
            self.homing = True
            return self.carriage.go(X=0, Y=0, Z=0)
        return self._jog(line[3:].split()) if line.startswith("$J=") else "error:3"

    def unprompted(self):
        if self.homing and not self.carriage.moving:
            self.homing = self.alarm = False
            return "ok"
        return None

    def _jog(self, words):
        if self.alarm:
            return "error:8"
        if not any(word[0] == "F" for word in words):
            return "error:22"
        unit, now = 1000 if "G21" in words else 25_400, dict(zip("XYZ", self.carriage.place, strict=True))
        origin = now if "G90" not in words else dict.fromkeys("XYZ", 0 if "G53" in words else 700)
        self.carriage.go(**{w[0]: origin[w[0]] + unit * float(w[1:]) for w in words if w[0] in "XYZ"})
        return "ok"


class Cable(VirtualCable):
    def __init__(self, controller, folder):
        self.controller, self._line = controller, ""
        super().__init__(folder, self._reply_to)

    def _reply_to(self, received):
        controller = self.controller
        replies = [controller.unprompted()]
        for character in received:
            if character in controller.realtime:
                replies.append(controller.receive(character))
            elif character == controller.ending:
                replies.append(controller.receive(self._line))
                self._line = ""
            else:
                self._line += character
        return "".join(reply + controller.reply_ending for reply in filter(None, replies))
