import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tifffile
from safetensors.torch import save_file
from scipy import ndimage

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.scored_dataset import write_dataset
from uncomb.app.storage.dataset import Sample, open_dataset
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.app.workflows.training.kind import Request
from uncomb.app.workflows.training.pairs import advice, is_clear_win
from uncomb.app.workflows.training.run import run_training, unfinished_request
from uncomb.models import ModelError, load_restorer
from uncomb.models.evaluation.metrics import psnr
from uncomb.models.oct.networks.resnet import resnet34
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.bundle.recipe import Recipe, train_model
from uncomb.models.training.bundle.task import PatchTask
from uncomb.models.training.monitor import Monitor


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("train") / "pairs", [Sample()] * 4).folder


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.safetensors"


def test_corenet_learns_the_rigs_brightness_but_a_slight_lead_is_not_recommended(dataset, model):
    ran = uncomb("train", dataset, "--steps", 60, "-o", model, "--json")
    assert ran.code == 0
    assert 0 < ran.json["scores"]["test_db"] - ran.json["scores"]["rival_test_db"] < 0.1
    assert (ran.json["recommended"], "no clear lead" in ran.json["verdict"]) == (False, True)
    assert ran.json["optics"]["glare_percent"] < 3
    assert list(model.parent.iterdir()) == [model]
    splits, record = open_dataset(dataset).splits(), ModelFile.load(model).record
    assert set(record["data"]["regions"]) == {r.id for r in splits["train"] + splits["validation"]}
    scene, bundle = small_rig.tissue(99), small_rig.bundle()
    restored = load_restorer(model, bundle)(small_rig.fb_frame(scene, 0.55 * 0.7))
    assert psnr(restored, small_rig.gt_frame(scene, 0.8 * 0.7), 255, bundle.mask) > 28
    assert "--overwrite" in uncomb("train", dataset, "--steps", 1, "-o", model).err


@pytest.mark.parametrize("deep", ["fb", "gt"])
def test_one_camera_with_twelve_bits_in_sixteen_and_no_white_level_keeps_its_scale(tmp_path, model, deep):
    bundle, scene = small_rig.bundle(), small_rig.tissue(0)
    frames = {"fb": small_rig.fb_frame(scene, 0.55), "gt": small_rig.gt_frame(scene, 0.8)}
    frames[deep] = frames[deep].astype(np.uint16) * 16
    whites = {role: 4095 if role == deep else 255 for role in frames}
    for role, frame in frames.items():
        (tmp_path / role).mkdir()
        tifffile.imwrite(tmp_path / role / "region.tif", frame)
    pairs = tmp_path / "pairs"
    uncomb("dataset", "import", tmp_path / "fb", tmp_path / "gt", "--registered", "--dataset", pairs)
    cases = [replace(case, bundle=bundle) for case in splits_of(open_dataset(pairs))["train"]]
    train_model(Recipe(steps=1, device="cpu"), cases, []).save(model)
    restored = load_restorer(model, bundle, white_level=whites["fb"])(frames["fb"])
    assert psnr(restored / whites["fb"], frames["gt"] / whites["gt"], 1, bundle.mask) > 25


@pytest.mark.parametrize(
    ("gains_db", "wins"), [([0.2, 0.3, -0.1], True), ([0.01, 0.02, 0.01], False), ([2, -0.1, -0.1], False)]
)
def test_a_slight_or_lucky_lead_is_no_win(gains_db, wins):
    assert is_clear_win([30 + gain for gain in gains_db], [30] * 3) is wins


@pytest.mark.parametrize(
    ("scores", "says"), [([30.1, 30.2, 30.3], "train for longer"), ([29.9, 29.8, 29.7], "would not help")]
)
def test_more_time_is_advised_only_under_a_rising_curve(scores, says):
    record = {
        "settings": {"adversarial": False, "stopped": False},
        "scores": {"first_validation_db": 30, "history": list(enumerate(scores))},
    }
    assert says in advice(record, needs_gpu=False)


def test_a_model_that_learns_a_softer_gt_is_recommended(tmp_path, model, monkeypatch):
    sharp = small_rig.gt_frame
    monkeypatch.setattr(small_rig, "gt_frame", lambda *scene: ndimage.gaussian_filter(sharp(*scene), 3))
    dataset = write_dataset(tmp_path / "pairs", [Sample()] * 3).folder
    assert uncomb("train", dataset, "--steps", 40, "-o", model, "--json").json["recommended"]


def test_a_model_that_loses_is_not_recommended(dataset, model):
    ran = uncomb("train", dataset, "--from-scratch", "--adversarial", "--steps", 2, "-o", model)
    assert ran.code == 0
    assert "Not recommended" in ran.out
    assert ModelFile.load(model).record["recommended"] is False


def test_garnn_needs_no_calibration_and_corenet_says_that_it_does(tmp_path, model):
    cases = splits_of(write_dataset(tmp_path / "pairs", [Sample()], calibrated=False))["train"]
    trained = train_model(Recipe("garnn", steps=2, device="cpu"), cases, [])
    assert len(trained.record["probes"]) == 1
    assert len(trained.record["whitening"]["points"]) == len(cases)
    trained.save(model)
    restored, inside = load_restorer(model)(cases[0].read().fb), small_rig.bundle().mask
    # It learned nothing about the surround, where it would otherwise paint a grey of its own.
    assert restored[inside].all()
    assert not restored[ndimage.distance_transform_edt(~inside) > 15].any()
    with pytest.raises(ModelError, match="--bundle"):
        train_model(Recipe("corenet"), cases, [])


