"""What may be wrong with a region, found while the sample is still in place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uncomb.app.storage.dataset.previews import make_preview
from uncomb.app.workflows.collect.defocus import Sharpness
from uncomb.app.workflows.collect.findings import Check, Finding
from uncomb.app.workflows.collect.light_stepper import LevelCapture
from uncomb.app.workflows.collect.start import ProposedSetup
from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.errors import FrameMismatchError
from uncomb.models.registration import measures
from uncomb.models.registration.filters import erode, shrink, shrink_mask
from uncomb.models.registration.focus import core_contrast, edge_width_px
from uncomb.models.registration.geometry import PASS_PX, Registration
from uncomb.models.registration.measures import STEP
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar
from uncomb.models.registration.relative_blur import relative_blur_px2
from uncomb.models.registration.views import FbView

MOST_CLIPPED = 0.001  # The share of pixels, which leaves room for hot ones.
LEAST_SIGNAL = 0.12  # Of the range, at the brightest level. The dimmest gets a quarter of it.
LEAST_CONTRAST = 0.01  # An empty field's noise stays below this.
MOST_MOTION_PX = 0.5  # Half of what the alignment allows.
_NOISE_SHIFTS = 2  # Noise alone gives a shift, which must not count as motion.
LEAST_CORRELATION = 0.9  # It catches moves too large to read as a shift.
LEAST_CORE_CONTRAST = 0.7
"""The least honeycomb contrast, as a share of the flat's."""
LEAST_DARK_FIELD_SIGNAL = 0.04  # Fluorescence is dim by nature, and its exposure is the operator's choice.
LEAST_DARK_FIELD_RISE = 0.01  # Of the range, for the brightest blocks over the background.
LEAST_DARK_FIELD_CORRELATION = 0.5  # Noise lowers it at the dimmest level, but a move takes it to zero.
_BRIGHTEST_SHARE = 0.999  # A dark field may hold only a few small things.
_LEAST_EMPTY_LIGHT = 0.1  # Of the flat. Bare glass is bright, so an even, darker frame is a failed light.
_LEAST_LIT = 0.3  # Of the GT flat's peak. Dividing by less would magnify noise.
_RIM_BLOCKS = 4  # The field's rim stays still, and would hide the sample's motion.


@dataclass(frozen=True, eq=False)
class RegionInspection:
    findings: list[Finding]
    registration: Registration | None
    sharpness: Sharpness | None
    """None if there is no picture to measure."""
    preview: Image


