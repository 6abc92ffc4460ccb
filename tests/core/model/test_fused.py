import array_api_compat.torch as xp
import numpy as np
import pytest
import torch

from forewarn.core.model.fused import (
    elementwise,
    row_norms,
    sums_by_index,
    weighted_rows,
    weighted_softmax,
)

WIDTHS = [1, 6, 16, 48]


def random(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def functions(f, x):
    return [[f.exp(x[0])], [f.sigmoid(x[0])], [f.tanh(x[0])]]


def test_the_compiled_functions_are_as_close_as_they_say():
    x = np.linspace(-80, 80, 400_000, dtype=np.float32).reshape(-1, 16)
    exp, sigmoid, tanh = elementwise(np, functions, 16, x)
    x = x.astype(np.float64)
    np.testing.assert_allclose(exp, np.exp(x), rtol=5e-6)
    np.testing.assert_allclose(sigmoid, 1 / (1 + np.exp(-x)), atol=3e-7, rtol=0)
    np.testing.assert_allclose(tanh, np.tanh(x), atol=3e-7, rtol=0)


def test_zero_is_exact_extremes_saturate_and_a_nan_stays_one():
    x = np.array([[0, 1e30, np.inf, -1e30, -np.inf, np.nan]], np.float32)
    (exp,), (sigmoid,), (tanh,) = elementwise(np, functions, 6, x)
    np.testing.assert_array_equal(tanh, [0, 1, 1, -1, -1, np.nan])
    np.testing.assert_allclose(sigmoid, [0.5, 1, 1, 0, 0, np.nan], atol=1e-30)
    assert exp[0] == 1 and exp[4] < 1e-30 and np.isnan(exp[5])


def mixed(f, pair, column):
    return [[1 - pair[1], pair[0] / 4], [f.tanh(pair[0] * column[0])]]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("days", [0, 3])
def test_a_formula_gives_the_same_compiled_as_through_torch(width, days):
    arrays = random(days, 10, 2 * width)[:, ::2], random(days, 5, 1)
    expected = elementwise(xp, mixed, width, *map(torch.tensor, arrays))
    for ours, torchs in zip(elementwise(np, mixed, width, *arrays), expected, strict=True):
        np.testing.assert_allclose(ours, torchs, atol=1e-6)


@pytest.mark.parametrize("width", [*WIDTHS, 24, 256])
@pytest.mark.parametrize(("scale", "shift"), [(3, 0), (3, -500), (1000, 0)])
def test_the_softmax_is_torchs_and_a_nan_spoils_its_own_row_alone(width, scale, shift):
    logits, weights = random(4, 9, width) * scale + shift, random(4, 9)
    logits[1, 2, -1] = logits[2, 3, 0] = np.nan
    expected = weighted_softmax(xp, torch.tensor(logits), torch.tensor(weights))
    np.testing.assert_allclose(weighted_softmax(np, logits, weights), expected, atol=2e-6)


@pytest.mark.parametrize("width", WIDTHS)
def test_rows_are_added_wherever_they_point_and_nowhere_outside_the_table(width):
    rows, indices = random(50, width), np.random.default_rng(1).integers(0, 7, (50, 3))
    expected = np.zeros((7, width))
    np.add.at(expected, indices, rows[:, None])
    np.testing.assert_allclose(sums_by_index(np, rows, indices, 7), expected, atol=1e-5)
    for outside in (indices - 1, indices + 1, indices[1:]):
        with pytest.raises(IndexError):
            sums_by_index(np, rows, outside, 7)


@pytest.mark.parametrize("width", [*WIDTHS, 62_400])
def test_norms_and_weighted_sums_have_the_range_and_precision_of_float64(width):
    rows = random(3, width) * np.array([[1], [1e30], [1e-30]], np.float32)
    norms = np.linalg.norm(rows.astype(np.float64), axis=1)
    np.testing.assert_allclose(row_norms(np, rows), norms, rtol=1e-13)
    np.testing.assert_allclose(weighted_rows(np, 1 / norms, rows), 1 / norms @ rows, atol=1e-15)
