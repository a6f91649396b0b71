"""From the estimate of the tissue to the fused picture on the grid, in which nothing measured is missing."""

from typing import NamedTuple

from uncomb.models.restoration.fusion.layer import FixedLayer
from uncomb.models.restoration.fusion.operators import Operators
from uncomb.models.restoration.fusion.prior import PriorInputs, prior_inputs, shipped_layers, to_share
from uncomb.models.restoration.fusion.scene import Estimate
from uncomb.models.runtime.backend import TINY, Array, grey, ramp

_GAIN_ERRORS, _DARK_ERRORS, _ALIASED = 1.2, 0.25, 0.03
"""The fixed layer is taken for an error in the calibration, and left out, up to a power of this many times
the flat's variance, the noise and the detail. The last is a little of what one frame loses to aliasing."""
_LEAST_MISMATCH, _MOST_MISMATCH = 0.01, 0.3
"""No core gathers light quite as modelled. The residuals that this leaves are measured, as a share of the
detail's power, within these limits. Simulated cores are near the first, and real ones near the second."""
_MOST_NOISE = 4.0
"""The median residual may raise the noise's variance by up to this factor, as errors in the gains do."""
_AT_CORES, _IN_PATCHES, _WIDELY = (4.0, 9.0), (5.0, 10.0), (2.0, 5.0)
"""A residual is put back from not at all to wholly between these squares of its size over its deviation."""
_LONE_CAUTION = 1.0
"""Where there is little but noise, one frame's picture holds a lone value back, as if for this much more."""
_NOISY = (0.1, 0.3)
"""Between these shares of noise in the detail, a patch goes over to the single frame."""
_WIDE_CORES = 230
"""How many cores' worth of noise the wide pooling averages."""
_USUAL_UNREST, _UNREST_PENALTY = 0.1, 3.0
"""The share falls with the unrest beyond a real bundle's, so a strong second layer is not fused."""
_DECISIVE_FRAMES = (2.0, 5.0)
"""The network hedges, which PSNR hardly notices, but a little of one frame's aliasing breaks up fine bars.

So its logits are doubled as the earlier frames grow between these numbers, by when a film has shown itself.
"""
_LEAST_SPREAD = 2.0
"""In points: frames that lie closer together than this see the same errors of the same cores."""
_LEAST_DETAIL = (1.0, 3.0)
"""They are then fused from not at all to wholly, between these powers of detail over the flat's noise."""
_MEDIAN_SQUARE = 0.455
"""The median of the square of a normal variable of unit variance."""


class GridPicture(NamedTuple):
    """The fused picture, in core values."""

    canvases: Array
    shares: Array
    """For each channel, a map of how much of the picture to take from them, and not from the single frame."""


def part_layers(operators: Operators, estimate: Estimate, layer: FixedLayer) -> tuple[Array, PriorInputs]:
    """Returns the (channels, cores) part of the fixed layer that is shown, and the network's inputs."""
    geometry, reading, xp = operators.geometry, estimate.reading, operators.geometry.backend.xp
    tissue = layer.removal(reading.level).apply(reading.values)
    fixed = reading.values - tissue
    rough = fixed - geometry.around(fixed)
    squares = grey(rough * rough)
    power = geometry.wide(geometry.total(squares[None]))
    errors = _GAIN_ERRORS * layer.gain_variance * grey(tissue * tissue) + _DARK_ERRORS * reading.noise
    nearby = xp.maximum(geometry.at_cores(power)[0], squares / 9) + TINY
    fixed -= rough * ((errors + _ALIASED * reading.detail.mean()) / nearby).clip(0, 1)
    return fixed, prior_inputs(operators, estimate, power[0])


