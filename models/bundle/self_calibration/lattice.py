"""The cores and the outline of a bundle, from an image in which a scene hides some of them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Mask
from uncomb.models.bundle.cores import find_gaps, find_spots, outline, within_frame
from uncomb.models.bundle.readout import CoreReader, Shape, to_places, to_planes
from uncomb.models.bundle.self_calibration.core_graph import CoreGraph
from uncomb.models.optics.packing import CELL_AREA

_FAINTEST = 0.02
"""Of the strongest honeycomb's amplitude. Anything fainter is not raised to an even contrast."""
_ORDERLY = 0.5
"""The local order above which spots are cores: a lattice has 0.6 to 1, and the peaks of noise about 0.3."""
_FEWEST_IN_A_PATCH, _FEWEST_ORDERLY = 25, 60
"""Noise and scenes are orderly by chance in smaller patches, and in fewer spots in all."""
_LEAST_SHARE_OF_SPOTS = 0.25
"""Of all the spots' energy, the orderly ones must hold this much, or the pattern is part of a picture."""
_LEAST_ROUNDNESS = 0.5
"""Of the spots' mean curvature, the weaker one must reach this. Peaks along a grating's ridges do not."""
_LEAST_SKEW = 0.1
"""A chequerboard or a crossed grating looks the same in negative, and square-packed cores do not."""
_ABOVE_NOISE = 5
"""A lone spot is a core if it is this many times as strong as the usual peak of noise."""
_RIM_STRENGTH = 0.3
"""Of the spots nearby. A weaker one at the rim is noise just outside it."""
_FEWEST_IN_A_BUNDLE = 500
"""The thinnest probes have over a thousand cores, so fewer lit ones are a feature on a dark field."""
_RIM_PITCHES = 2
"""A point of an outline is on the bundle's rim if a lit core is this near."""
_WHOLE_RIM, _SOME_RIM = 0.8, 0.3
"""The lit share of an outline that shows the rim's own shape, and the share that still places a circle."""
_SHARPENING, _RECENTRING_PITCHES = 1.0, 0.06
"""With this much sharpening a bright core neither draws nor pushes its neighbours, and the longest step."""
_VACANT_PITCHES = 0.85
"""A place that is this far from every core that was found has room for another."""


@dataclass(frozen=True, eq=False)
class SceneLattice:
    """Where a bundle is read. Parts that were never lit are read on a regular lattice."""

    centres: Doubles
    """(cores, 2), as (x, y) in pixels, row by row."""
    seen: Mask
    """(cores,): which were found as spots. The others stand in for cores that have not shown yet."""
    mask: Mask
    pitch_px: float


def find_lattice(grey: Floats, rough_pitch_px: float) -> SceneLattice | None:
    """Finds the bundle in (height, width), or returns None if the image's spots form no lattice."""
    reader = CoreReader(rough_pitch_px)
    if not reader.fits(grey.shape):
        return None
    # Without its surroundings, a spot in a valley of the scene peaks like any other.
    ripple = np.asarray(grey - cv2.GaussianBlur(grey, (0, 0), 0.4 * rough_pitch_px), np.float32)
    centres = _find_spots_at_even_contrast(ripple, rough_pitch_px)
    if len(centres) < _FEWEST_ORDERLY:
        return None
    dxx, dyy, dxy = reader.shapes(to_planes(ripple)[0], to_places(centres))[[Shape.DXX, Shape.DYY, Shape.DXY]]
    # The weaker curvature, which an edge or a ridge lacks.
    strengths = np.maximum(-(dxx + dyy) / 2 - np.hypot((dxx - dyy) / 2, dxy), 0).astype(np.float64)
    graph = CoreGraph(centres, rough_pitch_px)
    orderly = _in_orderly_patches(graph)
    energy = np.minimum(strengths, np.quantile(strengths, 0.995)) ** 2
    if orderly.sum() < _FEWEST_ORDERLY or energy[orderly].sum() <= _LEAST_SHARE_OF_SPOTS * energy.sum():
        return None
    if strengths[orderly].sum() < _LEAST_ROUNDNESS * -(dxx + dyy)[orderly].sum() / 2:
        return None
    if graph.symmetry == 4 and abs(np.mean((ripple / ripple.std()) ** 3)) < _LEAST_SKEW:
        return None
    pitch_px = rough_pitch_px * float(np.abs(graph.links[orderly[graph.pairs].all(axis=1)]).mean())
    lit = _lit_spots(graph, strengths, orderly)
    strong = lit & (strengths > _RIM_STRENGTH * graph.smooth(strengths, 4))
    mask = _find_outline(centres[strong], centres[_attached(graph, strong, orderly)], grey.shape, pitch_px)
    x, y = np.round(centres).astype(int).T
    found = _recentred(centres[lit & mask[y, x]], grey + _SHARPENING * ripple, reader, pitch_px)
    if len(found) < _FEWEST_ORDERLY:
        return None
    found = found[within_frame(found, grey.shape, pitch_px)]
    filled = np.r_[found, _stand_ins(found, mask, pitch_px)]
    filled = np.r_[filled, find_gaps(filled, mask, pitch_px, graph.symmetry)]
    order = np.lexsort((filled[:, 0], np.round(filled[:, 1] / pitch_px)))
    return SceneLattice(filled[order], order < len(found), mask, pitch_px)


