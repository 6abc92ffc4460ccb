"""Cerberus's recurrent memory array, written once against the array API.

numpy serves it and torch trains it. In training every weight has a leading axis with one copy per
host-day, so that a single backward pass gives each host-day's own gradient.
"""

import math
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from forewarn.core.features import CANDIDATE_FEATURES, MAX_WINDOW, STEP_FEATURES
from forewarn.core.hashing import is_site_local, signature_hashes

HASHES = 3
BUCKETS = 256
MAX_WEIGHT = 64.0

Array = Any  # of numpy or of torch


class ModelSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    units: Annotated[int, Meta(ge=1, le=128)] = 4
    cells: Annotated[int, Meta(ge=1, le=4)] = 1
    """Memory cells per unit. With one, the array is an LSTM."""
    window: Annotated[int, Meta(ge=1, le=MAX_WINDOW)] = 4
    pattern: bool = True
    embedding: Annotated[int, Meta(ge=0, le=64)] = 0
    """Width of the hashed signature embedding; 0 leaves that source out."""

    def __post_init__(self) -> None:
        if not (self.pattern or self.embedding):
            raise ValueError("a model needs the pattern source, an embedding or both")

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """Biases are rows: the first of `input`, and the last of `readout` and `unembed`."""
        gates = 4 * self.cells * self.units
        inputs = (STEP_FEATURES if self.pattern else 1) + self.embedding
        shapes = {"input": (inputs, gates), "recurrent": (self.units, gates)}
        if self.pattern:
            shapes["readout"] = (self.units + 1, CANDIDATE_FEATURES)
        if self.embedding:
            shapes["embed"] = (HASHES * BUCKETS, self.embedding)
            shapes["unembed"] = (self.units + 1, HASHES * BUCKETS)
        return shapes

    @property
    def parameters(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes.values())


MODELS = {
    "default": ModelSpec(),
    "paper": ModelSpec(units=48, window=10, pattern=False, embedding=16),
    "large": ModelSpec(units=32, cells=2, window=10, embedding=16),
}


class Inputs(NamedTuple):
    """Each begins with the same axes: (positions) to serve, (host-days, positions) to train."""

    steps: Array
    step_buckets: Array  # window, HASHES; -1 for no signature, or one that is not shared
    candidates: Array
    candidate_buckets: Array  # candidates, HASHES


class Scores(NamedTuple):
    """Logits, or None where the model lacks that source."""

    candidates: Array
    buckets: Array


def initial_weights(spec: ModelSpec, random: np.random.Generator) -> NDArray[np.float32]:
    # The outputs start small, so that the first noised steps are not spent undoing them.
    scales = {"embed": 1.0, "readout": 0.05, "unembed": 0.05}
    layers = [
        random.normal(0, scales.get(name, 1 / math.sqrt(shape[0])), shape).ravel()
        for name, shape in spec.shapes.items()
    ]
    return np.concatenate(layers).astype(np.float32)


def split_layers(spec: ModelSpec, weights: Array) -> dict[str, Array]:
    layers, start = {}, 0
    for name, (rows, columns) in spec.shapes.items():
        layers[name] = weights[start : start + rows * columns].reshape(rows, columns)
        start += rows * columns
    return layers


def signature_buckets(salt: bytes, signature: str) -> tuple[int, ...]:
    if is_site_local(signature):
        return (-1,) * HASHES
    words = signature_hashes(salt + b"embedding", signature)
    return tuple(table * BUCKETS + words[table] % BUCKETS for table in range(HASHES))


def remember(xp: Any, gate_inputs: Array, recurrent: Array, cells: int) -> Array:
    """Runs the array over (..., window, gates) from an empty state, and returns the last output.

    Gates are in the order forget, input, output, candidate. A step of zeros leaves an empty state
    empty, which is how sequences shorter than the window are padded.
    """
    width = gate_inputs.shape[-1] // 4
    hidden = cell = None
    for gates in xp.unstack(gate_inputs, axis=-2):
        if hidden is not None:
            gates = gates + hidden @ recurrent
        opened = 0.5 * xp.tanh(0.5 * gates[..., : 3 * width]) + 0.5
        written = opened[..., width : 2 * width] * xp.tanh(gates[..., 3 * width :])
        cell = written if cell is None else opened[..., :width] * cell + written
        hidden = opened[..., 2 * width :] * xp.tanh(cell)
        if cells > 1:
            hidden = xp.sum(xp.reshape(hidden, (*hidden.shape[:-1], cells, -1)), axis=-2)
    return hidden


def hidden_state(xp: Any, spec: ModelSpec, layers: dict[str, Array], inputs: Inputs) -> Array:
    """The array's output after each position's window, with a 1 appended for the biases."""
    *batch, positions, window, _ = inputs.steps.shape
    flat = (*batch, positions * window, -1)
    steps = xp.reshape(inputs.steps if spec.pattern else inputs.steps[..., :1], flat)
    if spec.embedding:
        buckets = xp.reshape(inputs.step_buckets, (*batch, -1, 1))
        rows = _look_up(xp, layers["embed"], buckets, axis=-2)
        embedded = xp.sum(xp.reshape(rows, (*flat[:-1], HASHES, -1)), axis=-2)
        steps = xp.concat([steps, embedded / math.sqrt(HASHES)], axis=-1)
    gate_inputs = xp.reshape(steps @ layers["input"], (*batch, positions, window, -1))
    hidden = remember(xp, gate_inputs, layers["recurrent"], spec.cells)
    return xp.concat([hidden, xp.ones_like(hidden[..., :1])], axis=-1)


def forward(xp: Any, spec: ModelSpec, layers: dict[str, Array], inputs: Inputs) -> Scores:
    hidden = hidden_state(xp, spec, layers, inputs)
    buckets = hidden @ layers["unembed"] if spec.embedding else None
    if not spec.pattern:
        return Scores(None, buckets)
    candidates = (inputs.candidates @ (hidden @ layers["readout"])[..., None])[..., 0]
    if spec.embedding:
        wanted = xp.reshape(inputs.candidate_buckets, (*candidates.shape[:-1], -1))
        found = xp.reshape(_look_up(xp, buckets, wanted, axis=-1), (*candidates.shape, HASHES))
        candidates = candidates + xp.mean(found, axis=-1)
    return Scores(candidates, buckets)


def _look_up(xp: Any, table: Array, buckets: Array, axis: int) -> Array:
    named = buckets >= 0
    return xp.take_along_axis(table, buckets * named, axis=axis) * named
