"""The curves of a run, the optics that it measured, and the paper's two lines of brightness."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QHBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.controls import pack
from uncomb.models.restoration.rig.optics import NYQUIST, RigOptics, nominal_mtf
from uncomb.models.training.schedule import Progress

_STAGE_COLOURS = (theme.ACCENT, Tone.WARNING.colour)
_LEAST_SPAN_DB, _LEAST_GLARE_PERCENT = 0.1, 5
"""An axis spans at least this, so that a trifle does not fill the plot."""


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

    def show_history(self, history: Sequence[Progress], score_title: str, first_score: float | None) -> None:
        """Draws the curves, with the score before training as a dashed line to beat."""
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
        if first_score is not None and math.isfinite(first_score):
            end_s = history[-1].seconds if history else 1
            self.plots[1].plot([0, end_s], [first_score] * 2, pen=_dashed(self, theme.MUTED))
            caption = pg.TextItem(f"Start: {first_score:.2f}", theme.TEXT, anchor=(1, 0), fill=theme.WINDOW)
            caption.setPos(end_s, first_score)
            self.plots[1].addItem(caption)
            scores = [first_score, *(point.score for point in history if math.isfinite(point.score))]
            margin = max(np.ptp(scores), _LEAST_SPAN_DB)
            self.plots[1].setYRange(min(scores) - 0.2 * margin, min(scores) + margin)


class OpticsCharts(_TwoPlots):
    """The measured MTF beside a nominal bundle's, and the reach of the glare."""

    def __init__(self) -> None:
        super().__init__(
            ("Cycles a core pitch", "MTF"), ("Distance from a point, core pitches", "Glare beyond, %")
        )

    def show_optics(self, optics: RigOptics) -> None:
        """Draws the MTF at the centre and the rim, and how far the glare reaches."""
        mtf, glare = self.plots
        frequencies, distances = np.linspace(0, 1, 101), np.linspace(0, 20, 81)
        width = 1.5 * self.devicePixelRatioF()
        mtf.clear()
        mtf.addLegend(offset=(-4, 2), labelTextColor=theme.TEXT, verSpacing=-6)
        mtf.plot(
            frequencies, nominal_mtf(frequencies), pen=_dashed(self, theme.MUTED), name="In focus, no glare"
        )
        for name, colour in zip(("Centre", "Rim"), _STAGE_COLOURS, strict=True):
            pen = pg.mkPen(colour, width=width, dash=[1, 2] if name == "Rim" else None)
            mtf.plot(frequencies, optics.mtf(frequencies, name == "Rim"), pen=pen, name=name, antialias=True)
        label = {"position": 0.06, "color": theme.MUTED}
        mtf.addItem(pg.InfiniteLine(NYQUIST, pen=theme.DISABLED, label="Nyquist", labelOpts=label))
        mtf.setYRange(0, 1)
        glare.clear()
        glare.plot(
            distances,
            100 * optics.glare_beyond(distances),
            pen=pg.mkPen(theme.ACCENT, width=width),
            antialias=True,
        )
        glare.setYRange(0, max(100 * optics.glare_share, _LEAST_GLARE_PERCENT))


def _dashed(widget: QWidget, colour: Any) -> Any:
    return pg.mkPen(colour, width=widget.devicePixelRatioF(), dash=[4, 4])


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
