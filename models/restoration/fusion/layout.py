"""Where the cores of the recent frames fall on a canvas that stays put on the tissue."""

from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.optics.packing import CELL_AREA
from uncomb.models.registration.filters import blur
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion.cells import BLOCK, CELL, Cells
from uncomb.models.restoration.fusion.neighbours import Neighbours
from uncomb.models.restoration.fusion.samples import PHASE_BITS, PHASES, design_taps, scatter
from uncomb.models.restoration.grid import POINTS_PER_PITCH
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

_ACCEPTANCE = 0.22
"""In pitches: the sigma of what a core gathers, beyond the blur of the objective."""
_MARGIN = 4 * CELL
_SAME_PLACE = 0.15
"""In pitches: a frame this near to a later one adds little."""
_LONGEST_STAY = 4
"""In windows: how long a probe that has stopped keeps the frames from when it moved."""


@dataclass(frozen=True)
class Step:
    """The layout once a frame is placed. Samples run frame by frame, in the order of the slots."""

    frames: int
    age: int
    """How many frames the run has had, with this one."""
    slot: int
    """Where the new frame goes, in place of an older one or after the last."""
    to_canvas: Pose
    """From the new frame's pixels."""
    scrolled: complex
    """How many cells the canvas has to move, to keep the probe in its middle."""
    places: Indices
    cells: Cells
    new_places: Indices
    new_cells: Cells
    new_blocks: Cells
    footprint: Floats
    """A map of cells: about 1 under the new frame, and 0 away from it."""
    travelled: bool
    """Whether the cores have come over other tissue since this was last true."""
    match: float
    """As in `Motion`."""


