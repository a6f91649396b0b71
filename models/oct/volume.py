"""Denoising the B-scans of a volume in order, each with its neighbours, in bounded memory."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.errors import ModelError
from uncomb.models.oct.levels import ScanRange
from uncomb.models.oct.methods import DEFAULT_NEIGHBOURS, MOST_NEIGHBOURS
from uncomb.models.oct.neighbours import DenoisedScan, average_with_neighbours
from uncomb.models.oct.scan_denoiser import Denoiser, usable_scan
from uncomb.models.runtime.parallel import cores_available

_MOST_WORKERS = 4
"""Each one holds a few more scans in memory."""


@dataclass(frozen=True, eq=False)
class VolumeScan:
    """One scan of a volume, denoised alone and ready to be averaged with others."""

    original: Image
    levels: ScanRange
    alone: Image | DenoisedScan
    """A colour scan is never averaged, so it is held as its finished result."""

    @classmethod
    def of(cls, scan: Image, denoiser: Denoiser, strength: float, white_level: float | None) -> "VolumeScan":
        """Takes its arguments as a `Denoiser` does."""
        scan = usable_scan(scan)
        levels = ScanRange.of(scan, white_level)
        if scan.ndim == 3:
            return cls(scan, levels, denoiser(scan, strength, white_level))
        denoised = denoiser.denoise_plane(levels.to_unit(scan), strength)
        # Scans are compared in their own counts, since each may have been given another range.
        return cls(scan, levels, DenoisedScan.of(scan.astype(np.float32), levels.to_counts(denoised)))

    def finish(self, neighbours: Sequence["VolumeScan"]) -> tuple[Image, int]:
        """Returns the result in the original's type, and how many of the neighbours took part in it."""
        if not isinstance(self.alone, DenoisedScan):
            return self.alone, 0
        others = [each.alone for each in neighbours if isinstance(each.alone, DenoisedScan)]
        mean, used = average_with_neighbours(self.alone, others)
        return self.levels.from_unit(self.levels.to_unit(mean), self.original), used


def choose_neighbours(stacks: Sequence[Hashable], count: int) -> list[list[int]]:
    """Returns for each scan the indices of the `count` nearest others that have the same key in `stacks`."""
    if not 0 <= count <= MOST_NEIGHBOURS:
        raise ModelError(f"{count} neighbours were asked for: give a number from 0 to {MOST_NEIGHBOURS}.")
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, stack in enumerate(stacks):
        members[stack].append(index)
    chosen: list[list[int]] = [[] for _ in stacks]
    for indices in members.values():
        for place, index in enumerate(indices):
            first = max(0, min(place - (count + 1) // 2, len(indices) - count - 1))
            chosen[index] = [other for other in indices[first : first + count + 1] if other != index]
    return chosen


def denoise_in_order(
    denoiser: Denoiser,
    scans: Iterable[Image],
    neighbours: Sequence[Sequence[int]],
    strength: float = 1,
    white_level: float | None = None,
) -> Iterator[tuple[Image, int]]:
    """Yields each scan's result and how many neighbours took part, given the lists of `choose_neighbours`.

    It reads `scans` once, and holds only those that a result still to come needs.
    """
    denoiser.check_strength(strength)
    if not any(neighbours):
        yield from ((denoiser(scan, strength, white_level), 0) for scan in scans)
        return
    last_use = {other: index for index, others in enumerate(neighbours) for other in (index, *others)}
    held: dict[int, VolumeScan] = {}
    averaging: deque[Future[tuple[Image, int]]] = deque()
    done, workers = 0, min(cores_available(), _MOST_WORKERS)
    # Averaging runs beside the network, which alone leaves the other cores idle for part of each scan.
    with ThreadPoolExecutor(workers, "oct-neighbours") as pool:
        for newest, scan in enumerate(scans):
            held[newest] = VolumeScan.of(scan, denoiser, strength, white_level)
            while done <= newest and all(other <= newest for other in neighbours[done]):
                averaging.append(pool.submit(held[done].finish, [held[other] for other in neighbours[done]]))
                done += 1
            held = {index: each for index, each in held.items() if last_use[index] >= done}
            while len(averaging) > workers:
                yield averaging.popleft().result()
        while averaging:
            yield averaging.popleft().result()


def denoise_volume(
    denoiser: Denoiser,
    scans: Sequence[Image] | Image,
    neighbours: int = DEFAULT_NEIGHBOURS,
    strength: float = 1,
    white_level: float | None = None,
) -> Iterator[Image]:
    """Yields each B-scan of a volume denoised, and averaged with its neighbours where they agree.

    Args:
        denoiser: The result of `load_denoiser`.
        scans: The B-scans in order, as a list or as one (count, height, width) array.
        neighbours: How many of the nearest scans each one is compared with, from 0 to 16.
        strength: From 0 to 4, as for one scan.
        white_level: The scans' full scale in their own counts, or None to judge it from the values.
    """
    chosen = choose_neighbours([0] * len(scans), neighbours)
    return (image for image, _ in denoise_in_order(denoiser, scans, chosen, strength, white_level))
