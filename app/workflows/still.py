"""The best still of one frame of a recording, from the frames before and after it."""

from contextlib import closing
from itertools import islice
from pathlib import Path

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import ImageFile, NotedFrame, Sequence, stem_of, write_tiff
from uncomb.app.workflows.batch import refuse_replacing, require_output_folder
from uncomb.app.workflows.mosaic import inherited_metadata
from uncomb.app.workflows.scene_calibration import calibrate_from_scene
from uncomb.models import Bundle, Pipeline, Restored, WarningKind, best_still
from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError, UncombError

STILL_REACH = 16
"""The frames each way that a still draws on by default, counting the chosen one."""


def save_still(
    clip: Sequence,
    number: int,
    folder: Path,
    bundle: Bundle | None,
    method: str | Path,
    *,
    reach: int = STILL_REACH,
    device: str = "auto",
    white_level: int | None = None,
    overwrite: bool = False,
) -> tuple[Path, Restored]:
    """Writes folder/<stem>-still-<number>.tif, and returns its path and its picture.

    Args:
        clip: The frames, in order. In a hyperstack, only the chosen frame's channel and position are used.
        number: The chosen frame, counted from 1 over the whole clip.
        folder: Where the still goes.
        bundle: The calibration. With none, the clip is calibrated from its own frames.
        method: A method's name or a model file, for the single frame that the others improve on.
        reach: How many frames to draw on each way, counting the chosen one.
        device: Where the method runs.
        white_level: Overrides what the files state.
        overwrite: Whether to replace an earlier still of that name.
    """
    pages = [(file, index) for file in clip.files for index in range(len(file))]
    if not 1 <= number <= len(pages):
        raise UncombError(f"There is no frame {number}: choose from 1 to {len(pages):,}.")
    chosen = file, index = pages[number - 1]
    path = folder / f"{stem_of(file.path)}-still-{number}.tif"
    require_output_folder(folder)
    refuse_replacing([each.path for each in clip.files], [path])
    if path.exists() and not overwrite:
        raise UncombError(f"{path} already exists: add --overwrite to replace, or choose another folder.")
    stack = [(each, at) for each, at in pages if each.stack_of(at) == file.stack_of(index)]
    place = stack.index(chosen)
    near = stack[max(place - reach + 1, 0) : place + reach]
    white_level, metadata = white_level or clip.white_level, inherited_metadata(clip)
    bundle = bundle or calibrate_from_scene(clip.files, white_level)
    pipeline = Pipeline(method, bundle, device=device, white_level=white_level)
    restored = best_still(pipeline, _read(near), near.index(chosen), reach, lossy=metadata.lossy)
    if unfit := restored.warning(WarningKind.UNFIT):
        raise FrameMismatchError(f"{file.name_of(index)}: {unfit.detail}")
    with naming_full_disk(path):
        write_tiff(
            path,
            [NotedFrame(restored.image, restored.to_record())],
            white_level=white_level,
            notes={"method": pipeline.method, "calibration": bundle.fingerprint},
            metadata=metadata,
            overwrite=overwrite,
        )
    return path, restored


def _read(pages: list[tuple[ImageFile, int]]) -> list[Image]:
    """Returns the frames of (file, index) pairs that are in order, and reads each file once."""
    frames: list[Image] = []
    for file in {each.path: each for each, _ in pages}.values():
        wanted = {index for each, index in pages if each is file}
        with closing(iter(file)) as read:
            frames += (frame for at, frame in enumerate(islice(read, max(wanted) + 1)) if at in wanted)
    return frames
