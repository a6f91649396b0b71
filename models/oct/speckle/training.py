"""Training the speckle network: from labelled single scans, or on a scanner's own volumes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from uncomb.models.arrays import Floats, Image
from uncomb.models.oct.inference import network_denoiser
from uncomb.models.oct.networks.speckle import SpeckleNet
from uncomb.models.oct.recipe import OctTrainingPlan
from uncomb.models.oct.speckle.noise import SpeckleSimulator
from uncomb.models.oct.speckle.pairs import NeighbourExamples, NeighbourPair, neighbour_pairs
from uncomb.models.oct.speckle.scenes import as_scene, roughly_denoised
from uncomb.models.oct.speckle.task import DrawExample, ExampleSource, SimulatedExamples, SpeckleTask
from uncomb.models.training.monitor import Monitor, TrainingPreview
from uncomb.models.training.muon import orthogonalise_gradients
from uncomb.models.training.schedule import Trained

_QUIETEST_SHARE = 0.6
"""Only this share of single scans, those with the least noise, become clean scenes."""
_MOST_PATTERNS, _VALIDATION_PATTERNS = 600, 60
_MOST_VALIDATION_CROPS = 192
"""A run of very few steps draws fewer patterns and crops than these, since it could not use them."""
_NEIGHBOUR_WEIGHT = 6
"""The error against noisy neighbours is about this many times the network's own, which dilutes a gain."""


@dataclass(frozen=True, eq=False)
class SpeckleData:
    """Clean uint16 scenes to simulate speckle on, and any pairs of real neighbours."""

    scenes: Sequence[Image]
    pairs: Sequence[NeighbourPair] = ()


class SpeckleTrainer:
    """Prepares scans with the network that training starts from, and then trains it."""

    def __init__(self, plan: OctTrainingPlan) -> None:
        self._plan = plan
        torch.manual_seed(plan.seed)
        self._network = plan.start.denoising_network() if plan.start else SpeckleNet()
        self._start = plan.start and network_denoiser("speckle", plan.start.denoising_network(), plan.device)

    def from_single_scans(self, scans: Sequence[Floats]) -> SpeckleData:
        """Makes scenes of the quieter of some grey scans in 0..1."""
        by_noise = sorted(scans, key=lambda scan: float(np.abs(np.diff(scan[::4])).mean()))
        quiet = by_noise[: max(1, int(_QUIETEST_SHARE * len(scans)))]
        return SpeckleData([as_scene(scan, self._denoised) for scan in quiet])

    def from_volumes(self, runs: Iterable[Sequence[Floats]]) -> SpeckleData:
        """Makes pairs and scenes of runs of consecutive grey B-scans in 0..1."""
        pairs = [pair for run in runs for pair in neighbour_pairs(run, self._denoised)]
        # Neighbours are alike, so a few of them are enough as scenes.
        return SpeckleData(
            [as_scene(pair[0].astype(np.float32), self._denoised) for pair in pairs[::4]], pairs
        )

    def run(
        self, training: SpeckleData, validation: SpeckleData, monitor: Monitor, data: str
    ) -> tuple[Trained, dict[str, Any]]:
        """Trains, and also returns the settings to record. `data` identifies the scans, for resuming."""
        plan, schedule = self._plan, self._plan.schedule(steps_per_epoch=1)
        crops = plan.batch * schedule.steps
        simulator = SpeckleSimulator(min(_MOST_PATTERNS, crops), plan.seed)
        sources = [ExampleSource(SimulatedExamples(training.scenes, simulator))] * plan.batch
        draw: DrawExample
        if training.pairs:
            # The simulated half keeps the network from forgetting the lesions that these eyes lack.
            sources[::2] = [ExampleSource(NeighbourExamples(training.pairs), _NEIGHBOUR_WEIGHT)] * (
                plan.batch // 2
            )
            draw = NeighbourExamples(validation.pairs)
        else:
            draw = SimulatedExamples(
                validation.scenes, SpeckleSimulator(min(_VALIDATION_PATTERNS, crops), seed=999)
            )
        rng = np.random.default_rng(0)
        held_out = np.stack([draw(rng) for _ in range(min(_MOST_VALIDATION_CROPS, crops))])
        task = SpeckleTask(self._network, plan.device, sources, held_out, plan.seed)
        orthogonalise_gradients(task.network)
        trained = monitor.train(
            task,
            [schedule],
            name="denoiser",
            identity=plan.identity(data),
            preview=lambda: TrainingPreview(*task.example()),
        )
        return trained, plan.settings(trained, plan.batch, schedule)

    def _denoised(self, scan: Floats) -> Floats:
        return self._start.denoise_plane(scan, 1) if self._start else roughly_denoised(scan)
