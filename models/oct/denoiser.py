"""Denoising a scan of any size and depth, by a network or a classical filter."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uncomb.models.arrays import Floats, Image, drop_unused_channels, require_image
from uncomb.models.errors import ModelError, UncombError
from uncomb.models.oct.levels import MOST_NOISE, ScanRange, dim_range, estimate_noise
from uncomb.models.oct.methods import CLASSICAL, DEFAULT_METHOD, MOST_STRENGTH, READY

_NO_NOISE = 1e-5


@dataclass(frozen=True)
class Denoiser:
    """For one thread at a time."""

    method: str
    device: str
    apply: Callable[[Floats, float], Floats]
    """Takes a grey scan in 0..1 and its noise level."""
    adapts: bool = True
    """DAE and sDAE know only the noise that they were trained on."""

    def __call__(self, scan: Image, strength: float = 1, white_level: float | None = None) -> Image:
        """A new array of the scan's type. `strength` multiplies the noise level that it measures."""
        require_image(scan, "scan", UncombError)
        self.check_strength(strength)
        scan = drop_unused_channels(scan)
        levels = ScanRange.of(scan, white_level)
        unit = levels.to_unit(scan)
        if unit.ndim == 2:
            return levels.from_unit(self._plane(unit, strength), scan)
        planes = [self._plane(np.ascontiguousarray(plane), strength) for plane in np.moveaxis(unit, 2, 0)]
        return levels.from_unit(np.dstack(planes), scan)

    def check_strength(self, strength: float) -> None:
        if not 0 <= strength <= MOST_STRENGTH:
            raise ModelError(f"The strength is {strength:g}: give one from 0 to {MOST_STRENGTH:g}.")
        if strength != 1 and not self.adapts:
            raise ModelError(f"{self.method} has one fixed strength: leave it at 1, or use {DEFAULT_METHOD}.")

    def _plane(self, plane: Floats, strength: float) -> Floats:
        used = dim_range(plane)
        if used is None:
            return self._filled_plane(plane, strength)
        # Only the change is scaled back, so that the few pixels outside the range keep their values.
        stretched = used.to_unit(plane).clip(0, 1)
        change = self._filled_plane(stretched, strength) - stretched
        return np.asarray(plane + change * (used.white - used.black), np.float32)

    def _filled_plane(self, plane: Floats, strength: float) -> Floats:
        if not self.adapts:
            return self.apply(plane, 0)
        noise = min(strength * estimate_noise(plane), MOST_NOISE)
        return self.apply(plane, noise) if noise > _NO_NOISE else plane


def load_denoiser(method: str | Path = DEFAULT_METHOD, device: str = "auto") -> Denoiser:
    """By a method's name, or from a model file. The classical filters run on the processor, without torch."""
    if isinstance(method, str) and method in CLASSICAL:
        from uncomb.models.oct.classical import TUNED

        return Denoiser(method, "CPU", TUNED[method])
    if isinstance(method, str) and method != DEFAULT_METHOD and not method.endswith(".safetensors"):
        raise ModelError(
            f"There is no ready OCT method named {method}: choose one of {', '.join(READY)}, "
            "or a model from `uncomb oct train`."
        )
    from uncomb.models.oct.inference import network_denoiser
    from uncomb.models.oct.weights import SHIPPED, OctModel

    model = OctModel.load(SHIPPED if method == DEFAULT_METHOD else Path(method))
    return network_denoiser(model.method, model.denoising_network(), device)
