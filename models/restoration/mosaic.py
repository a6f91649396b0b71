"""A field wider than the probe's, grown from restored pictures and the probe's motion."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.bundle.readout import to_planes
from uncomb.models.errors import FrameMismatchError
from uncomb.models.registration.filters import erode, shrink
from uncomb.models.registration.motion import Motion
from uncomb.models.registration.rigid import Pose, enlarging
from uncomb.models.restoration.fusion.kernels import read_window
from uncomb.models.restoration.fusion.taps import PHASE_BITS, PHASES, design_taps
from uncomb.models.restoration.restored import PictureWarning, Restored
from uncomb.models.restoration.warning_map import WarningMap
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import run_together
from uncomb.models.runtime.simd import load_scalar

TILE = 256
MEGABYTES = 512

_TAPS = design_taps(0)
_LEAST_MOVE = 0.04
"""In field widths: a picture is laid down once the probe has moved this far."""
_FEATHER = 0.2
"""In field widths: a picture fades in over this distance from its rim."""


@dataclass(frozen=True)
class MosaicPreview:
    image: Image
    """The newest piece, of the pictures' type, and black where the probe has not been."""
    shrink: int
    """How many of the piece's pixels one of the image's spans."""
    outline: Doubles
    """(points, 2): the rim of the probe's last known place, as (x, y) in the image."""
    warnings: tuple[PictureWarning, ...] = ()
    """The warnings of the piece, with their boxes in the image's pixels."""


class _PosedPicture(NamedTuple):
    picture: Image
    motion: Motion
    warnings: tuple[PictureWarning, ...]