class Layout:
    def __init__(self, bundle: Bundle, frames: int) -> None:
        self.frames, self._pitch_px = frames, bundle.pitch_px
        self.order = _spread_out(bundle)
        """The order in which samples take the bundle's cores."""
        self.centres = bundle.centres[self.order]
        centres = self.centres @ [1, 1j]
        self._middle = complex(centres.mean())
        self._arms = (centres - self._middle).astype(np.complex64)
        self._radius_px = float(np.abs(self._arms).max())
        self._scale = POINTS_PER_PITCH / bundle.pitch_px
        self.side = BLOCK * int((self._scale * self._radius_px + _MARGIN) / CELL + 1)
        self.taps = design_taps(_ACCEPTANCE * POINTS_PER_PITCH)
        self.cores_per_cell = (CELL / POINTS_PER_PITCH) ** 2 / CELL_AREA
        self._nearness_taps = design_taps(2**0.5 * _ACCEPTANCE * POINTS_PER_PITCH)
        self.neighbours = Neighbours(self.centres, bundle.pitch_px)
        self._places = np.zeros((frames, bundle.cores, 2), np.int32)
        self.reset()

    def reset(self) -> None:
        self._held: list[tuple[int, Pose]] = []
        """For each slot, the frame's number and its pose."""
        self._count, self._origin = 0, 0j
        self._landmark: Pose | None = None

    def place(self, pose: Pose, match: float) -> Step:
        slot = self._choose_slot(pose)
        self._held[slot : slot + 1] = [(self._count, pose)]
        self._count += 1
        middle = self._scale * pose(self._middle) + self._origin
        away = (self.side / 2 * (1 + 1j) - middle) / CELL
        scrolled = complex(round(away.real), round(away.imag))
        self._origin += CELL * scrolled
        to_canvas = Pose(self._scale, self._origin) @ pose
        held = self._places[: len(self._held)]
        if scrolled:
            _shift(held.reshape(-1), int(CELL * PHASES * scrolled.real), int(CELL * PHASES * scrolled.imag))
        points = np.complex64(PHASES * to_canvas.turn) * self._arms + np.complex64(
            PHASES * to_canvas(self._middle)
        )
        held[slot] = np.rint(points.view(np.float32).reshape(-1, 2))
        travelled = self._landmark is not None and self._distance(pose, self._landmark) > 1
        if travelled or self._landmark is None:
            self._landmark = pose
        places = held.reshape(-1, 2)
        new_cells = Cells(held[slot], self.side)
        return Step(
            len(held),
            self._count,
            slot,
            to_canvas,
            scrolled,
            places,
            Cells(places, self.side),
            held[slot],
            new_cells,
            Cells(held[slot], self.side, BLOCK),
            self.per_core(new_cells.total(np.ones(len(points), np.float32)), 1),
            travelled,
            match,
        )

    def bend(self, step: Step, bend: Floats) -> None:
        """Carries the earlier frames' samples along with the tissue."""
        newest = step.new_places.copy()
        step.cells.move(step.places, -bend)
        step.new_places[:] = newest

    def novelty(self, step: Step) -> Floats:
        """Of each sample: 0 on top of one of the new frame's, and 1 on average elsewhere."""
        marks = np.zeros((self.side, self.side), np.float32)
        scatter(np.ones(len(self.order), np.float32), self._nearness_taps, step.new_places, marks)
        return _rate_novelty(
            marks, self._places[: step.frames], step.slot, self.cores_per_cell / CELL**2
        ).ravel()

    def per_core(self, totals: Floats, sigma: float) -> Floats:
        """A smoothed map of cells, scaled so that one frame of ones gives 1."""
        return np.asarray(blur(totals, sigma) / self.cores_per_cell, np.float32)

    def _choose_slot(self, pose: Pose) -> int:
        if len(self._held) < self.frames:
            return len(self._held)
        slots = sorted(range(self.frames), key=lambda slot: self._held[slot][0])
        if self._count - self._held[slots[0]][0] < _LONGEST_STAY * self.frames:
            poses = [self._held[slot][1] for slot in slots[-2:]]
            if self.frames > 2 and self._distance(poses[-1], poses[-2]) < _SAME_PLACE:
                return slots[-1]
        return slots[0]

    def _distance(self, first: Pose, second: Pose) -> float:
        """How far a typical core lies from itself, in pitches."""
        shift, swing = abs(first(self._middle) - second(self._middle)), abs(first.turn - second.turn)
        return max(shift, 0.5 * swing * self._radius_px) / self._pitch_px


@kernel
def _shift(places: Indices, x: int, y: int) -> None:
    for sample in range(len(places) // 2):
        places[2 * sample] += x
        places[2 * sample + 1] += y


@kernel
def _rate_novelty(marks: Floats, places: Indices, slot: int, anywhere: float) -> Floats:
    """`marks` is high near the new frame's cores, and `anywhere` on average."""
    (frames, cores, _), side = places.shape, len(marks)
    nearness = np.empty(frames * cores, np.float32)
    for sample in range(frames * cores):
        x = (load_scalar(places, 2 * sample) + PHASES // 2) >> PHASE_BITS
        y = (load_scalar(places, 2 * sample + 1) + PHASES // 2) >> PHASE_BITS
        nearness[sample] = load_scalar(marks, min(max(y, 0), side - 1) * side + min(max(x, 0), side - 1))
    novelty, own = nearness.reshape(frames, cores), nearness[slot * cores : (slot + 1) * cores].copy()
    scale = np.float32(1 / (own.mean() - anywhere))
    for frame in range(frames):
        for core in range(cores):
            novelty[frame, core] = scale * (own[core] - novelty[frame, core])
    return novelty


def _spread_out(bundle: Bundle) -> Indices:
    """Bands from top to bottom, so that the canvas stays in the cache, and a shuffle within each.

    Neighbours' windows overlap, and loading what was just stored at another offset stalls.
    """
    bands = bundle.centres[:, 1] // (4 * bundle.pitch_px)
    return np.argsort(bands + np.random.default_rng(0).random(bundle.cores)).astype(np.int32)
