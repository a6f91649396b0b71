"""Makes one small sample of each stored format, from the simulator: `python -m tests.formats.make FOLDER`.

The samples that are committed are never made again: see docs/formats.md.
"""

import json
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from safetensors import safe_open

from tests.app.scored_dataset import write_dataset
from tests.app.small_clip import frame_records, write_clip
from uncomb.app.storage.cases import Case, Patient
from uncomb.app.storage.clip.writer import ClipOrigin, ClipWriter
from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Sample
from uncomb.app.storage.dataset.records import (
    IN_PLACE,
    Exposure,
    Lighting,
    LockedCamera,
    Override,
    Placement,
    ScanGrid,
    ScanPlace,
    SlideScan,
)
from uncomb.app.storage.study import Grades, StudyFolder
from uncomb.app.workflows.align.saved import SignOff, camera_keys, keep_sign_off, set_nominal_scale
from uncomb.app.workflows.rig import CameraConfig, Rig, RigConfig, geometry_key, write_rig_file
from uncomb.app.workflows.rig.scale import Scale
from uncomb.app.workflows.study.create import create_study
from uncomb.app.workflows.training.kind import Request
from uncomb.app.workflows.training.run import run_folder, run_training
from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.stage import StageCoordinates
from uncomb.models import Bundle
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.registration.registrar import Registrar
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.training.checkpoint import Checkpoint
from uncomb.models.training.monitor import Monitor

SHAPE = (112, 120)
FIBRE = Fibre.generate(FibreSpec(shape=SHAPE, cores=520, dust_specks=0), 0)
GT_SHIFT_PX = 3
SETTINGS = CameraSettings(exposure_ms=10, frame_rate_hz=25)


def tissue(seed):
    return lens_tissue(SHAPE, 1.0, np.random.default_rng(seed))


def fb_frame(scene, light=1.0):
    return Sensor(bits=8).expose(FIBRE.render(FIBRE.collect(scene)), 0.55 * light, np.random.default_rng(0))


def gt_frame(scene, light=1.0):
    return Sensor(bits=8).expose(np.roll(scene, GT_SHIFT_PX, 1), 0.8 * light, np.random.default_rng(1))


def make_rig(path, bundle, registration):
    """On pylon's emulator, since the simulated rig keeps no calibration."""
    camera = {"driver": "pylon", "exposure_ms": 2, "region": (0, 0, *SHAPE[::-1])}
    config = RigConfig(
        fb_camera=CameraConfig(serial="0815-0000", **camera),
        gt_camera=CameraConfig(serial="0815-0001", **camera),
    )
    write_rig_file(path, config)
    with Rig(config, path) as rig:
        rig.wait_ready().use_bundle(bundle)
        set_nominal_scale(rig, 1.0)
        now = datetime.now().astimezone()
        signed = SignOff(registration, 1.0, now, "Tester é", camera_keys(rig), bundle.fingerprint, "a.html")
        keep_sign_off(rig, signed)
        rig.store.write("scale", Scale(0.8, geometry_key(rig.fb.info), bundle.pitch_px))


def make_dataset(folder, bundle, registration):
    camera = LockedCamera(model="Simulated", serial="SIM", settings=SETTINGS, white_level=255)
    lighting = Lighting(light="Simulated", percents=(25, 50), manual=False, fb=camera, gt=camera)
    exposure = Exposure(white_level=255, settings=SETTINGS)
    with DatasetWriter(folder) as writer:
        setup = writer.add_setup(bundle, simulated=True, lighting=lighting)
        for seed, lights in enumerate([{1: 0.5, 2: 1.0}, {2: 1.0}, {2: 1.0}]):
            pairs = [
                NewPair(
                    level,
                    NewFrame(fb_frame(tissue(seed), light), exposure),
                    NewFrame(gt_frame(tissue(seed), light), exposure),
                    50 * light,
                )
                for level, light in lights.items()
            ]
            writer.add_region(
                pairs,
                setup,
                Placement.of(registration, "inherited"),
                Sample(sample_type="lens tissue", notes="5 µm"),
                overrides=[Override(check="focus", finding="Soft.", reason="Kept")] * (seed == 1),
            )