class Piece:
    """What one run of tracked pictures covered, in the orientation and scale of the first."""

    def __init__(self, like: Image) -> None:
        self.dtype, self._channels = like.dtype, like.shape[2:]
        self.frames = 0
        """How many pictures it was tracked through."""
        self._brightest = 0.0
        self._doubts = WarningMap()
        self._bounds = np.zeros((0, 2), int)
        self._tiles: dict[tuple[int, ...], tuple[Floats, Floats]] = {}
        """By (column, row): the blend so far, and its weight."""
        self._thumbnails: dict[tuple[int, ...], Image] = {}

    @property
    def corner(self) -> complex:
        """Where the image's first pixel lies in the frame of the run's first picture."""
        return complex(*self._bounds[0])

    @property
    def shape(self) -> tuple[int, ...]:
        width, height = self._bounds[1] - self._bounds[0]
        return int(height), int(width), *self._channels

    @property
    def nbytes(self) -> int:
        return len(self._tiles) * 4 * TILE**2 * (1 + math.prod(self._channels))

    @property
    def warnings(self) -> tuple[PictureWarning, ...]:
        """The warnings of the pictures that were laid down, with their boxes in the pixels of `image`."""
        return self.placed_warnings(Pose(1, -self.corner), self.shape)

    def placed_warnings(self, to_image: Pose, shape: tuple[int, ...]) -> tuple[PictureWarning, ...]:
        """Returns the warnings for an image of this shape, such as an `overview` with its pose."""
        return self._doubts.warnings(to_image, shape)

    def accepts(self, picture: Image) -> bool:
        return (picture.dtype, picture.shape[2:]) == (self.dtype, self._channels)

    def lay(self, view: _PosedPicture, weights: Floats, outline: Doubles) -> None:
        """Blends in a picture, whose rim falls on `outline`."""
        picture, pose = view.picture, view.motion.pose
        self._doubts.add(view.warnings, pose, outline)
        first, last = np.floor(outline.min(axis=0)).astype(int), np.ceil(outline.max(axis=0)).astype(int) + 1
        corners = np.vstack([self._bounds, first, last])
        self._bounds = np.array([corners.min(axis=0), corners.max(axis=0)])
        planes = to_planes(picture)
        self._brightest = max(self._brightest, float(planes.max()))

        def lay_on(key: tuple[int, ...]) -> None:
            blend, weight = self._tiles.get(key) or (
                np.zeros((TILE, TILE, *self._channels), np.float32),
                np.zeros((TILE, TILE), np.float32),
            )
            matrix = (Pose(PHASES) @ pose.inverse @ Pose(1, TILE * complex(*key))).matrix
            if _lay(planes, weights, _TAPS, matrix, blend.reshape(TILE, TILE, -1), weight):
                self._tiles[key] = blend, weight
                self._thumbnails.pop(key, None)

        spans = (range(low // TILE, (high - 1) // TILE + 1) for low, high in zip(first, last, strict=True))
        run_together([partial(lay_on, key) for key in product(*spans)])

    def image(self) -> Image:
        """At full size, and black where the probe has not been."""
        return self._assemble(((key, self._as_pixels(tile[0])) for key, tile in self._tiles.items()), 1)

    def overview(self, longest_side: int) -> tuple[Image, Pose]:
        """The image shrunk by a power of two, and the way from the run's first frame to its pixels."""
        steps = (2**power for power in range(9))
        step = next((step for step in steps if max(self.shape[:2]) / step + 2 <= longest_side), TILE)
        for key, (blend, _) in self._tiles.items():
            if len(self._thumbnails.get(key, ())) != TILE // step:
                self._thumbnails[key] = self._as_pixels(shrink(blend, step))
        to_image = Pose(1, -complex(*(self._bounds[0] // step))) @ enlarging(step).inverse
        return self._assemble(self._thumbnails.items(), step), to_image

    def _assemble(self, tiles: Iterable[tuple[tuple[int, ...], Image]], step: int) -> Image:
        side, first, last = TILE // step, self._bounds[0] // TILE, (self._bounds[1] - 1) // TILE + 1
        image = np.zeros((*(side * (last - first)[::-1]), *self._channels), self.dtype)
        for key, pixels in tiles:
            x, y = side * (key - first)
            image[y : y + side, x : x + side] = pixels
        (left, top), (right, bottom) = (
            self._bounds[0] // step - side * first,
            -(-self._bounds[1] // step) - side * first,
        )
        return np.ascontiguousarray(image[top:bottom, left:right])

    def _as_pixels(self, blend: Floats) -> Image:
        # The filter overshoots, and must not pass the white level.
        return (np.clip(blend, 0, self._brightest) + (0 if self.dtype.kind == "f" else 0.5)).astype(
            self.dtype
        )


@kernel
def _lay(
    planes: Image, weights: Floats, taps: Floats, matrix: Doubles, blend: Floats, weight: Floats
) -> bool:
    """Whether the picture touched the tile. `matrix` takes the tile's pixels to places in the picture."""
    (channels, height, width), touched, zero = planes.shape, False, np.float32(0)
    rows = planes.reshape(channels * height, width)
    corners, across, down = np.empty(TILE, np.int32), np.empty(TILE, np.int32), np.empty(TILE, np.int32)
    shares = np.empty(TILE, np.float32)
    # Fixed point, with 16 bits below a place's last.
    step_u, step_v = int(65536 * matrix[0, 0]), int(65536 * matrix[1, 0])
    for y in range(TILE):
        first_u = int(65536 * (matrix[0, 1] * y + matrix[0, 2] + 0.5))
        first_v = int(65536 * (matrix[1, 1] * y + matrix[1, 2] + 0.5))
        for x in range(TILE):
            u, v = first_u + x * step_u >> 16, first_v + x * step_v >> 16
            left, top = (u >> PHASE_BITS) - 1, (v >> PHASE_BITS) - 1
            inside = (left >= 0) & (left < width - 3) & (top >= 0) & (top < height - 3)
            corners[x] = top * width + left if inside else -1
            across[x], down[x] = 4 * (u & PHASES - 1), 4 * (v & PHASES - 1)
        covered = False
        for x in range(TILE):
            shares[x] = added = load_scalar(weights, corners[x] + width + 1) if corners[x] >= 0 else zero
            covered |= bool(added > zero)
        if not covered:
            continue
        touched = True
        for x in range(TILE):
            # The past fades under each new picture, so changed tissue is not averaged with what it was.
            weight[y, x] += shares[x] * (np.float32(1) - np.float32(0.4) * weight[y, x])
            shares[x] /= weight[y, x] + np.float32(1e-20)
        for channel in range(channels):
            for x in range(TILE):
                if shares[x] > zero:
                    seen = read_window(rows, taps, corners[x] + channel * weights.size, across[x], down[x])
                    blend[y, x, channel] += shares[x] * (seen - blend[y, x, channel])
    return touched


class Mosaic:
    """For one thread at a time. It holds about `megabytes` at most, by letting go of its oldest pieces."""

    def __init__(self, mask: Mask, megabytes: float = MEGABYTES) -> None:
        # The filter that lays a picture down reaches two pixels toward the black outside.
        inside = erode(mask, 3).astype(np.uint8)
        width_px = 2 * math.sqrt(mask.sum() / math.pi)
        depth = cv2.distanceTransform(inside, cv2.DIST_L2, 5)
        self._weights = np.asarray(np.minimum(depth / (_FEATHER * width_px), 1) ** 3, np.float32)
        self._rim = cv2.convexHull(cv2.findNonZero(inside))[:, 0] @ np.array([1, 1j])
        self._least_move_px, self._limit = _LEAST_MOVE * width_px, megabytes * 2**20
        self.reset()

    def reset(self) -> None:
        self.pieces: list[Piece] = []
        """Oldest first. Only the last can still grow, and the caller may remove the others."""
        self.dropped = 0
        """How many pieces were let go."""
        self.lost = False
        """Whether the last picture matched nothing before it."""
        self._run: int | None = None
        self._waiting: _PosedPicture | None = None
        self._pose = self._laid = Pose()

    def add_restored(self, restored: Restored) -> None:
        """Adds a picture with its warnings. One with no motion, such as an unfit frame's, is left out."""
        if restored.motion:
            self.add(restored.image, restored.motion, restored.warnings)

    def add(self, picture: Image, motion: Motion, warnings: tuple[PictureWarning, ...] = ()) -> None:
        """Adds a restored picture with its own motion and warnings. The mosaic keeps a reference to it."""
        view = _PosedPicture(picture, motion, warnings)
        if picture.shape[:2] != self._weights.shape:
            raise FrameMismatchError(
                "The picture is not the size of the mosaic's mask: restore it with that bundle."
            )
        self.lost = not motion.tracked and bool(self.pieces or self._waiting)
        if not motion.tracked:
            # A piece starts only with a second picture that matches, or each blank frame would make one.
            self.finish()
            self._waiting = view
            return
        if motion.run != self._run or not self.pieces[-1].accepts(picture) or self._is_full():
            self.finish()
            self._start(view)
        self._pose, self._waiting = motion.pose, view
        self.pieces[-1].frames += 1
        if np.abs(motion.pose(self._rim) - self._laid(self._rim)).max() >= self._least_move_px:
            self._lay(view)

    def finish(self) -> None:
        """Lays down the last picture, however little the probe had moved."""
        if (
            self._waiting
            and self._waiting.motion.run == self._run
            and self._waiting.motion.pose != self._laid
        ):
            self._lay(self._waiting)

    def preview(self, longest_side: int = 800) -> MosaicPreview | None:
        """None until two pictures have matched."""
        if not self.pieces:
            return None
        piece = self.pieces[-1]
        image, to_image = piece.overview(longest_side)
        outline, warnings = self._outline(to_image @ self._pose), piece.placed_warnings(to_image, image.shape)
        return MosaicPreview(image, round(1 / abs(to_image.turn)), outline, warnings)

    def _start(self, view: _PosedPicture) -> None:
        self.pieces.append(piece := Piece(view.picture))
        if (
            self._waiting
            and self._waiting.motion.run == view.motion.run != self._run
            and piece.accepts(self._waiting.picture)
        ):
            piece.frames += 1
            view = self._waiting
        self._run = view.motion.run
        self._lay(view)

    def _is_full(self) -> bool:
        """Half the limit, so that a full piece outlasts the start of the next."""
        piece = self.pieces[-1]
        return max(piece.nbytes, math.prod(piece.shape) * piece.dtype.itemsize) > self._limit / 2

    def _lay(self, view: _PosedPicture) -> None:
        self._laid = view.motion.pose
        self.pieces[-1].lay(view, self._weights, self._outline(self._laid))
        while len(self.pieces) > 1 and sum(piece.nbytes for piece in self.pieces) > self._limit:
            del self.pieces[0]
            self.dropped += 1

    def _outline(self, pose: Pose) -> Doubles:
        rim = pose(self._rim)
        return np.column_stack([rim.real, rim.imag])
