"""The light's level, and a form for its controller made from that driver's settings model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QLineEdit

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import Choice, label, plain_tip
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.ui.workspaces.rig.camera_form import NAMES_PX
from uncomb.drivers.lights.discovery import LightPort
from uncomb.drivers.lights.registry import LIGHT_SETTINGS, LightSettings, with_channel
from uncomb.drivers.lights.settings import ManualSettings
from uncomb.drivers.lights.status import LightState, LightStatus


class LightForm(Section):
    submitted = Signal(object)
    """The [light] table, as typed."""

    def __init__(self) -> None:
        super().__init__("Light", NAMES_PX)
        self.level = NumberField("%", 0, 100, slider=True)
        self.driver = Choice({name: model.title for name, model in LIGHT_SETTINGS.items()})
        self.fields: dict[str, QLineEdit | QComboBox] = {}
        self.apply = Button("Connect", self._submit)
        self._message = label(role="muted", wrap=True)
        self._settings: LightSettings | None = None
        self._ports: Sequence[LightPort] = ()
        self._channel: str | None = None
        self.add(self.level, "Level")
        self.add(self._message)
        self.add(self.driver, "Controller")
        self.add(self.apply)
        self.driver.chosen.connect(self._build)

    def offer(self, settings: LightSettings, ports: Sequence[LightPort]) -> None:
        self._settings, self._ports = settings, ports
        self.driver.show_value(settings.driver)
        self._build(settings.driver)

    def show_light(self, status: LightStatus | None, settled: bool) -> None:
        ready = status is not None and status.state is LightState.READY and not status.manual
        self.show_row(self.level, ready)
        failed = status is not None and status.state is LightState.FAULT
        self._message.tell(
            status.message if status and not status.manual else "", Tone.FAULT if failed else None
        )
        self.show_row(self._message, bool(self._message.text()))
        if status and status.channels and status.channel != self._channel:
            self._show_channel(status.channel or "")
        if status and settled:
            self.level.set_range(0, status.max_percent)
            self.level.show_value(status.percent if status.on else 0)

    def _show_channel(self, channel: str) -> None:
        """Follows a switch that was made on another page, which Apply would otherwise undo."""
        self._channel = channel
        if self._settings:
            self.offer(with_channel(self._settings, channel), self._ports)

    def _build(self, driver: str) -> None:
        for field in self.fields.values():
            self.form.removeRow(field)
        self.form.takeRow(self.apply)
        current = dict(self._settings) if self._settings and self._settings.driver == driver else {}
        self.fields = {}
        # What must be filled in comes first, and the limits that every light has come last.
        specs = sorted(
            LIGHT_SETTINGS[driver].model_fields.items(),
            key=lambda item: (not item[1].is_required(), item[0] in ManualSettings.model_fields),
        )
        for name, spec in specs:
            if name != "driver":
                value = current.get(name, "" if spec.is_required() else spec.default)
                text = f"{value:.15g}" if isinstance(value, float) else str(value)
                self.fields[name] = self._port_field(driver, text) if name == "port" else _field(spec, text)
                self.fields[name].setToolTip(plain_tip(spec.description or ""))
                self.add(self.fields[name], spec.title or name)
        self.apply.setText("Apply" if current else "Connect")
        self.add(self.apply)
        for first, second in pairwise((self.driver, *self.fields.values(), self.apply)):
            self.setTabOrder(first, second)

    def _port_field(self, driver: str, text: str) -> QComboBox:
        field = Choice()
        field.setEditable(True)
        field.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        for port in self._ports:
            field.addItem(port.address)
        field.setEditText(text or next((port.address for port in self._ports if port.driver == driver), ""))
        return field

    def _submit(self) -> None:
        texts = {
            name: f.text() if isinstance(f, QLineEdit) else f.currentText() for name, f in self.fields.items()
        }
        self.submitted.emit({"driver": self.driver.value()} | {name: t for name, t in texts.items() if t})


def _field(spec: FieldInfo, text: str) -> QLineEdit | QComboBox:
    if get_origin(spec.annotation) is not Literal:
        return QLineEdit(text)
    choice = Choice({option: option for option in get_args(spec.annotation)})
    choice.show_value(text)
    return choice
