"""What version 1 of each format stored must open whole, with these values, in every later release."""

import re
from pathlib import Path

import numpy as np
import pytest

from uncomb.app.storage.cases import Patient, case_of, list_clips, read_case
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.dataset.check import find_problems
from uncomb.app.storage.study import StudyFolder
from uncomb.app.workflows.align.saved import SignOff, camera_keys, nominal_scale
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.rig import geometry_key, open_rig
from uncomb.app.workflows.rig.scale import Scale
from uncomb.app.workflows.training.run import unfinished_request
from uncomb.models import Bundle, load_restorer
from uncomb.models.restoration.rig.optics import RigOptics
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.checkpoint import Checkpoint

V2 = Path(__file__).parent / "v2"
FINGERPRINT = "ef294bd9b4a22a22"
GT_TO_FB = np.array([[1, 0, -3], [0, 1, 0]])
"""The samples' GT was drawn 3 px to the right."""


def first_pair(v1):
    dataset = open_dataset(v1 / "dataset")
    return dataset.registered(dataset.regions[0], 2)


def likeness(image, pair):
    return np.corrcoef(image[pair.mask], pair.gt[pair.mask])[0, 1]


def test_the_calibration(v1):
    bundle, pair = Bundle.load(v1 / "calibration.npz"), first_pair(v1)
    assert (bundle.fingerprint, bundle.shape, bundle.white_level) == (FINGERPRINT, (112, 120), 255)
    assert (bundle.cores, bundle.pitch_px) == (520, pytest.approx(4.33, abs=0.001))
    assert likeness(load_restorer("kriging", bundle)(pair.fb), pair) > 0.9


def test_the_calibration_of_version_2(v1):
    bundle, pair = Bundle.load(V2 / "calibration.npz"), first_pair(v1)
    assert (bundle.cores, bundle.flat_curvatures.shape, bundle.white_level) == (520, (1, 520), 255)
    assert np.median(bundle.glow_readings / bundle.flat_readings) == pytest.approx(0.1, abs=0.01)
    assert likeness(load_restorer("kriging", bundle)(pair.fb), pair) > 0.9


def test_the_rig_finds_its_calibration_and_records(v1):
    with open_rig(v1 / "lab.toml") as rig:
        info = rig.wait_ready().fb.info
        assert (info.serial, rig.gt.info.serial) == ("0815-0000", "0815-0001")
        assert (info.settings.region, info.settings.exposure_ms) == ((0, 0, 120, 112), 2)
        assert (rig.bundle.fingerprint, nominal_scale(rig)) == (FINGERPRINT, 1)
        assert rig.store.read("scale", Scale) == Scale(0.8, geometry_key(info), rig.bundle.pitch_px)
        # Not `signed_off`, which ends an emulated rig's sign-off when the rig closes.
        signed = rig.store.read("alignment", SignOff)
        assert (signed.cameras, signed.calibration) == (camera_keys(rig), FINGERPRINT)
    assert (signed.signed_by, signed.passes) == ("Tester é", False)
    assert signed.registration.matrix == pytest.approx(GT_TO_FB, abs=0.3)


def test_the_dataset(v1):
    dataset = open_dataset(v1 / "dataset")
    first, second, _ = regions = dataset.regions
    assert (find_problems(dataset), dataset.simulated) == ([], True)
    assert [region.levels for region in regions] == [(1, 2), (2,), (2,)]
    assert [region.region_split for region in regions] == ["train", "test", "validation"]
    assert (first.sample.notes, first.pair(1).light_percent) == ("5 µm", 25)
    assert second.overrides[0].reason == "Kept"
    assert dataset.setup(first.setup).lighting.percents == (25, 50)
    assert dataset.bundle(first).fingerprint == FINGERPRINT
    assert [dataset.raw(first, 2, role).sum() for role in ("fb", "gt")] == [318542, 1297450]
    assert np.array(first.placement.gt_to_fb) == pytest.approx(GT_TO_FB, abs=0.3)


