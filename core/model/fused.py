"""The array operations of training at which numpy is slow, compiled for it. torch needs no help.

None holds any of the model's logic, and in none does one host-day's rounding depend on another.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from forewarn.core.runtime.vector_code import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Value,
    Variable,
    Vectors,
    address,
    compiled,
    steps,
)

Array = Any  # of numpy or of torch
Parts = Sequence[Array]
Formula = Callable[..., list[Parts]]

_MAX_LANES = 16
_ROUNDING = 1.5 * 2**23 + 127


def elementwise(xp: Any, formula: Formula, width: int, *arrays: Array) -> list[Array]:
    """Applies a formula in one pass over memory, where numpy would take one for each operator.

    The arrays differ only in their last axis. The formula gets a namespace with `exp`, `sigmoid`
    and `tanh`, and each array as a list of its parts of that `width`; a single column serves all.
    It returns such lists, and each is joined into an array.
    """
    if xp is not np:
        results = formula(xp, *(array.split(width, -1) for array in arrays))
        return [xp.concat(parts, axis=-1) for parts in results]
    inputs = [np.ascontiguousarray(one, np.float32) for one in arrays]
    run, rows, size, results = _plan(formula, width, *[one.shape for one in inputs])
    memory = np.empty(size, np.float32)
    run(rows, address(memory), *map(address, inputs))
    return [np.ndarray(shape, np.float32, memory, offset) for shape, offset in results]


def weighted_softmax(xp: Any, logits: Array, weights: Array) -> Array:
    """Along the last axis, and each row times its weight."""
    if xp is not np:
        return logits.softmax(-1) * weights[..., None]
    logits = np.ascontiguousarray(logits, np.float32)
    weights = np.array(weights, np.float32, order="C").reshape(logits.shape[:-1])
    found = np.empty_like(logits)
    _softmax(logits.shape[-1])(weights.size, *map(address, (logits, weights, found)))
    return found


def sums_by_index(xp: Any, rows: Array, indices: Array, size: int) -> Array:
    """A table of `size` rows. Each of `rows` is added wherever its own row of `indices` points."""
    width, each = rows.shape[1], indices.shape[1]
    if xp is not np:
        # A GPU adds in any order, which hardly shows in float64.
        table = rows.new_zeros((size, width), dtype=xp.float64)
        return table.index_add_(
            0, indices.flatten(), rows.double().repeat_interleave(each, 0)
        ).float()
    rows, indices = np.ascontiguousarray(rows, np.float32), np.ascontiguousarray(indices, np.int64)
    if len(rows) != len(indices) or indices.min() < 0 or indices.max() >= size:
        raise IndexError("a row has no place in the table")
    table = np.zeros((size, width), np.float32)
    _adder(width, each)(len(rows), *map(address, (rows, indices, table)))
    return table


def row_norms(xp: Any, rows: Array) -> Array:
    """In float64 throughout, without a copy of float32 rows in it."""
    if xp is not np:
        return xp.linalg.vector_norm(rows.double(), axis=1)
    rows, lanes = np.ascontiguousarray(rows, np.float32), math.gcd(rows.shape[1], _MAX_LANES)
    squares = np.empty((len(rows), lanes))
    _squarer(lanes)(len(rows), rows.shape[1] // lanes, address(rows), address(squares))
    return np.sqrt(squares.sum(axis=1))


def weighted_rows(xp: Any, weights: Array, rows: Array) -> Array:
    """`weights @ rows`, in float64 likewise."""
    if xp is not np:
        return weights @ rows.double()
    rows, lanes = np.ascontiguousarray(rows, np.float32), math.gcd(rows.shape[1], _MAX_LANES)
    arrays = rows, weights.astype(np.float64).reshape(len(rows)), np.empty(rows.shape[1])
    _weigher(lanes)(len(rows), rows.shape[1] // lanes, *map(address, arrays))
    return arrays[-1]


class _Functions:
    """Each is within 3e-7 of the true value; `exp` from -80 to 80, within a share of 5e-6."""

    @staticmethod
    def exp(x: Value) -> Value:
        x = x.at_least(-80).at_most(80)  # So that no result is subnormal or infinite.
        # eˣ = 2ᵏ · 2ʳ. The addition rounds k, and leaves 2ᵏ's exponent field in the lowest bits.
        shifted = x * math.log2(math.e) + _ROUNDING
        r = x * math.log2(math.e) - (shifted - _ROUNDING)
        # Taylor's series in Estrin's order, whose terms do not wait for one another.
        c, r2 = [math.log(2) ** power / math.factorial(power) for power in range(7)], r * r
        high = c[2] + c[3] * r + r2 * (c[4] + c[5] * r + r2 * c[6])
        return (1 + c[1] * r + r2 * high) * (shifted.bits_as(INT32) << 23).bits_as(FLOAT32)

    @classmethod
    def sigmoid(cls, x: Value) -> Value:
        return 1 / (1 + cls.exp(0 - x))

    @classmethod
    def tanh(cls, x: Value) -> Value:
        return 2 / (1 + cls.exp(-2 * x)) - 1


@lru_cache(maxsize=1024)
def _plan(formula: Formula, width: int, *shapes: tuple[int, ...]) -> tuple[Any, ...]:
    """All that shapes settle, as a forecast has too few rows to pay for working it out again."""
    (leading,) = {shape[:-1] for shape in shapes}
    run, lengths = _pass(formula, width, *(shape[-1] for shape in shapes))
    rows = math.prod(leading)
    results = [((*leading, one), 4 * rows * sum(lengths[:at])) for at, one in enumerate(lengths)]
    return run, rows, rows * sum(lengths), results


@lru_cache(maxsize=32)
def _pass(formula: Formula, width: int, *given: int) -> tuple[Callable[..., None], list[int]]:
    """The compiled loop, and the lengths of the rows that it writes, one array after another."""
    lengths: list[int] = []
    lanes = math.gcd(width, _MAX_LANES)
    vectors = width // lanes

    def loop(rows: Value, memory: Value, *inputs: Value) -> None:
        for row in steps(rows.like(0), rows):
            for at in steps(rows.like(0), vectors):
                operands = []
                for place, length in zip(inputs, given, strict=True):
                    source = Vectors(place + row * (4 * length), FLOAT32, lanes)
                    loaded = [source[at + part * vectors] for part in range(length // width)]
                    operands.append(loaded or [source.spread(0)])
                for parts in formula(_Functions, *operands):
                    start = rows * sum(lengths) + row * (len(parts) * width)
                    target = Vectors(memory + 4 * start, FLOAT32, lanes)
                    for part, value in enumerate(parts):
                        target[at + part * vectors] = value
                    lengths.append(len(parts) * width)

    return compiled(loop, 2 + len(given)), lengths


@lru_cache(maxsize=32)
def _softmax(width: int) -> Callable[..., None]:
    lanes = math.gcd(width, _MAX_LANES)
    vectors = width // lanes

    def loop(count: Value, logits: Value, weights: Value, found: Value) -> None:
        source, target = Vectors(logits, FLOAT32, lanes), Vectors(found, FLOAT32, lanes)
        for row in steps(count.like(0), count):
            first, end = row * vectors, (row + 1) * vectors
            so_far, total = Variable(source[first]), Variable(source[first])
            so_far.value = source[first]
            for at in steps(first, end):
                so_far.value = so_far.value.at_least(source[at])
            highest = so_far.value.folded(Value.at_least)
            for at in steps(first, end):
                target[at] = raised = _Functions.exp(source[at] - highest)
                total.value += raised
            scale = Vectors(weights, FLOAT32, lanes).spread(row) / total.value.folded(operator.add)
            for at in steps(first, end):
                target[at] *= scale

    return compiled(loop, 4)


@lru_cache(maxsize=8)
def _adder(width: int, each: int) -> Callable[..., None]:
    def loop(count: Value, rows: Value, indices: Value, table: Value) -> None:
        source, sums = Vectors(rows, FLOAT32, width), Vectors(table, FLOAT32, width)
        for row in steps(count.like(0), count):
            for one in range(each):
                sums[Vectors(indices, INT64, 1)[row * each + one].first()] += source[row]

    return compiled(loop, 4)


@cache
def _squarer(lanes: int) -> Callable[..., None]:
    def loop(count: Value, vectors: Value, rows: Value, squares: Value) -> None:
        source, sums = Vectors(rows, FLOAT32, lanes), Vectors(squares, FLOAT64, lanes)
        for row in steps(count.like(0), count):
            total = Variable(sums[row])
            for at in steps(row * vectors, (row + 1) * vectors):
                total.value += source[at].widened() * source[at].widened()
            sums[row] = total.value

    return compiled(loop, 4)


@cache
def _weigher(lanes: int) -> Callable[..., None]:
    def loop(count: Value, vectors: Value, rows: Value, weights: Value, total: Value) -> None:
        source, sums = Vectors(rows, FLOAT32, lanes), Vectors(total, FLOAT64, lanes)
        for at in steps(count.like(0), vectors):
            column = Variable(sums[at])
            for row in steps(count.like(0), count):
                weight = Vectors(weights, FLOAT64, lanes).spread(row)
                column.value += weight * source[row * vectors + at].widened()
            sums[at] = column.value

    return compiled(loop, 5)
