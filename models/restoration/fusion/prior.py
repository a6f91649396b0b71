"""A small network that knows what tissue looks like, and when one frame alone is the better picture.

It sees the canvas's curvature, and maps of the noise, the innovation and the samples' density, all relative
to the local detail. It gives a correction for each point, and for each block the fused picture's share.
"""

from functools import cache
from typing import NamedTuple

from uncomb.models.arrays import Floats
from uncomb.models.interpolation.grid import POINTS_PER_PITCH
from uncomb.models.restoration.fusion.operators import LAYERS, Operators
from uncomb.models.restoration.fusion.scene import Estimate
from uncomb.models.runtime.backend import Array
from uncomb.models.runtime.model_file import ModelFile, shipped_path

NAME = "fusion"
SHARE_MARGIN = 0.05
"""The share is a sigmoid that is stretched by this much at each end, so that it reaches 0 and 1."""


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
    local = [powers.innovation, powers.narrow_innovation, powers.shared.clip(0, None), powers.narrow_detail]
    local += [powers.noise, powers.narrow_noise, layer_power]
    others = [estimate.older + 0.3, estimate.stiffness, innovation * inside, estimate.unrest * inside]
    softer = (4 * each.clip(-1, 1) for each in (powers.following / reference, following * inside))
    spread, streak = min(estimate.spread / POINTS_PER_PITCH * 2, 1), (estimate.streak**2).sum() ** 0.5
    features = xp.stack([*local, *others, powers.known, *softer, spread * inside, streak * inside])
    # Powers enter as logarithms of about unit size. The steps work in place, since the stack is large.
    features[: len(local)] *= 1 / reference
    logs = features[: len(local) + len(others)]
    logs += 1e-3
    xp.log(logs, out=logs)
    logs *= 0.4
    logs += 0.5
    features *= geometry.active
    return PriorInputs(operators.laplacian(estimate.canvases), features, xp.sqrt(reference))


def to_share(logits: Array, exp: Array) -> Array:
    """Returns the fused picture's share from the network's last channel. `exp` is numpy's or torch's."""
    return ((1 + 2 * SHARE_MARGIN) / (1 + exp(-logits.clip(-20, 20))) - SHARE_MARGIN).clip(0, 1)


@cache
def shipped_layers() -> list[tuple[Floats, Floats]]:
    """Returns each layer's filters as (2, 2, inputs, outputs), and its biases."""
    tensors = ModelFile.load(shipped_path(NAME)).tensors
    return [
        (tensors[f"layers.{index}.weight"].transpose(2, 3, 1, 0), tensors[f"layers.{index}.bias"])
        for index in range(LAYERS)
    ]
