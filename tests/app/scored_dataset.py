"""Small datasets of tissue with a known GT, and model files that claim to have seen some regions."""

from dataclasses import replace

from tests.app import small_rig
from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Sample
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.models.runtime.model_file import ModelFile, shipped_path

LIGHTS = {1: 0.4, 2: 1.0}
ELEVEN = (Sample(),) * 11
"""The fewest regions that give two to test on."""


def write_dataset(folder, samples=ELEVEN, calibrated=True, crop=...):
    exposure = Exposure(white_level=255)
    with DatasetWriter(folder) as writer:
        setup = writer.add_setup(small_rig.bundle() if calibrated else None, simulated=True)
        for seed, sample in enumerate(samples):
            scene = small_rig.tissue(seed)
            pairs = [
                NewPair(
                    level,
                    NewFrame(small_rig.fb_frame(scene, 0.55 * light, seed=seed)[crop], exposure),
                    NewFrame(small_rig.gt_frame(scene, 0.8 * light)[crop], exposure),
                )
                for level, light in LIGHTS.items()
            ]
            writer.add_region(pairs, setup, IN_PLACE, sample)
    return writer.dataset


def write_model(path, region_ids, levels=tuple(LIGHTS)):
    record = {"data": {"regions": list(region_ids), "levels": list(levels)}, "settings": {"minutes": 0.01}}
    replace(ModelFile.load(shipped_path("corenet")), record=record).save(path)
    return path
