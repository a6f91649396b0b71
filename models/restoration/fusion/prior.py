"""A small network that knows what tissue looks like, and when one frame alone is the better picture.

It sees the canvas's curvature, and maps of the noise, the innovation and the samples' density, all relative
to the local detail. It gives a correction for each point, and for each block the fused picture's share.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.interpolation.grid import POINTS, POINTS_PER_PITCH
from uncomb.models.restoration.fusion.operators import LAYERS, Operators
from uncomb.models.restoration.fusion.scene import Estimate
from uncomb.models.runtime.backend import Array
from uncomb.models.runtime.formulas import in_formulas
from uncomb.models.runtime.model_file import ModelFile, shipped_path

NAME = "fusion"
SHARE_MARGIN = 0.05
"""The share is a sigmoid that is stretched by this much at each end, so that it reaches 0 and 1."""
_LOGARITHMS, _LOG_SLOPE = 11, 0.4
_LOG_FACTOR = math.exp(0.5 / _LOG_SLOPE)
"""So many features are powers. They enter as 0.4 times their logarithm plus 0.5, which is of unit size."""
_CORRECTION_SHARE = 0.5
"""On validation slides through real cores, half of the correction beats all of it, most in dim light."""


class PriorInputs(NamedTuple):
    """What the network sees."""

    curvature: Array
    """The canvases' Laplacians, which enter divided by the scale."""
    features: Array
    """16 maps."""
    scale: Array
    """A map of the local detail's deviation, by which the corrections are multiplied."""


def prior_inputs(operators: Operators, estimate: Estimate, layer_power: Array) -> PriorInputs:
    """Gathers the network's inputs. `layer_power` is a map of the fixed layer's detail."""
    geometry, powers = operators.geometry, estimate.powers
    xp, inside = geometry.backend.xp, geometry.inside
    reference = powers.reference
    innovation, following = (
        powers.over_field(each, inside) for each in (powers.innovation, powers.following)
    )
    local = powers.innovation, powers.narrow_innovation, powers.shared, powers.narrow_detail
    local_noise = powers.noise, powers.narrow_noise, layer_power
    others = estimate.older, estimate.stiffness, innovation, estimate.unrest
    spread, streak = min(estimate.spread / POINTS_PER_PITCH * 2, 1), (estimate.streak**2).sum() ** 0.5
    plain = powers.known, powers.following, following, spread, streak
    features = geometry.backend.each(
        _features, reference, inside, geometry.active, *local, *local_noise, *others, *plain
    )
    # The steps work in place, since the stack is large.
    logs = features[:_LOGARITHMS]
    xp.log(logs, out=logs)
    logs *= _LOG_SLOPE
    return PriorInputs(operators.laplacian(estimate.canvases), features, xp.sqrt(reference))


def _features(reference: Array, inside: Array, active: Array, *terms: Array) -> tuple[Array, ...]:
    """Returns a block's features, of which the first still lack their logarithm."""
    innovation, narrow_innovation, shared, narrow_detail, noise, narrow_noise, layer_power = terms[:7]
    older, stiffness, field_innovation, unrest, known, following, field_following, spread, streak = terms[7:]
    return (
        _before_log(innovation / reference, active),
        _before_log(narrow_innovation / reference, active),
        _before_log(shared.clip(0, None) / reference, active),
        _before_log(narrow_detail / reference, active),
        _before_log(noise / reference, active),
        _before_log(narrow_noise / reference, active),
        _before_log(layer_power / reference, active),
        _before_log(older + 0.3, active),
        _before_log(stiffness, active),
        _before_log(field_innovation * inside, active),
        _before_log(unrest * inside, active),
        active * known,
        active * 4 * (following / reference).clip(-1, 1),
        active * 4 * (field_following * inside).clip(-1, 1),
        active * spread * inside,
        active * streak * inside,
    )


@in_formulas
def _before_log(power: Array, active: Array) -> Array:
    """Returns the number whose logarithm is the feature over its slope, and so 1 where nothing is solved."""
    return active * _LOG_FACTOR * (power + 1e-3) + (1 - active)


def to_share(logits: Array, exp: Array) -> Array:
    """Returns the fused picture's share from the network's last channel. `exp` is numpy's or torch's."""
    return ((1 + 2 * SHARE_MARGIN) / (1 + exp(-logits.clip(-20, 20))) - SHARE_MARGIN).clip(0, 1)


@cache
def shipped_layers() -> list[tuple[Floats, Floats]]:
    """Returns each layer's filters as (2, 2, inputs, outputs), and its biases."""
    tensors = ModelFile.load(shipped_path(NAME)).tensors
    *hidden, (filters, biases) = (
        (tensors[f"layers.{index}.weight"].transpose(2, 3, 1, 0), tensors[f"layers.{index}.bias"])
        for index in range(LAYERS)
    )
    factors = np.where(np.arange(len(biases)) < POINTS, _CORRECTION_SHARE, 1).astype(np.float32)
    return [*hidden, (filters * factors, biases * factors)]
