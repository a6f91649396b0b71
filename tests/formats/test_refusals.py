"""Each stored file, cut short or from a newer release, is refused in a sentence that says where."""

import json
import re
import struct

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load, save

from uncomb.app.storage.cases import read_case
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.study import StudyFolder
from uncomb.app.workflows.align.saved import SignOff, _Nominal
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.rig import read_rig_file
from uncomb.app.workflows.rig.scale import Scale
from uncomb.app.workflows.rig.store import RigStore
from uncomb.app.workflows.training.run import unfinished_request
from uncomb.models import Bundle, load_restorer
from uncomb.models.errors import UncombError
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.training.checkpoint import Checkpoint


def use_model(path):
    load_restorer(path, Bundle.load(path.with_name("calibration.npz")))


def use_dataset(folder):
    dataset = open_dataset(folder)
    for region in dataset.regions:
        dataset.preview(region)
        dataset.registered(region, 2)


def use_clip(folder):
    Player(open_clip(folder)).render(0, Treatment())


def use_study(folder):
    study = StudyFolder(folder)
    study.all_grades()
    for name in (*study.key().origins, study.design().trials[0].reference):
        study.picture(name)


def use_store(folder):
    for name, kind in {"alignment": SignOff, "nominal": _Nominal, "scale": Scale}.items():
        RigStore(folder).read(name, kind)
    for path in folder.glob("[!.]*.npz"):
        Bundle.load(path)


def use_run(folder):
    for path in folder.glob("[!.]*.checkpoint"):
        Checkpoint(path, "sample").load()


USES = {
    "calibration.npz": Bundle.load,
    "lab.toml": read_rig_file,
    "lab.uncomb": use_store,
    "model.safetensors": use_model,
    "model.safetensors.run": use_run,
    "dataset": use_dataset,
    "case": read_case,
    "case/clip": use_clip,
    "study": use_study,
}
VERSIONED = [
    ("calibration.npz", ""),
    ("lab.toml", ""),
    *[("lab.uncomb", name) for name in ("alignment.json", "nominal.json", "scale.json", "*.npz")],
    ("model.safetensors", ""),
    ("model.safetensors.run", "*.checkpoint"),
    *[("dataset", name) for name in ("dataset.json", "setups/*/setup.json")],
    ("case", "case.json"),
    *[("case/clip", name) for name in ("clip.json", "*.npz")],
    *[("study", name) for name in ("study.json", "key.json", "grades/*.json")],
]
PARTS = [
    *[("dataset", f"regions/000002/{name}") for name in ("fb_L2.ome.tif", "gt_L2.ome.tif", "preview.png")],
    ("dataset", "setups/*/bundle.npz"),
    ("case/clip", "*.safetensors"),
    ("study", "pictures/*.png"),
]


def find(sample, pattern):
    return min(sample.glob(pattern)) if pattern else sample


def truncate(path, share=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])


def make_newer(path):
    """Drops the content too, since a newer release may lay it out in any way."""
    if path.suffix == ".json":
        path.write_text('{"version": 99}')
    elif path.suffix == ".toml":
        path.write_text("version = 99\n[cameras]\n")
    elif path.suffix == ".npz":
        np.savez(path, uncomb_bundle_version=99)
    else:
        with safe_open(path, "numpy") as file:
            metadata = {key: json.dumps({"version": 99}) for key in file.metadata()}
        path.write_bytes(save(load(path.read_bytes()), metadata))


@pytest.mark.parametrize("share", [0, 0.5, 0.97])
@pytest.mark.parametrize(("sample", "pattern"), VERSIONED + PARTS)
def test_a_truncated_file_is_named(v1, sample, pattern, share):
    truncate(path := find(v1 / sample, pattern), share)
    with pytest.raises(UncombError, match=re.escape(path.name)):
        USES[sample](v1 / sample)


@pytest.mark.parametrize(("sample", "pattern"), [*VERSIONED, ("dataset", "regions/*/region.json")])
def test_a_newer_file_asks_for_an_upgrade(v1, sample, pattern):
    make_newer(find(v1 / sample, pattern))
    with pytest.raises(UncombError, match=r"newer Uncomb|upgrade it"):
        USES[sample](v1 / sample)


def test_a_region_with_a_truncated_record_is_left_out_and_named(v1):
    truncate(path := v1 / "dataset/regions/000002/region.json")
    dataset = open_dataset(v1 / "dataset")
    assert [region.number for region in dataset.regions] == [1, 3]
    assert [fault.startswith(f"{path} is damaged at line") for fault in dataset.damaged] == [True]


@pytest.mark.parametrize(("name", "fault"), [("frames.raw", "Only 2 of its 3"), ("frames.jsonl", "cut off")])
def test_a_truncated_clip_keeps_its_whole_frames_and_says_so(v1, name, fault):
    path = v1 / "case/clip" / name
    path.write_bytes(path.read_bytes()[:-20])
    clip = open_clip(path.parent)
    assert len(clip) == 2
    assert fault in clip.warnings[0]
    truncate(path, 0.1)
    with pytest.raises(UncombError, match="no whole frame"):
        open_clip(path.parent)


@pytest.mark.parametrize("spoil", [truncate, make_newer])
def test_a_run_whose_request_cannot_be_read_is_not_offered(v1, spoil):
    spoil(v1 / "model.safetensors.run/request.json")
    assert unfinished_request(v1 / "model.safetensors") is None


@pytest.mark.parametrize(
    "shipped", sorted(shipped_path("").parent.glob("*.safetensors")), ids=lambda path: path.stem
)
def test_one_changed_bit_in_the_shipped_weights_is_noticed(tmp_path, shipped):
    content = bytearray(shipped.read_bytes())
    content[-1000] ^= 1
    (tmp_path / shipped.name).write_bytes(content)
    with pytest.raises(UncombError, match="damaged"):
        ModelFile.load(tmp_path / shipped.name)


@pytest.mark.parametrize(
    ("version", "dtype", "size", "cause"),
    [(99, "F8_E4M3", 4, "newer"), (1, "F8_E4M3", 4, "damaged"), (1, "U8", 10**13, "damaged")],
)
def test_a_model_with_unknown_types_or_absurd_sizes_is_refused(tmp_path, version, dtype, size, cause):
    metadata = {"uncomb": json.dumps({"version": version, "method": "corenet", "record": {}})}
    tensor = {"dtype": dtype, "shape": [size], "data_offsets": [0, size]}
    header = json.dumps({"__metadata__": metadata, "weight": tensor}).encode()
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    with pytest.raises(UncombError, match=cause):
        ModelFile.load(tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("encoding", "slip", "cause"), [("cp1252", "", "UTF-8"), ("utf-8", "O", "case.json.*sex")]
)
def test_a_slip_in_an_edited_case_is_named(v1, encoding, slip, cause):
    path = v1 / "case/case.json"
    path.write_text(path.read_text("utf-8").replace('"O"', f'"O{slip}"'), encoding)
    with pytest.raises(UncombError, match=cause):
        read_case(path.parent)
