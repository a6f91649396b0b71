"""The simulated rig: its devices, and the hands that work its bench."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.simulated.arms import OpticalPaths, OpticalState
from uncomb.drivers.simulated.bench import KNOBS, Bench, random_misalignment
from uncomb.drivers.simulated.camera import SimulatedCamera
from uncomb.drivers.simulated.light import SimulatedLight
from uncomb.drivers.simulated.probe import ProbeSettings, random_plug
from uncomb.drivers.simulated.sensor import SensorMode
from uncomb.drivers.simulated.specimens import Specimen, StageRegion, region_source
from uncomb.models.arrays import Doubles, Floats
from uncomb.models.errors import UncombError
from uncomb.models.optics.fibre import FibreSpec

# The share of full scale that an empty field reaches, with the LED at 100% and the default exposure.
_FB_LEVEL, _GT_LEVEL = 1.1, 1.5
_FLAT_LEVEL = _FB_LEVEL / 2
_AVERAGED_FRAMES = 16
_SWAY = 0.2
"""How far the moving specimen strays, as a share of the field."""
_SWAY_PERIODS_S = (23, 31)
_DEFAULT_SPEC, _DEFAULT_PROBE = FibreSpec(), ProbeSettings()


class Simulator:
    """A whole simulated rig. The bundle and the specimen are built when a camera first opens.

    Any thread may work the bench. A change shows in every frame that is drawn after the call returns.
    """

    def __init__(
        self,
        specimen: Specimen = "tissue",
        seed: int = 0,
        spec: FibreSpec = _DEFAULT_SPEC,
        probe: ProbeSettings = _DEFAULT_PROBE,
    ) -> None:
        self._seed, self._probe = seed, probe
        self._arms = arms = OpticalPaths(spec, seed)
        self.shape, self.um_per_px = spec.shape, arms.um_per_px
        self._lock = threading.RLock()
        self._bench = Bench()
        self._specimen = specimen
        self._regions = region_source(specimen, self.shape, self.um_per_px, seed)
        self._region: StageRegion | None = None
        self._travelled_s, self._since_s = 0.0, time.perf_counter()
        self.light = light = SimulatedLight()
        self.fb_camera = SimulatedCamera(
            "SIM-FB",
            self.shape,
            self._scene_at,
            arms.through_bundle,
            lambda at: _FB_LEVEL * light.output_at(at),
        )
        self.gt_camera = SimulatedCamera(
            "SIM-GT", self.shape, self._scene_at, arms.direct, lambda at: _GT_LEVEL * light.output_at(at)
        )

    @property
    def bench(self) -> Bench:
        return self._bench

    @property
    def probe(self) -> ProbeSettings:
        return self._probe

    @property
    def specimen(self) -> Specimen:
        return self._specimen

    @property
    def region(self) -> StageRegion:
        with self._lock:
            if self._region is None:
                self._region = self._regions(0)
            return self._region

    def adjust(self, **changes: Any) -> None:
        """Sets fields of `Bench`. The specimen stops and starts where it is."""
        with self._lock:
            bench, now_s = replace(self._bench, **changes), time.perf_counter()
            self._bench, self._travelled_s, self._since_s = bench, self._travel_s(now_s), now_s

    def adjust_probe(self, **changes: Any) -> None:
        """Sets fields of `ProbeSettings`. Another probe takes a moment to build, and the cameras run on."""
        try:
            probe = ProbeSettings.model_validate(dict(self._probe) | changes)
        except ValidationError as error:
            mistake = error.errors()[0]
            cause = f"cannot take {mistake['loc'][0]}: {mistake['msg']}" if mistake["loc"] else None
            raise UncombError(f"The simulated probe {cause or mistake['ctx']['error']}.") from error
        self._arms.fibre(probe)
        with self._lock:
            self._probe = self._probe.model_copy(update={name: getattr(probe, name) for name in changes})

    def replug(self, seed: int | None = None, **changes: Any) -> None:
        """Plugs the probe in again at any angle, and a little off in place and scale.

        `changes` are other fields of `ProbeSettings`, such as `number=1` for another probe.
        """
        self.adjust_probe(**random_plug(self.shape, np.random.default_rng(seed)) | changes)

    def misalign(self, seed: int | None = None) -> None:
        """Knocks the stage and all three focus knobs, for practice."""
        self.adjust(**random_misalignment(np.random.default_rng(seed)))

    def realign(self) -> None:
        self.adjust(**{name: getattr(Bench(), name) for name in KNOBS})

    def true_gt_to_fb(self) -> Doubles:
        """Returns the true 2 x 3 matrix from a whole unbinned GT frame onto a flat taken now, less drift."""
        to_centred = np.vstack([self._bench.gt_to_fb(self.shape), (0, 0, 1)])
        return np.asarray(self._probe.to_sensor(self.shape) @ to_centred)

    def set_specimen(self, specimen: Specimen) -> None:
        """Puts its first region in view. It takes a fraction of a second, and the cameras run on."""
        regions = region_source(specimen, self.shape, self.um_per_px, self._seed)
        region = regions(0)
        with self._lock:
            self._specimen, self._regions = specimen, regions
            self._centre_on(region, moving=self._bench.moving)

    def go_to_region(self, index: int) -> StageRegion:
        """Parks the stage on a region. No two indices show the same part of the specimen."""
        if index < 0:
            raise UncombError(f"There is no region {index}: regions are numbered from 0.")
        region = self._regions(index)
        self._centre_on(region, moving=False)
        return region

    def dark_and_flat(self, settings: CameraSettings) -> tuple[Floats, Floats]:
        """Returns averaged FB frames in the geometry and format of `settings`, without disturbing the rig.

        The flat is lit to about half of full scale, whatever the exposure, so it never clips.
        """
        rng, empty = np.random.default_rng(self._seed), replace(self._bench, sample_in=False, capped=False)
        dark, flat = self._averaged(settings, empty, (0, self._flat_level()), rng)
        return dark, flat

    def background(self, settings: CameraSettings) -> Floats:
        """Returns an averaged FB frame of the bundle's own glow, lit like the flat of `dark_and_flat`."""
        rng = np.random.default_rng([self._seed, 1])
        return self._averaged(settings, replace(self._bench, capped=True), (self._flat_level(),), rng)[0]

    def _flat_level(self) -> float:
        return _FLAT_LEVEL / (1 + self._probe.glow)

    def _averaged(
        self, settings: CameraSettings, bench: Bench, levels: Sequence[float], rng: np.random.Generator
    ) -> list[Floats]:
        readout = SensorMode.nearest(settings, self.shape)
        scene = OpticalState(bench, self._probe, self.region, (0, 0))
        irradiance = self._arms.through_bundle(scene, readout.is_rgb)
        means = []
        for level in levels:
            frames = [readout.expose(irradiance, level, rng) for _ in range(_AVERAGED_FRAMES)]
            means.append(np.asarray(np.mean(frames, axis=0, dtype=np.float32)))
            readout.add_hot_pixels(means[-1], self.fb_camera.hot_pixels)
        return means

    def _centre_on(self, region: StageRegion, moving: bool) -> None:
        with self._lock:
            self.adjust(sample_in=True, moving=moving, sample_offset_px=(0, 0), sample_defocus_um=0)
            self._region, self._travelled_s = region, 0

    def _travel_s(self, time_s: float) -> float:
        return self._travelled_s + (max(time_s - self._since_s, 0) if self._bench.moving else 0)

    def _scene_at(self, time_s: float) -> OpticalState:
        with self._lock:
            turn, reach_px = 2 * math.pi * self._travel_s(time_s), _SWAY * min(self.shape)
            x, y = (reach_px * math.sin(turn / period_s) for period_s in _SWAY_PERIODS_S)
            offset_x, offset_y = self._bench.sample_offset_px
            return OpticalState(self._bench, self._probe, self.region, (x + offset_x, y + offset_y))
