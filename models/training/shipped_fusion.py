"""Trains fusion's network: python -m uncomb.models.training.shipped_fusion DATA -o FILE"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor, nn
from torch.nn import functional

from uncomb.models.interpolation.grid import POINTS
from uncomb.models.restoration.fusion.gpu import run_network
from uncomb.models.restoration.fusion.network import WIDTH
from uncomb.models.restoration.fusion.operators import LAYERS
from uncomb.models.restoration.fusion.prior import NAME, to_share
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.corenet_task import EDGE
from uncomb.models.training.fusion_clips import FusionPatch, simulate_bundle
from uncomb.models.training.loop import Schedule, train
from uncomb.models.training.muon import orthogonalise_gradients
from uncomb.models.training.shipped_corenet import CREDIT
from uncomb.models.training.slides import list_fluorescence, list_tiles

SCHEDULE = Schedule(12_000, learning_rate=1.5e-3, validations=8, betas=(0.0, 0.99), clip=None)
"""Muon brings its own momentum, and bounds its own steps."""
_FIRST_NUCLEI, _FIRST_CALM = 2 / 3, 5 / 6
"""A sixth of the bundles also see real fluorescent nuclei and beads, and the last sixth are calm."""
_FIRST_VALIDATION_SEED = 10_000
_LOSS_PENALTY = 4
"""A decibel lost against the single frame counts this many times more than one gained."""


class FusionNet(nn.Module):
    """The layers of `prior`, which start from the canvas as it is."""

    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Conv2d(WIDTH, WIDTH, 2) for _ in range(LAYERS)]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        layers[-1].weight.data *= 0.05
        self.layers = nn.ModuleList(layers)

    def forward(self, inputs: Tensor, active: Tensor) -> Tensor:
        """Takes (batch, 32, rows, columns), and a mask of the blocks that are computed."""
        return run_network(inputs, [(layer.weight, layer.bias) for layer in self.layers], active)


class FusionTask:
    """Scores each patch in dB over the single frame, so that faint scenes matter as much as strong ones."""

    def __init__(
        self, training: Sequence[FusionPatch], validation: Sequence[FusionPatch], device: str, batch: int
    ) -> None:
        self.network = FusionNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        orthogonalise_gradients(self.network)
        self._training, self._validation = (
            [torch.from_numpy(np.stack(arrays)).to(device) for arrays in zip(*patches, strict=True)]
            for patches in (training, validation)
        )
        self._batch = batch

    def loss(self, generator: torch.Generator) -> Tensor:
        """Returns the negative of the mean penalised gain of a random batch."""
        count, device = len(self._training[0]), generator.device
        chosen = torch.randint(count, (self._batch,), generator=generator, device=device)
        gains, local_gains = self.gains_db(*(tensor[chosen] for tensor in self._training))
        return -_penalised(gains) + 0.5 * functional.relu(-local_gains).mean()

    def validate(self) -> float:
        """Returns the mean penalised gain over the single frame, in dB."""
        batches = zip(*(tensor.split(64) for tensor in self._validation), strict=True)
        return float(_penalised(torch.cat([self.gains_db(*batch)[0] for batch in batches])))

    def gains_db(self, *patches: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each patch's gain over the single frame, and that of each square of 6 x 6 blocks in it."""
        inputs, *others = (each.permute(0, 3, 1, 2) for each in patches)
        scale, single, truth, inside, active = (each.float() for each in others)
        with torch.autocast(inputs.device.type, torch.bfloat16):
            outputs = self.network(inputs.bfloat16(), active.bfloat16())[:, : POINTS + 1].float()
        share = to_share(outputs[:, POINTS : POINTS + 1], torch.exp)
        blended = torch.lerp(single, scale * outputs[:, :POINTS], share)
        errors = torch.cat([((each - truth).square() * inside).sum(1, True) for each in (single, blended)], 1)
        local = functional.avg_pool2d(errors[..., EDGE:-EDGE, EDGE:-EDGE], 6)
        whole = local.mean((2, 3), keepdim=True) + 1e-4
        levels, local_levels = 10 * whole.log10(), 10 * (local + 0.2 * whole[:, :1]).log10()
        return (levels[:, 0] - levels[:, 1]).flatten(), local_levels[:, 0] - local_levels[:, 1]


def _penalised(gains: Tensor) -> Tensor:
    return (gains - _LOSS_PENALTY * functional.relu(-gains)).mean()


def train_shipped(
    data: Annotated[Path, typer.Argument(help="The folder that holds histology/ and fluorescence/.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
    steps: int = SCHEDULE.steps,
    bundles: int = 180,
    batch: int = 16,
) -> None:
    """Simulates clips through random bundles, trains on them, and saves the weights that validate best."""
    device = choose_device()
    slides, held_out = (list_tiles(data / "histology", split) for split in ("train", "validation"))
    with_nuclei = slides + list_fluorescence(data / "fluorescence", "train")
    training: list[FusionPatch] = []
    for seed in range(bundles):
        progress = seed / bundles
        tiles = with_nuclei if _FIRST_NUCLEI <= progress < _FIRST_CALM else slides
        training += simulate_bundle(tiles, seed, progress >= _FIRST_CALM)
    seeds = range(_FIRST_VALIDATION_SEED, _FIRST_VALIDATION_SEED + 1 + bundles // 20)
    validation = [patch for seed in seeds for patch in simulate_bundle(held_out, seed)]
    torch.manual_seed(0)
    trained = train(
        FusionTask(training, validation, device, batch), replace(SCHEDULE, steps=steps), typer.echo
    )
    record = {
        "data": {"credit": CREDIT, "bundles": bundles},
        "settings": {"steps": trained.steps, "batch": batch, "device": describe_device(device)},
        "scores": {"simulated_validation_db_over_corenet": round(trained.score, 3)},
    }
    ModelFile(NAME, trained.tensors, record).save(output)


if __name__ == "__main__":
    typer.run(train_shipped)
