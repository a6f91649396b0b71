"""How the capture under review is shown: by which method, beside which other, and at what contrast."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSlider

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.ui.widgets.buttons import Button, Toggle
from uncomb.app.ui.widgets.controls import Choice, label
from uncomb.app.ui.widgets.files import MODELS, ask_file
from uncomb.app.ui.widgets.forms import Section
from uncomb.app.ui.widgets.rig_state import UNENHANCED
from uncomb.app.workflows.live.captions import RAW
from uncomb.app.workflows.live.pace import FUSED_FRAMES
from uncomb.app.workflows.plain_names import in_plain_words
from uncomb.app.workflows.review.player import AS_SEEN, Treatment
from uncomb.app.workflows.review.screen import ContrastSetting
from uncomb.models.restoration.registry import REGISTRY, UNENHANCED_METHOD, method_name

_ASK = "?"
_STEPS = 50
"""The positions of a slider each side of its middle."""


class ViewOptions(Section):
    """The View tab. The page places `unenhanced` and `best_still` where they are always in reach."""

    contrast_changed = Signal(object)

    def __init__(self) -> None:
        super().__init__("")
        self._method, self._clinical, self._is_video = AS_SEEN, False, False
        self.method, self.beside = Choice(), Choice()
        self.unenhanced, self.fusion = Toggle(UNENHANCED, "K"), Toggle("Fusion", "U")
        self.best_still = Toggle("Best still", "S")
        self.best_still.setToolTip("This frame's finest picture, from the frames before and after it")
        self.brightness, self.contrast = _slider(), _slider()
        self._automatic = Button("Automatic contrast", self._centre_sliders, "quiet")
        self.details = label(role="muted", wrap=True)
        self.add(self.method, "Method")
        self.add(self.fusion)
        self.add(self.beside, "Beside it")
        self.add(self.brightness, "Brightness")
        self.add(self.contrast, "Contrast")
        self.add(self._automatic)
        self.add(self.details)
        self.method.chosen.connect(self._choose_method)
        self.best_still.clicked.connect(lambda: self.unenhanced.setChecked(False))
        for slider in (self.brightness, self.contrast):
            slider.valueChanged.connect(self._tell_of_contrast)
        self.show_row(self._automatic, False)

    def set_clinical(self, clinical: bool) -> None:
        self._clinical = clinical
        self._list_methods()

    def load(self, clip: Clip | None) -> None:
        """Goes back to showing a capture as it was seen."""
        self._is_video = clip is not None and len(clip) > 1
        self.setEnabled(clip is not None)
        self.best_still.setChecked(False)
        self.best_still.setVisible(self._is_video)
        for switch in (self.method, self.beside, self.unenhanced):
            switch.setEnabled(clip is not None and clip.header.kind != "mosaic")
        self._choose_method(AS_SEEN)
        self.beside.show_value("")
        self._centre_sliders()
        self.details.clear()

    def treatment(self) -> Treatment:
        if self.unenhanced.isChecked():
            return Treatment(UNENHANCED_METHOD)
        if self.best_still.isChecked():
            return Treatment(self._method, best_still=True)
        is_fused = self.form.isRowVisible(self.fusion) and self.fusion.isChecked()
        return Treatment(self._method, FUSED_FRAMES if is_fused else None)

    def treatment_beside(self) -> Treatment | None:
        return Treatment(self.beside.value()) if self.beside.value() else None

    def cancel(self) -> None:
        """Gives up a slow method: for the picture as it was seen, or if that is the slow one, Unenhanced."""
        if self.treatment() == Treatment():
            self.unenhanced.setChecked(True)
        elif self.best_still.isChecked():
            self.best_still.setChecked(False)
        else:
            self._choose_method(AS_SEEN)

    def _choose_method(self, method: str) -> None:
        if method == _ASK:
            ask_file(self, "Choose a model", MODELS, lambda path: self._choose_method(str(path)))
        else:
            self._method = method
            self.unenhanced.setChecked(False)
        self.best_still.setEnabled(self._method != RAW)
        self.best_still.setChecked(self.best_still.isChecked() and self._method != RAW)
        self._list_methods()
        self.show_row(self.fusion, self._is_video and self._method not in (AS_SEEN, RAW))

    def _list_methods(self) -> None:
        methods = {AS_SEEN: "As seen", RAW: "Raw"} | {
            each: in_plain_words(each) if self._clinical else each for each in REGISTRY
        }
        own = {} if self._method in methods else {self._method: method_name(self._method)}
        self.method.set_choices(methods | own | ({} if self._clinical else {_ASK: "A model file…"}))
        self.method.show_value(self._method)
        self.beside.set_choices({"": "Nothing"} | methods)

    def _centre_sliders(self) -> None:
        self.brightness.setValue(0)
        self.contrast.setValue(0)

    def _tell_of_contrast(self) -> None:
        setting = ContrastSetting(self.brightness.value() / _STEPS, self.contrast.value() / _STEPS)
        self.show_row(self._automatic, setting != ContrastSetting())
        self.contrast_changed.emit(setting)


def _slider() -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(-_STEPS, _STEPS)
    slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return slider
