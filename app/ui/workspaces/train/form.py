"""The choices that make up a request."""

from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from uncomb.app.storage.home import home_folder
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.controls import Choice, label, pack, plain_tip
from uncomb.app.ui.widgets.files import MODELS, ask_file, ask_folder, ask_new_file
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.ui.workspaces.train.file_field import FileField
from uncomb.app.workflows.training.kind import Kind, Option, Request
from uncomb.app.workflows.training.kinds import find_kinds

_MOST_MINUTES = 14 * 24 * 60


class Form(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context, self._kinds = context, find_kinds()
        self.data: Path | None = None
        """None until a fit folder is chosen."""
        self.kinds = Segments({name: kind.title for name, kind in self._kinds.items()})
        self.method, self.preset = Choice(), Choice()
        self.minutes, self.seed = NumberField("min", 0, _MOST_MINUTES, decimals=1), NumberField("", 0, 10**6)
        self.minutes.box.setSpecialValueText("As the preset")
        self.choose, self.data_note = Button("", self._ask_data), label(role="hint", wrap=True)
        self._about, self._preset_note = label(role="hint", wrap=True), label(role="hint", wrap=True)
        self.save_as = FileField(
            "A new file…",
            partial(ask_new_file, self, "Model", MODELS, "model.safetensors"),
            str(home_folder() / "models"),
        )
        self.options = {
            option: self._control(option) for kind in self._kinds.values() for option in kind.options
        }

        data, self._settings = Section("Data"), Section("Network")
        for widget in (self.kinds, self.choose, self.data_note):
            data.add(widget)
        self._settings.add(self.method, "Method")
        self._settings.add(self._about)
        for option, control in self.options.items():
            self._settings.add(control, option.title if option.control == "file" else "")
        self._settings.add(self.preset, "Preset")
        self._settings.add(self._preset_note)
        self._settings.add(self.minutes, "Time")
        self._settings.add(self.seed, "Seed")
        self._settings.add(self.save_as, "Save as")
        pack(QVBoxLayout(self), data, self._settings)

        self.kinds.chosen.connect(self._show_kind)
        self.method.chosen.connect(self._show_method)
        self.preset.chosen.connect(self._show_method)
        self._show_kind()

    @property
    def kind(self) -> Kind:
        return self._kinds[self.kinds.value()]

    def take_request(self) -> Request | None:
        """Returns the request. A chosen file name serves once, so a second run never replaces the first."""
        if self.data is None:
            return None
        method, options = self.method.value(), {}
        for option in self.kind.options:
            control = self.options[option]
            value = control.isChecked() if isinstance(control, QCheckBox) else str(control.path or "")
            if value and option.applies_to(method):
                options[option.name] = value
        name = f"{method}-{datetime.now():%Y%m%d-%H%M%S}.safetensors"
        output = self.save_as.path or home_folder() / "models" / name
        self.save_as.set_path(None)
        minutes, seed = self.minutes.value() or None, int(self.seed.value())
        return Request(
            self.kind.name, self.data, method, output, self.preset.value(), minutes, seed, options=options
        )

    def look_again(self) -> None:
        """Takes up a newly collected dataset, and counts the regions afresh."""
        preferences = self._context.preferences
        collected = preferences.get("collect/dataset", "")
        if collected != preferences.get("train/collected", ""):
            preferences.set("train/collected", collected)
            preferences.set("train/bundle/data", collected)
        folder = preferences.get(f"train/{self.kind.name}/data", "")
        self._use_data(Path(folder) if folder else None)

    def _control(self, option: Option) -> QCheckBox | FileField:
        if option.control == "file":
            return FileField("Choose…", partial(ask_file, self, option.title, MODELS), option.help)
        box = QCheckBox(option.title)
        box.setToolTip(plain_tip(option.help))
        return box

    def _show_kind(self) -> None:
        self.method.set_choices({name: name for name in self.kind.methods})
        self.preset.set_choices({name: name for name in self.kind.presets})
        self.choose.setText(f"Choose {self.kind.data_title.lower()}…")
        self._show_method()
        self.look_again()

    def _show_method(self) -> None:
        self._about.setText(self.kind.methods[self.method.value()])
        self._preset_note.setText(self.kind.presets[self.preset.value()])
        for option, control in self.options.items():
            self._settings.show_row(
                control, option in self.kind.options and option.applies_to(self.method.value())
            )

    def _ask_data(self) -> None:
        ask_folder(self, self.kind.data_title, self._use_data)

    def _use_data(self, folder: Path | None) -> None:
        self.data, kind = None, self.kind
        self.data_note.tell("None chosen" if folder is None else f"Reading {folder.name}")
        if folder is None:
            return
        key, preferences = f"train/{kind.name}/data", self._context.preferences
        preferences.set(key, str(folder))

        def answer(fit: bool, text: str) -> None:
            if kind is self.kind and preferences.get(key, "") == str(folder):
                self.data = folder if fit else None
                self.data_note.tell(
                    f"{folder.name}\n{text}".strip() if fit else text, None if fit else Tone.WARNING
                )

        self._context.jobs.run(partial(kind.describe, folder), partial(answer, True), partial(answer, False))
