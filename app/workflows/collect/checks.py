"""What may be wrong with a region, found while the sample is still in place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uncomb.app.storage.dataset.previews import make_preview
from uncomb.app.workflows.collect import measures
from uncomb.app.workflows.collect.findings import Check, Finding
from uncomb.app.workflows.collect.light_stepper import LevelCapture
from uncomb.app.workflows.collect.measures import STEP
from uncomb.app.workflows.collect.start import ProposedSetup
from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.errors import FrameMismatchError
from uncomb.models.registration.filters import erode, shrink, shrink_mask
from uncomb.models.registration.focus import core_contrast, edge_width_px
from uncomb.models.registration.geometry import PASS_PX, Registration
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar
from uncomb.models.registration.views import FbView

MOST_CLIPPED = 0.001  # The share of pixels, which leaves room for hot ones.
LEAST_SIGNAL = 0.12  # Of the range, at the brightest level. The dimmest gets a quarter of it.
LEAST_CONTRAST = 0.01  # An empty field's noise stays below this.
MOST_MOTION_PX = 0.5  # Half of what the alignment allows.
LEAST_CORRELATION = 0.9  # It catches moves too large to read as a shift.
LEAST_CORE_CONTRAST = 0.7
"""The least honeycomb contrast, as a share of the flat's."""
USUAL_EDGE_PITCHES = 0.42  # The standard until a slide has saved regions of its own.
EXTRA_BLUR_PITCHES = 0.45  # Defocus adds to the usual width in quadrature.
_LEAST_LIT = 0.3  # Of the GT flat's peak. Dividing by less would magnify noise.
_RIM_BLOCKS = 4  # The field's rim stays still, and would hide the sample's motion.


@dataclass(frozen=True)
class EdgeWidths:
    """The scene's sharpness through each camera, in FB pixels."""

    fb: float
    gt: float


@dataclass(frozen=True, eq=False)
class RegionInspection:
    findings: list[Finding]
    registration: Registration | None
    edges: EdgeWidths | None
    preview: Image


