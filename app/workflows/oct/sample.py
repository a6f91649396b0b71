"""Writing synthetic scans from a trained autoencoder."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import ImageMetadata, open_sequence, write_tiff
from uncomb.app.workflows.batch import require_output_folder
from uncomb.app.workflows.oct.catalogue import has_labelled_scans, list_scans
from uncomb.app.workflows.oct.views import read_clean
from uncomb.models.arrays import Floats
from uncomb.models.errors import UncombError
from uncomb.models.oct.levels import as_grey
from uncomb.models.oct.protocol import centre_view
from uncomb.models.oct.sampling import LEAST_SCANS, LatentSampler
from uncomb.models.oct.weights import OctModel

_MOST_SCANS = 256
"""The prior is fitted to an even spread of this many scans, whose codes take 100 MB."""


def write_samples(
    model: Path,
    scans: Path,
    folder: Path,
    count: int,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    on_sample: Callable[[], None] = lambda: None,
) -> list[Path]:
    """Writes `count` images that are marked as synthetic in their names, their metadata and their pixels."""
    require_output_folder(folder)
    paths = [folder / f"synthetic-{number:04}.tif" for number in range(1, count + 1)]
    if not overwrite and (taken := next(filter(Path.exists, paths), None)):
        raise UncombError(f"{taken} already exists: add --overwrite to replace, or choose another folder.")
    autoencoder = OctModel.load(model)
    sampler, views = LatentSampler(autoencoder, device), _read_views(scans)
    if len(views) < LEAST_SCANS:
        raise UncombError(f"{scans} holds fewer than {LEAST_SCANS} scans: give more to fit the samples to.")
    sampler.fit(views)
    for index, path in enumerate(paths):
        image = np.rint(255 * sampler(np.random.default_rng([seed, index]))).astype(np.uint8)
        cv2.putText(image, "SYNTHETIC", (4, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255,))
        notes = {
            "synthetic": True,
            "method": autoencoder.file.method,
            "model": autoencoder.fingerprint,
            "seed": seed,
        }
        with naming_full_disk(path):
            write_tiff(path, image, notes=notes, metadata=ImageMetadata(simulated=True), overwrite=overwrite)
        on_sample()
    return paths


def _read_views(scans: Path) -> list[Floats]:
    if has_labelled_scans(scans):
        labelled = list_scans(scans)
        return [read_clean(scan) for scan in labelled[:: -(-len(labelled) // _MOST_SCANS)]]
    frames = open_sequence(scans)
    spread = islice(frames, 0, None, -(-len(frames) // _MOST_SCANS))
    return [as_grey(centre_view(as_grey(frame, frames.white_level))) for frame in spread]
