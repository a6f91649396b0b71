import numpy as np
import pytest

from uncomb.models.runtime.backend import Backend, ramp
from uncomb.models.runtime.torch_backend import TorchBackend

CPU, TORCH = Backend(), TorchBackend("cpu")


def random(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def formula(first, second, third):
    return (first - second).clip(0, None) / (third + 0.5), ramp(first, 0.2, 0.6) * (second < third)


@pytest.mark.parametrize(
    "shapes",
    [((37,), (37,), ()), ((1, 37), (37,), (1, 1)), ((3, 37), (37,), (3, 1)), ((3, 4, 5), (1, 4, 5), ())],
)
def test_a_formula_gives_what_numpy_and_torch_give(shapes):
    arguments = [random(*shape) + np.float32(0.1 * index) for index, shape in enumerate(shapes)]
    expected = np.stack(formula(*arguments))
    assert CPU.each(formula, *arguments) == pytest.approx(expected, abs=1e-6)
    assert TORCH.each(formula, *map(TORCH.array, arguments)).numpy() == pytest.approx(expected, abs=1e-6)


def test_a_formula_refuses_arrays_that_its_loop_would_read_beyond():
    with pytest.raises(ValueError, match="reshape"):
        CPU.each(formula, random(3, 4, 5), random(5), 1.0)


@pytest.mark.parametrize("shape", [(5, 4), (2, 9, 16), (2, 3, 21, 35)])
@pytest.mark.parametrize(
    ("name", "size"), [("blur", 0.8), ("blur", 2.0), ("shrink", 2), ("shrink", 3), ("shrink", 4)]
)
def test_the_kernels_filter_as_torch_does(shape, name, size):
    maps = random(*shape)
    expected = getattr(TORCH, name)(TORCH.array(maps), size).numpy()
    assert getattr(CPU, name)(maps, size) == pytest.approx(expected, abs=1e-5)


def test_the_kernels_sample_as_torch_does_even_beyond_the_border():
    maps, places = random(2, 9, 13), 20 * random(2, 5, 40) - 4
    expected = TORCH.sample(TORCH.array(maps), TORCH.array(places)).numpy()
    assert CPU.sample(maps, places) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("rows", range(1, 6))
def test_the_mean_of_neighbours_is_right_for_any_number_of_rows(rows):
    values, indices = random(rows, 50), np.random.default_rng(0).integers(0, 50, (37, 6), np.int32)
    assert CPU.mean_of(values, indices) == pytest.approx(values[:, indices].mean(axis=2), abs=1e-6)


@pytest.mark.parametrize("size", [1, 3, 4, 22])
def test_the_solver_solves_systems_of_any_size(size):
    factor, vector = random(size, 2 * size), random(size)
    matrix = factor @ factor.T + np.eye(size, dtype=np.float32)
    assert matrix @ CPU.solver(matrix)(vector) == pytest.approx(vector, abs=1e-4)