class RegionChecker:
    """Checks regions against one set-up's flats and darks. One thread at a time may use it."""

    def __init__(self, proposal: ProposedSetup, nominal_scale: float = 1.0) -> None:
        self._proposal, self._bundle = proposal, proposal.bundle
        self.registrar = Registrar(self._bundle, nominal_scale)
        self._fb_mask = erode(shrink_mask(self._bundle.mask, STEP), _RIM_BLOCKS)
        self._flat_cores = core_contrast(proposal.fb.flat)
        self._gt_dark = shrink(to_grey(proposal.gt.dark), STEP)
        gt_flat = shrink(to_grey(proposal.gt.flat), STEP) - self._gt_dark
        self._gt_flat = np.maximum(gt_flat, _LEAST_LIT * np.quantile(gt_flat, 0.99))
        self._gt_lit = gt_flat >= self._gt_flat
        self._gt_mask = erode(self._gt_lit, _RIM_BLOCKS)
        self._gt_field: Mask = np.zeros(proposal.gt.flat.shape[:2], np.bool_)
        lit = self._gt_mask.repeat(STEP, 0).repeat(STEP, 1)
        self._gt_field[: lit.shape[0], : lit.shape[1]] = lit

    def inspect(
        self,
        shots: Sequence[LevelCapture],
        reference: Registration | None,
        earlier_edges: Sequence[EdgeWidths],
    ) -> RegionInspection:
        """Checks a region's `shots`, dimmest first.

        `earlier_edges` are those of this slide's saved regions.
        """
        top = shots[-1].pair
        gts = [
            (shrink(to_grey(level_capture.pair.gt.image), STEP) - self._gt_dark) / self._gt_flat
            for level_capture in shots
        ]
        # Dust and the rim of the GT's field would otherwise make all regions look alike.
        preview = make_preview(np.where(self._gt_lit, gts[-1], gts[-1][self._gt_mask].mean()))
        findings = list(self._check_light(shots))
        dark = any(finding.check is Check.LOW_SIGNAL for finding in findings)
        if not dark and measures.contrast(gts[-1], self._gt_mask) < LEAST_CONTRAST:
            findings.append(Finding(Check.EMPTY, "The field is empty: bring the sample into view."))
        # Without a picture, every other check would fail too and hide the cause.
        has_picture = not any(finding.check in (Check.LOW_SIGNAL, Check.EMPTY) for finding in findings)
        views: list[FbView] = []
        registration = None
        try:
            views.extend(self.registrar.decomb(level_capture.pair.fb.image) for level_capture in shots)
            registration = self.registrar.register(views[-1], top.gt.image, reference)
        except FrameMismatchError as error:
            findings.append(Finding(Check.CALIBRATION, str(error)))
        except CannotMeasureError as error:
            if has_picture:
                findings.append(Finding(Check.ALIGNMENT, f"The alignment cannot be measured: {error.advice}"))
        if registration and reference and (drift_px := registration.distance_px(reference)) >= PASS_PX:
            findings.append(
                Finding(Check.ALIGNMENT, f"The cameras have drifted {drift_px:.1f} px apart: align them.")
            )
        if not has_picture or len(views) < len(shots):
            return RegionInspection(findings, registration, None, preview)

        fbs = [shrink(view.image, STEP) for view in views]
        findings += [*_check_motion("FB", fbs, self._fb_mask), *_check_motion("GT", gts, self._gt_mask)][:1]
        placed = registration or reference
        edges = self._edge_widths(views[-1], top.gt.image, placed.scale if placed else 1)
        findings += self._check_focus(top.fb.image, edges, earlier_edges)
        return RegionInspection(findings, registration, edges, preview)

    def _check_light(self, shots: Sequence[LevelCapture]) -> Iterator[Finding]:
        percents = self._proposal.lighting.percents
        for name, fields, frames in (
            ("FB", self._proposal.fb, [level_capture.pair.fb for level_capture in shots]),
            ("GT", self._proposal.gt, [level_capture.pair.gt for level_capture in shots]),
        ):
            white, black = frames[0].white_level, measures.brightness(fields.dark)
            clipped = max(measures.share_at_white(frame.image, white) for frame in frames)
            if clipped > MOST_CLIPPED:
                yield Finding(
                    Check.CLIPPING, f"{clipped:.1%} of the {name} pixels clip: set up with less light."
                )
            signal = (measures.peak(frames[-1].image, 0.995) - black) / (white - black)
            if signal < LEAST_SIGNAL:
                text = f"The {name} camera reaches {max(signal, 0):.0%} of its range: find a brighter region."
                yield Finding(Check.LOW_SIGNAL, text)
                continue
            means = [measures.brightness(frame.image) - black for frame in frames]
            for level, ((low, high), (less, more)) in enumerate(
                zip(pairwise(means), pairwise(percents), strict=True), 2
            ):
                # An LED gives less than its share at high current, but never a third of it.
                if high < low * (1 + (more / less - 1) / 3):
                    text = f"The {name} image does not brighten at level {level}: check the light."
                    yield Finding(Check.BRIGHTNESS, text)
                    break
        if not all(level_capture.steady for level_capture in shots):
            yield Finding(
                Check.BRIGHTNESS, "The brightness did not settle: check for flicker and room light."
            )

    def _edge_widths(self, view: FbView, gt: Image, scale: float) -> EdgeWidths:
        """Returns each camera's edge width, which is infinite where it shows no edges at all."""
        half_pitch = self._bundle.pitch_px / 2
        fb_px = edge_width_px(view.image, self._bundle.mask, round(half_pitch))
        gt_px = edge_width_px(gt, self._gt_field, max(1, round(half_pitch / scale)))
        return EdgeWidths(fb_px or np.inf, scale * (gt_px or np.inf))

    def _check_focus(self, fb: Image, edges: EdgeWidths, earlier: Sequence[EdgeWidths]) -> Iterator[Finding]:
        """Checks the focus against the slide's own saved regions, since edges also depend on the sample."""
        pitch_px = self._bundle.pitch_px

        def is_soft(width_px: float, others: list[float]) -> bool:
            others = [other for other in others if np.isfinite(other)]
            usual = float(np.median(others)) if others else USUAL_EDGE_PITCHES * pitch_px
            return bool(width_px > np.hypot(usual, EXTRA_BLUR_PITCHES * pitch_px))

        fb_soft = is_soft(edges.fb, [other.fb for other in earlier])
        gt_soft = is_soft(edges.gt, [other.gt for other in earlier])
        if fb_soft or gt_soft:
            what = (
                "The sample" if fb_soft and gt_soft else "The bundle's input" if fb_soft else "The GT camera"
            )
            yield Finding(Check.DEFOCUS, f"{what} is out of focus: focus it.")
        if core_contrast(fb) < LEAST_CORE_CONTRAST * self._flat_cores:
            yield Finding(Check.DEFOCUS, "The cores are less sharp than in the flat: focus the FB camera.")


def _check_motion(camera: str, pictures: list[Floats], mask: Mask) -> Iterator[Finding]:
    """Looks for motion between one camera's levels.

    If neither has any, there was none between them either.
    """
    for level, picture in enumerate(pictures[:-1], 1):
        motion = measures.compare(pictures[-1], picture, mask)
        if STEP * motion.shift > MOST_MOTION_PX or motion.correlation < LEAST_CORRELATION:
            text = f"The {camera} view moved between levels {level} and {len(pictures)}: let the sample rest."
            yield Finding(Check.MOTION, text)
            return
