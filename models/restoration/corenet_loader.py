"""Loading a CoreNet from its model file."""

from uncomb.models.arrays import Image
from uncomb.models.interpolation.linear import kriging
from uncomb.models.restoration.corenet.shape import is_corenet
from uncomb.models.restoration.method import MeasuredFrame, MethodSetup, Reconstructor
from uncomb.models.restoration.on_cores import load_interpolator
from uncomb.models.restoration.rig.correction import RigCorrection, load_rig_correction
from uncomb.models.runtime.model_file import damaged


def load_corenet(setup: MethodSetup) -> Reconstructor:
    """Raises ModelError if the model file's tensors are not a CoreNet's."""
    if setup.model is None or not is_corenet(setup.model.tensors):
        raise damaged(setup.title)
    reconstructor = load_interpolator(setup, kriging(setup.require_bundle()), setup.model.tensors)
    rig = load_rig_correction(setup)
    return _OnCorrectedCores(reconstructor, rig) if rig else reconstructor


class _OnCorrectedCores:
    """Corrects the cores for a tuned network, unless its caller already has."""

    def __init__(self, reconstructor: Reconstructor, rig: RigCorrection) -> None:
        self._reconstructor, self._rig, self.device = reconstructor, rig, reconstructor.device

    def __call__(self, measured: MeasuredFrame) -> Image:
        is_raw = measured.cores and measured.cores.corrected is None
        return self._reconstructor(self._rig.correct(measured) if is_raw else measured)
