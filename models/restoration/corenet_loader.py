"""Loading a CoreNet from its model file."""

from uncomb.models.interpolation.linear import kriging
from uncomb.models.restoration.corenet.shape import is_corenet
from uncomb.models.restoration.method import MethodSetup, Reconstructor
from uncomb.models.restoration.on_cores import load_interpolator
from uncomb.models.runtime.model_file import damaged


def load_corenet(setup: MethodSetup) -> Reconstructor:
    """Raises ModelError if the model file's tensors are not a CoreNet's."""
    if setup.model is None or not is_corenet(setup.model.tensors):
        raise damaged(setup.title)
    return load_interpolator(setup, kriging(setup.require_bundle()), setup.model.tensors)
