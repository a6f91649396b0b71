import csv
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
from safetensors.torch import save_file
from torch.nn import Conv2d

from tests.app.cli.running import uncomb
from tests.models.oct.phantoms import as_bytes, lifted, phantom, speckled, write_labelled
from uncomb.app.storage.images import open_file, read_image, write_tiff
from uncomb.app.workflows.oct.catalogue import list_scans, split_scans
from uncomb.models.evaluation.metrics import psnr
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.networks import resnet
from uncomb.models.oct.protocol import corrupt
from uncomb.models.oct.weights import SHIPPED_WHITE_NOISE, OctModel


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
    PIL.Image.fromarray(as_bytes(noisy)).save(source / "scan.png")
    assert uncomb("oct", "denoise", source, "-o", out, "--json").json["frames"] == 3
    scan, volume = read_image(out / "scan.tif"), open_file(out / "volume.tif")
    assert (scan.dtype, len(volume), volume.white_level) == (np.uint8, 2, 4095)
    assert min(psnr(scan / 255, clean, 1), *(psnr(page / 4095, clean, 1) for page in volume)) > 31
    again = uncomb("oct", "denoise", source, "-o", out)
    assert (again.code, "--overwrite" in again.err) == (1, True)


def test_neighbours_are_the_pages_of_one_channel_and_can_be_turned_off(tmp_path):
    eyes = [phantom(), 0.8 * phantom()]
    pages = np.array([[as_bytes(speckled(eye, 2 * z + c)) for c, eye in enumerate(eyes)] for z in range(3)])
    tifffile.imwrite(tmp_path / "eye.tif", pages, imagej=True, metadata={"axes": "ZCYX"})
    for count in (0, 4):
        uncomb("oct", "denoise", tmp_path / "eye.tif", "-o", tmp_path / str(count), "--neighbours", count)
    alone, together = (open_file(tmp_path / name / "eye.tif") for name in "04")
    np.testing.assert_array_equal(next(iter(alone)), load_denoiser()(pages[0, 0]))
    assert [together.notes_of(index)["neighbours_used"] for index in range(6)] == [2] * 6
    for eye, before, after in zip(eyes * 3, alone, together, strict=True):
        assert psnr(after / 255, lifted(eye), 1) > psnr(before / 255, lifted(eye), 1) + 0.5


def test_it_adapts_to_unlabelled_volumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for eye in range(2):
        pages = [as_bytes(speckled(phantom(seed=eye), 3 * eye + page)) for page in range(3)]
        write_tiff(tmp_path / "clinic" / f"visit {eye}" / "volume.tif", pages)
    (tmp_path / "clinic" / "broken.tif").write_text("not a scan")
    model = train(tmp_path / "clinic", "ours")
    assert (model.method, model.file.record["data"]["scans"]) == ("speckle", 3)
    denoised = load_denoiser(model.path)(pages[0])
    assert psnr(denoised / 255, lifted(phantom(seed=1)), 1) > 28


@pytest.mark.parametrize(("seeds", "remedy"), [([0, 1], "fewer than 4"), ([0] * 5, "closer together")])
def test_volumes_with_nothing_to_learn_from_are_refused(seeds, remedy, tmp_path):
    write_tiff(tmp_path / "eye.tif", [as_bytes(speckled(phantom(), seed)) for seed in seeds])
    ran = uncomb("oct", "train", tmp_path / "eye.tif", "-o", tmp_path / "model.safetensors")
    assert (ran.code, remedy in ran.err) == (1, True)


def test_the_speckle_network_trains_afresh_on_labelled_scans(scans):
    model = train(scans, "fresh", "--method", "speckle", "--fresh")
    assert model.patients.isdisjoint(scan.patient for scan in split_scans(list_scans(scans)).test)
    assert model.file.record["settings"]["started_from"] is None


def test_real_speckle_is_scored_beside_the_baselines(tmp_path):
    images = {"average": lifted(phantom()), "scan": speckled(phantom()), "near1": speckled(phantom(), 1)}
    for name, image in images.items():
        write_tiff(tmp_path / "cases" / "1" / f"{name}.tif", as_bytes(image))
    methods = uncomb("oct", "evaluate", tmp_path / "cases", "-o", tmp_path / "report", "--json").json[
        "methods"
    ]
    scan, blurred, *_, alone, together = methods.values()
    assert (scan["clear_focus"], scan["cyst"], scan["edge"]) == pytest.approx((1, 1, 1))
    assert scan["psnr_db"] < blurred["psnr_db"] < alone["psnr_db"] < together["psnr_db"]
    assert blurred["clear_focus"] < alone["clear_focus"]
    assert "Clear focus" in (tmp_path / "report" / "report.html").read_text("utf-8")


def test_samples_are_repeatable_and_marked_as_synthetic(scans):
    dae = train(scans, "dae", "--method", "dae")

    def sample(folder, *options):
        return uncomb(
            "oct", "sample", scans, "--model", dae.path, "--count", 2, "-o", folder, "--json", *options
        )

    first, second = (open_file(Path(path)) for path in sample("a").json["written"])
    assert first.path.name == "synthetic-0001.tif"
    assert (first.metadata.simulated, first.notes["synthetic"]) == (True, True)
    assert (first.only_frame()[:14] > 200).any()
    np.testing.assert_array_equal(second.only_frame(), read_image(Path(sample("b").json["written"][1])))
    assert "--overwrite" in sample("a").err
    assert "no latent space" in sample("c", "--model", SHIPPED_WHITE_NOISE).err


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
    assert tuned.patients > OctModel.load(SHIPPED_WHITE_NOISE).patients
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
        (["--classifier", SHIPPED_WHITE_NOISE], "choose a classifier"),
        (["--method", "dae", "--start", SHIPPED_WHITE_NOISE], "same architecture"),
    ],
)
def test_a_wrong_recipe_is_refused(scans, options, remedy):
    ran = uncomb("oct", "train", scans, "-o", "model.safetensors", *options)
    assert (ran.code, remedy in ran.err) == (1, True)
    assert [path.name for path in scans.parent.iterdir()] == ["scans"]
