"""Adding matched files to a dataset, registered where they need it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Placement, Region, Sample, Setup
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.app.storage.dataset.writer import region_id
from uncomb.app.storage.durable import DiskFullError
from uncomb.app.storage.images import open_file, read_image
from uncomb.app.workflows.collect.measures import compare
from uncomb.app.workflows.importing.matching import FilePair
from uncomb.models import Bundle
from uncomb.models.arrays import Floats, Mask, require_image
from uncomb.models.bundle.pitch import find_pitch, to_grey
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import FrameMismatchError, UncombError
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask
from uncomb.models.registration.geometry import PASS_PX, Registration, worst_gap_px
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar

_IN_PLACE_PX = 0.25
"""Closer than this, resampling the GT would cost more than it corrects."""
_LEAST_CORRELATION = 0.6


@dataclass
class ImportResult:
    added: list[Region] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


class Importer:
    """With `registered`, the pairs are trusted to overlay and nothing is measured."""

    def __init__(
        self,
        writer: DatasetWriter,
        sample: Sample,
        bundle: Bundle | None = None,
        *,
        white_level: int | None = None,
        registered: bool = False,
    ) -> None:
        self._writer, self._sample, self._bundle = writer, sample, bundle
        self._white_level, self._registered = white_level, registered
        self._registrar = Registrar(bundle)
        self._sampler = CoreSampler(bundle) if bundle else None
        self._measured: list[Registration] = []
        self._setup: Setup | None = None

    def run(
        self, regions: Mapping[str, list[FilePair]], on_region: Callable[[], None] = lambda: None
    ) -> ImportResult:
        """A region that fails is left out whole. One that is there already is passed over."""
        result, waiting = ImportResult(), list(regions)
        # A region that cannot be registered by itself gets a second turn, with what the others showed.
        for may_borrow in (False, True):
            names, waiting = waiting, []
            for name in names:
                try:
                    self._import(name, regions[name], may_borrow, result)
                except DiskFullError:
                    raise
                except CannotMeasureError as error:
                    if not may_borrow:
                        waiting.append(name)
                        continue
                    result.failed[name] = (
                        f"Its FB and GT cannot be registered ({error.reason}): "
                        f"check that they show the same region, {'' if self._bundle else 'give --bundle, '}"
                        "or add --registered if they already overlay."
                    )
                except (UncombError, OSError) as error:
                    result.failed[name] = str(error)
                on_region()
        return result

    def _import(self, name: str, files: list[FilePair], may_borrow: bool, result: ImportResult) -> None:
        pairs = [NewPair(level, self._read(fb), self._read(gt)) for level, fb, gt in files]
        identity = (name, region_id(pairs))
        for region in (*self._writer.dataset.regions, *self._writer.undone):
            if (region.name, region.id) == identity:
                if not {pair.level for pair in pairs} <= set(region.levels):
                    raise UncombError("The dataset holds it with fewer levels: import into a new dataset.")
                result.already_there.append(name)
                return
        self._require_consistent(pairs, files)
        placement = self._place(pairs, may_borrow)
        self._setup = self._setup or self._writer.add_setup(self._bundle)
        result.added.append(self._writer.add_region(pairs, self._setup, placement, self._sample, name=name))

    def _read(self, path: Path) -> NewFrame:
        image = read_image(path)
        require_image(image, f"image {path}", UncombError)
        # The option is for the camera whose bits do not fill its files.
        white_level = 255 if image.dtype == np.uint8 else self._white_level or open_file(path).white_level
        if white_level and image.max() > white_level:
            raise UncombError(
                f"{path} reaches {image.max()}, above the white level of {white_level}: correct that."
            )
        return NewFrame(image, Exposure(white_level=white_level, source=path.name))

    def _require_consistent(self, pairs: list[NewPair], files: list[FilePair]) -> None:
        if len({(pair.fb.image.shape[:2], pair.gt.image.shape[:2]) for pair in pairs}) > 1:
            raise UncombError("Its levels differ in size: give frames that match.")
        if find_pitch(pairs[-1].gt.image) and not find_pitch(pairs[-1].fb.image):
            raise UncombError("Its GT shows a honeycomb and its FB does not: give the FB folder first.")
        for pair, file in zip(pairs, files, strict=True):
            try:
                if self._sampler:
                    self._sampler.locate(pair.fb.image)
            except FrameMismatchError as error:
                raise FrameMismatchError(f"{file.fb}: {error}") from error

    def _place(self, pairs: list[NewPair], may_borrow: bool) -> Placement:
        same_size = pairs[0].fb.image.shape[:2] == pairs[0].gt.image.shape[:2]
        if self._registered:
            if not same_size:
                raise UncombError(
                    "Its FB and GT differ in size, so they cannot overlay: leave out --registered."
                )
            return IN_PLACE
        try:
            registration = self._measure(pairs)
        except CannotMeasureError:
            candidates = (
                [self._shared_placement(pairs[-1]), IN_PLACE if same_size else None] if may_borrow else []
            )
            for candidate in candidates:
                if candidate and self._overlays(pairs[-1], candidate):
                    return candidate
            raise
        self._measured.append(registration)
        return IN_PLACE if _is_in_place(registration) else Placement.of(registration, "measured")

    def _measure(self, pairs: list[NewPair]) -> Registration:
        """On the brightest level that allows it, as a lab's brightest may clip."""
        previous = self._measured[-1] if self._measured else None
        *dimmer, brightest = pairs
        try:
            return self._registrar.register(brightest.fb.image, brightest.gt.image, previous)
        except CannotMeasureError as error:
            if dimmer and error.reason == "clipped":
                return self._measure(dimmer)
            raise

    def _shared_placement(self, pair: NewPair) -> Placement | None:
        """The best of the registrations measured on frames of these sizes, if they all agree."""
        shapes = pair.fb.image.shape[:2], pair.gt.image.shape[:2]
        alike = [each for each in self._measured if (each.fb_shape, each.gt_shape) == shapes]
        best = min(alike, key=lambda each: each.uncertainty_px, default=None)
        if best is None or any(each.distance_px(best) >= PASS_PX for each in alike):
            return None
        return IN_PLACE if _is_in_place(best) else Placement.of(best, "inherited")

    def _overlays(self, pair: NewPair, placement: Placement) -> bool:
        try:
            view = self._registrar.decomb(pair.fb.image)
        except CannotMeasureError:
            return False
        gt, valid = placement.warp(to_grey(pair.gt.image), view.field.shape)
        step = view.field.step
        mask = erode(view.field.small_mask & shrink_mask(valid, step), 3)
        if np.count_nonzero(mask) < 100:
            return False
        shift, correlation = compare(_evened(view.small, mask), _evened(shrink(gt, step), mask), mask)
        return step * shift < PASS_PX and correlation > _LEAST_CORRELATION


def _evened(picture: Floats, mask: Mask) -> Floats:
    """Each camera's own uneven light would read as a change of scale."""
    return np.asarray(picture / np.maximum(blur(picture, 8, mask), 1e-6), np.float32)


def _is_in_place(registration: Registration) -> bool:
    gap_px = worst_gap_px(registration.matrix, np.eye(2, 3), registration.rim)
    return (
        registration.fb_shape == registration.gt_shape
        and gap_px < _IN_PLACE_PX + 2 * registration.uncertainty_px
    )
