"""Adding matched files to a dataset, registered where they need it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Placement, Region, Sample, Setup
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.app.storage.dataset.splits import describe_moves, splits_by_number
from uncomb.app.storage.dataset.writer import region_id
from uncomb.app.storage.durable import DiskFullError
from uncomb.app.storage.images import ImageFile, open_file
from uncomb.app.workflows.importing.export_records import ExportRecords
from uncomb.app.workflows.importing.export_table import TableRow, read_table
from uncomb.app.workflows.importing.matching import FilePair
from uncomb.app.workflows.importing.pattern import Frames
from uncomb.app.workflows.importing.placing import Placer, clearest
from uncomb.models import Bundle
from uncomb.models.arrays import require_image
from uncomb.models.bundle.pitch import find_pitch
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import FrameMismatchError, UncombError
from uncomb.models.evaluation.names import name_key
from uncomb.models.registration.refusal import CannotMeasureError

_PATTERN_REGIONS = 16
"""The most regions whose mean stands in for a flat. All of them are held in memory."""


@dataclass
class ImportResult:
    added: list[Region] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    registered: int = 0
    """How many of the added regions needed registering."""
    split_changes: list[str] = field(default_factory=list)
    """Sentences on regions that are in another split than before, here or in their export."""


class _Calibrated:
    """A calibration, or the lack of one, with what is slow to make from it."""

    def __init__(self, bundle: Bundle | None) -> None:
        self.bundle, self.placer = bundle, Placer(bundle)
        self.sampler = CoreSampler(bundle) if bundle else None


class Importer:
    """Adds pairs of files to a dataset. With `registered`, they are trusted to overlay as they are.

    Files in an export bring their own details and calibration, unless `sample` or `bundle` gives others.
    """

    def __init__(
        self,
        writer: DatasetWriter,
        sample: Sample,
        bundle: Bundle | None = None,
        *,
        white_level: int | None = None,
        registered: bool = False,
    ) -> None:
        self._writer, self._bundle = writer, bundle
        self._given = sample.model_dump(exclude_defaults=True)
        self._white_level, self._registered = white_level, registered
        self._calibrated = lru_cache(maxsize=2)(self._calibrate)
        self._setups: dict[tuple[Path | None, bool], Setup] = {}
        self._table: dict[str, TableRow] = {}
        held = (*writer.dataset.regions, *writer.undone)
        self._held = {(region.name, region.id): region.levels for region in held}
        self._earlier_splits = splits_by_number(writer.dataset.regions)

    def run(
        self, regions: Mapping[str, list[FilePair]], on_region: Callable[[], None] = lambda: None
    ) -> ImportResult:
        """Imports each region's files. A region that fails, or is there already, is left out whole."""
        result, rest = ImportResult(), dict(regions)
        export = next(iter(regions.values()))[0].fb.absolute().parent.parent
        if records := ExportRecords.find(export):
            for name in self._copy_recorded(records, regions, result):
                del rest[name]
                on_region()
        if rest:
            self._table = read_table(export)
            self._import_files(rest, result, on_region)
        result.split_changes = describe_moves(
            self._earlier_splits, splits_by_number(self._writer.dataset.regions)
        )
        return result

    def _copy_recorded(
        self, records: ExportRecords, regions: Mapping[str, list[FilePair]], result: ImportResult
    ) -> Iterator[str]:
        """Copies the regions that are as they were exported, and yields each one's name when it is done."""
        if not self._held:
            records.copy_progress(self._writer)
        for recorded in records.regions_among(regions):
            region, name = recorded.region, recorded.name
            if self._bundle and records.setup(region.setup).calibration != self._bundle.fingerprint:
                continue
            if (region.name, region.id) in self._held:
                result.already_there += [name] if name else []
            else:
                copy = records.copy(recorded, region.sample.model_copy(update=self._given), self._writer)
                if name:
                    result.added.append(copy)
                    self._earlier_splits[copy.number] = records.splits[region.number]
            if name:
                yield name

    def _import_files(
        self, regions: Mapping[str, list[FilePair]], result: ImportResult, on_region: Callable[[], None]
    ) -> None:
        waiting = list(regions)
        if not (self._bundle or self._registered or self._table):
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

    def _import(self, name: str, files: list[FilePair], may_borrow: bool, result: ImportResult) -> None:
        pairs, simulated = self._read_pairs(files)
        if (levels := self._held.get((name, region_id(pairs)))) is not None:
            if not {pair.level for pair in pairs} <= set(levels):
                raise UncombError("The dataset holds it with fewer levels: import into a new dataset.")
            result.already_there.append(name)
            return
        row = self._row_of(files[0].fb)
        bundle_path = row.bundle if row and not self._bundle else None
        calibrated = self._calibrated(bundle_path)
        _require_consistent(pairs, files, calibrated.sampler)
        placement = self._place(pairs, calibrated.placer, may_borrow)
        simulated = simulated or bool(row and row.simulated)
        if (bundle_path, simulated) not in self._setups:
            self._setups[bundle_path, simulated] = self._writer.add_setup(
                calibrated.bundle, simulated=simulated
            )
        region = self._writer.add_region(
            pairs,
            self._setups[bundle_path, simulated],
            placement,
            (row.sample if row else Sample()).model_copy(update=self._given),
            name=name,
            splits=row.splits if row else None,
        )
        result.added.append(region)
        result.registered += placement.source != "given"
        if row:
            self._earlier_splits[region.number] = row.splits[0]

    def _calibrate(self, path: Path | None) -> _Calibrated:
        return _Calibrated(Bundle.load(path) if path else self._bundle)

    def _row_of(self, fb: Path) -> TableRow | None:
        return self._table.get(name_key(fb.stem))

    def _read_pairs(self, files: list[FilePair]) -> tuple[list[NewPair], bool]:
        """Returns the pairs, and whether any of their files is marked as simulated."""
        pairs, simulated = [], False
        for level, *paths in files:
            fb, gt = map(open_file, paths)
            row = self._row_of(fb.path)
            pairs.append(NewPair(level, self._read(fb), self._read(gt), row.light_percent if row else None))
            simulated |= fb.metadata.simulated or gt.metadata.simulated
        return pairs, simulated

    def _read(self, file: ImageFile) -> NewFrame:
        path, image = file.path, file.only_frame()
        require_image(image, f"image {path}", UncombError)
        # The option is for the camera whose bits do not fill its files.
        white_level = 255 if image.dtype == np.uint8 else self._white_level or file.white_level
        if white_level and image.max() > white_level:
            raise UncombError(
                f"{path} reaches {image.max()}, above the white level of {white_level}: correct that."
            )
        size = file.metadata.pixel_size_um
        um_per_px = size.x if size.x == size.y else None
        return NewFrame(image, Exposure(white_level=white_level, source=path.name, um_per_px=um_per_px))

    def _place(self, pairs: list[NewPair], placer: Placer, may_borrow: bool) -> Placement:
        frames = _clearest(pairs)
        if not self._registered:
            return placer.place(frames, may_borrow=may_borrow)
        if not frames.same_size:
            raise UncombError("Its FB and GT differ in size, so they cannot overlay: leave out --registered.")
        return IN_PLACE

    def _learn_pattern(self, regions: list[list[FilePair]]) -> None:
        for files in regions[:: 1 + (len(regions) - 1) // _PATTERN_REGIONS]:
            # A file's fault is reported when its region's turn comes.
            with suppress(UncombError, OSError):
                self._calibrated(None).placer.pattern.learn(_clearest(self._read_pairs(files)[0]))


def _clearest(pairs: list[NewPair]) -> Frames:
    return clearest([Frames(pair.fb.image, pair.gt.image) for pair in pairs])


def _require_consistent(pairs: list[NewPair], files: list[FilePair], sampler: CoreSampler | None) -> None:
    if len({(pair.fb.image.shape[:2], pair.gt.image.shape[:2]) for pair in pairs}) > 1:
        raise UncombError("Its levels differ in size: give frames that match.")
    if find_pitch(pairs[-1].gt.image) and not find_pitch(pairs[-1].fb.image):
        raise UncombError("Its GT shows a honeycomb and its FB does not: give the FB folder first.")
    for pair, file in zip(pairs, files, strict=True):
        try:
            if sampler:
                sampler.locate(pair.fb.image)
        except FrameMismatchError as error:
            raise FrameMismatchError(f"{file.fb}: {error}") from error
