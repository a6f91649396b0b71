"""Adding to a dataset. Every change is one rename, so a crash leaves it as it was before or after."""

import hashlib
import io
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import filelock
import numpy as np
import PIL.Image

from uncomb import models
from uncomb.app.storage.dataset import layout
from uncomb.app.storage.dataset.corrections import Correction
from uncomb.app.storage.dataset.previews import make_preview
from uncomb.app.storage.dataset.reader import (
    Dataset,
    open_dataset,
    read_header,
    read_regions,
    require_intact,
    sha256_of,
)
from uncomb.app.storage.dataset.records import (
    DatasetError,
    DatasetHeader,
    Document,
    Exposure,
    Lighting,
    Override,
    PairRecord,
    Placement,
    Region,
    Sample,
    ScanPlace,
    Setup,
    SetupFile,
    SlideScan,
    Split,
    StagePlace,
    StoredFrame,
)
from uncomb.app.storage.dataset.splits import SplitAssigner
from uncomb.app.storage.durable import atomic_folder, is_vacant, move_folder, naming_full_disk
from uncomb.app.storage.images import write_ome_tiff
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path


@dataclass(frozen=True, eq=False)
class NewFrame:
    image: Image
    exposure: Exposure = field(default_factory=Exposure)


@dataclass(frozen=True, eq=False)
class NewPair:
    level: int
    fb: NewFrame
    gt: NewFrame
    light_percent: float | None = None


def region_id(pairs: Sequence[NewPair]) -> str:
    dimmest = min(pairs, key=lambda pair: pair.level)
    return hashlib.sha256(np.ascontiguousarray(dimmest.fb.image).data).hexdigest()[:16]