def _find_spots_at_even_contrast(ripple: Floats, pitch_px: float) -> Doubles:
    """Finds dim spots as surely as bright ones, which also turns the peaks of noise into spots."""
    side = 2 * round(0.8 * pitch_px) + 1
    amplitude = cv2.blur(cv2.blur(np.abs(ripple), (side, side)), (side, side))
    faintest = _FAINTEST * float(np.quantile(amplitude[::4, ::4], 0.999)) + 1e-20
    centres, strengths = find_spots(
        np.asarray(ripple / (amplitude + faintest), np.float32), pitch_px, weakest=0
    )
    twins = cKDTree(centres, balanced_tree=False).query_pairs(0.55 * pitch_px, output_type="ndarray")
    kept = np.ones(len(centres), bool)
    kept[twins[np.arange(len(twins)), strengths[twins].argmin(axis=1)]] = False
    return np.asarray(centres[kept])


def _recentred(centres: Doubles, grey: Image, reader: CoreReader, pitch_px: float) -> Doubles:
    """Moves spots a little toward their peaks in a plain image.

    The filter that finds them lets a bright core push its neighbours away, which would put the scene into the
    packing, and from there into the gains.
    """
    plane, longest = to_planes(grey)[0], _RECENTRING_PITCHES * pitch_px
    for _ in range(2):
        shapes = reader.shapes(plane, to_places(centres))
        bend = np.minimum((shapes[Shape.DXX] + shapes[Shape.DYY]) / 2, -1e-9)
        centres = centres + np.clip(-shapes[[Shape.DX, Shape.DY]].T / bend[:, None], -longest, longest)
    return centres


def _in_orderly_patches(graph: CoreGraph) -> Mask:
    """Returns which spots lie in a patch of hexagonal or square lattice."""
    links = np.maximum(graph.degrees, 4)
    lengths, angles = np.abs(graph.links), np.angle(graph.links)
    orders = []
    for symmetry, counted in ((6, 1.0), (4, lengths < 1.1)):
        turned = counted * np.exp(1j * symmetry * angles)
        bond_order = np.hypot(graph.sum_of_links(turned.real), graph.sum_of_links(turned.imag)) / links
        orders.append(graph.smooth(bond_order, 3))
    return _in_large_patches(graph, np.maximum(*orders) > _ORDERLY)


def _patches(graph: CoreGraph, members: Mask) -> Indices:
    """Returns a label for each spot, which members that are linked through members share."""
    pairs = graph.pairs[members[graph.pairs].all(axis=1)]
    linked = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(graph.count, graph.count))
    return np.asarray(sparse.csgraph.connected_components(linked, directed=False)[1])


def _in_large_patches(graph: CoreGraph, members: Mask) -> Mask:
    labels = _patches(graph, members)
    return np.asarray(np.bincount(labels)[labels] >= _FEWEST_IN_A_PATCH)


