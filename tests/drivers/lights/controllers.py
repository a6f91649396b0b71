"""Stand-ins for each controller at its wire protocol. They check our logic, not the vendors' firmware."""

import re


class Controller:
    """Starts lit, as if another program had left it so. `answer` returns a reply, or None."""

    ending = "\n"
    reply_ending = "\r\n"

    def __init__(self):
        self.on, self.percent = True, 90.0
        self.silent = False
        self.heard = []
        self.brightest = 0.0

    def receive(self, line):
        self.heard.append(line)
        reply = self.answer(line)
        if self.on:
            self.brightest = max(self.brightest, self.percent)
        return None if self.silent else reply


class Stranger(Controller):
    """Some other instrument, on a port chosen by mistake."""

    def answer(self, line):
        return "PUMP READY"


class Dc2200Controller(Controller):
    def __init__(self):
        super().__init__()
        self.errors = ['-113,"Left by another program"']
        self.mode, self.socket = "CC", "1"
        self.fitted = {"2"}

    def answer(self, line):
        match line.split():
            case ["*IDN?"]:
                return "Thorlabs,DC2200,M00123456,1.0.1"
            case ["SYST:ERR?"]:
                return self.errors.pop(0) if self.errors else '+0,"No error"'
            case ["OUTPUT1:STATE?"]:
                return str(int(self.on))
            case ["SOURCE:CBRIGHTNESS:BRIGHTNESS:AMPLITUDE?"]:
                return f"{self.percent:.6E}"
            case ["*CLS"]:
                self.errors.clear()
            case ["OUTPUT1:STATE", ("ON" | "OFF") as state]:
                self.on = state == "ON"
            case ["OUTP:TERM", socket] if not self.on:
                self.socket = socket
            case ["SOURCE1:MODE", mode] if not self.on:
                self.mode = mode
            case ["SOURCE1:CBRIGHTNESS:BRIGHTNESS", percent] if (
                self.mode == "CB" and self.socket in self.fitted
            ):
                self.percent = float(percent)
            case _:
                self.errors.append('-113,"Undefined header"')
        return None


class Dc4100Controller(Controller):
    """The LED is on the third channel, which the wire calls 2."""

    ending = "\r\n"

    def __init__(self):
        super().__init__()
        self.mode, self.selection, self.error = "0", "1", 0
        self.status = 0x20  # Nothing is plugged into the first channel.
        self.others_on, self.other_levels = set(), dict.fromkeys("013", 70.0)

    def answer(self, line):
        match line.split():
            case ["n?"]:
                return "DC4104"
            case ["e?"]:
                error, self.error = self.error, 0
                return f"Error {error}: {'Not allowed' if error else 'No error'}"
            case ["r?"]:
                return str(self.status)
            case ["m?"]:
                return self.mode
            case ["o?", "2"]:
                return str(int(self.on))
            case ["bp?", "2"]:
                return f"{self.percent:.2f}"
            case ["o?", channel]:
                return str(int(channel in self.others_on))
            case ["bp?", channel]:
                return f"{self.other_levels[channel]:.2f}"
            case ["bp", channel, percent] if channel in self.other_levels:
                self.other_levels[channel] = float(percent)
            case ["o", channel, "1"] if channel in self.other_levels:
                self.others_on.add(channel)
            case ["m", mode] if not self.on:
                self.mode = mode
            case ["sm", selection]:
                self.selection = selection
            case ["o", channel, state] if channel == "2" or (channel, self.selection) == ("-1", "0"):
                self.on = state == "1"
                if (channel, state) == ("-1", "0"):
                    self.others_on.clear()
            case ["bp", "2", percent] if self.mode == "1":
                self.percent = float(percent)
            case _:
                self.error = 3
        return None


class CoolLedController(Controller):
    """The LED in use is B. One switch serves all the selected channels."""

    ending = "\r"

    def __init__(self):
        self.selected, self.levels = set("ABC"), dict.fromkeys("ABC", 70)
        self.greeting = "CoolLED\r\nHello, pleased to meet you\r\n"
        super().__init__()

    @property
    def percent(self):
        return self.levels["B"]

    @percent.setter
    def percent(self, percent):
        self.levels["B"] = round(percent)

    def answer(self, line):
        if line == "CSF":
            self.on = False
        elif match := re.fullmatch(r"CSS([ABC])([SX])([NF])(\d{3})", line):
            (self.selected.add if match[2] == "S" else self.selected.discard)(match[1])
            self.on, self.levels[match[1]] = match[3] == "N", int(match[4])
        elif line != "CSS?":
            return None
        greeting, self.greeting = self.greeting, ""
        states = {each: "S" + "FN"[self.on] if each in self.selected else "XF" for each in "ABC"}
        return greeting + "CSS" + "".join(f"{each}{states[each]}{self.levels[each]:03}" for each in "ABC")


class MightexController(Controller):
    """A 500 mA LED on channel 2."""

    ending = "\n\r"
    reply_ending = "\n\r"

    def __init__(self, family="SA", fields_before=2, counts_per_ma=1):
        super().__init__()
        self.family, self.fields_before, self.rating = family, fields_before, 500 * counts_per_ma
        self.limit, self.echo = 1000, True

    def answer(self, line):
        return (f"{line}\n\r" if self.echo else "") + self._reply(line)

    def _reply(self, line):
        match line.split():
            case ["DEVICEINFO"]:
                return (
                    f"Mightex LED Driver:3.1.8 Device Module No.:SLC-{self.family}04-U/S Device Serial No.:1"
                )
            case ["?MODE", "2"]:
                return f"#{int(self.on)}"
            case ["?CURRENT", "2"]:
                return f"#{'-7 ' * self.fields_before}{self.limit} {self.percent / 100 * self.rating:.0f}"
            case ["ECHOOFF"]:
                self.echo = False
            case ["MODE", "2", mode]:
                self.on = mode == "1"
            case ["NORMAL", "2", limit, current] if int(current) <= int(limit) <= 2 * self.rating:
                self.limit = int(limit)
                if not self.on:
                    self.percent = 100 * int(current) / self.rating
            case ["CURRENT", "2", current] if self.on:
                self.percent = 100 * int(current) / self.rating
            case _:
                return "#?"
        return "##"


class HomeMadeController(Controller):
    """An 8-bit board that acknowledges each command."""

    def answer(self, line):
        match line.split():
            case ["WHO"]:
                return "LED box v2"
            case ["LED?"]:
                return f"LED1 {'on' if self.on else 'off'}"
            case ["PWM?"]:
                return f"PWM1 {self.percent * 2.55:.0f} counts"
            case ["LED", state]:
                self.on = state == "1"
            case ["PWM", level] if len(level) == 3:
                self.percent = int(level) / 2.55
            case _:
                return "ERR"
        return "OK"
