"""Mosaics from files."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import ImageFile, NotedFrame, Sequence, write_tiff
from uncomb.app.storage.images.metadata import ImageMetadata, ImageSeries, PixelSize, StackKey
from uncomb.app.workflows.batch import refuse_replacing, require_output_folder
from uncomb.app.workflows.prefetch import prefetch
from uncomb.app.workflows.restore import FileRestorer, WarningCount, count_warnings, total_warnings
from uncomb.models import Bundle
from uncomb.models.arrays import Image
from uncomb.models.atomic import commit_all, partial_path
from uncomb.models.errors import UncombError
from uncomb.models.restoration.mosaic import Mosaic, Piece
from uncomb.models.restoration.restored import Provenance, Restored, WarningKind

_MEGABYTES = 2048
"""The memory for all open pieces. A piece that fills half of its share is saved, and a new one starts."""
_PIECES = "piece-[0-9][0-9][0-9]*.tif"


@dataclass(frozen=True)
class SavedPiece:
    """A piece's file, its size in pixels, and how many frames it was tracked through."""

    path: Path
    width: int
    height: int
    frames: int


@dataclass(frozen=True)
class MosaicResult:
    """The pieces that were written, and the warnings of all the frames, even those left out."""

    pieces: list[SavedPiece]
    warnings: list[WarningCount]
    replugged_frames: int = 0


def check_folder(folder: Path, clip: Sequence, *, overwrite: bool) -> None:
    """Refuses, before any work, a folder where the pieces cannot go."""
    require_output_folder(folder)
    earlier = sorted(folder.glob(_PIECES))
    refuse_replacing([file.path for file in clip.files], earlier)
    if earlier and not overwrite:
        raise UncombError(
            f"{earlier[0]} already exists: add --overwrite to replace, or choose another folder."
        )


def mosaic_files(
    clip: Sequence,
    bundle: Bundle,
    restorer: FileRestorer,
    folder: Path,
    um_per_px: float | None,
    on_frame: Callable[[], None] = lambda: None,
    *,
    overwrite: bool = False,
) -> MosaicResult:
    """Writes folder/piece-001.tif and so on. Each channel and position of a hyperstack has its own pieces.

    Args:
        clip: The frames, in order.
        bundle: Their calibration.
        restorer: Must measure the motion.
        folder: Where the pieces go, once all are made.
        um_per_px: The scale to store, in place of the input's own.
        on_frame: Is called after each frame.
        overwrite: Whether to replace an earlier mosaic in the folder.
    """
    stacks = {file.stack_of(index) for file in clip.files for index in range(len(file))}
    mosaics: dict[StackKey, Mosaic] = defaultdict(lambda: Mosaic(bundle.mask, _MEGABYTES / len(stacks)))
    provenances: dict[StackKey, Provenance] = {}
    pieces: list[SavedPiece] = []
    warnings: list[WarningCount] = []
    replugged_frames = 0
    with (
        _staging_in(folder) as staging,
        closing(prefetch(_read(clip))) as frames,
        closing(prefetch(_restore(frames, restorer))) as pictures,
    ):

        def save(piece: Piece, provenance: Provenance) -> None:
            path = folder / f"piece-{len(pieces) + 1:03}.tif"
            whole = Restored(piece.image(), provenance, piece.warnings)
            with naming_full_disk(path):
                write_tiff(
                    staging / path.name,
                    [NotedFrame(whole.image, whole.to_record())],
                    white_level=restorer.white_level or clip.white_level,
                    um_per_px=um_per_px,
                    notes=restorer.notes,
                    metadata=inherited_metadata(clip),
                )
            pieces.append(SavedPiece(path, piece.shape[1], piece.shape[0], piece.frames))

        for file, index, restored in pictures:
            stack = file.stack_of(index)
            warnings = total_warnings([*warnings, *count_warnings(restored, file.name_of(index))])
            replugged_frames += restored.provenance.replugged_deg is not None
            mosaics[stack].add_restored(restored)
            while len(mosaics[stack].pieces) > 1:
                save(mosaics[stack].pieces.pop(0), provenances[stack])
            if restored.motion and restored.motion.tracked:
                provenances[stack] = restored.provenance
            on_frame()
        for stack, provenance in provenances.items():
            mosaics[stack].finish()
            save(mosaics[stack].pieces[0], provenance)
        if not pieces:
            raise _no_mosaic(warnings)
        # Another run may have finished in this folder meanwhile.
        check_folder(folder, clip, overwrite=overwrite)
        for earlier in list(folder.glob(_PIECES)) if overwrite else []:
            earlier.unlink()
        commit_all([(staging / piece.path.name, piece.path) for piece in pieces], overwrite=overwrite)
    return MosaicResult(pieces, warnings, replugged_frames)


def inherited_metadata(clip: Sequence) -> ImageMetadata:
    """Returns what one picture that is made from many frames keeps of their files."""
    size = clip.files[0].metadata.pixel_size_um
    return ImageMetadata(
        (ImageSeries("", (), PixelSize(size.x, size.y)),),
        simulated=any(file.metadata.simulated for file in clip.files),
        lossy=any(file.metadata.lossy for file in clip.files),
    )


def _no_mosaic(warnings: list[WarningCount]) -> UncombError:
    for count in warnings:
        if count.kind is WarningKind.UNFIT:
            return UncombError(f"{count.first}: {count.detail}")
    return UncombError("No frame overlaps the one before it: give a clip with detail in view, in its order.")


def _read(clip: Sequence) -> Generator[tuple[ImageFile, int, Image], None, None]:
    for file in clip.files:
        for index, frame in enumerate(file):
            yield file, index, frame


def _restore(
    frames: Iterator[tuple[ImageFile, int, Image]], restorer: FileRestorer
) -> Generator[tuple[ImageFile, int, Restored], None, None]:
    for file, index, frame in frames:
        yield file, index, restorer.restore(file, index, frame)


@contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    """Yields a hidden folder. An output folder that was made for it goes again if nothing comes of it."""
    is_new = not folder.exists()
    try:
        with partial_path(folder) as staging:
            staging.mkdir()
            yield staging
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
