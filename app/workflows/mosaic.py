"""Mosaics from files."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import ImageFile, Sequence, write_tiff
from uncomb.app.workflows.batch import refuse_replacing, require_output_folder
from uncomb.app.workflows.prefetch import prefetch
from uncomb.app.workflows.restore import FileRestorer
from uncomb.models import Bundle
from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError, UncombError
from uncomb.models.registration.motion import Motion, MotionTracker
from uncomb.models.restoration.mosaic import Mosaic, Piece

_MEGABYTES = 2048
_PIECES = "piece-[0-9][0-9][0-9]*.tif"


@dataclass(frozen=True)
class SavedPiece:
    path: Path
    width: int
    height: int
    frames: int


@dataclass(frozen=True)
class MosaicResult:
    pieces: list[SavedPiece] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """For each frame that the calibration does not fit, its name and the cause."""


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
) -> MosaicResult:
    """Writes folder/piece-001.tif and so on. They replace an earlier mosaic there once all are made."""
    mosaic, tracker = Mosaic(bundle.mask, _MEGABYTES), MotionTracker(bundle.mask, bundle.pitch_px)
    result, white_level = MosaicResult(), restorer.white_level or clip.white_level
    with (
        _staging_in(folder) as staging,
        closing(prefetch(_read(clip))) as frames,
        closing(prefetch(_restore(frames, restorer))) as pictures,
    ):

        def save(piece: Piece) -> None:
            name = f"piece-{len(result.pieces) + 1:03}.tif"
            with naming_full_disk(folder / name):
                write_tiff(
                    Path(staging, name),
                    piece.image(),
                    white_level=white_level,
                    um_per_px=um_per_px,
                    notes=restorer.notes,
                )
            result.pieces.append(SavedPiece(folder / name, piece.shape[1], piece.shape[0], piece.frames))

        for restored in pictures:
            if isinstance(restored, str):
                result.refused.append(restored)
            else:
                picture, motion = restored
                mosaic.add(picture, motion or tracker.follow(picture))
            while len(mosaic.pieces) > 1:
                save(mosaic.pieces.pop(0))
            on_frame()
        if not mosaic.pieces:
            raise UncombError(
                result.refused[0]
                if result.refused
                else "No frame overlaps the one before it: give a clip with detail in view, in its order."
            )
        mosaic.finish()
        save(mosaic.pieces[0])
        for earlier in list(folder.glob(_PIECES)):
            earlier.unlink()
        for piece in result.pieces:
            Path(staging, piece.path.name).replace(piece.path)
    return result


def _read(clip: Sequence) -> Generator[tuple[ImageFile, int, Image], None, None]:
    for file in clip.files:
        for index, frame in enumerate(file):
            yield file, index, frame


def _restore(
    frames: Iterator[tuple[ImageFile, int, Image]], restorer: FileRestorer
) -> Generator[tuple[Image, Motion | None] | str, None, None]:
    """Each picture with its motion, if fusion has measured that; or why the frame was refused."""
    for file, index, frame in frames:
        try:
            picture = restorer.restore(file, frame)
        except FrameMismatchError as error:
            yield f"{file.name_of(index)}: {error}"
        else:
            yield picture, restorer.fuser.motion if restorer.fuser else None


@contextmanager
def _staging_in(folder: Path) -> Iterator[str]:
    """A folder that was made for the mosaic goes again if nothing comes of it."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(".partial", ".", folder) as staging:
            yield staging
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
