"""The figures that the engineer reads from across the room."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QVBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.readout import Readout
from uncomb.app.ui.workspaces.align.gauges import Trend
from uncomb.app.workflows.align.engine import AlignSnapshot
from uncomb.app.workflows.align.inspection import worst_text
from uncomb.models.registration.geometry import PASS_PX

_NEAR_ENOUGH_PX = 0.2 * PASS_PX
"""The error on each of the four axes within which the rig is sure to pass."""


class Axis(QWidget):
    """One error, with an arrow for which way to move the GT picture on the screen."""

    def __init__(self, caption: str, unit: str, if_positive: str, if_negative: str) -> None:
        """The advice is an arrow, a space and its words."""
        super().__init__()
        self._advice = {True: if_positive, False: if_negative}
        self.readout, self.arrow, self.note = Readout(caption, unit), label(), label(role="muted")
        self.arrow.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.note.setMinimumWidth(1)
        line = QHBoxLayout(self)
        line.setContentsMargins(0, 0, 0, 3)
        line.addWidget(self.readout)
        line.addWidget(self.arrow, 0, Qt.AlignmentFlag.AlignBottom)
        line.addWidget(self.note, 1)

    def magnify(self, factor: float) -> None:
        self.readout.set_pixels(round(34 * factor))
        self.readout.setFixedWidth(round(150 * factor))
        self.arrow.setFont(theme.font(round(44 * factor)))
        self.arrow.setFixedSize(QSize(52, 52) * factor)
        self.note.setFont(theme.font(round(13 * factor)))

    def show_error(self, value: float, decimals: int, cost_px: float, note: str) -> None:
        settled = abs(cost_px) < _NEAR_ENOUGH_PX
        arrow, _, word = ("✓" if settled else self._advice[value > 0]).partition(" ")
        self.readout.show_value(f"{value:+z.{decimals}f}")
        self.arrow.setText(arrow)
        theme.set_tone(self.arrow, Tone.GOOD if settled else Tone.WARNING)
        self.note.setText("\n".join(filter(None, (word, note))))

    def clear(self) -> None:
        self.readout.show_value(None)
        self.arrow.clear()
        self.note.clear()


class AlignmentFigures(QFrame):
    def __init__(self, restart: Callable[[], object], sign_off: Callable[[], object]) -> None:
        super().__init__()
        self.setProperty("role", "panel")
        # Or the magnified figures would keep the window tall after full screen.
        self.setMinimumHeight(590)
        self.worst = Readout("Misalignment: the worst error over the field", "px")
        self.verdict = label(wrap=True)
        self.detail = label(role="muted", wrap=True)
        self.detail.setFixedHeight(3 * self.detail.fontMetrics().lineSpacing() + 2)
        self.detail.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.across = Axis("Shift in x", "px", "→ Move right", "← Move left")
        self.down = Axis("Shift in y", "px", "↓ Move down", "↑ Move up")
        self.rotation = Axis("Rotation", "deg", "↻ Clockwise", "↺ Anticlockwise")
        self.scale = Axis("Scale", "%", "⊕ Enlarge", "⊖ Shrink")
        self._axes = (self.across, self.down, self.rotation, self.scale)
        self.trend, self.best, self.residual = Trend(), label(role="muted"), label(role="muted")
        self.sign_off = Button("Sign off", sign_off, "primary", "S")

        column = QVBoxLayout(self)
        column.setContentsMargins(16, 10, 16, 12)
        column.setSpacing(2)
        for widget in (self.worst, self.verdict, self.detail, *self._axes):
            column.addWidget(widget)
        column.addWidget(row(self.best, None, Button("Reset", restart, "quiet", "R")))
        column.addWidget(self.trend, 1)
        column.addSpacing(4)
        column.addWidget(self.residual)
        column.addSpacing(4)
        column.addWidget(self.sign_off)
        self.magnify(1)

    def magnify(self, factor: float) -> None:
        self.setFixedWidth(round(350 * factor))
        self.worst.set_pixels(round(78 * factor))
        self.verdict.setFont(theme.font(round(26 * factor), bold=True))
        for axis in self._axes:
            axis.magnify(factor)

    def show_snapshot(self, snapshot: AlignSnapshot | None, um_per_px: float | None) -> None:
        """Shows a snapshot's figures. None clears them, as when the frames are not current."""
        best_px = snapshot.best_px if snapshot else None
        self.trend.show_history(snapshot.trend if snapshot else (), best_px)
        self.best.setText("Best so far: " + ("—" if best_px is None else f"{best_px:.2f} px"))
        if not (snapshot and snapshot.registration and (found := snapshot.misalignment)):
            self.worst.show_value(None)
            if snapshot:
                self._say("Cannot measure", Tone.FAULT, snapshot.refusal)
            else:
                self._say("Cannot measure", Tone.NEUTRAL, "There is no current picture.")
            self.residual.setText("Left after software registration: —")
            for axis in self._axes:
                axis.clear()
            return
        tone = Tone.GOOD if found.passes else Tone.WARNING
        self.worst.show_value(worst_text(found), tone)
        mirror = "mirrored" if snapshot.registration.mirrored else "not mirrored"
        turn = f" and turned {90 * found.quarter_turns}°" if found.quarter_turns else ""
        arm = f"The GT arm is {mirror}{turn}."
        if snapshot.passes:
            self._say("Pass", tone, f"Under {PASS_PX:g} px everywhere.\n{arm}")
        elif found.passes:
            advice = "Turn it through its peak. After a change of sample or scale, press Reset."
            self._say("Out of focus", Tone.WARNING, f"{snapshot.focus_faults[0]}\n{advice}")
        else:
            self._say("Adjust", tone, f"Move the GT picture as the arrows show.\n{arm}")
        for axis, px in ((self.across, found.x_px), (self.down, found.y_px)):
            axis.show_error(
                px, 2 if abs(px) < 10 else 1, px, f"{abs(px) * um_per_px:.2f} µm" if um_per_px else ""
            )
        self.rotation.show_error(
            found.rotation_deg, 2, found.rotation_px, f"{found.rotation_px:.1f} px at rim"
        )
        self.scale.show_error(100 * (found.scale - 1), 2, found.scale_px, f"{found.scale_px:.1f} px at rim")
        self.residual.setText(f"Left after software registration: {snapshot.registration.residual_px:.2f} px")

    def _say(self, verdict: str, tone: Tone, detail: str) -> None:
        self.verdict.tell(verdict, tone)
        self.detail.setText(detail)
