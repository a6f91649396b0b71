"""Putting an export's regions back together exactly as they were, from the records beside its folders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.dataset import DatasetError, DatasetWriter, Region, Sample, Setup, layout
from uncomb.app.storage.dataset.export import INDEX, RECORDS, ExportIndex
from uncomb.app.storage.dataset.reader import read_regions, require_intact, sha256_of
from uncomb.app.storage.dataset.records import ROLES, SlideScan, read_document
from uncomb.app.storage.dataset.splits import splits_by_number
from uncomb.app.workflows.importing.matching import FilePair
from uncomb.models.evaluation.names import name_key


@dataclass(frozen=True)
class RecordedRegion:
    region: Region
    name: str | None
    """The name that its files were matched by, or None for a region that was set aside."""
    files: list[FilePair]


class ExportRecords:
    def __init__(self, export: Path) -> None:
        """Reads the records of the export in this folder, or raises DatasetError."""
        self._folder = export / RECORDS
        self._index = read_document(ExportIndex, self._folder / INDEX)
        self._regions, damaged = read_regions(self._folder, layout.REGIONS)
        self._undone, also_damaged = read_regions(self._folder, layout.UNDONE)
        if damaged or also_damaged:
            raise DatasetError((*damaged, *also_damaged)[0])
        self.splits = splits_by_number(self._regions)

    @classmethod
    def find(cls, export: Path) -> "ExportRecords | None":
        return cls(export) if (export / RECORDS / INDEX).is_file() else None

    def regions_among(self, matched: Mapping[str, list[FilePair]]) -> Iterator[RecordedRegion]:
        """Yields, in their old order, the regions set aside and those whose matched files are unchanged."""
        names = {name_key(name): name for name in matched}
        undone = {region.number for region in self._undone}
        for region in sorted((*self._regions, *self._undone), key=lambda each: each.number):
            exported = self._index.regions.get(region.number)
            if region.number in undone:
                yield RecordedRegion(region, None, [])
            elif exported and (name := names.get(name_key(exported.name))):
                found = {level: (sha256_of(fb), sha256_of(gt)) for level, fb, gt in matched[name]}
                if found == {p.level: (p.fb.sha256, exported.gt_sha256.get(p.level)) for p in region.pairs}:
                    yield RecordedRegion(region, name, matched[name])

    def setup(self, identifier: str) -> Setup:
        return read_document(Setup, layout.setup_folder(self._folder, identifier) / layout.SETUP_RECORD)

    def copy(self, recorded: RecordedRegion, sample: Sample, writer: DatasetWriter) -> Region:
        """Adds a region to a dataset, with its set-up and these details of its sample."""
        region, set_aside = recorded.region, recorded.name is None
        folder = layout.region_folder(
            self._folder, region.number, layout.UNDONE if set_aside else layout.REGIONS
        )
        files = {layout.frame_name("fb", level): fb for level, fb, _ in recorded.files}
        for pair in region.pairs:
            for role in ROLES:
                if (name := layout.frame_name(role, pair.level)) not in files:
                    require_intact(folder / name, pair.frame(role).sha256)
                    files[name] = folder / name
        if (folder / layout.PREVIEW).is_file():
            files[layout.PREVIEW] = folder / layout.PREVIEW
        self._copy_setup(region.setup, writer)
        return writer.copy_region(region.model_copy(update={"sample": sample}), files, set_aside=set_aside)

    def copy_progress(self, writer: DatasetWriter) -> None:
        """Gives a new dataset the old one's goal and scan."""
        if self._index.goal:
            writer.set_goal(self._index.goal)
        if (self._folder / layout.SCAN).is_file():
            scan = read_document(SlideScan, self._folder / layout.SCAN)
            self._copy_setup(scan.setup, writer)
            writer.set_scan(scan)

    def _copy_setup(self, identifier: str, writer: DatasetWriter) -> None:
        writer.copy_setup(self.setup(identifier), layout.setup_folder(self._folder, identifier))