class DatasetWriter:
    """Creates or resumes a dataset, and holds it against other writers until closed or killed.

    One thread at a time may change it; any thread may read `dataset`, which is a frozen snapshot.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.absolute()
        _create(folder)
        read_header(folder)  # Refuses a newer format before touching it.
        self._lock = filelock.FileLock(folder / layout.LOCK, blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise DatasetError(
                f"Another Uncomb is writing to {folder}: close it there, or choose another folder."
            ) from None
        try:
            shutil.rmtree(folder / layout.STAGING, ignore_errors=True)
            self.dataset: Dataset = open_dataset(folder)
            self.undone, _ = read_regions(folder, layout.UNDONE)
            self._last_number = max(layout.used_numbers(folder), default=0)
            self._assigner = SplitAssigner(self.dataset.regions, self.undone)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.release()

    def set_goal(self, goal: int | None) -> None:
        self._require_open()
        header = self.dataset.header.model_copy(update={"goal": goal})
        _write_record(self.folder / layout.HEADER, header)
        self.dataset = replace(self.dataset, header=header)

    def set_scan(self, scan: SlideScan) -> None:
        self._require_open()
        _write_record(self.folder / layout.SCAN, scan)

    def add_setup(
        self,
        bundle: "models.Bundle | None",
        *,
        simulated: bool = False,
        lighting: Lighting | None = None,
        images: Mapping[SetupFile, NewFrame] | None = None,
    ) -> Setup:
        self._require_open()
        identifier = secrets.token_hex(8)
        files: dict[SetupFile, str] = {}
        with atomic_folder(layout.setup_folder(self.folder, identifier), self._staging) as folder:
            for name, frame in (images or {}).items():
                files[name] = _write_frame(folder / name, frame, simulated).sha256
            if bundle is not None:
                bundle.save(folder / "bundle.npz")
                files["bundle.npz"] = sha256_of(folder / "bundle.npz")
            calibration = bundle.fingerprint if bundle else None
            setup = Setup(
                id=identifier, simulated=simulated, calibration=calibration, lighting=lighting, files=files
            )
            (folder / layout.SETUP_RECORD).write_bytes(setup.to_bytes())
        return setup

    def add_region(
        self,
        pairs: Sequence[NewPair],
        setup: Setup,
        placement: Placement,
        sample: Sample,
        *,
        name: str | None = None,
        overrides: Sequence[Override] = (),
        stage: StagePlace | None = None,
        scan: ScanPlace | None = None,
        preview: Image | None = None,
        splits: tuple[Split, Split] | None = None,
    ) -> Region:
        """Returns once the region is on the disk. If it raises, nothing of the region is.

        `splits` are those that it had elsewhere, by region and by slide. Without them it is dealt.
        """
        self._require_open()
        pairs = sorted(pairs, key=lambda pair: pair.level)
        if len({pair.level for pair in pairs}) < len(pairs) or not pairs:
            raise ValueError("A region has one pair for each of its levels.")
        number, assigner = self._last_number + 1, self._assigner
        by_region, by_slide = splits or (
            assigner.next_region_split(sample),
            assigner.next_slide_split(sample),
        )
        with atomic_folder(layout.region_folder(self.folder, number), self._staging) as folder:
            region = Region(
                number=number,
                id=region_id(pairs),
                name=name or f"region_{number:04d}",
                sample=sample,
                setup=setup.id,
                simulated=setup.simulated,
                stage=stage,
                scan=scan,
                placement=placement,
                overrides=tuple(overrides),
                region_split=by_region,
                slide_split=assigner.known_slide_split(sample) or by_slide,
                pairs=tuple(_write_pair(folder, pair, setup.simulated) for pair in pairs),
            )
            preview = make_preview(pairs[-1].gt.image) if preview is None else preview
            PIL.Image.fromarray(preview).save(folder / layout.PREVIEW, compress_level=1)
            (folder / layout.REGION_RECORD).write_bytes(region.to_bytes())
        return self._added(region)

    def copy_setup(self, setup: Setup, source: Path) -> None:
        """Copies in another dataset's set-up from its folder, unless it is here already."""
        self._require_open()
        if not (target := layout.setup_folder(self.folder, setup.id)).exists():
            with atomic_folder(target, self._staging) as folder:
                for name, checksum in setup.files.items():
                    require_intact(source / name, checksum)
                    shutil.copyfile(source / name, folder / name)
                (folder / layout.SETUP_RECORD).write_bytes(setup.to_bytes())

    def copy_region(self, region: Region, files: Mapping[str, Path], *, set_aside: bool = False) -> Region:
        """Copies in another dataset's region, given each of its files by its name in a region's folder.

        It gets the next number, and the split of its slide if that is here already. All else is kept.
        """
        self._require_open()
        number = self._last_number + 1
        split = self._assigner.known_slide_split(region.sample) or region.slide_split
        region = region.model_copy(update={"number": number, "slide_split": split})
        area = layout.UNDONE if set_aside else layout.REGIONS
        with atomic_folder(layout.region_folder(self.folder, number, area), self._staging) as folder:
            for name, source in files.items():
                shutil.copyfile(source, folder / name)
            (folder / layout.REGION_RECORD).write_bytes(region.to_bytes())
        if not set_aside:
            return self._added(region)
        self._last_number, self.undone = number, (*self.undone, region)
        return region

    def correct(self, correction: Correction) -> None:
        """Rewrites regions' records, one whole record at a time."""
        self._require_open()
        if correction.basis != self.dataset.regions:
            raise DatasetError("The dataset has changed meanwhile: make the correction again.")
        regions = {region.number: region for region in self.dataset.regions}
        relabelled = [
            region for region in correction.changed if region.sample != regions[region.number].sample
        ]
        try:
            for region in correction.changed:
                _write_record(self.dataset.path_of(region, layout.REGION_RECORD), region)
                regions[region.number] = region
        finally:
            self._set_regions(regions.values())
        self._correct_scan(relabelled)

    def _correct_scan(self, relabelled: Sequence[Region]) -> None:
        """Renames a scan's slide with its regions', or resuming would put one slide in two splits."""
        scanned = {region.scan.scan: region.sample for region in relabelled if region.scan}
        # A damaged record of a scan cannot be resumed, and must not keep regions from being corrected.
        with suppress(DatasetError):
            if (scan := self.dataset.scan()) and (sample := scanned.get(scan.id)):
                typed = {"slide": sample.slide, "sample_type": sample.sample_type}
                self.set_scan(scan.model_copy(update={"sample": scan.sample.model_copy(update=typed)}))

    def undo(self, region: Region) -> None:
        """Sets a region aside, with all its files."""
        self._move(region, layout.REGIONS, layout.UNDONE)
        self.undone = (*self.undone, region)
        self._set_regions(other for other in self.dataset.regions if other.number != region.number)

    def redo(self, region: Region) -> None:
        """Puts back a region that was set aside, with its old number and split."""
        self._move(region, layout.UNDONE, layout.REGIONS)
        self.undone = tuple(other for other in self.undone if other.number != region.number)
        self._set_regions(sorted([*self.dataset.regions, region], key=lambda other: other.number))

    def _added(self, region: Region) -> Region:
        self._last_number = region.number
        self._assigner.add(region)
        self.dataset = replace(self.dataset, regions=(*self.dataset.regions, region))
        return region

    def _set_regions(self, regions: Iterable[Region]) -> None:
        self.dataset = replace(self.dataset, regions=tuple(regions))
        self._assigner = SplitAssigner(self.dataset.regions, self.undone)

    @property
    def _staging(self) -> Path:
        return self.folder / layout.STAGING

    def _move(self, region: Region, source: str, target: str) -> None:
        self._require_open()
        move_folder(*(layout.region_folder(self.folder, region.number, area) for area in (source, target)))

    def _require_open(self) -> None:
        if not self._lock.is_locked:
            raise DatasetError(f"{self.folder} was closed: open it again.")
        # Writing on would build a second, headless dataset where the first used to be.
        if not (self.folder / layout.HEADER).exists():
            raise DatasetError(f"{self.folder} has gone: reconnect its drive, or open it where it is now.")


