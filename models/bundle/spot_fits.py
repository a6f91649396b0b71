"""What the shapes of many spots say together about a frame's drift, noise and focus."""

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices
from uncomb.models.bundle.readout import SUBPIXELS, Shape
from uncomb.models.runtime.jit import kernel

_SHARPNESS_ERROR = 0.05
"""A sharpness that noise leaves less sure than this is not reported."""
_LIT_DEVIATIONS = 4
"""Unless some spot stands this far above the noise, the light that weighs the spots is noise too."""
_USUAL_READ_SHARE, _USUAL_CORES = 0.3, 8
"""The share of read noise where no part of the field is dark enough to tell, and its weight in dark cores."""
_DARK, _LEAST_READ_SHARE = 0.5, 0.02
"""A core is dark below this share of the mean light."""


@kernel
def fit_motion(
    shapes: Floats, floor: float, places: Indices, sigma: float
) -> tuple[float, float, float, float, float]:
    """Takes one Newton step toward the cores' peaks, with bright cores counting for more.

    Returns the step in x and y, its standard error, the twist and the coherence, as in `DriftFit`.
    """
    slopes = shapes[Shape.DX.value : Shape.DY.value + 1]
    bends, weights = np.empty(len(places), np.float32), np.empty(len(places), np.float32)
    troughs = 0.0
    for core in range(len(places)):
        bends[core] = -(shapes[Shape.DXX.value, core] + shapes[Shape.DYY.value, core]) / 2
        # The light in a ring around the place: unlike at its centre, noise does not tie it to the bend.
        light = shapes[Shape.VALUE.value, core] - sigma**2 * bends[core] - floor
        weights[core] = max(light, 0)
        troughs += max(-light, 0) * bends[core]
    peak = size = spread = reach = lever = scatter = energy = 0.0
    slope_x = slope_y = middle_x = middle_y = stretch = turn = 0.0
    for core in range(len(places)):
        weight, mass = weights[core], weights[core] * abs(bends[core])
        dx, dy = weight * slopes[0, core], weight * slopes[1, core]
        peak, size, energy = peak + weight * bends[core], size + mass, energy + weight * weight
        slope_x, slope_y, spread = slope_x + dx, slope_y + dy, spread + dx * dx + dy * dy
        middle_x, middle_y = middle_x + mass * places[core, 0], middle_y + mass * places[core, 1]
    if peak <= 1e-6 * energy:
        return 0.0, 0.0, np.inf, 0.0, 0.0
    for core in range(len(places)):
        x, y = places[core, 0] - middle_x / size, places[core, 1] - middle_y / size
        dx, dy, length = weights[core] * slopes[0, core], weights[core] * slopes[1, core], x * x + y * y
        stretch, turn = stretch + dx * x + dy * y, turn + dy * x - dx * y
        lever += weights[core] * abs(bends[core]) * length
        scatter += (dx * dx + dy * dy) * length
        reach = max(reach, length)
    # At the rim of what is lit: one bright patch says little of the bundle's far side.
    unexplained = max(np.sqrt(stretch * stretch + turn * turn) - 3 * np.sqrt(scatter), 0.0)
    twist = unexplained / lever * np.sqrt(min(reach, 2.2 * lever / size))
    if lever < size * (28 * sigma * SUBPIXELS) ** 2:
        twist = 0.0  # Within a few pitches, the fall of light at a patch's edge passes for a change of scale.
    unit = SUBPIXELS / peak
    # A pattern such as a chequerboard dips below the floor as far as it peaks above it. Cores never do.
    coherence = (peak + min(troughs, 0.0)) / size
    return unit * slope_x, unit * slope_y, unit * np.sqrt(spread), SUBPIXELS * twist, coherence


@kernel
def noise_powers(shapes: Floats, grain: Floats, black: float) -> tuple[float, float, float]:
    """Returns the mean squares of the noise filter without the flat's grain, with it, and of the light."""
    unshared = whole = power = 0.0
    for core in range(len(grain)):
        noise, light = shapes[Shape.NOISE.value, core], shapes[Shape.VALUE.value, core] - black
        unshared += (noise - light * grain[core]) ** 2
        whole, power = whole + noise * noise, power + light * light
    return unshared / len(grain), whole / len(grain), power / len(grain)


@kernel
def fit_read_share(shapes: Floats, grain: Floats, black: float) -> float:
    """Returns the share of the noise's mean variance that does not grow with the light."""
    lights = shapes[Shape.VALUE.value] - np.float32(black)
    level, total = max(np.abs(lights).mean(), 1e-12), 1e-30
    count = dark_light = dark_power = 1e-30
    for core in range(len(grain)):
        power = (shapes[Shape.NOISE.value, core] - lights[core] * grain[core]) ** 2
        total += power / len(grain)
        if lights[core] < _DARK * level:
            count, dark_light, dark_power = count + 1, dark_light + max(lights[core], 0), dark_power + power
    # The line from the whole field through its dark part meets zero light here.
    dark_light /= count * level
    share = (dark_power / (count * total) - dark_light) / max(1 - dark_light, 1 - _DARK)
    share = min(max(share, _LEAST_READ_SHARE), 1.0)
    return float((count * share + _USUAL_CORES * _USUAL_READ_SHARE) / (count + _USUAL_CORES))


@kernel
def fit_sharpness(
    shapes: Floats,
    places: Indices,
    shift: tuple[int, int],
    flat_sharpness: Floats,
    plane: Image,
    black: float,
    clipped_from: float,
    noise_gain: float,
) -> float:
    """Returns the spots' second derivative over what their light predicts, or 0 if noise hides it."""
    seen = expected = energy = variance = tallest = 0.0
    for core in range(len(places)):
        variance += (noise_gain * shapes[Shape.NOISE.value, core]) ** 2 / len(places)
        x = min(max((places[core, 0] + shift[0] + SUBPIXELS // 2) // SUBPIXELS, 0), plane.shape[1] - 1)
        y = min(max((places[core, 1] + shift[1] + SUBPIXELS // 2) // SUBPIXELS, 0), plane.shape[0] - 1)
        light = shapes[Shape.VALUE.value, core] - black
        # A clipped spot has a flat top, however well it is focused.
        if light > 0 and plane[y, x] < clipped_from:
            seen -= light * (shapes[Shape.DXX.value, core] + shapes[Shape.DYY.value, core])
            expected += light * light * flat_sharpness[core]
            energy += light * light
            tallest = max(tallest, light * flat_sharpness[core])
    # A curvature is about twice as noisy as a value.
    error = 2 * np.sqrt(variance * energy)
    if tallest < _LIT_DEVIATIONS * np.sqrt(variance) or not error < _SHARPNESS_ERROR * expected:
        return 0.0
    return float(max(seen / expected, 1e-3))
