"""Taking the canvases and the earlier samples to the newest frame's view, as far as they still hold."""

from dataclasses import dataclass

from uncomb.models.restoration.fusion.geometry import CORES_PER_BLOCK, Geometry
from uncomb.models.restoration.fusion.innovation import Powers
from uncomb.models.restoration.fusion.operators import CoreSamples, Operators
from uncomb.models.runtime.backend import Array, ramp


@dataclass(frozen=True)
class ViewChange:
    """Maps in the new view, but for `table`. The canvases and the samples may be moved at the same time."""

    flow: Array
    """x and y in blocks, from each place to where its tissue lay before."""
    light: Array
    """Each channel's brightness over what it was."""
    holds: Array
    """The share of the old canvases in the new ones."""
    frames_left: Array
    """About how many frames' worth of samples will be left."""
    table: Array
    """What `Operators.carry` takes, in the old view."""

    @classmethod
    def of(
        cls, geometry: Geometry, flow: Array, light: Array, powers: Powers, coverage: Array, renewal: Array
    ) -> "ViewChange":
        """Plans the move.

        Args:
            geometry: The bundle's.
            flow: As in the class.
            light: As in the class.
            powers: The new frame's, which say how much weight the samples keep.
            coverage: A map of how many frames' worth of samples there are, in the old view.
            renewal: A further factor for all their weights.
        """
        backend, xp, blocks = geometry.backend, geometry.backend.xp, geometry.block_places
        frames, inside = backend.sample(xp.stack([coverage, geometry.inside]), blocks + flow)
        # Samples that leave the part of the grid that is solved for are dropped.
        keep = powers.keep(backend, frames) * renewal * geometry.active
        frames_left = frames * keep
        holds = ramp(inside, 0.2, 0.6) * ramp(frames_left, 0.1, 0.5)
        back = flow
        for _ in range(2):
            back = backend.sample(flow, blocks - back)
        factors = backend.sample(xp.concatenate([keep[None], light]), blocks - back)
        factors[0] *= geometry.active
        return cls(flow, light, holds, frames_left, xp.concatenate([geometry.affine_maps(-back), factors]))

    def move_canvases(self, operators: Operators, canvases: Array, tissue: Array) -> Array:
        """Returns new canvases, with the newest (channels, cores) `tissue` where the old do not hold."""
        geometry = operators.geometry
        moved = operators.interpolate(tissue, wanted=self.holds < 1)
        table = geometry.backend.xp.concatenate(
            [geometry.affine_maps(self.flow), self.holds[None], self.light]
        )
        operators.warp(canvases, moved, table)
        return moved

    def move_samples(self, operators: Operators, samples: CoreSamples) -> Array:
        """Carries the samples in place, and returns a map of how many frames' worth of them are left."""
        geometry, backend = operators.geometry, operators.geometry.backend
        totals = backend.blur(operators.carry(samples, self.table)[None], 0.8)
        return backend.sample(totals, geometry.block_places + self.flow)[0] / CORES_PER_BLOCK
