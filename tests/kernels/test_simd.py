"""Vectors against NumPy. They rest on Numba's internals, so a new release of Numba would break them here first."""

import numba
import numpy as np
import pytest

from tasep_torch.kernels.cpu import simd

WIDTH = 8
FLOATS = np.array([[-3.5, -0.25, 0, 0.1, 1, 2.5, 7, 1e9], [2, -0.25, 3, -0.7, 1, 9.5, -7, 1e-3]], np.float32)
INTEGERS = np.array([[-(2**31), -7, -1, 0, 1, 5, 77, 2**31 - 1], [3, 2, 31, 1, 1, 7, 5, 9]], np.int32)


@numba.njit
def load(array):
    return simd.gather(array, simd.arange(WIDTH, np.int64))


@numba.njit
def as_array(vector):
    return simd.scalars(simd.repeat(vector, 1))[0]


@numba.njit
def as_rows(vectors):
    rows = simd.repeat(vectors[0], len(vectors))
    for index, vector in enumerate(vectors):
        rows[index] = vector
    return simd.scalars(rows)


def arithmetic(x, y):
    return x + y, x - y, x * y, x * 3, 5 - x


def comparisons(x, y):
    return x < y, x <= y, x == y, x != y, x >= y, x > y, (x > 0) & (y > 2), (x > 0) | (y > 2)


def bit_operations(x, y):
    return x & y, x | y, x ^ y, x << y, x >> y


@pytest.mark.parametrize("values", [FLOATS, INTEGERS, INTEGERS.view(np.uint32)], ids=lambda values: values.dtype.name)
def test_operators_keep_the_dtype_and_its_sign(values):
    calculate = numba.njit(arithmetic)
    compare = numba.njit(comparisons)

    @numba.njit
    def results(values):
        x = load(values[0])
        y = load(values[1])
        chosen = simd.repeat(x, 8)
        for index, mask in enumerate(compare(x, y)):
            chosen[index] = simd.where(mask, x * 0 + 1, 0)
        return as_rows((*calculate(x, y), max(x, y), min(x, y))), simd.scalars(chosen)

    numbers, masks = results(values)
    np.testing.assert_array_equal(numbers, np.array([*arithmetic(*values), values.max(0), values.min(0)]), strict=True)
    np.testing.assert_array_equal(masks, comparisons(*values))


@pytest.mark.parametrize("values", [INTEGERS, INTEGERS.view(np.uint32)], ids=lambda values: values.dtype.name)
def test_integer_operators_and_conversions(values):
    calculate = numba.njit(bit_operations)

    @numba.njit
    def results(values):
        x = load(values[0])
        y = load(values[1])
        converted = (
            as_array(simd.cast(x, np.int64)),
            as_array(simd.cast(x, np.int8)),
            as_array(simd.cast(x, np.float64)),
        )
        return as_rows((*calculate(x, y), x % y)), converted

    numbers, converted = results(values)
    np.testing.assert_array_equal(numbers, [*bit_operations(*values), np.fmod(*values)])
    for found, dtype in zip(converted, [np.int64, np.int8, np.float64], strict=True):
        np.testing.assert_array_equal(found, values[0].astype(dtype), strict=True)


def test_functions_of_floats():
    @numba.njit
    def results(values):
        x = load(values[0])
        y = load(values[1])
        floats = x / y, simd.sqrt(max(x, 0)), simd.fma(x, y, 0 - x * y), simd.cast(simd.cast(x, np.float64), np.float32)
        return as_rows(floats), as_rows((simd.cast(x, np.int32), simd.bitcast(x, np.int32)))

    x, y = FLOATS
    rounding_error = x.astype(np.float64) * y - x * y  # only a fused product keeps it
    assert rounding_error.any()
    floats, integers = results(FLOATS)
    np.testing.assert_array_equal(floats, [x / y, np.sqrt(x.clip(0)), rounding_error, x])
    np.testing.assert_array_equal(integers, [x.astype(np.int32), x.view(np.int32)])


def test_values_move_between_lanes_and_arrays():
    @numba.njit
    def results(table, places, scattered):
        index = load(places)
        gathered = simd.gather(table, index)
        simd.scatter(scattered, index, gathered)
        backwards = simd.shuffle(gathered, WIDTH - 1 - simd.arange(WIDTH, np.int32))
        found = simd.any_lane(index == 15), simd.any_lane(index == 14)
        return as_rows((gathered, backwards, simd.full(WIDTH, simd.first_lane(gathered), np.float32))), found

    places = np.array([9, 0, 3, 3, 12, 7, 1, 15])
    scattered = np.zeros_like(FLOATS)
    rows, found = results(FLOATS, places, scattered)
    expected = FLOATS.flat[places]
    np.testing.assert_array_equal(rows, [expected, expected[::-1], np.full(WIDTH, expected[0])])
    np.testing.assert_array_equal(scattered.ravel(), np.where(np.isin(np.arange(16), places), FLOATS.ravel(), 0))
    assert found == (True, False)


def test_neighbouring_elements_are_read_at_any_start():
    @numba.njit
    def results(cells, start):
        return simd.first_true(simd.load(cells, start, WIDTH) != 0), simd.as_number(simd.load(cells, start, 2))

    cells = np.array([-1, 2] + [0] * 9 + [3, 0, 0], np.int8)
    assert [results(cells, start) for start in (0, 1, 3, 5)] == [(0, 0x02FF), (0, 2), (WIDTH, 0), (6, 0)]
