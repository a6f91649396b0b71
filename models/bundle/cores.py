"""Finding the cores in a flat field, the outline that they fill, and the gaps that dead ones leave."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.bundle.neighbours import neighbour_pairs, packing_symmetry
from uncomb.models.bundle.readout import CoreReader, Shape, to_places, to_planes

_WEAKEST_SPOT = 0.18
"""Of the strongest spots nearby. A weaker peak is noise or cladding."""
_EDGE_PITCHES = 0.6
"""A core this near the frame's edge would leave the frame when the bundle drifts."""
_RIM_HARMONICS = 3
"""Enough for a rim that is off centre, oval or a little flattened."""
_RAGGED_PITCHES, _ROUND = 0.35, 0.022
"""The deviation from that curve that a whole rim stays under, and that as a share of the radius.

A hexagonal or square face deviates by more, and keeps its corners.
"""
_GAP_PITCHES = {6: 0.78, 4: 0.88}
"""By symmetry. No place in a whole lattice is this far from every core, so a core is missing there."""


@dataclass(frozen=True)
class FoundCores:
    """The largest connected lattice of spots in an image."""

    centres: Doubles
    strengths: Floats
    """How sharply each spot peaks, in counts per square pixel."""
    pitch_px: float
    share_of_pattern: float
    """How much of all the spots in the image this one connected bundle holds, by energy."""
    symmetry: int = 6
    """The number of a core's neighbours: 6, or 4 in a square packing."""


def find_cores(grey: Floats, pitch_px: float) -> FoundCores:
    """Finds the cores in (height, width). `pitch_px` need only be within a tenth of the truth."""
    return _largest_lattice(*find_spots(grey, pitch_px), pitch_px)


def find_spots(grey: Floats, pitch_px: float, weakest: float = _WEAKEST_SPOT) -> tuple[Doubles, Floats]:
    """Returns the `centres` and `strengths` of all that peaks like a core, whether in a lattice or not.

    Spots under `weakest` of the strongest nearby are left out.
    """
    # Without its surroundings, a weak core is not drawn toward a bright neighbour.
    spots = grey - cv2.GaussianBlur(grey, (0, 0), 0.35 * pitch_px)
    reader, plane = CoreReader(pitch_px), to_planes(spots)[0]
    centres = _peaks(spots, pitch_px)
    for _ in range(3):
        shapes = reader.shapes(plane, to_places(centres))
        curvature = np.minimum((shapes[Shape.DXX] + shapes[Shape.DYY]) / 2, -1e-9)
        step = -shapes[[Shape.DX, Shape.DY]].T / curvature[:, None]
        centres = centres + np.clip(step, -0.15 * pitch_px, 0.15 * pitch_px)
    dxx, dyy, dxy = shapes[[Shape.DXX, Shape.DYY, Shape.DXY]]
    # The weaker curvature, which an edge or a ridge lacks.
    strengths = -(dxx + dyy) / 2 - np.hypot((dxx - dyy) / 2, dxy)
    kept = within_frame(centres, grey.shape, pitch_px)
    kept &= strengths > weakest * _typical_nearby(centres, strengths, grey.shape, pitch_px)
    return centres[kept], strengths[kept]


def within_frame(centres: Doubles, shape: tuple[int, ...], pitch_px: float) -> Mask:
    """Returns which of (cores, 2) lie far enough inside a frame of (height, width) to be read."""
    (x, y), margin = centres.T, _EDGE_PITCHES * pitch_px
    return np.asarray(
        (np.minimum(x, y) >= margin) & (x <= shape[1] - 1 - margin) & (y <= shape[0] - 1 - margin)
    )


