import numpy as np
import pytest

from uncomb.app.bench.misaligned_pairs import PairMaker
from uncomb.models.optics.fibre import FibreSpec
from uncomb.models.registration.registrar import Registrar


@pytest.fixture(scope="package")
def maker():
    return PairMaker(FibreSpec(shape=(480, 480), cores=10_000))


@pytest.fixture(scope="package")
def registrar(maker):
    return Registrar(maker.bundle)


@pytest.fixture(autouse=True)
def _same_noise_in_any_order(maker):
    maker.rng = np.random.default_rng(0)
