"""Trains the CoreNet that ships: python -m uncomb.models.training.shipped_corenet DATA -o FILE

A long first stage learns from histology and generated scenes. A short second one adds real fluorescence
and beads, and teaches the network to keep their flux while it treats tissue as before.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
import typer

from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.corenet_task import CoreNetTask
from uncomb.models.training.loop import Schedule, train
from uncomb.models.training.schedule import Trained
from uncomb.models.training.simulated import simulate_patches
from uncomb.models.training.slides import SlideTile, Split, list_fluorescence, list_tiles

CREDIT = (
    "Trained on simulated bundles over generated scenes, CC BY 4.0 histology from NuInsSeg (Mahbod et al. "
    "2024), TNBC (Naylor et al. 2019) and BreCaHAD (Aksac et al. 2019), and CC0 fluorescence from BBBC038 "
    "(Caicedo et al. 2019)."
)
_FIRST_RATE, _TUNING_RATE = 4e-3, 1.5e-4
"""Adam's peak rates. The second is low, so that the first stage's skill on tissue is kept."""
_FIRST_TUNING_SEED = 10_000
"""The second stage's bundles are new ones."""


def train_shipped(
    data: Annotated[Path, typer.Argument(help="The folder that holds histology/ and fluorescence/.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
    start: Annotated[Path | None, typer.Option(help="A model that stands for the first stage.")] = None,
    steps: int = 100_000,
    bundles: int = 400,
    batch: int = 64,
    tuning_steps: int = 2000,
    tuning_bundles: int = 70,
    tuning_batch: int = 16,
) -> None:
    """Trains both stages, or only the second from the weights in `start`, and writes the model file."""
    device = choose_device()

    def histology(split: Split) -> list[SlideTile]:
        return list_tiles(data / "histology", split)

    def with_fluorescence(split: Split) -> list[SlideTile]:
        return histology(split) + list_fluorescence(data / "fluorescence", split)

    with_fluorescence("train")  # A missing folder is refused before the long stage.
    torch.manual_seed(0)
    if start:
        first = ModelFile.load(start)
        network, first_stage = CoreNet.from_arrays(first.tensors), first.record["settings"]
    else:
        network = CoreNet()
        _train_stage(network, histology, range(bundles), batch, Schedule(steps, learning_rate=_FIRST_RATE))
        first_stage = {"steps": steps, "batch": batch, "device": describe_device(device)}
    seeds = range(_FIRST_TUNING_SEED, _FIRST_TUNING_SEED + tuning_bundles)
    schedule = Schedule(tuning_steps, learning_rate=_TUNING_RATE, validations=10)
    tuned = _train_stage(network, with_fluorescence, seeds, tuning_batch, schedule, is_tuning=True)
    tuning = {"steps": tuned.steps, "batch": tuning_batch, "device": describe_device(device)}
    record = {
        "data": {"credit": CREDIT, "bundles": bundles + tuning_bundles},
        "settings": first_stage | {"tuning": tuning},
    }
    ModelFile("corenet", tuned.tensors, record).save(output)


def _train_stage(
    network: CoreNet,
    tiles: Callable[[Split], list[SlideTile]],
    seeds: range,
    batch: int,
    schedule: Schedule,
    is_tuning: bool = False,
) -> Trained:
    """Leaves the best weights in `network`. Each seed makes a bundle, and the next few make validation's."""
    held_out = range(seeds.stop, seeds.stop + 2 + len(seeds) // 20)
    training = simulate_patches(tiles("train"), seeds)
    validation = simulate_patches(tiles("validation"), held_out)
    task = CoreNetTask(network, training, validation, choose_device(), batch, is_tuning)
    return train(task, replace(schedule, graph=True), typer.echo)


if __name__ == "__main__":
    typer.run(train_shipped)