def test_an_extra_loss_gets_each_patchs_class_and_steers_the_weights(dataset):
    cases, labels = splits_of(open_dataset(dataset))["train"], set()
    classes = {case.region: index // 2 + 5 for index, case in enumerate(cases)}

    def extra(restored, label):
        labels.update(label.tolist())
        return 100 * restored.square().mean()

    recipe, losses = Recipe(steps=1, device="cpu"), []
    for learn in (None, lambda task: extra):
        train_model(recipe, cases, [], Monitor(report=losses.append), classes=classes, learn_extra_loss=learn)
    assert labels == set(classes.values())
    assert losses[1].loss > losses[0].loss + 10


def test_the_semantic_loss_trains_a_classifier_first(tmp_path, model):
    dataset = write_dataset(
        tmp_path / "pairs", [Sample(label=label) for label in ("a", "a", " B", "b")]
    ).folder
    save_file(resnet34().state_dict(), imagenet := tmp_path / "resnet")
    ran = uncomb(
        "train", dataset, "--semantic", "--imagenet", imagenet, "--minutes", 1e-5, "-o", model, "--json"
    )
    assert ran.json["settings"]["extra_loss"]
    assert ran.err.count("Step 1:") == 2


def test_a_stopped_run_keeps_a_model_and_the_same_command_finishes_it(dataset, model):
    request, ticks = Request("bundle", dataset, "corenet", model, options={"steps": 8}), []
    monitor = Monitor(stop=lambda: len(ticks) >= 3, tick=lambda done, _: ticks.append(done))
    assert run_training(request, monitor).stopped
    assert ModelFile.load(model).record["settings"]["steps"] == 4
    assert unfinished_request(model) == request
    other = uncomb("train", dataset, "--steps", 9, "-o", model)
    assert (other.code, "has steps 8" in other.err) == (1, True)
    ran = uncomb("train", dataset, "--steps", 8, "-o", model, "--json").json
    assert (ran["resumed"], ran["stopped"], ran["settings"]["steps"]) == (True, False, 8)
    assert unfinished_request(model) is None


def run_as_two_processes(*arguments, program=("-m", "uncomb.app")):
    """Returns what the command printed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    if sys.platform == "win32":
        # torchrun needs libuv, which torch's Windows wheel lacks, so this sets its variables.
        meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        launcher, variables = [], [meeting | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    else:
        address = "--master-addr=127.0.0.1", f"--master-port={port}"
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", *address]
        variables = [{"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}]
    command = [sys.executable, *launcher, *program, *arguments]
    run = partial(subprocess.run, command, capture_output=True, encoding="utf-8")
    with ThreadPoolExecutor() as pool:
        ran = list(pool.map(lambda extra: run(env=os.environ | extra), variables))
    assert not any(each.returncode for each in ran), [each.stderr for each in ran]
    return "".join(each.stdout for each in ran)


def test_the_process_group_ends_with_the_training(tmp_path):
    # If its threads last until Python exits, they sometimes abort the process.
    script = tmp_path / "train.py"
    script.write_text(
        "import weakref, torch\n"
        "from uncomb.models.training import ranks\n"
        "with ranks.joined('cpu'):\n"
        "    group = weakref.ref(torch.distributed.group.WORLD)\n"
        "    torch.optim.Adam([torch.zeros(1, requires_grad=True)])\n"
        "    ranks.wait_for_all()\n"
        "print(group())\n"
    )
    assert run_as_two_processes(program=[script]).count("None") == 2


def test_two_processes_train_what_one_does(dataset, tmp_path):
    arguments = ["train", str(dataset), "--steps", "6", "--from-scratch", "--device", "cpu", "--json", "-o"]
    assert len(run_as_two_processes(*arguments, tmp_path / "two.safetensors").splitlines()) == 1
    uncomb(*arguments, tmp_path / "one.safetensors")
    one, two = (ModelFile.load(tmp_path / f"{name}.safetensors") for name in ("one", "two"))
    assert two.record["settings"]["processes"] == 2
    assert one.record["scores"]["validation_db"] > one.record["scores"]["first_validation_db"]
    # Each process averages over its own half of the batch, so the steps differ a little.
    assert max(np.abs(one.tensors[name] - two.tensors[name]).mean() for name in one.tensors) < 2e-4


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--method", "map"], "cannot be trained"),
        (["--minutes", "-1"], "above zero"),
        (["--beta", "0.6"], "--adversarial"),
        (["--semantic"], "--label"),
        (["--device", "cuda:9"], "not available"),
    ],
)
def test_a_mistake_gets_one_sentence_and_leaves_nothing(dataset, model, arguments, says):
    ran = uncomb("train", dataset, "-o", model, *arguments)
    assert (ran.code, len(ran.err.splitlines())) == (1, 1)
    assert says in ran.err
    assert not list(model.parent.iterdir())


def test_a_run_that_cannot_improve_ends_early_and_says_so(dataset, model, monkeypatch):
    monkeypatch.setattr(PatchTask, "validate", lambda _: 30.0)
    ran = uncomb("train", dataset, "--minutes", 0.05, "-o", model)
    assert "did not improve on its starting score of 30.00 dB" in ran.out
    assert "for longer" not in ran.out
    assert "MTF, rim" in ran.out
    assert ModelFile.load(model).record["settings"]["gave_up"]
