import csv
import re
import shutil

import numpy as np
import pytest

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.scored_dataset import write_dataset, write_model
from uncomb.app.storage.dataset import Sample
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.app.workflows.evaluate.experiment import plan_experiment
from uncomb.models.evaluation.experiments import Experiment
from uncomb.models.evaluation.pairs import regions_of, sample_types

AWKWARD = "=<b>rein, é"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    samples = [Sample(sample_type=AWKWARD if index < 6 else "tonsil") for index in range(11)]
    return write_dataset(tmp_path_factory.mktemp("pairs"), samples)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_model_is_scored_beside_the_baselines_and_reported(dataset, tmp_path):
    model = write_model(tmp_path / "mine.safetensors", [region.id for region in dataset.splits()["train"]])
    ran = uncomb("evaluate", dataset.folder, "--model", model, "-o", tmp_path / "out", "--json")
    whole = {r["method"]: r for r in ran.json["summary"] if r["sample_type"] is None and r["level"] is None}
    assert list(whole) == [
        "raw",
        "raw, mapped",
        "gaussian",
        "triangular",
        "map",
        "kriging",
        "corenet, shipped",
        "mine",
    ]
    assert whole["kriging"]["psnr_db"] > whole["gaussian"]["psnr_db"] > whole["raw"]["psnr_db"] + 10
    # The same weights, but a model that learned from pairs must bring its own brightness.
    assert whole["mine"]["psnr_db"] < whole["corenet, shipped"]["psnr_db"] - 5
    assert ran.json["warnings"] == {}
    assert (ran.json["simulated"], whole["map"]["regions"], whole["map"]["pairs"]) == (True, 2, 4)

    scores = rows_of(tmp_path / "out" / "scores.csv")
    assert {row["region"] for row in scores} == {region.id for region in dataset.splits()["test"]}
    assert {row["sample_type"] for row in scores} == {f"'{AWKWARD}", "tonsil"}
    own = [float(row["ssim"]) for row in scores if row["method"] == "map"]
    assert whole["map"]["ssim_low"] < whole["map"]["ssim"] == pytest.approx(np.mean(own))
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f"{whole['map']['psnr_db']:.2f}" in page
    assert "on simulated data" in page
    assert "&lt;b&gt;rein, é" in page
    assert AWKWARD not in page
    assert set(re.findall(r'src="(\w+)', page)) == {"data"}

    again = uncomb("evaluate", dataset.folder, "-o", tmp_path / "out")
    assert (again.code, "--overwrite" in again.err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method", "krigging"], "no method called krigging"),
        (["--model", "absent.safetensors"], "no model file"),
        (["--minutes", "2"], "add --experiment"),
        (["--experiment", "methods"], "give -o FOLDER"),
        (["--experiment", "methods", "--method", "map", "-o", "out"], "cannot train map"),
        (["--experiment", "methods", "--minutes", "nan", "-o", "out"], "above 0"),
        (["--experiment", "types", "-o", "out"], "--unseen"),
    ],
)
def test_a_mistake_gets_one_sentence(dataset, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = uncomb("evaluate", dataset.folder, *arguments)
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)
    assert cause in ran.err


def test_a_dataset_that_is_too_small_or_damaged_is_refused(dataset, tmp_path):
    assert "no test regions" in uncomb("evaluate", write_dataset(tmp_path / "one", [Sample()]).folder).err
    copy = shutil.copytree(dataset.folder, tmp_path / "copy")
    next(copy.rglob("region.json")).write_text("{")
    assert "damaged" in uncomb("evaluate", copy).err


def test_without_a_calibration_the_dark_surround_is_left_out(tmp_path):
    def mask(name, crop):
        return splits_of(write_dataset(tmp_path / name, [Sample()], False, crop))["train"][0].read().mask

    found, bundle = mask("whole", ...), small_rig.bundle().mask
    assert not (found & ~bundle).any()
    assert found.sum() > 0.8 * bundle.sum()
    assert mask("inside", np.s_[48:208, 48:208]).all()


def test_an_experiment_trains_only_the_models_that_it_lacks(dataset, tmp_path):
    seen = [region.id for split in ("train", "validation") for region in dataset.splits()[split]]
    kept = write_model(tmp_path / "models" / "corenet.safetensors", seen)
    write_model(tmp_path / "models" / "corenet-without-level-1.safetensors", seen, [2])
    before = kept.read_bytes()
    options = ["--experiment", "levels", "--method", "corenet", "--minutes", 0.01, "-o", tmp_path]
    assert "not trained with --seed 3" in uncomb("evaluate", dataset.folder, *options, "--seed", 3).err
    ran = uncomb("evaluate", dataset.folder, *options)
    assert (ran.code, kept.read_bytes()) == (0, before)
    assert re.findall(r"Training (\S+), \d of", ran.err) == ["corenet-without-level-2"]
    assert len(list((tmp_path / "models").iterdir())) == 3
    # At level 1 both models have the same weights. At level 2 only the new one has learned the brightness.
    assert re.search(r"corenet, difference +\+0\.00 \(.*?\) +\+\d", ran.out)
    assert "Shao 2019, Table 2" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_types_with_one_slide_each_are_split_by_region(tmp_path):
    names = ["kidney"] * 5 + ["liver"] * 6 + ["tonsil"]
    dataset = write_dataset(tmp_path, [Sample(sample_type=name, slide=name) for name in names])
    planned, by_region = plan_experiment(dataset, Experiment.TYPES, [], ["tonsil"])
    assert by_region == sample_types(planned.splits["train"]) == ["kidney", "liver"]
    assert sample_types(planned.splits["test"]) == ["kidney", "liver", "tonsil"]
    assert not regions_of(planned.splits["train"]) & regions_of(planned.splits["test"])
    assert [run.method for run in planned.runs] == ["red30", "grnn", "garnn", "corenet"]


def test_psnr_is_the_same_however_twelve_bits_are_stored(tmp_path):
    def raw_psnr_db(name, stored, *options):
        for slide, light in enumerate((1, 0.2)):
            scene, folder = small_rig.tissue(slide), tmp_path / f"{name}{slide}"
            frames = {
                "fb": small_rig.fb_frame(scene, 0.55 * light),
                "gt": small_rig.gt_frame(scene, 0.8 * light),
            }
            for role, frame in frames.items():
                write_tiff(folder / role / f"{slide}.tif", stored(frame.astype(np.uint16) * 16))
            source = folder / "fb", folder / "gt", "--registered", "--slide", slide, *options
            assert uncomb("dataset", "import", *source, "--dataset", tmp_path / name).code == 0
        return uncomb("evaluate", tmp_path / name, "--json").json["summary"][0]["psnr_db"]

    stated = raw_psnr_db("stated", np.uint16, "--white-level", 4095)
    assert raw_psnr_db("low", np.uint16) == stated
    assert raw_psnr_db("float", np.float32) == stated
    assert raw_psnr_db("high", lambda frame: frame << 4) == pytest.approx(stated, abs=0.01)
