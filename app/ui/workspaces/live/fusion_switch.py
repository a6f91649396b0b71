"""Fusion is on wherever the computer keeps up with the camera, unless the user decides otherwise."""

from functools import partial

from PySide6.QtWidgets import QAbstractButton

from uncomb.app.ui.page import Context
from uncomb.app.workflows.live.engine import LiveEngine, LiveSnapshot
from uncomb.app.workflows.live.pace import FUSED_FRAMES

_KEY = "live/fuse"
_DROPPED = "Fusion is off, since this computer cannot keep up with the camera. Press Fusion to use it anyway."


class FusionSwitch:
    def __init__(self, context: Context, engine: LiveEngine, button: QAbstractButton) -> None:
        self._context, self._engine, self._button = context, engine, button
        self._may_drop_out = True
        button.toggled.connect(partial(setattr, engine, "fuse"))
        button.clicked.connect(self._obey)

    def reset(self) -> None:
        """Each rig gets a trial of its own."""
        self._may_drop_out, self._engine.fused_frames = True, FUSED_FRAMES
        self._button.setChecked(self._context.preferences.get(_KEY, True))

    def follow(self, snapshot: LiveSnapshot | None) -> None:
        load = snapshot.fusion_load if snapshot and self._may_drop_out and self._button.isChecked() else None
        # A picture from before the last step says nothing of the present pace.
        if load is None or load.frames != self._engine.fused_frames:
            return
        if frames := load.frames_to_fuse():
            self._engine.fused_frames = frames
        else:
            self._button.setChecked(False)
            self._context.notices.post(_DROPPED, key=_KEY)

    def _obey(self) -> None:
        self._may_drop_out, self._engine.fused_frames = False, FUSED_FRAMES
        self._context.preferences.set(_KEY, self._button.isChecked())
        self._context.notices.withdraw(_KEY)
