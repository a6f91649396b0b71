import numpy as np
import pytest
import torch

from tests.models.small_bundle import calibrated
from uncomb.models import load_restorer
from uncomb.models.bundle import readout
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.interpolation import linear
from uncomb.models.interpolation.grid import Grid
from uncomb.models.restoration import cpu
from uncomb.models.restoration.corenet.integers import to_layers
from uncomb.models.restoration.corenet.kernels import correct_rows, prepare
from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.restoration.corenet.two_ranges import correct, ranges
from uncomb.models.runtime.model_file import ModelFile, shipped_path


def shipped():
    return ModelFile.load(shipped_path("corenet")).tensors


def untrained():
    """Layers of unlike scale, and a feature that only its bias drives."""
    torch.manual_seed(0)
    tensors = {name: tensor.numpy() for name, tensor in CoreNet().state_dict().items()}
    tensors["filters.1"] *= 300
    tensors["filters.2"] /= 10
    tensors["filters.1"][0] = 0
    tensors["biases.1"][0] = 500
    return tensors


@torch.no_grad()
def in_floats(tensors, grid, blocks, noise):
    expected = CoreNet.from_arrays(tensors).double()(
        torch.tensor(blocks).double().permute(2, 0, 1)[None],
        torch.tensor([noise]),
        torch.tensor(grid.active)[None, None],
    )
    return expected[0].permute(1, 2, 0).numpy()


VALUES = {
    "binary cores": lambda rng, centres: rng.integers(0, 2, len(centres)),
    "bars": lambda rng, centres: centres[:, 0] % 12 < 6,
    "one core": lambda rng, centres: np.arange(len(centres)) == len(centres) // 2,
    "faint on bright": lambda rng, centres: rng.normal(1000, 1, len(centres)),
    "tiny": lambda rng, centres: rng.normal(0, 1e-9, len(centres)),
}


@pytest.mark.parametrize("weights", [shipped, untrained])
@pytest.mark.parametrize("kind", VALUES)
def test_integers_give_what_floats_do(weights, kind):
    _, bundle = calibrated()
    grid, tensors = Grid.over(bundle.mask, bundle.pitch_px), weights()
    values = VALUES[kind](np.random.default_rng(0), bundle.centres).astype(np.float32)
    kriging = linear.kriging(bundle)
    blocks, network = (
        kriging.apply(values, kriging.new_blocks()),
        prepare(to_layers(tensors), grid.runs, grid.columns),
    )
    low, high = float(values.min()), float(values.max())
    for noise in (0.0, 0.1 * (high - low)):
        correct_rows(network, blocks, low, high, noise, (0, len(blocks)), network.corrected)
        errors = (network.corrected - in_floats(tensors, grid, blocks, noise))[grid.active] / (high - low)
        assert errors.std() < 5e-4
        assert np.abs(errors).max() < 3e-3


def test_dim_tissue_beside_a_bright_spot_is_as_exact_as_without_it():
    _, bundle = calibrated()
    grid, middle = Grid.over(bundle.mask, bundle.pitch_px), bundle.centres.mean(axis=0)
    kriging = linear.kriging(bundle)
    values = np.random.default_rng(0).random(bundle.cores, np.float32)
    values[np.hypot(*(bundle.centres - middle).T) < 10] = 1000
    blocks = kriging.apply(values, kriging.new_blocks())
    network = prepare(to_layers(shipped()), grid.runs, grid.columns)
    corrected = correct(network, blocks, ranges(values, 60), 0.01, (0, len(blocks)))
    errors = (corrected - in_floats(shipped(), grid, blocks, 0.01))[grid.active]
    far = np.linalg.norm(grid.points(grid.active) - middle, axis=2) > 50
    assert errors[far].std() < 0.01
    assert np.abs(errors).max() < 3


@pytest.mark.parametrize("method", ["kriging", "corenet"])
def test_the_picture_is_the_same_on_any_number_of_threads(method, monkeypatch):
    small, bundle = calibrated(bits=16)
    frames, pictures = [small.frame(small.scene(seed)) for seed in range(2)], []
    frames.append(small.frame(np.where(small.scene() > 0.945, 1, small.scene() / 300)))
    for name in ("_LEAST_BAND_ROWS", "_LEAST_BAND_PIXELS"):
        monkeypatch.setattr(cpu, name, 1)
    monkeypatch.setattr(readout, "_LEAST_TAPS", 1)
    for threads in (1, 2, 7, 16):
        for module in (cpu, readout):
            monkeypatch.setattr(module, "cores_available", lambda threads=threads: threads)
        restore = load_restorer(method, bundle, "cpu")
        pictures.append([restore(frame) for frame in frames])
    for picture in pictures[1:]:
        np.testing.assert_array_equal(picture, pictures[0])


def test_a_drift_that_comes_back_reads_as_it_first_did():
    small, bundle = calibrated()
    sampler, scene = CoreSampler(bundle), small.scene()
    frames = [small.frame(scene, drift_px=(0.07 * step, 0)) for step in range(1, 21)]
    first, again = ([sampler.locate(frame) for frame in order] for order in (frames, frames[::-1]))
    pairs = [pair for pair in zip(first, again[::-1], strict=True) if pair[0].drift_px == pair[1].drift_px]
    assert {one.layout is other.layout for one, other in pairs} == {True, False}
    for one, other in pairs:
        np.testing.assert_array_equal(sampler.values(one), sampler.values(other))