def _lit_spots(graph: CoreGraph, strengths: Doubles, orderly: Mask) -> Mask:
    """Returns which spots are cores, and not noise or the texture of a sheath."""
    nearness = graph.smooth(orderly, 8)
    far = strengths[nearness < 0.02]
    noise = float(np.median(far)) if len(far) >= _FEWEST_ORDERLY else 0.0
    # Where the camera clips its noise to black, what stands out is measured against the cores.
    noise = max(noise, _FAINTEST * float(np.median(strengths[orderly])))
    return np.asarray((nearness > 0.5) | (strengths > _ABOVE_NOISE * noise))


def _attached(graph: CoreGraph, lit: Mask, orderly: Mask) -> Mask:
    """Returns the lit spots that are joined to a lattice, unlike a glint or a caption beside the bundle."""
    for _ in range(2):
        lit = lit & (
            graph.sum_of_links(lit[graph.pairs[:, 0]] & lit[graph.pairs[:, 1]]) >= graph.symmetry // 2
        )
    labels = _patches(graph, lit)
    sizes = np.bincount(labels, lit & orderly)
    return np.asarray(lit & (sizes[labels] >= min(_FEWEST_IN_A_PATCH, max(sizes.max(), 1))))


def _find_outline(lit: Doubles, attached: Doubles, shape: tuple[int, int], pitch_px: float) -> Mask:
    """Returns the rim if most of it is lit, a circle if enough is, and otherwise the whole frame.

    Whatever lies outside is black in every picture, so in doubt the outline errs on the large side.
    """
    whole_frame = np.ones(shape, bool)
    if len(attached) < _FEWEST_IN_A_BUNDLE:
        return whole_frame
    tree = cKDTree(attached, balanced_tree=False)

    def lit_share(points: Doubles) -> float:
        return float((tree.query(points)[0] < _RIM_PITCHES * pitch_px).mean()) if len(points) else 0.0

    def holds_the_light(mask: Mask) -> bool:
        x, y = np.round(lit).astype(int).T
        return bool(mask[y, x].mean() > 0.95)

    corners = cv2.convexHull(attached.astype(np.float32))[:, 0].astype(np.float64)
    sides = zip(corners, np.roll(corners, -1, axis=0), strict=True)
    hull = np.concatenate([np.linspace(a, b, int(np.hypot(*(b - a)) / pitch_px) + 2) for a, b in sides])
    if lit_share(hull) > _WHOLE_RIM:
        mask = outline(np.r_[attached, hull], shape, pitch_px)
        if holds_the_light(mask):
            return mask
    middle, radius = cv2.minEnclosingCircle(corners.astype(np.float32))
    angles = np.linspace(0, 2 * np.pi, int(2 * np.pi * radius / pitch_px) + 1)
    rim = np.c_[np.cos(angles), np.sin(angles)] * radius + middle
    y, x = np.ogrid[: shape[0], : shape[1]]
    circle = np.asarray((x - middle[0]) ** 2 + (y - middle[1]) ** 2 < (radius + 0.7 * pitch_px) ** 2)
    return circle if lit_share(rim) > _SOME_RIM and holds_the_light(circle) else whole_frame


def _stand_ins(found: Doubles, mask: Mask, pitch_px: float) -> Doubles:
    """Returns the points of a regular lattice that lie inside the outline, where no core was found."""
    height, width = mask.shape
    x, y = np.meshgrid(np.arange(0, width, pitch_px), np.arange(0, height, CELL_AREA * pitch_px))
    x[1::2] += pitch_px / 2
    points = np.c_[x.ravel(), y.ravel()]
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)
    column, row = np.minimum(np.round(points).astype(int) + 1, (width + 1, height + 1)).T
    points = points[depth[row, column] > 0.6 * pitch_px + 1]
    distances = cKDTree(found, balanced_tree=False).query(points, distance_upper_bound=pitch_px)[0]
    return np.asarray(points[distances > _VACANT_PITCHES * pitch_px])
