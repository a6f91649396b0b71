"""The running rig: cameras, pairs, the light and the calibration. Any thread may use it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from uncomb.app.storage.home import home_folder
from uncomb.app.workflows.rig.camera_thread import CONNECT_S, CameraThread, await_item
from uncomb.app.workflows.rig.config import SIMULATED, RigConfig
from uncomb.app.workflows.rig.devices import make_camera, make_simulator, names_emulator
from uncomb.app.workflows.rig.geometry import FrameGeometry
from uncomb.app.workflows.rig.grid import shares_grid
from uncomb.app.workflows.rig.pairing import FramePair, Pairer, StampLag
from uncomb.app.workflows.rig.probe_watcher import ProbeState, ProbeStatus, ProbeWatcher
from uncomb.app.workflows.rig.probes import Origin, ProbeLibrary
from uncomb.app.workflows.rig.recordings import replay_bundle
from uncomb.app.workflows.rig.rig_file import RigFileError, read_rig_file, write_rig_file
from uncomb.app.workflows.rig.scale import Scale
from uncomb.app.workflows.rig.status import RigStatus
from uncomb.app.workflows.rig.store import RigStore
from uncomb.app.workflows.rig.trigger import TriggerClock
from uncomb.drivers.camera import CameraInfo, Frame, Source
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.registry import open_light, with_channel
from uncomb.drivers.stages.registry import open_stage
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.errors import CalibrationError, UncombError


class Rig:
    """A running rig, whose devices connect and reconnect in the background; `wait_ready` waits for them.

    Close it when done.
    With `calibrated=False` no calibration is loaded or made. Otherwise it is ready before the first frame,
    unless `frames_first`: then frames come at once, and `is_calibrating` until it follows.
    """

    def __init__(
        self,
        config: RigConfig = SIMULATED,
        path: Path | None = None,
        calibrated: bool = True,
        frames_first: bool = False,
    ) -> None:
        self.path, self._config = path, config
        self._names_emulator = any(map(names_emulator, config.cameras.values()))
        self.store = RigStore.beside(path or home_folder() / config.source)
        self._scale: Scale | None = None
        # A damaged record costs only the scale bar.
        with suppress(RigFileError):
            self.load_scale()
        # A damaged record is refused, since without it every pair may be wrong.
        stamp_lag = self.store.read("pairing", StampLag) if config.gt_camera else None
        self.simulator = make_simulator(config)
        source = config.fb_camera.source
        self.probes = ProbeLibrary(self.store.folder if source == "live" else None)
        """The rig's probes. A simulator's and a replay's last only while it is open."""
        self._watcher = ProbeWatcher(
            self.probes,
            None if source == "live" else self._calibrate_afresh,
            source == "replay",
            frames_first,
        )

        replays = [camera.driver for camera in config.cameras.values()] == ["replay", "replay"]
        clock = TriggerClock()
        self.cameras = {
            role: CameraThread(
                role,
                make_camera(role, camera, self.simulator),
                # One clock keeps two recordings in step, even if one decodes slowly.
                replace(camera.settings, trigger="software") if replays else camera.settings,
                clock,
                self._watcher.follow_settings if calibrated and role == "fb_camera" else None,
            )
            for role, camera in config.cameras.items()
        }
        self.fb, self.gt = self.cameras["fb_camera"], self.cameras.get("gt_camera")
        self.pairs = Pairer(by_id=replays)
        if stamp_lag:
            self.pairs.stamp_lag = stamp_lag.for_cameras(self.camera_serials)
        if self.gt:
            self._pair_with(self.gt)

        self.light = open_light(
            config.light,
            simulated=self.simulator.light if self.simulator else None,
            on_change=lambda _: self.mark_change(),
        )
        self._lit = self.light.set(config.light.start_percent) if config.light.start_percent else None
        self.light.watch(lambda: frame.image if (frame := self.fb.newest()) else None)
        self.stage = open_stage(config.stage, self.simulator) if config.stage else None
        for camera in self.cameras.values():
            camera.start()
        if calibrated:
            self._watcher.start(self.fb)

    @property
    def source(self) -> Source:
        """An emulated camera makes it "simulated" too, though `simulator` is then None."""
        emulated = any(camera.info and camera.info.emulated for camera in self.cameras.values())
        return "simulated" if emulated or self._names_emulator else self._config.source

    @property
    def name(self) -> str:
        if self.path:
            return self.path.stem
        replayed = self._config.fb_camera.path
        return replayed.absolute().name if replayed else f"{self.source.title()} rig"

    @property
    def title(self) -> str:
        """The name for a report, which says so if the frames are not a real camera's."""
        return self.name if self.source == "live" else f"{self.name} ({self.source.upper()})"

    @property
    def config(self) -> RigConfig:
        """The configuration with the present settings and channel, ready for `write_rig_file`."""
        cameras = self._config.cameras.items()
        update = {role: camera.with_settings(self.cameras[role].requested) for role, camera in cameras}
        probe = self.simulator.probe if self.simulator else self._config.simulated_probe
        light = self._config.light
        if (status := self.light.status).channels:
            light = with_channel(light, status.channel)
        return self._config.model_copy(update={**update, "light": light, "simulated_probe": probe})

    @property
    def probe_status(self) -> ProbeStatus:
        """The calibration in use, its probe's name, and whether the frames show that probe."""
        return self._watcher.confirmed_status()

    @property
    def bundle(self) -> Bundle | None:
        """The calibration for the FB camera and the probe in view, or None. A new one is a new object."""
        return self._watcher.status.bundle

    @property
    def calibration_note(self) -> str:
        """Why `bundle` is None."""
        return self.probe_status.note

    @property
    def is_calibrating(self) -> bool:
        return self.probe_status.state is ProbeState.LOADING

    @property
    def um_per_px(self) -> float | None:
        """The FB camera's pixel size. A measured one lapses if its geometry or the cores' pitch changes."""
        info, status, scale = self.fb.info, self.probe_status, self._scale
        if info is None:
            return None
        if scale and status.bundle and scale.is_for(status, self.probes):
            return scale.um_per_px if scale.holds_at(status.bundle.pitch_px) else None
        if self.simulator and self.source == "simulated":
            return self.simulator.um_per_px * info.settings.binning
        return None

    @property
    def camera_serials(self) -> tuple[str, ...]:
        return tuple(camera.serial or "" for camera in self._config.cameras.values())

    def set_stamp_lag(self, lag: StampLag) -> None:
        """Corrects the pairing under a hardware trigger. A real rig keeps the correction for later runs."""
        self.pairs.correct(lag)
        self.mark_change()
        if self.source == "live":
            self.store.write("pairing", lag)

    def set_scale(self, um_per_px: float) -> None:
        """Sets the FB camera's measured pixel size, which a real rig keeps for later runs."""
        if (bundle := self.bundle) is None:
            raise UncombError("A scale belongs to a calibrated bundle: calibrate first.")
        self._scale = Scale(um_per_px, FrameGeometry.of(self.fb.wait_ready()).key, bundle.pitch_px)
        if self.source == "live":
            self.store.write("scale", self._scale)

    def load_scale(self) -> None:
        """Takes up the scale that a real rig has kept. Raises RigFileError for a damaged or newer record."""
        if self._config.source == "live" and not self._names_emulator:
            self._scale = self.store.read("scale", Scale)

    @contextmanager
    def sample_removed(self, capped: bool = False) -> Iterator[None]:
        """On the simulated rig, empties the field meanwhile, or with `capped` covers the tip."""
        if self.simulator is None:
            yield
            return
        bench = self.simulator.bench
        self.simulator.adjust(sample_in=False, capped=capped)
        try:
            yield
        finally:
            self.simulator.adjust(sample_in=bench.sample_in, capped=bench.capped)

    def wait_ready(self, timeout_s: float = CONNECT_S) -> Self:
        """Raises DeviceError, with the cause, unless every device connects."""
        for camera in self.cameras.values():
            camera.wait_ready(timeout_s)
        self.light.wait_until_ready(timeout_s)
        if self._lit:
            self._lit.result(timeout_s)
        return self

    def wait_for_probe(self, timeout_s: float = 10) -> ProbeStatus:
        """Returns `probe_status` once the rig has looked for the probe in a new frame. Light it first."""
        self._watcher.await_verdict(timeout_s)
        return self.probe_status

    def status(self) -> RigStatus:
        pair = self.pairs.newest()
        gt = self.gt.status() if self.gt else None
        return RigStatus(
            self.fb.status(), gt, self.pairs.count, self.pairs.orphans, pair.skew_s if pair else None
        )

    def mark_change(self) -> None:
        """Raises each camera's generation. Changes of light, settings and calibration do so by themselves."""
        for camera in self.cameras.values():
            camera.mark_change()

    def fresh_pair(self) -> FramePair:
        """Returns a pair exposed wholly after this call."""
        if self.gt is None:
            raise DeviceError("This rig has no GT camera: add one on the Rig page.")
        self.fb.wait_ready()
        self.gt.wait_ready()
        fb_generation, gt_generation = self.fb.mark_change(), self.gt.mark_change()

        def is_fresh(pair: FramePair) -> bool:
            return pair.fb.generation >= fb_generation and pair.gt.generation >= gt_generation

        return await_item(partial(self.pairs.wait_for, is_fresh), self.fb, self.gt)

    def use_bundle(self, bundle: Bundle, origin: Origin = "flat") -> None:
        """Puts a calibration to use, and keeps it in the history of the probe that has its cores.

        Args:
            bundle: A calibration of the FB camera as it is now set.
            origin: "flat", or "scene" for a self-calibration.
        """
        info = self.fb.wait_ready()
        _require_fit(bundle, info, self.fb.newest())
        self._watcher.use(bundle, FrameGeometry.of(info), origin)
        self.fb.mark_change()

    def follow_library(self) -> None:
        """Takes up what was changed in `probes`: a name, the choice of calibration or a removal."""
        self._watcher.follow_library()

    def shares_grid(self, fingerprint: str) -> bool:
        """Returns whether a record made with this calibration, such as a registration, holds with `bundle`.

        It does not for another probe, or for a flat whose cores lay elsewhere. This may read files.
        """
        return shares_grid(self.probe_status, self.probes, fingerprint)

    def save(self, path: Path) -> None:
        """Writes the rig file with the present settings. What is kept with the rig goes along."""
        store = RigStore.beside(path)
        write_rig_file(path, self.config)
        self.store.copy_to(store)
        self.path, self.store = path, store
        if self.probes.rig_folder:
            self.probes.rig_folder = store.folder
            self.probes.reload()

    def close(self) -> None:
        with ExitStack() as closing:
            closing.callback(self._watcher.close)
            for camera in self.cameras.values():
                closing.callback(camera.close)
            if self.stage:
                closing.callback(self.stage.close)
            self.light.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pair_with(self, gt: CameraThread) -> None:
        def add_fb(frame: Frame) -> None:
            if not gt.is_idle:
                self.pairs.add_fb(frame)

        self.fb.listen(add_fb, on_error=self.pairs.report_loss)
        gt.listen(self.pairs.add_gt, reads=False, on_error=self.pairs.report_loss)
        # A real camera streams on, since its faults must show before it is needed.
        if self._config.cameras[gt.role].driver == "simulated":
            gt.is_wanted = lambda: gt.has_readers() or self.pairs.has_readers()

    def _calibrate_afresh(self, info: CameraInfo) -> Bundle:
        camera = self._config.fb_camera
        if self.simulator and camera.driver == "simulated":
            dark, flat = self.simulator.dark_and_flat(info.settings)
            glow = self.simulator.background(info.settings) if self.simulator.probe.glow else None
            return Bundle.from_flat(flat, dark, info.white_level, background=glow)
        if bundle := replay_bundle(camera, info.stated_white_level):
            return _require_fit(bundle, info)
        raise CalibrationError("No flat field was found beside this recording: choose its flat.")


def open_rig(path: Path | None = None, calibrated: bool = True) -> Rig:
    """Starts a rig's devices, and returns while they connect. Close it, or use it in a `with`.

    Args:
        path: A rig file, or None for the simulated rig.
        calibrated: Whether to load or make the FB camera's calibration.
    """
    return Rig(read_rig_file(path) if path else SIMULATED, path, calibrated)


def _require_fit(bundle: Bundle, info: CameraInfo, frame: Frame | None = None) -> Bundle:
    """Refuses a bundle of another size. A frame decides, since a camera may send less than its region."""
    assert info.settings.region
    size = frame.image.shape[1::-1] if frame and frame.settings == info.settings else info.settings.region[2:]
    height, width = bundle.shape
    if size != (width, height):
        raise CalibrationError(
            f"The calibration is for {width} x {height} px but frames are {size[0]} x {size[1]}: "
            "use a flat taken at the same settings."
        )
    return bundle
