"""One role's picture, under the list of cameras that could take the role."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QVBoxLayout, QWidget

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.controls import Choice, bar, label, pack
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.rig_state import source_badge, why_no_frames
from uncomb.app.workflows.live.contrast import find_saturation
from uncomb.app.workflows.rig import CameraConfig, CameraThread
from uncomb.app.workflows.rig.discovery import DiscoveredCamera
from uncomb.app.workflows.rig.status import ROLE_NAMES
from uncomb.drivers.camera import Frame

_PURPOSES = {"fb_camera": "through the bundle", "gt_camera": "direct view"}
_NO_CAMERA = "none"
_MOST_CLIPPED = 0.001  # The share of pixels, which leaves room for hot ones.


class CameraPreview(QWidget):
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
        self.choice.setPlaceholderText("None")
        heading = bar("toolbar", label(ROLE_NAMES[role]), label(_PURPOSES[role], "muted"), self.choice)
        pack(QVBoxLayout(self), heading, self.view)

    def offer(self, current: CameraConfig | None, found: Sequence[DiscoveredCamera]) -> None:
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
        """Shows a camera's newest frame or, without a camera, the title and detail in `absent`."""
        if (newest := camera.newest() if camera else None) is not self._frame:
            self._frame = newest
            self._show_frame(newest)
        obstacle = why_no_frames(camera) if camera else absent
        self.view.show_message(*obstacle)
        if camera is None or obstacle[0]:
            self.view.show_badges(())
            return
        status, badges = camera.status(), [source_badge(source)]
        if status.dropped:
            badges.append(Badge(f"{status.dropped:,} lost, {status.incomplete:,} incomplete", Tone.WARNING))
        if self._clipped_share >= _MOST_CLIPPED:
            badges.append(Badge(f"{self._clipped_share:.1%} clipped: lower the exposure", Tone.WARNING))
        if self.pitch_px:
            tone = Tone.GOOD if self._role == "fb_camera" else Tone.WARNING
            badges.append(Badge(f"Honeycomb, {self.pitch_px:.1f} px pitch", tone))
        self.view.show_badges(badges)

    def _show_frame(self, shown: Frame | None) -> None:
        """Shows a frame at true brightness, since this is where the exposure is judged."""
        if shown is None:
            self._clipped_share = 0
            self.view.show_pictures()
            return
        marks, clipped = find_saturation(shown.image, shown.white_level)
        self._clipped_share = 0 if marks is None else clipped / marks.size
        self.view.show_pictures(Picture(shown.image, (0, shown.white_level), "Raw", marks))

    def _announce(self, key: str) -> None:
        if key != self._current:
            self.chosen.emit(self._options[key])


def _describe(camera: DiscoveredCamera) -> str:
    remark = " (did not open)" if camera.fault else " (honeycomb)" if camera.pitch_px else ""
    return f"{camera.model} {camera.config.serial}{remark}"
