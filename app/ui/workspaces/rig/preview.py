"""One role's picture, under the list of cameras that could take the role."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.controls import Choice, frame, label
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.workflows.rig import CameraConfig, CameraState, CameraThread
from uncomb.app.workflows.rig.status import ROLE_NAMES
from uncomb.app.workflows.rig.survey import Candidate
from uncomb.drivers.camera import Frame

_PURPOSES = {"fb_camera": "through the bundle", "gt_camera": "direct view"}
_NO_CAMERA = "none"


class Preview(QWidget):
    chosen = Signal(object)
    """A CameraConfig, or None for no camera."""

    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role
        self._options: dict[str, CameraConfig | None] = {}
        self._current = _NO_CAMERA
        self._frame: Frame | None = None
        self._clipped_share = 0.0
        self.pitch_px: float | None = None
        self.choice, self.view = Choice(), ImageView()
        self.choice.setAccessibleName(ROLE_NAMES[role])
        self.choice.chosen.connect(self._announce)
        bar = frame("toolbar")
        heading = QHBoxLayout(bar)
        heading.addWidget(label(ROLE_NAMES[role]))
        heading.addWidget(label(_PURPOSES[role], "muted"))
        heading.addWidget(self.choice, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(bar)
        layout.addWidget(self.view, 1)

    def offer(self, current: CameraConfig | None, found: Sequence[Candidate]) -> None:
        listed = [(_describe(camera), camera.config) for camera in found]
        place = next(
            (i for i, (_, each) in enumerate(listed) if current and each.is_same_device(current)), None
        )
        if current and place is None:
            place = len(listed)
            listed.append((" ".join(filter(None, (current.driver.title(), current.serial))), current))
        self._options = {str(index): config for index, (_, config) in enumerate(listed)}
        texts = {str(index): text for index, (text, _) in enumerate(listed)}
        if self._role == "gt_camera":
            self._options[_NO_CAMERA], texts[_NO_CAMERA] = None, "None"
        self._current = _NO_CAMERA if place is None else str(place)
        self.choice.set_choices(texts)
        self.choice.show_value(self._current)

    def show_camera(self, camera: CameraThread | None, source: str, absent: tuple[str, str]) -> None:
        """`absent` is the title and detail to show without a camera."""
        if (newest := camera.newest() if camera else None) is not self._frame:
            self._frame = newest
            pictures = [_picture(newest)] if newest else []
            marks = pictures[0].marks if pictures else None
            self._clipped_share = 0 if marks is None else np.count_nonzero(marks) / marks.size
            self.view.show_pictures(*pictures)
        if camera is None:
            self.view.show_badges(())
            self.view.show_message(*absent)
            return
        status = camera.status()
        if status.state is not CameraState.STREAMING:
            self.view.show_badges(())
            self.view.show_message(str(status.state).capitalize(), status.message)
            return
        self.view.show_message()
        badges = [Badge(f"{source.title()}, raw, {status.fps:.0f} frames/s")]
        if status.dropped:
            badges.append(Badge(f"{status.dropped:,} lost, {status.incomplete:,} incomplete", Tone.WARNING))
        if self._clipped_share >= 0.001:
            badges.append(Badge(f"{self._clipped_share:.1%} clipped: lower the exposure", Tone.WARNING))
        if self.pitch_px:
            tone = Tone.GOOD if self._role == "fb_camera" else Tone.WARNING
            badges.append(Badge(f"Honeycomb, {self.pitch_px:.1f} px pitch", tone))
        self.view.show_badges(badges)

    def _announce(self, key: str) -> None:
        if key != self._current:
            self.chosen.emit(self._options[key])


def _describe(camera: Candidate) -> str:
    remark = " (did not open)" if camera.fault else " (honeycomb)" if camera.pitch_px else ""
    return f"{camera.model} {camera.config.serial}{remark}"


def _picture(shown: Frame) -> Picture:
    """At true brightness, since this is where the exposure is judged."""
    clipped = shown.image >= shown.white_level
    if clipped.ndim == 3:
        clipped = clipped[..., 0] | clipped[..., 1] | clipped[..., 2]
    marks = clipped.view(np.uint8) * np.uint8(255) if clipped.any() else None
    return Picture(shown.image, (0, shown.white_level), marks=marks)