class Compositor:
    """Adds up the network's tissue, the fixed layer, and whatever else the newest frame measured."""

    def __init__(self, operators: Operators) -> None:
        self._operators, self._geometry = operators, operators.geometry
        self._network = operators.network(shipped_layers())

    def __call__(self, estimate: Estimate, layer: FixedLayer) -> GridPicture:
        """Returns the picture of an estimate, under the layer that was learned with it."""
        operators, geometry, xp = self._operators, self._geometry, self._geometry.backend.xp
        fixed, inputs = part_layers(operators, estimate, layer)
        canvases = estimate.canvases + 0
        logits = self._network(*inputs, canvases)
        logits *= 1 + ramp(estimate.older, *_DECISIVE_FRAMES)
        shares = to_share(logits, xp.exp) * geometry.active
        seen = operators.read_each(canvases, geometry.places, estimate.streak)
        residuals = (estimate.reading.values - fixed - seen) * estimate.reading.usable
        missing, patches = self._significant(estimate, layer, residuals, fixed)
        operators.interpolate(estimate.reading.response.mix(geometry, fixed) + missing, canvases)
        shares *= 1 - patches * ramp(estimate.powers.noise / estimate.powers.reference, *_NOISY)
        clipped = geometry.narrow(geometry.total(1 - estimate.reading.usable[None]))
        # The network sees one place at a time, and in any one place two layers can pass for one.
        shares = (shares - _UNREST_PENALTY * (estimate.unrest - _USUAL_UNREST).clip(0, None)).clip(0, 1)
        if estimate.spread < _LEAST_SPREAD:
            # A probe that rests cannot average out its flat's noise, which may be all the detail there is.
            flat_noise = layer.gain_variance * grey(estimate.reading.level) ** 2 + TINY
            shares *= ramp(estimate.powers.signal / flat_noise, *_LEAST_DETAIL)
        return GridPicture(canvases, shares * ramp(clipped, 0.2, 0.05))

    def _significant(
        self, estimate: Estimate, layer: FixedLayer, residuals: Array, fixed: Array
    ) -> tuple[Array, Array]:
        """Returns the part of the residuals that is above the noise, and a map of its patches.

        `fixed` is the part of the layer that is shown, and that the residuals therefore lack.
        """
        geometry, backend = self._geometry, self._geometry.backend
        noise, powers, squares = estimate.reading.noise, estimate.powers, grey(residuals * residuals)
        detail = geometry.at_cores(0.5 * (powers.detail + powers.narrow_detail)[None])[0]
        noise = backend.xp.maximum(noise, layer.gain_variance * grey(estimate.reading.tissue) ** 2)
        dimness = (noise / (detail + TINY)).clip(0, 1)
        noise = noise * (1 + dimness)
        # Residuals that are larger than the detail around them are no mismatch.
        excess = (squares - noise) * (squares < 2 * detail)
        variance = (
            noise + (excess.sum() / (detail.sum() + TINY)).clip(_LEAST_MISMATCH, _MOST_MISMATCH) * detail
        )
        variance *= (backend.median(squares[::16] / variance[::16]) / _MEDIAN_SQUARE).clip(1, _MOST_NOISE)
        deviation = backend.xp.sqrt(variance)
        # A mark on the tip is only partly learned, and the rest of it alone might pass for noise.
        scores, whole = residuals / deviation, (residuals + fixed) / deviation
        # Something between the cores shows in two or three of them, and its edge in their neighbours.
        lone = ramp(whole * (whole + 3 * geometry.around(whole)) / (1 + _LONE_CAUTION * dimness), *_AT_CORES)
        # A patch is widened, since pooling dilutes its edge.
        patches = ramp(geometry.narrow_cores * geometry.narrow(geometry.total(scores)) ** 2, *_IN_PATCHES)
        patches = (4 * backend.blur(patches, 0.8)).clip(0, 1)
        shares = backend.xp.maximum(lone + 6 * geometry.around(lone * lone), geometry.at_cores(patches)).clip(
            0, 1
        )
        missing = shares * residuals
        rest = geometry.total(backend.xp.concatenate([residuals - missing, scores - shares * scores]))
        sizes, scores = geometry.wide(rest).reshape(2, -1, *geometry.map_shape)
        believed = ramp(_WIDE_CORES * scores * scores, *_WIDELY)
        sizes *= believed
        # A second pass undoes the pooling's blur.
        sizes += believed * geometry.wide(rest[: len(residuals)] - sizes * geometry.counts)
        return missing + geometry.at_cores(sizes), patches
