"""Each host-day's own gradient of its loss, by one pass back through `Network.forward`.

The loss is a position's cross-entropy over the candidates, plus its mean over the embedding's hash
tables, times the position's weight. Written out, this pass is several times quicker than torch's
autograd on a CPU, and spares a gateway loading torch. The tests hold it to autograd and to Opacus.
"""

import math
from collections.abc import Sequence
from typing import Any

from forewarn.core.model.examples import Examples
from forewarn.core.model.fused import Array, Parts, elementwise, sums_by_index, weighted_softmax
from forewarn.core.model.network import Network, Scores, Step
from forewarn.core.model.spec import BUCKETS, HASHES


def host_day_gradients(network: Network, batch: Examples) -> Array:
    """One row per host-day, in the order of the flat weights."""
    xp, spec, layers = network.xp, network.spec, network.layers
    scores = network.forward(batch.inputs)
    slopes = _output_slopes(xp, batch, scores)
    gradients = {name: scores.hidden.mT @ slope for name, slope in slopes.items()}
    by_hidden = sum(slope @ _transposed(xp, layers[name][:-1]) for name, slope in slopes.items())

    by_gates = _through_time(xp, scores.steps, by_hidden, layers["recurrent"], spec.cells)
    seen = xp.concat([step.seen for step in scores.steps], axis=1)
    both, inputs = seen.mT @ by_gates, len(layers["input"])
    gradients |= {"input": both[:, :inputs], "recurrent": both[:, inputs:]}
    if spec.embedding:
        by_embedded = by_gates @ (
            _transposed(xp, layers["input"][-spec.embedding :]) / math.sqrt(HASHES)
        )
        buckets = xp.permute_dims(batch.step_buckets, (0, 2, 1, 3))
        gradients["embed"] = _by_bucket(xp, buckets, by_embedded)
    return xp.concat([xp.reshape(gradients[name], (len(seen), -1)) for name in layers], axis=1)


def _output_slopes(xp: Any, batch: Examples, scores: Scores) -> dict[str, Array]:
    """Of the loss, by the output of each layer that reads the array."""
    slopes = {}
    if scores.buckets is not None:
        logits = xp.reshape(scores.buckets, (*batch.target_buckets.shape, BUCKETS))
        weights = batch.weight[..., None] / HASHES * (batch.target_buckets >= 0)
        errors = _errors(xp, logits, batch.target_buckets % BUCKETS, weights)
        slopes["unembed"] = xp.reshape(errors, scores.buckets.shape)
    if scores.candidates is not None:
        logits = xp.where(batch.absent, -1e30, scores.candidates)
        errors = _errors(xp, logits, batch.target, batch.weight) * ~batch.absent
        slopes["readout"] = (errors[..., None, :] @ batch.candidates)[..., 0, :]
        if scores.buckets is not None:
            _add_to_buckets(xp, slopes["unembed"], batch.candidate_buckets, errors / HASHES)
    return slopes


def _errors(xp: Any, logits: Array, targets: Array, weights: Array) -> Array:
    """The softmax less the truth, times the weight."""
    errors = weighted_softmax(xp, logits, weights)
    rows = xp.reshape(errors, (-1, errors.shape[-1]))
    rows[_numbers(xp, rows), xp.reshape(targets, (-1,))] -= xp.reshape(weights, (-1,))
    return xp.reshape(rows, errors.shape)


def _add_to_buckets(xp: Any, slopes: Array, buckets: Array, errors: Array) -> None:
    days, positions = _numbers(xp, slopes)[:, None, None], _numbers(xp, slopes[0])[:, None]
    # One candidate at a time, since two may share a bucket.
    for at in range(errors.shape[-1]):
        own = buckets[:, :, at]
        slopes[days, positions, own] += errors[:, :, at, None] * (own >= 0)


def _through_time(
    xp: Any, steps: Sequence[Step], by_hidden: Array, recurrent: Array, cells: int
) -> Array:
    """Slopes by the gates before they are squashed: (host-days, window · positions, gates)."""
    width, backwards = steps[0].old_cell.shape[-1], _transposed(xp, recurrent)
    by_gates, by_cell = [], xp.zeros_like(steps[0].old_cell)
    earlier = by_hidden.shape[1] - by_cell.shape[1]
    by_earlier, by_hidden = list(xp.unstack(by_hidden[:, :earlier], axis=1)), by_hidden[:, earlier:]
    for step in reversed(steps):
        by_output = xp.concat([by_hidden] * cells, axis=-1) if cells > 1 else by_hidden
        gates, by_cell = elementwise(
            xp, _cell_slopes, width, step.squashed, step.old_cell, by_output, by_cell
        )
        by_gates.append(gates)
        if len(by_gates) < len(steps):
            by_hidden = gates @ backwards
        if by_earlier:
            by_hidden[:, 0] += by_earlier.pop()
    return xp.concat(by_gates[::-1], axis=1)


def _cell_slopes(_: Any, squashed: Parts, *others: Parts) -> list[Parts]:
    """By the gates, and by the old cell."""
    forget, write, output, candidate, squashed_cell = squashed
    (old_cell,), (by_output,), (by_cell,) = others
    by_cell = by_cell + by_output * output * (1 - squashed_cell * squashed_cell)
    by_gates = [
        by_cell * old_cell * (forget * (1 - forget)),
        by_cell * candidate * (write * (1 - write)),
        by_output * squashed_cell * (output * (1 - output)),
        by_cell * write * (1 - candidate * candidate),
    ]
    return [by_gates, [by_cell * forget]]


def _by_bucket(xp: Any, buckets: Array, slopes: Array) -> Array:
    """Adds the slopes of each alert's embedding to the rows that it was summed from."""
    days, _, width = slopes.shape
    rows = HASHES * BUCKETS + 1  # The first is for bucket -1.
    places = xp.reshape(buckets, (days, -1)) + (_numbers(xp, slopes) * rows + 1)[:, None]
    sums = sums_by_index(
        xp, xp.reshape(slopes, (-1, width)), xp.reshape(places, (-1, HASHES)), days * rows
    )
    return xp.reshape(sums, (days, rows, width))[:, 1:]


def _transposed(xp: Any, layer: Array) -> Array:
    """Flattening copies it into the order in which it multiplies fastest."""
    return xp.reshape(xp.reshape(layer.mT, (-1,)), layer.mT.shape)


def _numbers(xp: Any, rows: Array) -> Array:
    return xp.arange(len(rows), device=rows.device)