def make_scanned_dataset(folder):
    """One slide of each of two types, which the first version would have kept whole."""
    grid = ScanGrid(columns=2, rows=2, step_um=100, corner=StageCoordinates(0, 0, 5))
    exposure = Exposure(white_level=255, um_per_px=0.8)
    with DatasetWriter(folder) as writer:
        setup = writer.add_setup(None, simulated=True)
        scan = SlideScan(id="0123456789abcdef", grid=grid, sample=Sample(), setup=setup.id, next_field=4)
        writer.set_scan(scan)
        for field, kind in enumerate(["kidney", "kidney", "tonsil", "tonsil"]):
            frame = NewFrame(gt_frame(tissue(field))[:8, :8], exposure)
            place = ScanPlace(scan=scan.id, field=field, position=grid.position_of(field))
            writer.add_region(
                [NewPair(1, frame, frame)], setup, IN_PLACE, Sample(sample_type=kind, slide=kind), scan=place
            )


def make_model(dataset, output):
    """Stopped early, so that it leaves a run to resume. The checkpoint keeps only its small tensors."""
    steps = []
    request = Request("bundle", dataset, "corenet", output, "quick", 1.0, 7)
    run_training(request, Monitor(stop=lambda: len(steps) >= 30, tick=lambda *_: steps.append(1)))
    (path,) = run_folder(output).glob("*.checkpoint")
    with safe_open(path, "numpy") as file:
        checkpoint = Checkpoint(path, json.loads(file.metadata()["uncomb-checkpoint"])["identity"])
    position, tensors = checkpoint.load()
    small = {name: tensor for name, tensor in tensors.items() if tensor.numel() <= 16}
    replace(checkpoint, identity="sample").save(position, small)
    # The request names its data by an absolute path.
    note = run_folder(output) / "request.json"
    note.write_text(json.dumps(json.loads(note.read_bytes()) | {"data": dataset.name}, indent=1))


def make_case(folder, bundle):
    case = replace(Case.new(folder, Patient("Testé", "Sample", "SIM-1", "1970-04-23", "O")), folder=folder)
    case.save()
    frames = [fb_frame(np.roll(tissue(0), 2 * step, 1)) for step in range(3)]
    origin = ClipOrigin("recording", "simulated", "Simulated", case.id)
    write_clip(folder / "clip", frame_records(frames, bundle, "corenet", ids=[4, 5, 7]), origin)


def make_snapshot(folder, bundle):
    """Too bright in one spot, and as if replayed from a lossy file, so that it has both forms of warning."""
    frame = fb_frame(cv2.circle(tissue(0), (50, 60), 10, 6.0, -1))
    seen = Pipeline("kriging", bundle, white_level=255).process(frame, lossy=True)
    (record,) = frame_records([frame], bundle)
    writer = ClipWriter(folder, ClipOrigin("snapshot", "simulated", "Simulated", lossy=True), record, seen)
    writer.add(record)
    writer.close()


def make_study(dataset, folder):
    design, study = create_study(dataset, folder, ["gaussian", "kriging"], pairs=1), StudyFolder(folder)
    grade = {"gaussian": 2, "kriging": 4}
    grades = {name: grade[origin.method] for name, origin in study.key().origins.items()}
    study.write_grades(Grades(study=design.id, rater="Made-up grades", grades=grades))


def make_all(folder):
    folder.mkdir()
    bundle = Bundle.from_flat(fb_frame(np.ones(SHAPE, np.float32)), None, 255)
    registration = Registrar(bundle).register(fb_frame(tissue(0)), gt_frame(tissue(0)))
    flat, background = (fb_frame(np.full(SHAPE, light, np.float32)) for light in (1.1, 0.1))
    Bundle.from_flat(flat, None, 255, background=background).save(folder / "calibration.npz")
    make_rig(folder / "lab.toml", bundle, registration)
    make_dataset(folder / "dataset", bundle, registration)
    make_scanned_dataset(folder / "scanned")
    make_case(folder / "case", bundle)
    make_snapshot(folder / "snapshot", bundle)
    make_study(folder / "dataset", folder / "study")
    # The sample dataset's frames are too small to train on.
    with TemporaryDirectory() as scratch:
        larger = write_dataset(Path(scratch, "dataset"), [Sample()] * 3)
        make_model(larger.folder, folder / "model.safetensors")
    for lock in list(folder.rglob("*lock")):
        lock.unlink()


if __name__ == "__main__":
    make_all(Path(sys.argv[1]))
