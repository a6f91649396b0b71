"""What a person does at the bench during the day: on the simulator, and in front of pylon's emulator."""

from functools import cache

import numpy as np
import tifffile
from PySide6.QtCore import QTimer

from tests.app import small_rig
from tests.app.workflows.rig.emulated import plug_in
from uncomb.models.atomic import rename
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.optics.usaf import usaf_target

FB, GT = "0815-0001", "0815-0000"


class SimulatedBench:
    """The simulator moves its own sample, and its light has a controller."""

    def __init__(self, app, *_):
        self._app = app

    @property
    def um_per_px(self):
        return self._app.session.rig.simulator.um_per_px

    @property
    def gt_to_fb(self):
        return self._app.session.rig.simulator.true_gt_to_fb()

    def connect(self):
        self._app.menu("Use the simulated rig")

    def show(self, sample):
        pass

    def switch_light_off(self):
        pass

    def switch_light_on(self):
        self._app.click("Switch the light on", self._app.window.calibration)

    def move_gt(self, x_px):
        self._app.settle()
        self._app.type_number(self._app.window.pages.current.practice.knobs["x_px"], x_px)


class EmulatedBench:
    """Each emulated camera plays files that are drawn again whenever the sample or the light changes."""

    um_per_px = 1.3
    gt_to_fb = np.eye(2, 3)

    def __init__(self, app, monkeypatch, folder):
        self._app, self._folder = app, folder
        self._state = {"sample": "nothing", "light": 1, "x_px": 0}
        plug_in(monkeypatch, folder, self._draw(**self._state))
        hand = QTimer(app.window, interval=20)
        hand.timeout.connect(self._turn_knob_as_asked)
        hand.start()

    def connect(self):
        self._app.click("Find devices")
        self._app.wait(lambda: "honeycomb is the FB camera" in self._app.notices())

    def show(self, sample):
        self._change(sample=sample)

    def switch_light_off(self):
        self._change(light=0)

    def switch_light_on(self):
        self._change(light=1)

    def move_gt(self, x_px):
        self._change(x_px=x_px)

    def _turn_knob_as_asked(self):
        page = self._app.window.pages.built.get("collect")
        if page and page.steps.gauge.isVisible():
            self._change(light=page.steps.gauge.knob.wanted)

    def _change(self, **changes):
        if self._state | changes != self._state:
            self._state |= changes
            for serial, image in self._draw(**self._state).items():
                for played in list((self._folder / serial).iterdir()):
                    tifffile.imwrite(drawn := self._folder / "drawn.tif", image)
                    rename(drawn, played)  # On Windows, this waits while the camera reads it.

    def _draw(self, sample, light, x_px):
        """At full light, an empty field reaches the share that Collect wants: no exposure alters a file."""
        scene = _scene(sample, self.um_per_px)
        return {
            GT: small_rig.gt_frame(np.roll(scene, x_px, axis=1), 0.81 * light),
            FB: small_rig.fb_frame(scene, _fb_level() * light),
        }


@cache
def _fb_level():
    return 0.5 * 0.84 * 255 / np.quantile(small_rig.fb_frame(small_rig.EMPTY, 0.5), 0.999)


@cache
def _scene(sample, um_per_px):
    """A number is a region of tissue."""
    if sample == "nothing":
        return small_rig.EMPTY
    if sample == "target":
        return usaf_target(small_rig.SHAPE, um_per_px)
    return lens_tissue(small_rig.SHAPE, um_per_px, np.random.default_rng(sample))
