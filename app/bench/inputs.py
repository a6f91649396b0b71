"""Simulated files of every kind that the product reads, for one bundle on one camera."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import tomlkit

from uncomb.app.bench.harness import CAMERA_HZ
from uncomb.app.bench.scenes import CORE_SPACING_UM, EXPOSURE, FrameSize
from uncomb.app.bench.stand_ins import write_clip
from uncomb.app.storage.cases import Case, Patient
from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Sample
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.app.storage.images import write_tiff
from uncomb.app.storage.movie import write_mp4
from uncomb.drivers.simulated.probe import ProbeSettings
from uncomb.models import Bundle
from uncomb.models.arrays import Floats, Image
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.restoration.registry import REGISTRY
from uncomb.models.runtime.model_file import ModelFile, shipped_path

_TINTS = (1, 0.85, 0.7)
"""The brightness of a colour frame's three channels."""
_STEP_PITCHES = 1.3
"""How far the probe glides between frames: no whole number, so that cores sample new places."""
_PLUGS_DEG = (37, -110, 160, -55)
"""The angles of a probe that is plugged in again. Each is far from the one before."""


@dataclass(frozen=True)
class InputFiles:
    """The files of a probe that glides over lens tissue for `views` frames, then to and fro, for `count`."""

    folder: Path
    size: FrameSize
    count: int = 16
    views: int = 8

    def path(self, name: str) -> Path:
        """Returns a file or folder, which the `_write_` method of its stem writes when first asked for."""
        if not (top := self.folder / Path(name).parts[0]).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            getattr(self, f"_write_{'weights' if top.stem in REGISTRY else top.stem}")(top)
        return self.folder / name

    def words(self, job: str) -> list[str]:
        """Splits a job into words, with a path for each @name. It may hold {pitch}, {count} and {middle}."""
        words = job.format(pitch=self.size.pitch_px, count=self.count, middle=self.count // 2 + 1).split()
        return [str(self.path(word[1:])) if word.startswith("@") else word for word in words]

    @cached_property
    def flat(self) -> Image:
        return self._through_bundle(np.ones((self.size.height, self.size.width), np.float32))

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle.from_flat(self.flat)

    @cached_property
    def frames(self) -> list[Image]:
        return [self._through_bundle(scene) for scene in self._scenes]

    def _write_flat(self, path: Path) -> None:
        write_tiff(path, self.flat)

    def _write_flats(self, path: Path) -> None:
        write_tiff(path, self._all([self.flat]), count=self.count)

    def _write_bundle(self, path: Path) -> None:
        self.bundle.save(path)

    def _write_loop(self, path: Path) -> None:
        """Writes a stack whose end joins its start."""
        write_tiff(path, _there_and_back(self.frames), count=2 * self.views - 2)

    def _write_stack(self, path: Path) -> None:
        write_tiff(path, self._all(self.frames), count=self.count)

    def _write_turned(self, path: Path) -> None:
        """Writes a stack of a probe that was plugged in again since its calibration."""
        fibre = self._plugged_at(_PLUGS_DEG[0])
        frames = [self._through_bundle(scene, fibre) for scene in self._scenes]
        write_tiff(path, self._all(frames), count=self.count)

    def _write_plugs(self, path: Path) -> None:
        """Writes a stack of a probe that is plugged in again before each frame."""
        frames = [self._through_bundle(self._scenes[0], self._plugged_at(angle)) for angle in _PLUGS_DEG]
        write_tiff(path, frames, count=len(frames))

    def _write_video(self, path: Path) -> None:
        times_s = [index / CAMERA_HZ for index in range(self.count)]
        write_mp4(path, self._all(self.frames), times_s, CAMERA_HZ, "Simulated")

    def _write_stills(self, path: Path) -> None:
        path.mkdir()
        encoded = [cv2.imencode(".png", frame)[1] for frame in self.frames]
        for index, png in enumerate(self._all(encoded)):
            (path / f"{index}.png").write_bytes(png.tobytes())

    def _write_scans(self, path: Path) -> None:
        """Writes noisy pictures with no honeycomb, which take a denoiser as long as OCT scans would."""
        scans = [self._expose(scene, Sensor(full_well_e=100)) for scene in self._scenes]
        write_tiff(path, self._all(scans), count=self.count)

    def _write_fb(self, path: Path) -> None:
        for index, frame in enumerate(self.frames):
            write_tiff(path / f"{index}.tif", frame)

    def _write_gt(self, path: Path) -> None:
        for index, scene in enumerate(self._scenes):
            write_tiff(path / f"{index}.tif", self._expose(scene))

    def _write_dataset(self, path: Path) -> None:
        with DatasetWriter(path) as writer:
            setup = writer.add_setup(self.bundle, simulated=True)
            for frame, scene in zip(self.frames, self._scenes, strict=True):
                fb, gt = (NewFrame(each, Exposure(white_level=255)) for each in (frame, self._expose(scene)))
                writer.add_region([NewPair(1, fb, gt)], setup, IN_PLACE, Sample())

    def _write_clip(self, path: Path) -> None:
        write_clip(path, self._all(self.frames), self.bundle)

    def _write_case(self, path: Path) -> None:
        case = replace(Case.new(path.parent, Patient("Müller", "Zoë", "H-1", "1970-04-23", "F")), folder=path)
        case.save()
        write_clip(case.new_capture("recording", case.opened), self._all(self.frames), self.bundle, case.id)

    def _write_rig(self, path: Path) -> None:
        self._write_replay(path, fb_camera="loop.tif")

    def _write_pair_rig(self, path: Path) -> None:
        self._write_replay(path, fb_camera="fb/0.tif", gt_camera="gt/0.tif")

    def _write_replay(self, path: Path, **files: str) -> None:
        rig = {
            role: {"driver": "replay", "path": str(self.path(name)), "frame_rate_hz": CAMERA_HZ}
            for role, name in files.items()
        }
        rig["fb_camera"]["bundle"] = str(self.path("bundle.npz"))
        path.write_text(tomlkit.dumps(rig), encoding="utf-8")

    def _write_weights(self, path: Path) -> None:
        """Writes shipped weights without their tie to one probe, since their time is the same on any."""
        model = ModelFile.load(shipped_path(path.stem))
        model.record["probes"] = []
        model.save(path)

    def _all(self, images: list[Image]) -> Iterator[Image]:
        return itertools.islice(itertools.cycle(_there_and_back(images)), self.count)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @cached_property
    def _fibre(self) -> Fibre:
        return Fibre.generate(
            FibreSpec((self.size.height, self.size.width), self.size.cores, self.size.pitch_px)
        )

    @cached_property
    def _scenes(self) -> list[Floats]:
        size, views = self.size, np.arange(self.views)
        lefts, tops = (
            np.rint(_STEP_PITCHES * size.pitch_px * each).astype(int)
            for each in (views, 2 + 2 * np.sin(views / 2))
        )
        shape = size.height + tops.max(), size.width + lefts.max()
        slide = lens_tissue(shape, CORE_SPACING_UM / size.pitch_px, np.random.default_rng(1))
        return [slide[y : y + size.height, x : x + size.width] for x, y in zip(lefts, tops, strict=True)]

    def _plugged_at(self, angle_deg: float) -> Fibre:
        return self._fibre.moved(ProbeSettings(angle_deg=angle_deg).to_sensor(self._fibre.spec.shape))

    def _through_bundle(self, scene: Floats, fibre: Fibre | None = None) -> Image:
        fibre = fibre or self._fibre
        return self._expose(fibre.render(fibre.collect(np.ascontiguousarray(scene))))

    def _expose(self, irradiance: Floats, sensor: Sensor = Sensor()) -> Image:  # noqa: B008
        planes = [
            sensor.expose(irradiance, EXPOSURE * tint, self._rng)
            for tint in _TINTS[: 1 + 2 * self.size.colour]
        ]
        return np.asarray(cv2.merge(planes))


def _there_and_back(images: list[Image]) -> list[Image]:
    return images + images[-2:0:-1]
