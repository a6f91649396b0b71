"""The Rig page. It edits the running rig, so each change is seen at once. Saving is a separate step."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QGridLayout

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, advise
from uncomb.app.ui.widgets.controls import StateLabel, bar, label, row
from uncomb.app.ui.widgets.files import ask_new_file
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.notices import Action
from uncomb.app.ui.widgets.rig_state import describe_probe, why_no_rig
from uncomb.app.ui.workspaces.rig.camera_check import CameraCheckDialog
from uncomb.app.ui.workspaces.rig.camera_form import CameraForm
from uncomb.app.ui.workspaces.rig.light_form import LightForm
from uncomb.app.ui.workspaces.rig.preview import CameraPreview
from uncomb.app.ui.workspaces.rig.probes import ProbesDialog
from uncomb.app.ui.workspaces.rig.simulated_probe import SimulatedProbeDialog
from uncomb.app.workflows.rig import CameraConfig, Rig, RigConfig, remember_rig
from uncomb.app.workflows.rig.blink import PairingProof, lacks_proof, prove_pairing, shares_trigger
from uncomb.app.workflows.rig.camera_thread import CONNECT_S
from uncomb.app.workflows.rig.discovery import (
    DiscoveredDevices,
    assign,
    discover_devices,
    honeycomb_pitches,
    propose,
)
from uncomb.app.workflows.rig.grid import region_for_bundle
from uncomb.app.workflows.rig.rig_file import parse_rig
from uncomb.app.workflows.rig.status import ROLE_NAMES
from uncomb.drivers.camera import CameraSettings
from uncomb.models.errors import UncombError

_HONEYCOMB_EVERY_S = 1.5
_NO_CAMERAS = (
    "No camera was found: check cables and power. "
    "A camera that is not a Basler also needs its vendor's GenTL producer installed."
)


class RigPage(Page):
    refresh_ms = 66

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._rig: Rig | None = None
        self._discovered = DiscoveredDevices()
        self._edited_rig: Rig | None = None
        self._looked_s = 0.0
        self.previews = {role: CameraPreview(role) for role in ROLE_NAMES}
        self.camera, self.light = CameraForm(), LightForm()
        self.find_button = Button("Find devices", self._find, "primary", "F5")
        self.save_button = Button("Save rig", self._save, key="Ctrl+S")
        self.swap_button = Button("Swap the roles", self._swap, "primary")
        self.calibrate_button = Button("Calibrate…", context.calibrate)
        self.probes_button = Button("Probes…", partial(ProbesDialog.show_for, context, self))
        self.practice_button = Button("Practise…", partial(SimulatedProbeDialog.show_for, context, self))
        self.blink_button = Button("Blink the light to check the pairs", self._blink)
        self.blink_button.setToolTip("Switches the light on, at up to its cap, and leaves it off")
        self.saved, self.paired, self.calibrated = StateLabel(), StateLabel(), label(wrap=True)
        self.proof = StateLabel()
        # It comes and goes by itself, so in the panel it would move the fields under the pointer.
        self._swap_bar = bar("strip", label("Only the GT camera shows a honeycomb."), None, self.swap_button)
        self._swap_bar.hide()

        panel = Panel(360)
        self._summary = panel.section("Rig")
        self._summary.add(row(self.find_button, self.save_button))
        self._summary.add(self.saved)
        self._summary.add(self.paired)
        self._summary.add(self.proof)
        self._summary.add(self.blink_button)
        self._probe = panel.section("Probe")
        self._probe.add(self.calibrated)
        self._probe.add(row(self.calibrate_button, self.probes_button, self.practice_button))
        panel.add(self.camera)
        panel.add(self.light)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.setRowStretch(0, 1)
        for column, (role, preview) in enumerate(self.previews.items()):
            layout.addWidget(preview, 0, column)
            layout.setColumnStretch(column, 1)
            preview.chosen.connect(partial(self._assign, role))
        layout.addWidget(self._swap_bar, 1, 0, 1, 2)
        layout.addWidget(panel, 0, 2, 2, 1)
        self.camera.edited.connect(self._change_camera)
        self.camera.fit.clicked.connect(self._fit_region)
        self.camera.check.clicked.connect(lambda: CameraCheckDialog.show_for(context, self))
        self.camera.withdrawn.connect(self._withdraw_setting)
        self.light.submitted.connect(self._change_controller)
        self.light.level.edited.connect(self._change_level)

    def rig_changed(self, rig: Rig | None) -> None:
        self._rig = rig
        for preview in self.previews.values():
            preview.pitch_px = None
        self._offer()

    def unfinished_work(self) -> str:
        unsaved = self._rig is self._edited_rig and self._has_devices()
        return "The rig's changes are not saved." if unsaved else ""

    def offer_to_save(self, then: Callable[[], object]) -> Action | None:
        return ("Save the rig first", partial(self._save, then)) if self.unfinished_work() else None

    def refresh(self) -> None:
        rig, jobs = self._rig, self.context.jobs
        for role, preview in self.previews.items():
            camera = rig.cameras.get(role) if rig else None
            preview.show_camera(camera, rig.source if rig else "", self._why_absent())
            preview.choice.setEnabled(not jobs.is_busy("rig"))
        camera = rig.cameras.get(self.camera.role.value()) if rig else None
        self.camera.show_camera(camera, settled=not jobs.is_busy("rig camera"))
        self.camera.fit.setVisible(rig is not None and camera is rig.fb and rig.bundle is not None)
        self.light.show_light(rig.light.status if rig else None, settled=not jobs.is_busy("rig light"))
        self.light.setEnabled(rig is not None)
        self._show_summary(rig)
        if rig and time.perf_counter() - self._looked_s > _HONEYCOMB_EVERY_S:
            self._looked_s = time.perf_counter()
            jobs.run(
                partial(honeycomb_pitches, rig), partial(self._show_honeycombs, rig), key="rig honeycomb"
            )

    def _has_devices(self) -> bool:
        return self._rig is not None and self._rig.config.source == "live"

    def _why_absent(self) -> tuple[str, str]:
        if self._rig:
            return "No GT camera", "Live needs none. Align and Collect do: press Find devices and choose one."
        title, detail = why_no_rig(self.context.session)
        return title, detail or ("" if self.context.session.opening else "Press Find devices.")

    def _show_summary(self, rig: Rig | None) -> None:
        busy = self.context.jobs.is_busy("rig")
        self.find_button.setEnabled(not busy)
        self.save_button.setEnabled(rig is not None and not busy)
        self._probe.setVisible(rig is not None)
        self.practice_button.setVisible(rig is not None and rig.simulator is not None)
        unsaved = self.save_button if rig and rig is self._edited_rig else None
        advise(
            unsaved or (None if self._has_devices() else self.find_button), self.find_button, self.save_button
        )
        fb_pitch, gt_pitch = (preview.pitch_px for preview in self.previews.values())
        self._swap_bar.setVisible(bool(gt_pitch and not fb_pitch and not busy))
        self._summary.show_row(self.paired, rig is not None and rig.gt is not None)
        self._show_proof(rig, busy)
        if busy:
            self.saved.show_state("Looking at the devices…")
        elif rig and rig is self._edited_rig:
            self.saved.show_state("Changes are not saved", Tone.WARNING)
        elif rig and rig.path:
            self.saved.show_state(f"Rig file: {rig.path.name}", detail=str(rig.path))
        else:
            self.saved.show_state("No rig file")
        if rig:
            self.calibrated.tell(*describe_probe(rig.probe_status))
        if rig and rig.gt:
            status = rig.status()
            skew = "" if status.skew_s is None else f", skew {1e3 * abs(status.skew_s):.1f} ms"
            self.paired.show_state(f"{status.pairs:,} pairs, {status.orphans:,} unpaired{skew}")

    def _show_proof(self, rig: Rig | None, busy: bool) -> None:
        blinking = self.context.jobs.is_busy("rig blink")
        shared = rig is not None and shares_trigger(rig)
        self._summary.show_row(self.blink_button, shared)
        self.blink_button.setEnabled(not (busy or blinking))
        if blinking:
            self.proof.show_state("Blinking. Light off (F12) ends it")
        elif rig and lacks_proof(rig):
            self.proof.show_state("Pairs are not proved to share a pulse", Tone.WARNING)
        elif rig and rig.pairs.stamp_lag.is_measured:
            self.proof.show_state("Pairs were proved to share a pulse", Tone.GOOD)
        else:
            self.proof.show_state("")
        self._summary.show_row(self.proof, shared and bool(self.proof.text()))

    def _show_honeycombs(self, rig: Rig, pitches: dict[str, float | None]) -> None:
        if rig is self._rig:
            for role, preview in self.previews.items():
                preview.pitch_px = pitches.get(role)

    def _offer(self) -> None:
        config = self._rig.config if self._rig else None
        for role, preview in self.previews.items():
            preview.offer(config.cameras.get(role) if config else None, self._discovered.cameras)
        if config:
            self.light.offer(config.light, self._discovered.ports)

    def _blink(self) -> None:
        def tell(proof: PairingProof) -> None:
            post(proof.summary, Tone.WARNING if proof.corrected else Tone.GOOD)

        post = partial(self.context.notices.post, key="rig blink")
        if self._rig:
            self.context.notices.withdraw("rig blink")
            failed = partial(post, tone=Tone.FAULT)
            self.context.jobs.run(partial(prove_pairing, self._rig), tell, failed, key="rig blink")

    def _find(self) -> None:
        self.context.jobs.run(partial(discover_devices, self._rig), self._found, key="rig")

    def _found(self, found: DiscoveredDevices) -> None:
        self._discovered, notices = found, self.context.notices
        self._offer()
        for problem in (*found.problems, *(camera.fault for camera in found.cameras if camera.fault)):
            notices.post(problem, Tone.WARNING)
        notices.withdraw("rig found")
        if not found.cameras:
            notices.post(_NO_CAMERAS, Tone.WARNING, key="rig found")
        elif self._has_devices():
            notices.post("The lists above the pictures now hold every camera found.", key="rig found")
        elif proposal := propose(found, self._rig.config.light if self._rig else None):
            self._open(proposal, None)
            if found.cameras[0].pitch_px:
                notices.post(
                    "The camera that shows a honeycomb is the FB camera.", Tone.GOOD, key="rig found"
                )
            else:
                text = (
                    "No camera shows a honeycomb yet, so the roles are a guess: light the bundle and focus."
                )
                notices.post(text, Tone.WARNING, key="rig found")

    def _assign(self, role: str, camera: CameraConfig | None) -> None:
        rig = self._rig
        try:
            if rig:
                self._open(assign(rig.config, role, camera), rig.path)
            elif camera:
                self._open(RigConfig(fb_camera=camera), None)
        except UncombError as error:
            self.context.notices.fault(str(error))
            self._offer()

    def _swap(self) -> None:
        if self._rig:
            self._assign("fb_camera", self._rig.config.gt_camera)

    def _change_controller(self, table: dict[str, Any]) -> None:
        if rig := self._rig:
            try:
                self._open(parse_rig(dict(rig.config) | {"light": table}), rig.path)
            except UncombError as error:
                self.context.notices.post(str(error), Tone.FAULT, key="rig light")
            else:
                self.context.notices.withdraw("rig light")

    def _open(self, config: RigConfig, path: Path | None) -> None:
        session = self.context.session

        def open_and_mark() -> None:
            session.open(config, path)
            self._edited_rig = session.rig

        # This page's own edits carry over, so only another page's work is worth a question.
        edited, self._edited_rig = self._edited_rig, None
        self.context.change_rig(open_and_mark)
        self._edited_rig = self._edited_rig or edited

    def _change_camera(self, name: str, value: object) -> None:
        if self._rig and (camera := self._rig.cameras.get(self.camera.role.value())):
            self._edited_rig = self._rig
            # Asked here, not in the job, because a job that waits is replaced by the next one.
            change = camera.change(**{name: value})
            self.context.jobs.run(partial(change.result, CONNECT_S), key="rig camera")

    def _fit_region(self) -> None:
        if self._rig and (status := self._rig.probe_status).bundle:
            self._change_camera("region", region_for_bundle(status))

    def _withdraw_setting(self, name: str) -> None:
        """Opens the rig again without a setting, since a failed camera takes no requests."""
        role = self.camera.role.value()
        if (rig := self._rig) and (camera := rig.config.cameras.get(role)):
            settings = replace(camera.settings, **{name: getattr(CameraSettings(), name)})
            self._open(rig.config.model_copy(update={role: camera.with_settings(settings)}), rig.path)

    def _change_level(self, percent: float) -> None:
        if self._rig:
            self.context.jobs.run(partial(self._rig.light.set(percent).result, CONNECT_S), key="rig light")

    def _save(self, then: Callable[[], object] = lambda: None) -> None:
        if self._rig and self._rig.path:
            self.save_as(self._rig.path, then)
        else:
            save = partial(self.save_as, then=then)
            ask_new_file(self, "Save the rig", "Rig files (*.toml)", "rig.toml", save)

    def save_as(self, path: Path, then: Callable[[], object] = lambda: None) -> None:
        if (rig := self._rig) is None:
            return

        def save() -> None:
            rig.save(path)
            remember_rig(path)

        def saved(_: None) -> None:
            self._edited_rig = None
            self.context.notices.post(f"Saved {path.name}. Uncomb will open it at the next start.", Tone.GOOD)
            then()

        self.context.jobs.run(save, saved, key="rig")