def outline(centres: Doubles, shape: tuple[int, int], pitch_px: float) -> Mask:
    """Returns a smooth mask about half a pitch outside the outermost cores, with no holes."""
    step = max(1, int(pitch_px / 2))
    cell = pitch_px / step
    # Where the frame cuts the bundle it goes on beyond the edge, but not where it only comes close.
    beyond, radius = centres.copy(), np.hypot(*(centres - centres.mean(axis=0)).T).max()
    for axis, last in enumerate(np.array(shape[::-1]) - 1):
        for edge, outward in ((0, -2 * pitch_px), (last, 2 * pitch_px)):
            near = np.abs(centres[:, axis] - edge) < 1.7 * pitch_px
            if near.any() and np.ptp(centres[near, 1 - axis]) > 4 * np.sqrt(radius * pitch_px):
                beyond[near, axis] = edge + outward
    pad = int(6 * cell)
    filled = np.zeros((shape[0] // step + 2 * pad, shape[1] // step + 2 * pad), np.uint8)
    x, y = np.round((np.r_[centres, beyond] + 0.5) / step - 0.5).astype(int).T + pad
    filled[y, x] = 1
    closed = ndimage.binary_fill_holes(cv2.erode(cv2.dilate(filled, _disc(2.4 * cell)), _disc(1.9 * cell)))
    smooth = cv2.GaussianBlur(closed.astype(np.float32), (0, 0), 1.5 * cell)
    enlarged = cv2.resize(smooth, None, fx=step, fy=step)[pad * step :, pad * step :]
    return np.asarray(enlarged[: shape[0], : shape[1]] > 0.5)


def rounded_outline(mask: Mask, pitch_px: float) -> Mask | None:
    """Returns a smooth curve in place of a round outline that is ragged, or None for any other outline."""
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    x, y = max(contours, key=len)[:, 0].T
    # Where the frame cuts the bundle, the outline is not the rim.
    rim = (x + 1j * y)[(np.minimum(x, y) > 0) & (x < mask.shape[1] - 1) & (y < mask.shape[0] - 1)]
    if len(rim) < 0.8 * len(x):
        return None
    middle = rim.mean()

    def harmonics(angles: Doubles) -> Doubles:
        phases = np.outer(angles, np.arange(_RIM_HARMONICS + 1))
        return np.hstack([np.cos(phases), np.sin(phases[:, 1:])])

    radii, terms = np.abs(rim - middle), harmonics(np.angle(rim - middle))
    weights = np.linalg.lstsq(terms, radii)[0]
    waves = radii - terms @ weights
    if not _RAGGED_PITCHES * pitch_px < waves.std() < _ROUND * radii.mean():
        return None
    # It keeps to the inner side of the waves, so that little of the picture lies beyond the last cores.
    angles = np.linspace(0, 2 * np.pi, len(rim))
    curve = middle + (harmonics(angles) @ weights + np.quantile(waves, 0.2)) * np.exp(1j * angles)
    corners = np.rint(16 * np.c_[curve.real, curve.imag]).astype(np.int32)
    return np.asarray(cv2.fillPoly(np.zeros(mask.shape, np.uint8), [corners], (1,), shift=4) > 0)


def find_gaps(centres: Doubles, mask: Mask, pitch_px: float, symmetry: int = 6) -> Doubles:
    """Returns where cores inside the outline were not found: they are dead, or too blurred to peak."""
    gap_px = _GAP_PITCHES[symmetry] * pitch_px
    clear = np.ones(mask.shape, np.uint8)
    x, y = np.round(centres).astype(int).T
    clear[y, x] = 0
    inner = cv2.erode(mask.astype(np.uint8), _disc(1.2 * pitch_px), borderValue=0)
    far = cv2.distanceTransform(clear, cv2.DIST_L2, 5) > gap_px - 0.75
    points = np.argwhere(far & (inner > 0))[:, ::-1].astype(np.float64)
    distances = cKDTree(centres, balanced_tree=False).query(points)[0]
    points, distances = points[distances > gap_px], distances[distances > gap_px]
    tree, taken, gaps = cKDTree(points), np.zeros(len(points), bool), []
    # One pitch from a live core is where its missing neighbour would be.
    for index in np.argsort(np.abs(distances - pitch_px)):
        if not taken[index]:
            gaps.append(points[index])
            taken[tree.query_ball_point(points[index], 0.8 * pitch_px)] = True
    return np.array(gaps).reshape(-1, 2)


def _disc(radius: float) -> Image:
    axis = np.arange(-int(radius), int(radius) + 1)
    return np.asarray(np.hypot(axis, axis[:, None]) <= radius, np.uint8)


def _peaks(spots: Image, pitch_px: float) -> Doubles:
    spots = cv2.GaussianBlur(spots, (0, 0), 0.15 * pitch_px)
    y, x = np.nonzero((spots >= cv2.dilate(spots, _disc(max(1.5, 0.35 * pitch_px)))) & (spots > 0))
    heights = spots[y, x]
    if not len(heights):
        return np.empty((0, 2))
    # The median by height passes over both the many peaks of noise and the few of glints.
    typical = np.quantile(heights, 0.5, weights=heights, method="inverted_cdf")
    return np.asarray(np.c_[x, y][heights > 0.05 * typical], np.float64)


def _typical_nearby(centres: Doubles, strengths: Floats, shape: tuple[int, ...], pitch_px: float) -> Floats:
    """The strength of cores within a few pitches. Noise beside the rim falls far short, which cuts it off."""
    cell = 2 * pitch_px
    strongest = np.zeros((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2), np.float32)
    x, y = (np.maximum(centres, 0) / cell).astype(int).T
    np.maximum.at(strongest, (y, x), strengths)
    return np.asarray(cv2.dilate(cv2.medianBlur(strongest, 5), np.ones((5, 5), np.uint8))[y, x])


def _largest_lattice(centres: Doubles, strengths: Floats, pitch_px: float) -> FoundCores:
    pairs = neighbour_pairs(centres, pitch_px)
    spacing = np.hypot(*(centres[pairs[:, 0]] - centres[pairs[:, 1]]).T)
    kept = np.ones(len(centres), bool)
    twins = pairs[spacing < 0.5 * pitch_px]
    kept[twins[np.arange(len(twins)), strengths[twins].argmin(axis=1)]] = False
    for _ in range(3):
        linked = kept[pairs].all(axis=1)
        kept &= np.bincount(pairs[linked].ravel(), minlength=len(kept)) >= 2
    linked = kept[pairs].all(axis=1)
    if not linked.any():
        return FoundCores(centres[:0], strengths[:0], pitch_px, 0)
    graph = sparse.coo_array((np.ones(linked.sum()), tuple(pairs[linked].T)), shape=(len(kept), len(kept)))
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    energy = np.bincount(labels, kept * strengths**2)
    kept &= labels == energy.argmax()
    linked, share = kept[pairs].all(axis=1), float(energy.max() / energy.sum())
    symmetry = packing_symmetry(centres, pairs[linked])
    return FoundCores(centres[kept], strengths[kept], float(spacing[linked].mean()), share, symmetry)
