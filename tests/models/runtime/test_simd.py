"""Each SIMD helper against numpy, at unaligned places."""

import numba
import numpy as np
import pytest

from uncomb.models.runtime import simd

rng = np.random.default_rng(0)


@numba.njit
def copy(source, target):
    simd.store(target, 3, simd.load(source, 1, 8))
    return simd.load_scalar(source, 5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
def test_load_and_store_keep_a_types_whole_range_and_touch_nothing_else(dtype):
    limits = np.iinfo(np.int32 if dtype is np.float32 else dtype)
    source = rng.integers(limits.min, limits.max, (2, 6)).astype(dtype)
    source.flat[1:3] = limits.min, limits.max
    as_floats, back = np.full(12, 7, np.float32), np.full(12, 7, dtype)
    assert copy(source, as_floats) == source.flat[5]
    assert np.array_equal(as_floats, np.r_[7, 7, 7, source.flat[1:9], 7])
    copy(np.roll(as_floats, -2), back)
    assert np.array_equal(back, as_floats)


def test_a_store_into_integers_rounds_half_to_even():
    values, stored = np.float32([0, -2.5, -1.5, -0.6, 0.4, 0.5, 1.5, 2.5, 254.6]), np.zeros(11, np.int16)
    copy(values, stored)
    assert np.array_equal(stored[3:], np.rint(values[1:]))


def test_a_strided_array_is_refused():
    with pytest.raises(numba.TypingError):
        copy(np.zeros(40, np.float32)[::2], np.zeros(12, np.float32))


@pytest.mark.parametrize("width", [4, 16])
def test_arithmetic(width):
    @numba.njit
    def compute(rows, out):
        a, b, c = simd.load(rows, 0, width), simd.load(rows, width, width), simd.load(rows, 2 * width, width)
        simd.store(out, 0, simd.fma(a, b, c))
        simd.store(out, width, simd.fma(a, 3, -0.5))
        simd.store(out, 2 * width, simd.clip(c, -1, 0.5))
        simd.store(out, 3 * width, simd.zeros(width))
        return simd.reduce_add(a)

    a, b, c = rows = rng.standard_normal((3, width), np.float32)
    c[:3] = np.nan, np.inf, -np.inf
    out = np.ones((4, width), np.float32)
    assert compute(rows, out) == pytest.approx(a.sum(), abs=1e-5)
    expected = [a * b + c, 3 * a - 0.5, np.nan_to_num(c.clip(-1, 0.5), nan=-1), 0 * a]
    np.testing.assert_allclose(out, expected, atol=1e-6)


def test_pairs_of_int16_are_multiplied_and_summed_in_32_bits():
    @numba.njit
    def compute(weights, source, out):
        sums = simd.madd_pairs(simd.int_zeros(16), weights, 1, source, 3)
        simd.store(out, 0, simd.to_float(simd.madd_pairs(sums, weights, 33, source, 0)))

    weights, source = rng.integers(-16_000, 16_000, 65), np.array([32_767, -32_768, 9, -5, 1234])
    out = np.empty(16, np.float32)
    compute(weights.astype(np.int16), source.astype(np.int16), out)
    first, second = weights[1:].reshape(2, 16, 2)
    assert np.array_equal(out, (first @ source[3:] + second @ source[:2]).astype(np.float32))


@pytest.mark.parametrize("kind", [np.int16, np.int32])
def test_integers_keep_their_type_and_wrap_around(kind):
    @numba.njit
    def compute(rows, out):
        simd.prefetch(rows, 10**12)
        first, second = simd.load_ints(rows, 0, 16), simd.load_ints(rows, 16, 16)
        simd.store_ints(out, 0, simd.add_ints(first, second))
        simd.store_ints(out, 16, simd.subtract_ints(first, second))

    first, second = rows = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, (2, 16), kind)
    out = np.empty_like(rows)
    compute(rows, out)
    assert np.array_equal(out, [first + second, first - second])
