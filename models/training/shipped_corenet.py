"""Trains the CoreNet that ships: python -m uncomb.models.training.shipped_corenet DATA -o FILE"""

from pathlib import Path
from typing import Annotated

import torch
import typer

from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.corenet_task import CoreNetTask
from uncomb.models.training.loop import Schedule, train
from uncomb.models.training.simulated import simulate_patches
from uncomb.models.training.slides import list_tiles

_CREDIT = (
    "Trained on simulated bundles over generated scenes and CC BY 4.0 histology: "
    "NuInsSeg (Mahbod et al. 2024), TNBC (Naylor et al. 2019) and BreCaHAD (Aksac et al. 2019)."
)


def train_shipped(
    data: Annotated[Path, typer.Argument(help="The folder that holds histology/.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
    steps: int = 100_000,
    bundles: int = 400,
    batch: int = 64,
) -> None:
    device, histology = choose_device(), data / "histology"
    training = simulate_patches(list_tiles(histology, "train"), range(bundles))
    validation = simulate_patches(
        list_tiles(histology, "validation"), range(bundles, bundles + 2 + bundles // 20)
    )
    torch.manual_seed(0)
    task = CoreNetTask(CoreNet(), training, validation, device, batch)
    trained = train(task, Schedule(steps, learning_rate=4e-3, graph=True), typer.echo)
    record = {
        "data": {"credit": _CREDIT, "bundles": bundles},
        "settings": {"steps": trained.steps, "batch": batch, "device": describe_device(device)},
        "scores": {"simulated_validation_db_over_kriging": round(trained.score, 3)},
    }
    ModelFile("corenet", trained.tensors, record).save(output)


if __name__ == "__main__":
    typer.run(train_shipped)
