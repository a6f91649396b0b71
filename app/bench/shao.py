"""Reruns the tables of docs/results-shao.md: python -m uncomb.app.bench.shao DATA FOLDER

It collects both simulated datasets, and then runs ordinary `uncomb evaluate` commands. Run again, it resumes.
"""

import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import tomlkit
import typer
from PIL import Image as Picture

from uncomb.app.storage.dataset import DatasetWriter, Sample
from uncomb.app.workflows.collect.collector import Collector
from uncomb.app.workflows.collect.findings import Check
from uncomb.app.workflows.collect.headless import CollectionCounts, Operator, collect_regions
from uncomb.app.workflows.rig import open_rig
from uncomb.models.errors import UncombError
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.slides import SlideTile

_NETWORKS = ("red30", "grnn", "garnn")
_NETWORK_SECONDS, _CORENET_SECONDS = 34, 1.7
_LENS_REGIONS = 111
_ORGAN_REGIONS = {"kidney": 51, "liver": 76, "tonsil": 12}
_FAR_REGION = 10_000
"""The lens tissue starts here, so that weights that ship have not seen the regions that users collect."""


def rerun(
    data: Annotated[Path, typer.Argument(help="The folder that holds histology/nuinsseg/.")],
    folder: Annotated[Path, typer.Argument(help="For the datasets, models, reports and weights.")],
    full: Annotated[bool, typer.Option("--full", help="Give the paper's networks all 100 epochs.")] = False,
) -> None:
    """Collects the datasets, trains and scores every model, and writes the weights that would ship."""
    rigs = {organ: write_organ_rig(data, organ, folder) for organ in _ORGAN_REGIONS}
    collect(folder / "lens", None, "lens tissue", _LENS_REGIONS)
    for organ, regions in _ORGAN_REGIONS.items():
        collect(folder / "histology", rigs[organ], organ, regions)
    for arguments in commands(folder, full):
        typer.echo(shlex.join(["uncomb", *arguments]), err=True)
        if code := subprocess.run([sys.executable, "-m", "uncomb.app", *arguments], check=False).returncode:
            raise typer.Exit(code)
    (folder / "weights").mkdir(exist_ok=True)
    for name in (f"{network}.safetensors" for network in _NETWORKS):
        in_half_precision(ModelFile.load(folder / "table1/models" / name)).save(folder / "weights" / name)


def commands(folder: Path, full: bool) -> list[list[str]]:
    """Returns the arguments of each `uncomb` command, in order."""
    networks = ["--preset", "paper"] if full else ["--minutes", f"{_NETWORK_SECONDS / 60:.4f}"]
    tuned = ["--method", "corenet", "--minutes", f"{_CORENET_SECONDS / 60:.4f}", "--no-optics"]
    scratch = [*tuned, "--from-scratch"]

    def evaluate(dataset: str, report: str, *options: str) -> list[str]:
        return ["evaluate", str(folder / dataset), *options, "-o", str(folder / report), "--overwrite"]

    listed = [
        evaluate("lens", "table1-shipped"),
        evaluate("lens", "table1-from-scratch", "--experiment", "methods", *scratch),
    ]
    for dataset, report, experiment, papers, corenet in (
        ("lens", "table1", ["methods"], _NETWORKS, tuned),
        ("lens", "table2", ["levels"], ["garnn"], tuned),
        ("histology", "table3", ["types", "--unseen", "tonsil"], _NETWORKS, scratch),
    ):
        chosen = [word for name in papers for word in ("--method", name)]
        # Each budget needs its own command. The last trains nothing, and reports on all the models.
        for options in ([*chosen, *networks], corenet, []):
            listed.append(evaluate(dataset, report, "--experiment", *experiment, *options))
    return listed


def write_organ_rig(data: Path, organ: str, folder: Path) -> Path:
    """Writes an organ's tiles, grey and shrunk by half, and returns a simulated rig that shows them."""
    files = sorted((data / "histology/nuinsseg").glob(f"*_{organ}/*.png"))
    if not files:
        raise UncombError(f"{data} has no NuInsSeg tiles of {organ}: give the folder that holds histology/.")
    (folder / organ).mkdir(parents=True, exist_ok=True)
    for file in files:
        grey = np.rint(255 * SlideTile(file, "nuinsseg").read()).astype(np.uint8)
        Picture.fromarray(grey).save(folder / organ / file.name)
    devices = {role: {"driver": "simulated"} for role in ("fb_camera", "gt_camera", "light")}
    rig = folder / f"{organ}.toml"
    rig.write_text(tomlkit.dumps(devices | {"simulator": {"images": organ}}), encoding="utf-8")
    return rig


def collect(dataset: Path, rig_file: Path | None, sample_type: str, regions: int) -> None:
    """Collects until the dataset has this many regions of a type. With no rig file, they are lens tissue."""
    with open_rig(rig_file, calibrated=False) as rig, DatasetWriter(dataset) as writer:
        missing = regions - sum(region.sample.sample_type == sample_type for region in writer.dataset.regions)
        if missing <= 0:
            return
        collector, counts = Collector(rig, writer), CollectionCounts()
        if rig_file is None and (hands := collector.hands):
            hands.advance(())
            hands.place = hands.place and hands.place.model_copy(update={"index": _FAR_REGION})
        operator = Operator(lambda _: None, lambda text: typer.echo(text, err=True))
        # A tile gives one region, so a soft one has to be kept.
        accepted = [Check.DEFOCUS] if rig_file else []
        collect_regions(collector, missing, Sample(sample_type=sample_type), operator, counts, accepted)
    if len(counts.saved) < missing:
        raise UncombError(f"Too many regions of {sample_type} failed their checks: see the messages above.")


def in_half_precision(model: ModelFile) -> ModelFile:
    """Returns the model as the paper's networks ship."""
    halved = {
        name: each.astype(np.float16) for name, each in model.tensors.items() if each.dtype == np.float32
    }
    return replace(model, tensors=model.tensors | halved)


if __name__ == "__main__":
    typer.run(rerun)