def test_the_dataset_of_version_2():
    dataset = open_dataset(Path(__file__).parent / "v2/scanned")
    splits = {split: [region.number for region in regions] for split, regions in dataset.splits().items()}
    assert (find_problems(dataset), splits) == ([], {"train": [1, 3], "validation": [], "test": [2, 4]})
    assert (dataset.scan().grid.corner, dataset.scan().next_field) == ((0, 0, 5), 4)
    assert (dataset.regions[2].scan.position, dataset.regions[2].pair(1).fb.um_per_px) == (
        (100, 100, None),
        0.8,
    )


def test_the_model(v1):
    path, pair = v1 / "model.safetensors", first_pair(v1)
    model = ModelFile.load(path)
    assert (model.method, model.record["settings"]["seed"]) == ("corenet", 7)
    assert (len(model.record["data"]["regions"]), model.record["data"]["levels"]) == (2, [1, 2])
    image = load_restorer(path, Bundle.load(v1 / "calibration.npz"))(pair.fb)
    assert likeness(image, pair) > 0.9
    assert image[pair.mask].mean() == pytest.approx(pair.gt[pair.mask].mean(), rel=0.03)


def test_a_model_that_measured_its_rigs_optics(v1):
    path, pair = Path(__file__).parent / "v2/model.safetensors", first_pair(v1)
    assert RigOptics.from_record(ModelFile.load(path).record["optics"]).glare_share < 0.03
    image = load_restorer(path, Bundle.load(v1 / "calibration.npz"))(pair.fb)
    assert likeness(image, pair) > 0.9
    assert image[pair.mask].mean() == pytest.approx(pair.gt[pair.mask].mean(), rel=0.03)


def test_the_unfinished_run(v1):
    request = unfinished_request(v1 / "model.safetensors")
    assert (request.method, request.data, request.minutes, request.seed) == ("corenet", Path("dataset"), 1, 7)
    (path,) = v1.glob("*.run/*.checkpoint")
    position, tensors = Checkpoint(path, "sample").load()
    assert (position.step, len(tensors)) == (31, 7)


def test_the_case_and_its_clip(v1):
    case = read_case(v1 / "case")
    assert case.patient == Patient("Testé", "Sample", "SIM-1", "1970-04-23", "O")
    (clip,) = map(open_clip, list_clips(case.folder))
    assert case_of(clip.folder, clip.header.case) == case
    assert (clip.fault, clip.lost, clip.header.source) == ("", 1, "simulated")
    assert [entry.time_s for entry in clip.entries] == pytest.approx([0, 0.04, 0.08])
    assert [clip.frame(index).sum() for index in range(3)] == [318542, 319221, 321225]
    conditions = clip.entries[2].conditions
    assert (conditions.calibration, conditions.um_per_px, conditions.light_percent) == (FINGERPRINT, 0.8, 40)
    assert conditions.view.method == "corenet"
    assert likeness(Player(clip).render(0, Treatment()).image, first_pair(v1)) > 0.9


def test_the_snapshot_of_version_2():
    clip = open_clip(V2 / "snapshot")
    seen = Player(clip).render(0, Treatment())
    assert (clip.header.lossy, seen.provenance.method) == (True, "kriging")
    assert (clip.frame(0).sum(), seen.image.sum()) == (399339, 677710)
    assert {warning.kind: warning.boxes for warning in seen.warnings} == {
        "saturated": ((32, 48, 32, 32),),
        "compressed": (),
    }


def test_the_study(v1):
    study = StudyFolder(v1 / "study")
    (trial,), origins, (rater,) = study.design().trials, study.key().origins, study.all_grades()
    assert {origins[name].method: grade for name, grade in rater.grades.items()} == {
        "gaussian": 2,
        "kriging": 4,
    }
    assert study.grades_of("made-up GRADES") == rater
    sums = [study.picture(name).sum() for name in (trial.reference, *trial.results)]
    assert sums == [1215512, 1211733, 1211110]


def test_the_samples_are_small_and_name_no_computers_folder(v1):
    files = {path: path.read_bytes() for path in v1.rglob("*") if path.is_file()}
    assert sum(map(len, files.values())) < 600_000
    absolute = re.compile(rb'"(/\w+/|[A-Z]:\\\\\w)')
    assert not [path for path, content in files.items() if absolute.search(content)]