def _create(folder: Path) -> None:
    if (folder / layout.HEADER).exists():
        return
    if not is_vacant(folder):
        raise DatasetError(f"{folder} holds other files and is not a dataset: choose a new or empty folder.")
    with atomic_folder(folder) as partial:
        _write_record(partial / layout.HEADER, DatasetHeader(format="uncomb-dataset"))


def _write_record(path: Path, record: Document) -> None:
    with naming_full_disk(path), atomic_path(path) as partial:
        partial.write_bytes(record.to_bytes())


def _write_pair(folder: Path, pair: NewPair, simulated: bool) -> PairRecord:
    return PairRecord(
        level=pair.level,
        light_percent=pair.light_percent,
        fb=_write_frame(folder / layout.frame_name("fb", pair.level), pair.fb, simulated),
        gt=_write_frame(folder / layout.frame_name("gt", pair.level), pair.gt, simulated),
    )


def _write_frame(path: Path, frame: NewFrame, simulated: bool) -> StoredFrame:
    checksum = write_frame(path, frame.image, frame.exposure, simulated)
    return StoredFrame(**dict(frame.exposure), sha256=checksum, shape=frame.image.shape)


def write_frame(path: Path, image: Image, exposure: Exposure, simulated: bool) -> str:
    """Writes an OME-TIFF. Returns the checksum of what was meant, so that a bad write shows in a check."""
    encoded = io.BytesIO()
    write_ome_tiff(
        encoded,
        image,
        exposure.white_level,
        um_per_px=exposure.um_per_px,
        exposure_ms=exposure.settings.exposure_ms if exposure.settings else None,
        time=exposure.time,
        simulated=simulated,
    )
    path.write_bytes(encoded.getbuffer())
    return hashlib.sha256(encoded.getbuffer()).hexdigest()
