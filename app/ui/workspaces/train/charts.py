"""The curves of a run, and the two lines of brightness that the paper's networks fit."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QHBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.controls import pack
from uncomb.models.training.schedule import Progress

_STAGE_COLOURS = (theme.ACCENT, Tone.WARNING.colour)


class _TwoPlots(QWidget):
    """Two plots side by side."""

    def __init__(self, *titles: tuple[str, str]) -> None:
        super().__init__()
        self._titles, self._row = titles, pack(QHBoxLayout(self), spacing=6)

    @cached_property
    def plots(self) -> list[pg.PlotWidget]:
        """Made when first drawn on, since that is slow."""
        plots = [pg.PlotWidget(background=theme.WINDOW, enableMenu=False) for _ in self._titles]
        for plot, (across, up) in zip(plots, self._titles, strict=True):
            for side, title in (("bottom", across), ("left", up)):
                axis = plot.getAxis(side)
                axis.setPen(theme.DISABLED)
                axis.setTextPen(theme.MUTED)
                axis.setTickFont(theme.font(11))
                axis.setStyle(maxTickLevel=1)
                axis.enableAutoSIPrefix(False)
                axis.setLabel(title)
            plot.setMouseEnabled(False, False)
            plot.hideButtons()
            plot.setAntialiasing(True)
            plot.getPlotItem().setContentsMargins(4, 8, 12, 4)
            self._row.addWidget(plot)
            # pyqtgraph builds its menu even when that is off, and gives it no owner.
            menu = plot.getPlotItem().ctrlMenu
            menu.setParent(self, menu.windowFlags())
        return plots


class Curves(_TwoPlots):
    """A later stage, which is the adversarial one, has its own colour and marks."""

    def __init__(self) -> None:
        super().__init__(("Time, s", "Training loss"), ("Time, s", "Validation"))

    def show_history(self, history: Sequence[Progress], score_title: str) -> None:
        self.plots[1].getAxis("left").setLabel(f"Validation: {score_title}")
        for plot, name in zip(self.plots, ("loss", "score"), strict=True):
            plot.clear()
            for stage in sorted({point.stage for point in history}):
                points = [(p.seconds, getattr(p, name)) for p in history if p.stage == stage]
                colour = _STAGE_COLOURS[stage % 2]
                marks = {"symbol": "ot"[stage % 2], "symbolSize": 6, "symbolPen": None, "symbolBrush": colour}
                plot.plot(
                    np.array(points),
                    pen=pg.mkPen(colour, width=1.5 * self.devicePixelRatioF()),
                    connect="finite",
                    antialias=True,
                    **marks,
                )


class BrightnessLines(_TwoPlots):
    """Fig. 3 of Shao 2019: a dot for each training pair, and the fitted line."""

    def __init__(self) -> None:
        super().__init__(*((f"FB {name}, % of white", f"GT {name}, %") for name in ("mean", "deviation")))

    def show_whitening(self, whitening: Mapping[str, Any]) -> None:
        points, lines = 100 * np.array(whitening["points"]), whitening["lines"]
        for plot, name, dots in zip(self.plots, ("mean", "deviation"), np.hsplit(points, 2), strict=True):
            line, ends = lines[len(lines) // 2][name], np.array([0, dots[:, 0].max()])
            plot.clear()
            plot.plot(dots, pen=None, symbol="o", symbolSize=5, symbolPen=None, symbolBrush=theme.ACCENT)
            plot.plot(ends, line["slope"] * ends + 100 * line["intercept"], pen=theme.TEXT, antialias=True)
