"""What one view says of the gains: they differ at random from core to core, and scenes mostly do not.

All values here are natural logarithms. No more is ever taken from a view than random gains would account
for, so a scene that stands still stays in the picture however many frames show it.
"""

from itertools import pairwise

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Mask
from uncomb.models.bundle.self_calibration.core_graph import CoreGraph

_BAND_STEPS = (1, 3)
"""The smoothing steps between one band of detail and the next. Coarser bands are left to the scene."""
_NEAR_STEPS, _WIDE_STEPS = 2, 5
"""The scene's detail is measured over about ten cores in the finest band, and twenty in the next."""
_EDGE_SHARE = 0.7
"""The part of the second band that tissue repeats in the finest."""
_BY_EDGES = 0.6
"""How far the scene's finest detail is judged by the next band, and not by the finest band itself."""
_QUIET_SHARE = 0.4
"""The spread of the gains is measured on this share of the lit cores, where the scene is plainest."""
_SCENE_FINE_OVER_COARSE = 2.5
"""Tissue has about this much variance in the finest band for each unit in the next. Gains have far more."""
_OUTLIER_DEVIATIONS = 4.0
"""A core that stands out further than this is more likely a small feature than a gain."""
_LEAST_GAINS_SHARE = 0.4
"""Of the finest band's variance where the scene is plainest, gains are taken to cause at least this much."""
_USUAL_SPREAD, _LARGEST_SPREAD = 0.08, 0.2
"""Real bundles' gains spread by 4 to 12%."""
_FEWEST_LIT = 50
_LONE_WITH_SPOT, _LONE_WITHOUT_SPOT = 0.4, 0.6
"""Of the darkest neighbour's light. Spill lifts a dead core, so one that shows no spot may have more."""
_LEAST_AROUND, _FEWEST_AROUND = 0.08, 3
"""The share of an empty field that each neighbour of a lone dark core must have, and how many must show."""


def find_lone_dark(light: Floats, seen: Mask, graph: CoreGraph) -> Mask:
    """Returns the cores that are far darker than all around them, and so likelier dead than dark tissue.

    Args:
        light: (cores,): each core's light, where an empty field is 1. It is no logarithm.
        seen: (cores,): which cores show a spot.
        graph: The cores' neighbours.
    """
    own, other = np.r_[graph.pairs, graph.pairs[:, ::-1]].T
    own, other = own[seen[other]], other[seen[other]]
    darkest = np.full(graph.count, np.inf, np.float32)
    np.minimum.at(darkest, own, light[other].astype(np.float32))
    # At the edge of an unlit part, half of the neighbours show no spot either.
    around = np.bincount(own, minlength=graph.count)
    is_ringed = (around >= np.maximum(graph.degrees - 1, _FEWEST_AROUND)) & (darkest > _LEAST_AROUND)
    return np.asarray(is_ringed & (light < np.where(seen, _LONE_WITH_SPOT, _LONE_WITHOUT_SPOT) * darkest))


def gains_from_one_view(logs: Floats, lit: Mask, centres: Doubles, graph: CoreGraph) -> Floats:
    """Returns the likeliest log gains, given the log readings of (cores,) and which of them are lit."""
    if lit.sum() < _FEWEST_LIT:
        return np.zeros_like(logs)
    predicted = _predicted_by_packing(logs, lit, centres, graph)
    fine, coarse = _bands(logs - predicted, graph)
    random_bands = _bands(np.random.default_rng(0).standard_normal(graph.count, np.float32), graph)
    shares = [float(band.var()) for band in random_bands]
    variance = _variance_of_gains(fine, coarse, shares, lit, graph) + 1e-12
    expected_fine, expected_coarse = variance * shares[0], variance * shares[1]
    # A scene's finest detail goes with its edges, which the next band shows.
    fine = fine - _EDGE_SHARE * coarse
    by_edges = _SCENE_FINE_OVER_COARSE * graph.smooth(coarse**2, _NEAR_STEPS)
    by_excess = np.maximum(graph.smooth(fine**2, _NEAR_STEPS) - expected_fine, 0)
    scene = _BY_EDGES * by_edges + (1 - _BY_EDGES) * by_excess
    outlier = np.maximum(fine**2 / (_OUTLIER_DEVIATIONS**2 * expected_fine), 1)
    gains = predicted + fine * expected_fine / ((expected_fine + scene) * outlier)
    gains += coarse * expected_coarse / np.maximum(graph.smooth(coarse**2, _WIDE_STEPS), expected_coarse)
    return np.asarray(gains * lit, np.float32)


def _bands(logs: Floats, graph: CoreGraph) -> list[Floats]:
    levels = [logs]
    for steps in _BAND_STEPS:
        levels.append(graph.smooth(levels[-1], steps))
    return [finer - coarser for finer, coarser in pairwise(levels)]


def _variance_of_gains(
    fine: Floats, coarse: Floats, shares: list[float], lit: Mask, graph: CoreGraph
) -> float:
    """Separates gains from the scene by how each shares its variance between the two finest bands."""
    # Choosing by the next band alone keeps the choice from favouring cores whose gains happen to agree.
    roughness = graph.smooth(coarse**2, 3 * _WIDE_STEPS)
    quiet = lit & (roughness <= np.quantile(roughness[lit], _QUIET_SHARE))
    excess = np.mean(fine[quiet] ** 2) - _SCENE_FINE_OVER_COARSE * np.mean(coarse[quiet] ** 2)
    variance = excess / (shares[0] - _SCENE_FINE_OVER_COARSE * shares[1])
    # Where every lit core is near an edge, that takes too much away.
    least = min(_LEAST_GAINS_SHARE * np.mean(fine[quiet] ** 2) / shares[0], _USUAL_SPREAD**2)
    return float(np.clip(variance, least, _LARGEST_SPREAD**2))


def _predicted_by_packing(logs: Floats, lit: Mask, centres: Doubles, graph: CoreGraph) -> Floats:
    """Returns the part of the gains that follows from where the cores lie, which no scene can imitate.

    A core with more room is larger, close neighbours spill into its reading, and a sharp spot reads
    differently in the middle of a pixel.
    """
    inner = lit & (graph.smooth(lit & (graph.degrees >= 4)) > 0.99)
    if inner.sum() < 10 * _FEWEST_LIT:
        return np.zeros_like(logs)
    lengths = np.abs(graph.links)
    room = graph.sum_of_links(lengths) / np.maximum(graph.degrees, 1)
    x, y = np.cos(2 * np.pi * centres).T
    links = np.c_[np.exp(-4 * lengths**2), np.exp(-2 * lengths**2), (lengths - 1) ** 2]
    features = np.c_[
        room, graph.degrees, np.transpose([graph.sum_of_links(each) for each in links.T]), x + y, x * y
    ]
    features = (features - features[inner].mean(axis=0)) * inner[:, None]
    features = np.c_[features, graph.smooth(features[:, :2])].astype(np.float32)
    fine_features, fine = (each - graph.smooth(each, 2) for each in (features, logs))
    weights = inner / np.sqrt(graph.smooth(fine**2, 3 * _WIDE_STEPS) + 1e-4)
    weighted = (fine_features * weights[:, None]).astype(np.float64)
    factors = np.linalg.lstsq(weighted.T @ weighted, weighted.T @ (fine * weights), rcond=1e-5)[0]
    return np.asarray(features @ factors, np.float32)
