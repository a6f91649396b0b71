from dataclasses import replace

import numpy as np
import pytest

from tests.app.workflows.rig.emulated import emulated
from tests.drivers.cameras.helpers import PATIENCE_S, numbered
from uncomb.app.workflows.rig import Rig, RigConfig, geometry_key
from uncomb.app.workflows.rig.geometry import FrameGeometry
from uncomb.drivers.camera import SensorRegion


def test_mirroring_through_features_changes_the_key(tmp_path):
    camera, keys = emulated("0815-0000", tmp_path, numbered(1)), set()
    for x, y in ((False, False), (True, False), (False, True)):
        features = camera.features | {"ReverseX": x, "ReverseY": y}
        with Rig(
            RigConfig(fb_camera=camera.model_copy(update={"features": features})), calibrated=False
        ) as rig:
            keys.add(geometry_key(rig.fb.wait_ready()))
    assert len(keys) == 3


def test_binning_and_back_keeps_the_region(tmp_path):
    region = SensorRegion(33, 17, 201, 155)
    with Rig(RigConfig(fb_camera=emulated("0815-0000", tmp_path, numbered(1), region=region))) as rig:
        rig.wait_ready()
        regions = [rig.fb.change(binning=n).result(PATIENCE_S).settings.region for n in (2, 4, 1)]
        assert regions == [(16, 8, 100, 77), (8, 4, 50, 38), region]
        rig.fb.change(binning=2, region=SensorRegion(2, 4, 60, 70)).result(PATIENCE_S)
        assert rig.fb.change(binning=1).result(PATIENCE_S).settings.region == (4, 8, 120, 140)


def test_each_mapping_takes_a_pixel_to_where_the_same_light_lands():
    rng, sensor = np.random.default_rng(0), np.dstack(np.meshgrid(np.arange(96.0), np.arange(72.0)))

    def any_frame():
        binning, mirrored = int(rng.integers(1, 4)), tuple(rng.random(2) < 0.5)
        seen = sensor[:: -1 if mirrored[1] else 1, :: -1 if mirrored[0] else 1]
        seen = seen.reshape(72 // binning, binning, -1, binning, 2).mean(axis=(1, 3))
        x, y = rng.integers(0, 8, 2).tolist()
        size = seen.shape[1::-1]
        return FrameGeometry("A", SensorRegion(x, y, 12, 12), binning, "Mono8", 255, size, mirrored), seen[
            y:, x:
        ]

    for _ in range(30):
        (old, old_light), (new, new_light) = any_frame(), any_frame()
        place = old.maps_to(new)[0] @ (5, 3, 1)
        assert new_light[0, 0] + (new_light[1, 1] - new_light[0, 0]) * place == pytest.approx(old_light[3, 5])
    assert old.maps_to(replace(old, serial="B")) == old.maps_to(replace(old, resampling=("A=2",))) == []
