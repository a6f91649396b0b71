"""The tensors that make up a CoreNet."""

from collections.abc import Mapping
from itertools import pairwise

from uncomb.models.arrays import Image
from uncomb.models.interpolation.grid import POINTS

WIDTHS = (POINTS, 32, 32, 32, POINTS)
FILTER_SHAPES = [(outputs, inputs, 2, 2) for inputs, outputs in pairwise(WIDTHS)]
BIAS_SHAPES = [(width,) for width in WIDTHS[1:-1]]


def is_corenet(tensors: Mapping[str, Image]) -> bool:
    """Returns whether the tensors have a CoreNet's shapes. The kernels check no bounds, so files must."""
    wanted = {f"filters.{index}": shape for index, shape in enumerate(FILTER_SHAPES)}
    wanted_biases = {f"biases.{index}": shape for index, shape in enumerate(BIAS_SHAPES)}
    return {name: array.shape for name, array in tensors.items()} == {**wanted, **wanted_biases}
