"""A probe's condition: its transmission, its dead and dirty cores, and the change since it was new."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import cKDTree

from uncomb.app.storage.charts import Chart, ChartSeries
from uncomb.app.storage.report import Block, Figure, Heading, Paragraph, ReportTable, Row, write_report
from uncomb.app.workflows.rig.probes import CalibrationRecord, Probe, ProbeLibrary
from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.recognition import match_bundles
from uncomb.models.errors import CalibrationError

_SHADING_PITCHES = 12
"""Shading is the median gain within this distance, which is several times a speck's width."""
_DIRTY_SHARE, _DIRTY_DEVIATIONS = 0.75, 4
"""A dirty core passes under this share of its surroundings' light, and is that far outside the spread."""
_RIM_PITCHES = 1.5
"""The outermost cores read low, as they lack neighbours whose light would add to theirs."""
_DEPTH_WEIGHT = 8
"""In real flats the light falls steeply at the rim, so there a core is compared with those as far in."""
_SAME_CORE_PITCHES = 0.4
_TRANSMISSION_RANGE = (0.0, 1.4)
_CHANGE_RANGE = (0.5, 1.5)
_LONGEST_MAP_PX = 900
_BACKGROUND, _RING = (15, 18, 22), (255, 77, 109)
TRANSMISSION_KEY = "Transmission, from violet (none) to yellow (140% of the typical core). Red: dead cores."
CHANGE_KEY = "Change since the first calibration, from violet (half) to yellow (150%). Red: newly dead."


@dataclass(frozen=True, eq=False)
class ProbeChange:
    """How a probe's cores differ from its first calibration's, with the shading of both taken out."""

    since: datetime
    compared: int
    newly_dead: int
    dimmer: int
    brighter: int
    spread: float
    """The robust deviation of the cores' ratios."""
    map: Image


@dataclass(frozen=True, eq=False)
class ProbeReport:
    probe: Probe
    record: CalibrationRecord
    cores: int
    pitch_px: float
    dead_cores: int
    dirty_cores: int
    gain_spread: float
    """The robust deviation of a core's gain from its surroundings', as a share."""
    gains: Doubles
    """(cores,): each core's light over the typical core's."""
    map: Image
    change: ProbeChange | None
    """None for the first calibration, or if that cannot be compared with this one."""

    @property
    def rows(self) -> list[tuple[str, str]]:
        """Each figure's name and its value, with units."""
        low, high = np.quantile(self.gains, [0.05, 0.95])
        rows = [
            ("Working cores", f"{self.cores:,}, {self.pitch_px:.2f} px apart"),
            ("Dead cores", f"{self.dead_cores:,} ({self.dead_cores / (self.cores + self.dead_cores):.2%})"),
            ("Dirty cores", f"{self.dirty_cores:,} ({self.dirty_cores / self.cores:.2%})"),
            ("Spread of gains", f"{self.gain_spread:.1%} from core to core"),
            ("Transmission", f"{low:.0%} to {high:.0%} for nine cores in ten"),
        ]
        if change := self.change:
            counts = (
                f"{change.newly_dead:,} newly dead, {change.dimmer:,} dimmer, {change.brighter:,} brighter"
            )
            return [*rows, (f"Since {change.since.astimezone():%Y-%m-%d}", counts)]
        is_first = self.record.fingerprint == self.probe.calibrations[0].fingerprint
        return [*rows, ("Change", "This is its first calibration" if is_first else "Cannot be compared")]


def report_on_probe(
    library: ProbeLibrary, probe: Probe, record: CalibrationRecord | None = None
) -> ProbeReport:
    """Measures one of a probe's calibrations, by default its current one, against its first."""
    record = record or probe.current
    bundle, first = library.bundle(probe, record), probe.calibrations[0]
    relative = _without_shading(bundle)
    spread = _log_spread(relative)
    change = None
    if first.fingerprint != record.fingerprint:
        try:
            change = _compare(library.bundle(probe, first), bundle, relative, first.time)
        except CalibrationError:
            change = None
    gains = bundle.gains.astype(float)
    picture = _core_map(bundle, bundle.centres, gains, _TRANSMISSION_RANGE, bundle.dead_centres)
    dirty = int(
        ((relative < _dirty_below(spread)) & (_depths_px(bundle) > _RIM_PITCHES * bundle.pitch_px)).sum()
    )
    return ProbeReport(
        probe, record, bundle.cores, bundle.pitch_px, bundle.dead_cores, dirty, spread, gains, picture, change
    )


