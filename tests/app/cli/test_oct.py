import csv

import cv2
import numpy as np
import pytest
from safetensors.torch import save_file
from torch.nn import Conv2d

from tests.app.cli.running import uncomb
from tests.models.oct.phantoms import as_bytes, phantom, write_labelled
from uncomb.app.storage.images import open_file, read_image, write_tiff
from uncomb.app.workflows.oct.catalogue import list_scans, split_scans
from uncomb.models.oct.networks import resnet
from uncomb.models.oct.protocol import corrupt
from uncomb.models.oct.weights import SHIPPED, OctModel
from uncomb.models.training.metrics import psnr


@pytest.fixture
def scans(tmp_path, monkeypatch):
    """Prepared at 32 px, so that the real networks train in moments."""
    for module in ("uncomb.models.oct.protocol", "uncomb.app.workflows.oct.views"):
        monkeypatch.setattr(f"{module}.SIDE", 32)
    monkeypatch.setattr("uncomb.models.evaluation.intervals._RESAMPLES", 50)
    monkeypatch.chdir(tmp_path)
    return write_labelled(tmp_path / "scans")


def train(scans, name, *options):
    ran = uncomb("oct", "train", scans, "-o", f"{name}.safetensors", "--steps", 1, "--json", *options)
    assert ran.code == 0, ran.err
    return OctModel.load(scans.parent / ran.json["model"])


def test_denoise_keeps_each_inputs_pages_and_depth(tmp_path):
    clean, source, out = phantom(), tmp_path / "in", tmp_path / "out"
    noisy = corrupt(clean, np.random.default_rng(0))
    write_tiff(source / "volume.tif", [np.uint16(4095 * noisy)] * 2, white_level=4095)
    cv2.imwrite(str(source / "scan.png"), as_bytes(noisy))
    assert uncomb("oct", "denoise", source, "-o", out, "--json").json["frames"] == 3
    scan, volume = read_image(out / "scan.tif"), open_file(out / "volume.tif")
    assert (scan.dtype, len(volume), volume.white_level) == (np.uint8, 2, 4095)
    assert min(psnr(scan / 255, clean, 1), *(psnr(page / 4095, clean, 1) for page in volume)) > 31
    again = uncomb("oct", "denoise", source, "-o", out)
    assert (again.code, "--overwrite" in again.err) == (1, True)


def test_from_scans_to_the_papers_table(scans, tmp_path, monkeypatch):
    # Stepping and saving all 22 million weights would take most of the time.
    monkeypatch.setattr(resnet, "_stage", lambda inputs, outputs, _: Conv2d(inputs, outputs, 1))
    save_file(resnet.resnet34().state_dict(), "imagenet.safetensors")
    teacher = train(scans, "teacher", "--method", "classifier", "--imagenet", "imagenet.safetensors")
    dae = train(scans, "dae", "--method", "dae")
    sdae = train(scans, "sdae", "--method", "sdae", "--classifier", teacher.path, "--start", dae.path)
    assert (dae.teachers, sdae.teachers) == (set(), {teacher.fingerprint})
    assert sdae.file.record["settings"]["semantic_weight"] == 0.01

    models = "--model", dae.path, "--model", sdae.path, "--classifier", teacher.path
    ran = uncomb("oct", "evaluate", scans, *models, "-o", "report", "--json")
    methods = ran.json["methods"]
    assert len(methods) == 8
    assert list(methods["DAE"]["f1"]) == ["Teacher of sDAE"]
    with (tmp_path / "report" / "scores.csv").open(encoding="utf-8-sig") as file:
        own = [float(row["psnr_db"]) for row in csv.DictReader(file) if row["method"] == "Total variation"]
    assert len(own) == ran.json["scans"] == 8
    assert methods["Total variation"]["qualities"]["psnr_db"]["interval"]["mean"] == pytest.approx(
        np.mean(own)
    )
    page = (tmp_path / "report" / "report.html").read_text("utf-8")
    assert all(text in page for text in ("sDAE less DAE", "31.4 ± 1.78", "Scans as they come", "<img"))
    assert (
        "choose a denoiser" in uncomb("oct", "denoise", scans / "CNV", "--model", teacher.path, "-o", "x").err
    )


def test_no_model_is_scored_on_patients_that_it_has_seen(scans):
    tuned = train(scans, "tuned")
    assert tuned.patients > OctModel.load(SHIPPED).patients
    for scan in split_scans(list_scans(scans)).test:
        scan.path.unlink()
    ran = uncomb("oct", "evaluate", scans, "--model", tuned.path)
    assert (ran.code, "already seen every test patient" in ran.err) == (1, True)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--method", "sdae"], "--classifier"),
        (["--method", "garnn"], "choose one of"),
        (["--preset", "slow"], "quick, paper"),
        (["--minutes", "0"], "above 0"),
        (["--semantic-weight", "1"], "needs a classifier"),
        (["--classifier", SHIPPED], "choose a classifier"),
        (["--method", "dae", "--start", SHIPPED], "same architecture"),
    ],
)
def test_a_wrong_recipe_is_refused(scans, options, remedy):
    ran = uncomb("oct", "train", scans, "-o", "model.safetensors", *options)
    assert (ran.code, remedy in ran.err) == (1, True)
    assert [path.name for path in scans.parent.iterdir()] == ["scans"]