class RegionChecker:
    """Checks regions against one set-up's flats and darks. One thread at a time may use it."""

    def __init__(self, proposal: ProposedSetup, nominal_scale: float = 1.0) -> None:
        self._proposal, self._bundle = proposal, proposal.bundle
        self.registrar = Registrar(self._bundle, nominal_scale)
        self._fb_mask = erode(shrink_mask(self._bundle.mask, STEP), _RIM_BLOCKS)
        self._dark_field = proposal.lighting.dark_field
        self._flat_cores = 0 if proposal.fb.flat is None else core_contrast(proposal.fb.flat)
        self._gt_dark = shrink(to_grey(proposal.gt.dark), STEP)
        if proposal.gt.flat is None:
            gt_flat = np.full_like(self._gt_dark, proposal.lighting.gt.white_level)
        else:
            gt_flat = shrink(to_grey(proposal.gt.flat), STEP) - self._gt_dark
        self._gt_flat = np.maximum(gt_flat, _LEAST_LIT * np.quantile(gt_flat, 0.99))
        self._gt_lit = gt_flat >= self._gt_flat
        self._gt_mask = erode(self._gt_lit, _RIM_BLOCKS)
        self._gt_field: Mask = np.zeros(proposal.gt.dark.shape[:2], np.bool_)
        lit = self._gt_mask.repeat(STEP, 0).repeat(STEP, 1)
        self._gt_field[: lit.shape[0], : lit.shape[1]] = lit

    def is_empty(self, gt: Image) -> bool:
        """Tells from a lit GT frame whether the field holds nothing."""
        picture = self._flat_fielded(gt)
        if self._dark_field:
            background, brightest = np.quantile(picture[self._gt_mask], [0.1, _BRIGHTEST_SHARE])
            if brightest - background < LEAST_DARK_FIELD_RISE:
                return True
        elif picture[self._gt_mask].mean() < _LEAST_EMPTY_LIGHT:
            return False
        return measures.contrast(picture, self._gt_mask) < LEAST_CONTRAST

    def preview(self, gt: Image) -> Image:
        picture = self._flat_fielded(gt)
        # Dust and the rim of the GT's field would otherwise make all regions look alike.
        return make_preview(np.where(self._gt_lit, picture, picture[self._gt_mask].mean()))

    def inspect(self, shots: Sequence[LevelCapture], reference: Registration | None) -> RegionInspection:
        """Checks a region's `shots`, dimmest first, but for their sharpness, which is only measured."""
        top = shots[-1].pair
        gts = [self._flat_fielded(level_capture.pair.gt.image) for level_capture in shots]
        preview = self.preview(top.gt.image)
        findings = list(self._check_light(shots))
        dark = any(finding.check is Check.LOW_SIGNAL for finding in findings)
        if (self._dark_field or not dark) and self.is_empty(top.gt.image):
            findings = [finding for finding in findings if finding.check is not Check.LOW_SIGNAL]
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
        least = LEAST_DARK_FIELD_CORRELATION if self._dark_field else LEAST_CORRELATION
        moves = [
            *_check_motion("FB", fbs, self._fb_mask, least),
            *_check_motion("GT", gts, self._gt_mask, least),
        ]
        findings += moves[:1]
        if self._flat_cores and core_contrast(top.fb.image) < LEAST_CORE_CONTRAST * self._flat_cores:
            findings.append(
                Finding(Check.DEFOCUS, "The cores are less sharp than in the flat: focus the FB camera.")
            )
        sharpness = self._measure_sharpness(views[-1], shots, registration or reference)
        return RegionInspection(findings, registration, sharpness, preview)

    def _flat_fielded(self, gt: Image) -> Floats:
        return np.asarray((shrink(to_grey(gt), STEP) - self._gt_dark) / self._gt_flat, np.float32)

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
            share, least = (
                (_BRIGHTEST_SHARE, LEAST_DARK_FIELD_SIGNAL) if self._dark_field else (0.995, LEAST_SIGNAL)
            )
            signal = (measures.peak(frames[-1].image, share) - black) / (white - black)
            if signal < least:
                text = f"The {name} camera reaches {max(signal, 0):.0%} of its range: find a brighter region."
                yield Finding(Check.LOW_SIGNAL, text)
                continue
            means = self._brightnesses([frame.image for frame in frames], fields.dark)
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

    def _brightnesses(self, images: Sequence[Image], dark: Floats) -> list[float]:
        """Returns each level's light. On a dark field only the lit parts count, since the rest is noise."""
        if not self._dark_field:
            black = measures.brightness(dark)
            return [measures.brightness(image) - black for image in images]
        pictures = [shrink(to_grey(image) - to_grey(dark), STEP) for image in images]
        lit = pictures[-1] >= np.quantile(pictures[-1], 0.99)
        return [float(picture[lit].mean()) for picture in pictures]

    def _measure_sharpness(
        self, view: FbView, shots: Sequence[LevelCapture], placed: Registration | None
    ) -> Sharpness:
        gt, dimmer_gt = shots[-1].pair.gt.image, shots[-2].pair.gt.image
        pitch_px, scale = self._bundle.pitch_px, placed.scale if placed else 1
        fb_px = edge_width_px(view.image, self._bundle.mask, round(pitch_px / 2))
        gt_px = edge_width_px(gt, self._gt_field, max(1, round(pitch_px / 2 / scale)))
        relative_px2 = relative_blur_px2(view, gt, placed, dimmer_gt) if placed else None
        return Sharpness(
            (fb_px or np.inf) / pitch_px,
            scale * (gt_px or np.inf) / pitch_px,
            None if relative_px2 is None else relative_px2 / pitch_px**2,
        )


def _check_motion(
    camera: str, pictures: list[Floats], mask: Mask, least_correlation: float
) -> Iterator[Finding]:
    """Looks for motion between one camera's levels.

    If neither has any, there was none between them either.
    """
    for level, picture in enumerate(pictures[:-1], 1):
        motion = measures.compare(pictures[-1], picture, mask)
        shift_px = STEP * max(motion.shift - _NOISE_SHIFTS * motion.shift_error, 0)
        if shift_px > MOST_MOTION_PX or motion.correlation < least_correlation:
            text = f"The {camera} view moved between levels {level} and {len(pictures)}: let the sample rest."
            yield Finding(Check.MOTION, text)
            return
