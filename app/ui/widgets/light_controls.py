"""The light's channel and level, and the FB camera's exposure, as read back from the devices."""

from concurrent.futures import Future
from functools import partial

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import Choice, label
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.workflows.live.controls import set_exposure
from uncomb.drivers.lights.status import LightState, LightStatus

_FIRST_PERCENT = 10  # Gentle, since the probe may be on tissue.
_LONGEST_EXPOSURE_MS = 1000
_LONGEST_STEPPED_MS = 100  # Keys alone never slow the video below 10 frames/s.
_TIMEOUT_S = 15


class LightControls(Section):
    """The light's level and the exposure, to be refreshed a few times a second.

    It hides itself for a rig that has neither control.
    """

    def __init__(self, context: Context, title: str = "Light and exposure", offers_on: bool = True) -> None:
        super().__init__(title)
        self._context, self._offers_on = context, offers_on
        self.channel = Choice()
        self.channel.setToolTip("Another channel starts dark")
        self._channels: tuple[str, ...] = ()
        self.level = NumberField("%", 0, 100, slider=True)
        self.exposure = NumberField("ms", 0.01, _LONGEST_EXPOSURE_MS, 2, slider=True, logarithmic=True)
        self.light_on = Button("Switch the light on", self.switch_on, "primary")
        self._by_hand = label("Set the light at its controller.", "hint")
        self.add(self.channel, "Channel")
        self.add(self.level, "Light")
        self.add(self._by_hand)
        self.add(self.exposure, "Exposure")
        self.add(self.light_on)
        self.channel.chosen.connect(self._choose_channel)
        self.level.edited.connect(self._set_level)
        self.exposure.edited.connect(self._set_exposure)

    def refresh(self) -> None:
        rig, light, jobs = self._context.session.rig, self._context.session.light, self._context.jobs
        status, info = light.status if light else None, rig.fb.info if rig else None
        limits = info.limits.get("exposure_ms") if info else None
        controlled = status is not None and not status.manual
        self.setVisible(status is not None or limits is not None)
        if (channels := status.channels if status else ()) != self._channels:
            self._channels = channels
            self.channel.set_choices({name: name for name in channels})
        self.show_row(self.channel, len(channels) > 1)
        self.show_row(self.level, controlled)
        self.show_row(self._by_hand, status is not None and status.manual)
        self.show_row(self.exposure, limits is not None)
        self.show_row(self.light_on, self._offers_on and self.is_light_off())
        if status and not jobs.is_busy("light"):
            self.channel.setEnabled(status.state is LightState.READY)
            self.channel.show_value(status.channel or "")
            self.level.setEnabled(status.state is LightState.READY)
            self.level.set_range(0, status.max_percent)
            self.level.show_value(status.percent if status.on else 0)
        if info and limits and (exposure_ms := info.settings.exposure_ms) and not jobs.is_busy("exposure"):
            self.exposure.set_range(limits.low, max(min(limits.high, _LONGEST_EXPOSURE_MS), exposure_ms))
            self.exposure.show_value(exposure_ms)

    def is_light_off(self) -> bool:
        """Returns whether the light is known to be off, and can be switched on from here."""
        status = light.status if (light := self._context.session.light) else None
        return status is not None and status.state is LightState.READY and not (status.on or status.manual)

    def switch_on(self) -> None:
        """Switches the light on at its last level."""
        if light := self._context.session.light:
            self._set_level(light.status.percent or _FIRST_PERCENT)

    def brighten(self, factor: float) -> None:
        """Scales the light or, if that is set by hand, the exposure. Only brightening switches it on."""
        rig, light = self._context.session.rig, self._context.session.light
        if light and not light.status.manual:
            if light.status.on:
                self._set_level(min(max(0.5, light.status.percent * factor), light.status.max_percent))
            elif factor > 1:
                self.switch_on()
        elif rig and rig.fb.info and (exposure_ms := rig.fb.info.settings.exposure_ms):
            self._set_exposure(min(exposure_ms * factor, max(exposure_ms, _LONGEST_STEPPED_MS)))

    def _set_level(self, percent: float) -> None:
        # Asked for here and not in the job, which could otherwise switch on after a later "off".
        if (light := self._context.session.light) and light.status.state is LightState.READY:
            self._context.jobs.run(partial(_confirm, light.set(percent)), failed=self._warn, key="light")

    def _choose_channel(self, channel: str) -> None:
        def tell(_: None) -> None:
            text = (
                f"The light is off, and on channel {channel}. "
                "A calibration suits one wavelength: make another if the honeycomb shows."
            )
            self._context.notices.post(text, key="light channel")

        if (light := self._context.session.light) and channel != light.status.channel:
            self._context.jobs.run(partial(_confirm, light.choose_channel(channel)), tell, key="light")

    def _set_exposure(self, exposure_ms: float) -> None:
        if rig := self._context.session.rig:
            self._context.jobs.run(partial(set_exposure, rig, exposure_ms), key="exposure")

    def _warn(self, cause: str) -> None:
        self._context.notices.post(cause, Tone.WARNING, key="light")


def _confirm(request: Future[LightStatus]) -> None:
    request.result(_TIMEOUT_S)
