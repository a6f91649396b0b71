"""The two cameras' raw pictures, side by side."""

import time

from PySide6.QtWidgets import QHBoxLayout, QWidget

from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.controls import pack
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.rig_state import RigOffer, source_badge, why_no_frames
from uncomb.app.workflows.collect.orientation import Orientation
from uncomb.app.workflows.collect.start import ProposedSetup
from uncomb.app.workflows.live.contrast import find_saturation
from uncomb.app.workflows.rig import CameraThread, Rig
from uncomb.drivers.camera import Frame
from uncomb.models.arrays import Image

_STALE_S = 1.0
_FB_WHITE = 0.6
"""The share of the FB white level shown as white. Shrinking averages the cores with the dark between."""


class CameraView(ImageView):
    """A camera's picture at fixed display levels, so that a change of light shows."""

    def __init__(self, caption: str, white_share: float) -> None:
        super().__init__()
        self._caption, self._white_share = caption, white_share
        self._frame: Frame | None = None
        self._flat: Image | None = None
        self.orientation = Orientation()

    def follow(self, rig: Rig | None, camera: CameraThread | None) -> None:
        frame = camera.newest() if camera else None
        if frame is None or frame is not self._frame:
            self._frame, self._flat = frame, None
            self.show_pictures(*([self._picture(frame)] if frame else []))
        if rig is None or camera is None:
            self.show_badges(())
            self.show_message(f"This rig has no {self._caption} camera" if rig else "No rig is open")
            return
        obstacle = why_no_frames(camera)
        if frame and not obstacle[0]:
            late_s = time.perf_counter() - frame.arrived_s - (frame.settings.exposure_ms or 0) / 1e3
            obstacle = ("No new picture" if late_s > _STALE_S else "", "")
        self.show_message(*obstacle)
        self.show_badges([] if obstacle[0] else [source_badge(rig.source)])

    def show_flat(self, flat: Image, white_level: int) -> None:
        if flat is not self._flat:
            self._frame, self._flat = None, flat
            levels = (0, self._white_share * white_level)
            self.show_pictures(Picture(self.orientation.apply(flat), levels, self._caption))
            self.show_message()
            self.show_badges([Badge("The flat just taken", Tone.NEUTRAL)])

    def _picture(self, frame: Frame) -> Picture:
        image = self.orientation.apply(frame.image)
        marks, _ = find_saturation(image, frame.white_level)
        return Picture(image, (0, self._white_share * frame.white_level), self._caption, marks)


class CameraViews(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._offer = RigOffer(context)
        self.fb, self.gt = CameraView("FB", _FB_WHITE), CameraView("GT", 1)
        pack(QHBoxLayout(self), self.fb, self.gt, spacing=2)
        self.fb.add_remedy(self._offer)

    def follow(self, rig: Rig | None) -> None:
        self._offer.refresh()
        self.gt.setVisible(rig is not None)
        self.fb.follow(rig, rig.fb if rig else None)
        self.gt.follow(rig, rig.gt if rig else None)

    def show_flats(self, proposal: ProposedSetup) -> None:
        if proposal.fb.flat is not None and proposal.gt.flat is not None:
            self.fb.show_flat(proposal.fb.flat, proposal.lighting.fb.white_level)
            self.gt.show_flat(proposal.gt.flat, proposal.lighting.gt.white_level)
