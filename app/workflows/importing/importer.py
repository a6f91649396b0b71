"""Adding matched files to a dataset, registered where they need it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Placement, Region, Sample, Setup
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.app.storage.dataset.writer import region_id
from uncomb.app.storage.durable import DiskFullError
from uncomb.app.storage.images import open_file
from uncomb.app.workflows.importing.matching import FilePair
from uncomb.app.workflows.importing.pattern import Frames
from uncomb.app.workflows.importing.placing import Placer, clearest
from uncomb.models import Bundle
from uncomb.models.arrays import require_image
from uncomb.models.bundle.pitch import find_pitch
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import FrameMismatchError, UncombError
from uncomb.models.registration.refusal import CannotMeasureError

_PATTERN_REGIONS = 16
"""The most regions whose mean stands in for a flat. All of them are held in memory."""


@dataclass
class ImportResult:
    added: list[Region] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


class Importer:
    """Adds pairs of files to a dataset. With `registered`, they are trusted to overlay as they are."""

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
        self._placer = Placer(bundle)
        self._sampler = CoreSampler(bundle) if bundle else None
        self._setup: Setup | None = None

    def run(
        self, regions: Mapping[str, list[FilePair]], on_region: Callable[[], None] = lambda: None
    ) -> ImportResult:
        """Imports each region's files. A region that fails, or is there already, is left out whole."""
        result, waiting = ImportResult(), list(regions)
        if not (self._bundle or self._registered):
            self._learn_pattern(list(regions.values()))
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
        pairs = self._read_pairs(files)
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

    def _read_pairs(self, files: list[FilePair]) -> list[NewPair]:
        return [NewPair(level, self._read(fb), self._read(gt)) for level, fb, gt in files]

    def _read(self, path: Path) -> NewFrame:
        file = open_file(path)
        image = file.only_frame()
        require_image(image, f"image {path}", UncombError)
        # The option is for the camera whose bits do not fill its files.
        white_level = 255 if image.dtype == np.uint8 else self._white_level or file.white_level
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
        frames = _clearest(pairs)
        if not self._registered:
            return self._placer.place(frames, may_borrow=may_borrow)
        if not frames.same_size:
            raise UncombError("Its FB and GT differ in size, so they cannot overlay: leave out --registered.")
        return IN_PLACE

    def _learn_pattern(self, regions: list[list[FilePair]]) -> None:
        for files in regions[:: 1 + (len(regions) - 1) // _PATTERN_REGIONS]:
            # A file's fault is reported when its region's turn comes.
            with suppress(UncombError, OSError):
                self._placer.pattern.learn(_clearest(self._read_pairs(files)))


def _clearest(pairs: list[NewPair]) -> Frames:
    return clearest([Frames(pair.fb.image, pair.gt.image) for pair in pairs])
