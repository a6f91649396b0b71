"""Checking a rig's cameras by stepping its light through several levels, and reporting on them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from uncomb.app.storage.charts import Chart, ChartSeries
from uncomb.app.storage.report import Block, Heading, Paragraph, ReportTable, Row, Verdict, write_report
from uncomb.app.workflows.rig.camera_thread import CameraThread
from uncomb.app.workflows.rig.photon_transfer import (
    DarkStatistics,
    SensorFigures,
    fit_sensor,
    lit_pixels,
    transfer_point,
)
from uncomb.app.workflows.rig.rig import Rig
from uncomb.drivers.camera import CameraInfo
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError

_LEVELS, _DARK_FRAMES = 8, 8
_FIRST_SHARE = 0.1
"""Of the light's cap: where the search for the top level begins."""
_TOP_PEAK = 0.8
"""Of full scale: where the brightest pixels should lie at the top level."""
_SEARCH_STEPS = 4
_PATIENCE_S = 15
_LISTED_HOT_PIXELS = 50
_METHOD = (
    "The light was stepped through several levels on a still field, with two frames at each. The gain is the "
    "slope of variance against signal (photon transfer, after EMVA 1288). Linearity is that of the camera "
    "and the light together. The figures hold at these settings."
)


@dataclass(frozen=True)
class CameraCheck:
    name: str
    info: CameraInfo
    figures: SensorFigures

    @property
    def rows(self) -> list[tuple[str, str]]:
        """Each figure's name and its value, with units."""
        figures = self.figures
        noise = f"{figures.read_noise_e:.1f} e⁻"
        return [
            ("Linearity", f"within {max(figures.nonlinearity, 1e-4):.2%}"),
            ("Gain", f"{figures.gain_e_per_count:.3g} e⁻ a count"),
            ("Read noise", f"under {noise} at this depth" if figures.read_noise_is_bound else noise),
            ("Full scale", f"{float(f'{figures.full_scale_e:.3g}'):,.0f} e⁻"),
            ("Black level", f"{figures.black_level:.1f} counts"),
            ("Hot pixels", f"{len(figures.hot_pixels):,}"),
        ]

    @property
    def charts(self) -> list[Chart]:
        points = self.figures.points
        response = ChartSeries("Response", [(point.light_percent, point.signal) for point in points])
        transfer = ChartSeries("Photon transfer", [(point.signal, point.variance) for point in points])
        return [
            Chart([response], "Light (%)", "Signal (counts)"),
            Chart([transfer], "Signal (counts)", "Variance (counts²)"),
        ]


def check_cameras(
    rig: Rig, announce: Callable[[str], object] = lambda _: None, cancelled: threading.Event | None = None
) -> list[CameraCheck]:
    """Measures each camera on an empty field. It blocks, works the light up to its cap, and leaves it off.

    Args:
        rig: A rig whose light has a controller.
        announce: Gets a few words on each step.
        cancelled: Ends the check, with an UncombError, once it is set. So does switching the light off.
    """
    rig.wait_ready()
    if rig.light.status.manual or rig.source == "replay":
        raise UncombError(
            "The camera check steps the light through its levels: connect a light's controller."
        )
    sweep = LightSweep(rig, cancelled or threading.Event())
    with rig.sample_removed(), rig.light.in_use():
        try:
            lit = {camera: sweep.take_levels(camera, announce) for camera in rig.cameras.values()}
        finally:
            rig.light.off().result(_PATIENCE_S)
        announce("Taking the darks")
        return [_measure(camera, *taken) for camera, taken in lit.items()]


def write_camera_report(path: Path, rig: Rig, checks: list[CameraCheck]) -> None:
    """Writes the checks as one HTML file, replacing any at `path`."""
    blocks: list[Block] = []
    for check in checks:
        problems, hot = check.figures.problems, check.figures.hot_pixels[:_LISTED_HOT_PIXELS]
        blocks += [
            Heading(check.name),
            Paragraph(check.info.summary),
            Verdict(" ".join(problems) or "No problem was found.", not problems),
            ReportTable(check.rows),
            Row(check.charts),
        ]
        if hot:
            blocks.append(Paragraph(f"The first hot pixels, as (x, y): {', '.join(map(str, hot))}."))
    subtitle = f"{rig.title}, {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"
    write_report(path, "Camera check", subtitle, [*blocks, Heading("Method"), Paragraph(_METHOD)])


