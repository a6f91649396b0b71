"""A camera's controls. Each shows what the device reads back, and only those that it has are shown."""

from dataclasses import fields
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QAbstractSpinBox, QSizePolicy, QWidget

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.controls import Choice, label, row
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.workflows.rig import CameraState, CameraThread
from uncomb.app.workflows.rig.status import ROLE_NAMES
from uncomb.drivers.camera import CameraInfo, CameraSettings, SensorRegion

NAMES_PX = 88
_TRIGGERS = {"free": "Free run", "software": "Software", "hardware": "Hardware"}


class CameraForm(Section):
    edited = Signal(str, object)
    """A field of CameraSettings, and its new value."""
    withdrawn = Signal(str)
    """A field of CameraSettings that is to go back to its default."""

    def __init__(self) -> None:
        super().__init__("", NAMES_PX)
        self.role = Segments(ROLE_NAMES)
        self.numbers = {
            "exposure_ms": NumberField("ms", 0.01, 1000, 2, slider=True, logarithmic=True),
            "gain": NumberField("", 0, 1, 1, slider=True),
            "frame_rate_hz": NumberField("Hz", 1, 1000, 1, slider=True, logarithmic=True),
            "bandwidth_mb_s": NumberField("MB/s", 1, 1000, slider=True),
        }
        self.choices = {name: Choice() for name in ("pixel_format", "binning", "trigger", "trigger_line")}
        self.region = [NumberField("px", 0, 1) for _ in SensorRegion._fields]
        self.whole = Button("Whole sensor", self._uncrop)
        self.fit = Button("Fit the region to the bundle")
        self.check = Button("Check the cameras…")
        self._region_buttons = row(self.fit, self.whole)
        self._region_rows = [row(*self.region[:2]), row(*self.region[2:])]
        self._message = label(role="muted", wrap=True)
        self._info: CameraInfo | None = None

        self.add(self.role)
        self.add(self._message)
        self._fields: dict[str, QWidget] = {
            "Exposure": self.numbers["exposure_ms"],
            "Gain": self.numbers["gain"],
            "Frame rate": self.numbers["frame_rate_hz"],
            "Format": self.choices["pixel_format"],
            "Binning": self.choices["binning"],
            "Corner x, y": self._region_rows[0],
            "Size": self._region_rows[1],
            "": self._region_buttons,
            "Trigger": self.choices["trigger"],
            "Trigger line": self.choices["trigger_line"],
            "Bandwidth": self.numbers["bandwidth_mb_s"],
        }
        for name, widget in self._fields.items():
            self.add(widget, name)
        self._asked = {field.name: label(wrap=True) for field in fields(CameraSettings)}
        self.resets = {name: Button("Reset", partial(self.withdrawn.emit, name)) for name in self._asked}
        self._asked_rows = {name: row(text, self.resets[name]) for name, text in self._asked.items()}
        for name, asked_row in self._asked_rows.items():
            self.resets[name].setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
            self.add(asked_row)
        self.add(self.check)
        for name, number in self.numbers.items():
            number.edited.connect(partial(self.edited.emit, name))
        for name, choice in self.choices.items():
            choice.chosen.connect(partial(self._choose, name))
        for name, number in zip(SensorRegion._fields, self.region, strict=True):
            number.setAccessibleName(f"Region {name}")
            number.box.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
            number.edited.connect(self._crop)

    def show_camera(self, camera: CameraThread | None, settled: bool) -> None:
        """Shows a camera's state. Until a change has `settled`, the fields keep what was asked."""
        status = camera.status() if camera else None
        failed = status is not None and status.state.is_fault
        info = status.info if status and not failed else None
        message = status.message if status else "This role has no camera."
        tone = Tone.FAULT if failed or (info and info.problems) else None
        self._message.tell(message or " ".join(info.notes if info else ()), tone)
        self.show_row(self._message, bool(self._message.text()))
        may_be_a_setting = status and status.state in (CameraState.FAILED, CameraState.SILENT)
        self._list_asked(camera.requested if camera and may_be_a_setting else CameraSettings())
        shown = self._available(info) if info else []
        for widget in self._fields.values():
            self.show_row(widget, widget in shown)
        self.show_row(self.check, info is not None and info.can_crop)
        self.whole.setEnabled(info is not None and info.settings.region != (0, 0, *info.sensor_size))
        if info and info is not self._info:
            self._offer(info)
        self._info = info
        if info and settled:
            self._read_back(info)

    def _list_asked(self, settings: CameraSettings) -> None:
        """Lists the requested settings for resetting, since a camera that refuses one gives no limits."""
        for field in fields(settings):
            value = getattr(settings, field.name)
            self._asked[field.name].setText(
                f"{field.name} = {list(value) if isinstance(value, tuple) else value}"
            )
            self.show_row(self._asked_rows[field.name], value != field.default)

    def _offer(self, info: CameraInfo) -> None:
        for name, number in self.numbers.items():
            if limits := info.limits.get(name):
                number.set_range(limits.low, limits.high)
                number.box.setSuffix(f" {limits.unit}".rstrip())
        for number, size, least in zip(self.region, 2 * info.sensor_size, (0, 0, 1, 1), strict=True):
            number.set_range(least, size)
        most_binning = int(info.limits["binning"].high) if "binning" in info.limits else 1
        self.choices["binning"].set_choices({str(n): f"{n} \u00d7 {n}" for n in range(1, most_binning + 1)})
        self.choices["pixel_format"].set_choices({name: name for name in info.pixel_formats})
        self.choices["trigger"].set_choices({name: _TRIGGERS[name] for name in info.triggers})
        self.choices["trigger_line"].set_choices({name: name for name in info.trigger_lines})

    def _read_back(self, info: CameraInfo) -> None:
        for name, number in self.numbers.items():
            value = getattr(info.settings, name)
            number.show_value(number.box.maximum() if value is None else value)
        for name, choice in self.choices.items():
            choice.show_value(str(getattr(info.settings, name)))
        for number, value in zip(self.region, info.settings.region or (), strict=False):
            number.show_value(value)

    def _choose(self, name: str, value: str) -> None:
        self.edited.emit(name, int(value) if name == "binning" else value)

    def _crop(self) -> None:
        self.edited.emit("region", SensorRegion(*(round(number.value()) for number in self.region)))

    def _uncrop(self) -> None:
        if self._info:
            self.edited.emit("region", SensorRegion(0, 0, *self._info.sensor_size))

    def _available(self, info: CameraInfo) -> list[QWidget]:
        wired = info.settings.trigger == "hardware"
        numbers = info.limits.keys() - ({"frame_rate_hz"} if wired else set())
        shown: list[QWidget] = [number for name, number in self.numbers.items() if name in numbers]
        shown += [self.choices["pixel_format"], self.choices["trigger"]]
        shown += [self.choices["binning"]] if "binning" in info.limits else []
        # Also while it is not in use, since a camera refuses a hardware trigger on a line that it lacks.
        shown += [self.choices["trigger_line"]] if "hardware" in info.triggers else []
        if info.can_crop:
            shown += [*self._region_rows, self._region_buttons]
        return shown