def write_probe_report(path: Path, report: ProbeReport, rig_name: str) -> None:
    """Writes the report as one HTML file, replacing any at `path`."""
    counts, edges = np.histogram(report.gains, 28, _TRANSMISSION_RANGE)
    points = list(zip((50 * (edges[1:] + edges[:-1])).tolist(), counts.tolist(), strict=True))
    maps = [Figure(report.map, TRANSMISSION_KEY)]
    maps += [Figure(report.change.map, CHANGE_KEY)] if report.change else []
    history = [
        (record.summary, f"{record.dead_cores:,}", record.geometry.summary if record.geometry else "Unknown")
        for record in report.probe.calibrations
    ]
    blocks: list[Block] = [
        Row([ReportTable(report.rows), Chart([ChartSeries("Cores", points)], "Transmission (%)", "Cores")]),
        Row(maps),
        Paragraph(
            f"A core is dirty if it passes under {_dirty_below(report.gain_spread):.0%} of the light of "
            "those around it: clean the tip, and calibrate again. Gains are relative, as the flat's light "
            "is not known, so a loss shared by all cores does not show."
        ),
        Heading("Calibrations"),
        ReportTable(history, ("Taken", "Dead cores", "Camera")),
    ]
    write_report(path, report.probe.name, f"{rig_name}, calibrated {report.record.summary}", blocks)


def _without_shading(bundle: Bundle) -> Doubles:
    """Returns each core's gain over its surroundings', which takes out the light and the optics."""
    gains, radius = bundle.gains, _SHADING_PITCHES * bundle.pitch_px
    places = np.c_[bundle.centres, _DEPTH_WEIGHT * np.minimum(_depths_px(bundle), radius)]
    cells = np.unique(np.floor(places / (radius / 2)), axis=0, return_index=True)[1]
    groups = cKDTree(places).query_ball_point(places[cells], radius)
    medians = np.array([np.median(gains[group]) for group in groups])
    # Each median belongs to the middle of its cores, which at the rim lies inward.
    knots = np.array([places[group].mean(axis=0) for group in groups])
    distances, nearest = cKDTree(knots).query(places, np.arange(min(6, len(knots))) + 1)
    weights = 1 / (distances + bundle.pitch_px) ** 2
    return np.asarray(gains * weights.sum(axis=1) / (weights * medians[nearest]).sum(axis=1))


def _depths_px(bundle: Bundle) -> Doubles:
    """Returns each core's distance from the outline."""
    depths = cv2.distanceTransform(np.pad(bundle.mask, 1).astype(np.uint8), cv2.DIST_L2, 5)
    x, y = bundle.centres.astype(int).T + 1
    return np.asarray(depths[y, x], float)


def _log_spread(ratios: Doubles) -> float:
    logs = np.log(ratios)
    return float(1.4826 * np.median(np.abs(logs - np.median(logs))))


def _dirty_below(spread: float) -> float:
    return min(_DIRTY_SHARE, float(np.exp(-_DIRTY_DEVIATIONS * spread)))


def _compare(first: Bundle, bundle: Bundle, relative: Doubles, since: datetime) -> ProbeChange | None:
    if (pose := match_bundles(first, bundle, mirrored=True)) is None:
        return None
    places, reach = pose.apply(first.centres), _SAME_CORE_PITCHES * bundle.pitch_px
    distances, partners = cKDTree(bundle.centres).query(places)
    paired: Mask = distances < reach
    ratios = relative[partners[paired]] / _without_shading(first)[paired]
    spread, lost = _log_spread(ratios), places[~paired]
    # A core with no partner has died only if it left a gap, and not if it now lies outside the frame.
    died = lost[cKDTree(bundle.dead_centres).query(lost)[0] < bundle.pitch_px]
    limit = _dirty_below(spread)
    return ProbeChange(
        since,
        len(ratios),
        len(died),
        int((ratios < limit).sum()),
        int((ratios > 1 / limit).sum()),
        spread,
        _core_map(bundle, places[paired], ratios, _CHANGE_RANGE, died),
    )


def _core_map(
    bundle: Bundle, centres: Doubles, values: Doubles, span: tuple[float, float], ringed: Doubles
) -> Image:
    """Returns an RGB picture of the bundle, in which each core's cell has the colour of its value."""
    low = bundle.centres.min(axis=0) - 2 * bundle.pitch_px
    extent = bundle.centres.max(axis=0) + 2 * bundle.pitch_px - low
    zoom = _LONGEST_MAP_PX / extent.max()
    width, height = np.ceil(extent * zoom).astype(int)
    x, y = np.clip(np.round((centres - low) * zoom).astype(int), 0, (width - 1, height - 1)).T
    seeds = np.ones((height, width), np.uint8)
    seeds[y, x] = 0
    distances, labels = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    cells = np.asarray(labels, np.int32)
    shades = np.zeros(cells.max() + 1, np.uint8)
    shades[cells[y, x]] = np.interp(values, span, (0, 255))
    picture = cv2.cvtColor(cv2.applyColorMap(shades[cells], cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)
    picture[distances > 0.75 * bundle.pitch_px * zoom] = _BACKGROUND
    for centre in np.round((ringed - low) * zoom).astype(int).tolist():
        cv2.circle(picture, centre, max(6, round(0.7 * bundle.pitch_px * zoom)), _RING, 2, cv2.LINE_AA)
    return np.asarray(picture)
