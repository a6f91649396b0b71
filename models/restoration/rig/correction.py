"""What a model learned of its rig, as the pipeline applies it for the method, fusion and the checks alike."""

from dataclasses import replace

from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.restoration.method import CoreReading, MeasuredFrame, MethodSetup
from uncomb.models.restoration.rig.at_cores import CoreCorrection
from uncomb.models.restoration.rig.brightness import LearnedBrightness
from uncomb.models.restoration.rig.optics import RigOptics
from uncomb.models.restoration.rig.sharpening import FusedSharpener
from uncomb.models.runtime.model_file import reporting_damage

_FULL_FRAMES = 6
"""A fused picture is sharpened in full from this many frames on. One frame's network needs no help."""


def load_rig_correction(setup: MethodSetup) -> "RigCorrection | None":
    """Returns the correction in a model that was tuned on pairs. Raises ModelError if it is damaged."""
    if setup.model is None or setup.bundle is None or "brightness" not in setup.model.record:
        return None
    record = setup.model.record
    with reporting_damage(setup.title):
        optics = RigOptics.from_record(record["optics"]) if "optics" in record else None
        return RigCorrection(setup.bundle, LearnedBrightness.from_record(record["brightness"]), optics)


class RigCorrection:
    """Gives frames the GT's colour and brightness, without the bundle arm's glare and blur."""

    def __init__(
        self, bundle: Bundle, brightness: LearnedBrightness | None, optics: RigOptics | None
    ) -> None:
        """Either part may be missing: a model of format version 1 learned no optics."""
        self._bundle, self._brightness, self._optics = bundle, brightness, optics
        # Each is made for the number of channels that the frames turn out to have.
        self._at_cores: dict[int, CoreCorrection] = {}
        self._sharpeners: dict[int, FusedSharpener] = {}

    def correct(self, measured: MeasuredFrame) -> MeasuredFrame:
        """Returns the frame with corrected core values, and with the noise and peak that go with them."""
        if measured.cores is None:
            return measured
        cores = self.without_optics(measured.cores)
        if self._brightness:
            layout, white = cores.located.layout, measured.white_level_for(self._brightness.white_level)
            values, peak = self._brightness.apply(cores.values, layout.peak, white)
            cores = CoreReading(
                cores.sampler, replace(cores.located, layout=replace(layout, peak=peak)), values
            )
        return replace(measured, cores=replace(cores, sharpen=self.sharpen))

    def without_optics(self, cores: CoreReading) -> CoreReading:
        """Returns the cores as a nominal bundle would have read them, still in the FB's brightness."""
        if self._optics is None:
            return cores
        channels = len(cores.values)
        if channels not in self._at_cores:
            self._at_cores[channels] = CoreCorrection(self._optics.for_channels(channels), self._bundle)
        correction = self._at_cores[channels]
        located = replace(cores.located, noise=cores.located.noise * correction.noise_gain)
        return CoreReading(cores.sampler, located, correction(cores.values))

    def sharpen(self, picture: Image, cores: CoreReading, frames: int) -> Image:
        """Returns a fused picture without the rest of the blur. `frames` is how many contributed to it."""
        if self._optics is None or frames <= 1:
            return picture
        channels = len(cores.values)
        if channels not in self._sharpeners:
            self._sharpeners[channels] = FusedSharpener(self._optics.for_channels(channels), self._bundle)
        strength = min((frames - 1) / (_FULL_FRAMES - 1), 1)
        noisiness = self._at_cores[channels].noisiness(cores.values, cores.located.noise) / frames
        return self._sharpeners[channels](picture, noisiness, strength, cores.located.levels.ceiling)
