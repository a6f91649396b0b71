"""Loading a CoreNet from its model file."""

from dataclasses import replace

from uncomb.models.arrays import Image
from uncomb.models.bundle.sampler import CoreLayout
from uncomb.models.interpolation.linear import kriging
from uncomb.models.restoration.corenet.brightness import LearnedBrightness
from uncomb.models.restoration.corenet.shape import is_corenet
from uncomb.models.restoration.method import CoreReading, MeasuredFrame, MethodSetup, Reconstructor
from uncomb.models.restoration.on_cores import load_interpolator
from uncomb.models.runtime.model_file import damaged, reporting_damage


def load_corenet(setup: MethodSetup) -> Reconstructor:
    """Raises ModelError if the model file's tensors or record are not a CoreNet's."""
    model = setup.model
    if model is None or not is_corenet(model.tensors):
        raise damaged(setup.title)
    reconstructor = load_interpolator(setup, kriging(setup.require_bundle()), model.tensors)
    if "brightness" not in model.record:
        return reconstructor
    with reporting_damage(setup.title):
        return _InGtBrightness(reconstructor, LearnedBrightness.from_record(model.record["brightness"]))


class _InGtBrightness:
    """Gives a tuned network's pictures the brightness of the GT camera that it learned from."""

    def __init__(self, reconstructor: Reconstructor, brightness: LearnedBrightness) -> None:
        self._reconstructor, self._brightness, self.device = reconstructor, brightness, reconstructor.device
        self._last: tuple[CoreLayout, float, CoreLayout] | None = None

    def __call__(self, measured: MeasuredFrame) -> Image:
        assert measured.cores
        located, white = measured.cores.located, measured.white_level_for(self._brightness.white_level)
        if not (self._last and self._last[0] is located.layout and self._last[1] == white):
            self._last = located.layout, white, self._brightness.apply(located.layout, white)
        cores = CoreReading(measured.cores.sampler, replace(located, layout=self._last[2]))
        return self._reconstructor(replace(measured, cores=cores))