class LightSweep:
    """Steps the light for a measurement, which ends once someone switches the light off."""

    def __init__(self, rig: Rig, cancelled: threading.Event) -> None:
        self._light, self._cancelled, self._has_lit = rig.light, cancelled, False

    def take_levels(
        self, camera: CameraThread, announce: Callable[[str], object]
    ) -> tuple[CameraInfo, dict[float, list[Image]], Image]:
        """Returns the camera's state, two frames at each level as read back, and one more at the top."""
        info = camera.wait_ready()
        announce(f"{camera.name}: finding the top level")
        top, pairs = self.find_top(camera, info), {}
        for step in range(1, _LEVELS + 1):
            announce(f"{camera.name}: level {step} of {_LEVELS}")
            percent = self.set(top * step / _LEVELS)
            pairs[percent] = [_measured_plane(camera.fresh_frame().image, info) for _ in range(2)]
        # Pixels are chosen on a frame of their own, or their noise would decide which are measured.
        brightest = _measured_plane(camera.fresh_frame().image, info)
        self._require_running()
        pairs.pop(0, None)
        if len(pairs) < _LEVELS // 2:
            raise UncombError(
                "The light's steps are too coarse for so bright a picture: shorten the exposure."
            )
        return info, pairs, brightest

    def find_top(self, camera: CameraThread, info: CameraInfo) -> float:
        cap = self._light.status.max_percent
        percent = _FIRST_SHARE * cap
        for _ in range(_SEARCH_STEPS):
            self.set(percent)
            peak = float(np.quantile(camera.fresh_frame().image[::2, ::2], 0.999)) / info.white_level
            # A clipped frame does not say by how much it is too bright.
            percent = min(cap, percent / 4 if peak > 0.98 else percent * _TOP_PEAK / max(peak, 0.05))
        return percent

    def set(self, percent: float) -> float:
        self._require_running()
        status = self._light.set(percent).result(_PATIENCE_S)
        self._has_lit = status.on
        return status.percent if status.on else 0

    def _require_running(self) -> None:
        """Never lights up again after someone has switched the light off."""
        if self._cancelled.is_set() or (self._has_lit and not self._light.status.on):
            raise UncombError("The check was stopped, and the light is off.")


def _measure(
    camera: CameraThread, info: CameraInfo, pairs: dict[float, list[Image]], brightest: Image
) -> CameraCheck:
    darks = [camera.fresh_frame().image for _ in range(_DARK_FRAMES)]
    if camera.wait_ready().settings != info.settings:
        raise UncombError(f"The {camera.name}'s settings changed meanwhile: run the check again.")
    dark = DarkStatistics([_measured_plane(frame, info) for frame in darks])
    try:
        lit = lit_pixels(brightest, dark.mean, info.white_level)
        points = [transfer_point(percent, pair, dark.mean, lit) for percent, pair in pairs.items()]
        figures = fit_sensor(points, dark, info.white_level, np.mean(darks, axis=0, dtype=np.float32))
    except UncombError as error:
        raise UncombError(f"{camera.name}: {error}") from error
    return CameraCheck(camera.name, info, figures)


def _measured_plane(image: Image, info: CameraInfo) -> Image:
    """Returns grey pixels or green ones. Of a Bayer mosaic it takes true sites, as the others are means."""
    if image.ndim == 2:
        return image
    pixel_format = info.settings.pixel_format or ""
    if not pixel_format.startswith("Bayer"):
        return image[..., 1]
    return image[2:-2:2, 2 + pixel_format.removeprefix("Bayer").index("G") : -2 : 2, 1]
