"""Per-host-day gradients, clipped and summed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.core.backward import host_day_gradients
from forewarn.core.devices import CPU, Device
from forewarn.core.examples import Examples
from forewarn.core.model import ModelSpec, split_layers

_CPU_POSITIONS = 240
_MOST_CPU_HOST_DAYS = 16
_GPU_HOST_DAYS = 256


class ClippedSum(NamedTuple):
    total: NDArray[np.float64]
    """In units of the clip norm, so that one host-day moves it by at most 1."""
    unclipped: int
    clipped: int


@np.errstate(all="ignore")
def clipped_sum(
    spec: ModelSpec,
    weights: NDArray[np.float32],
    host_days: Iterable[Examples],
    clip: float,
    passed: NDArray[np.intp] | None,
    device: Device,
) -> ClippedSum:
    """Clips each host-day's whole gradient, over the `passed` weights or else all of them.

    A host-day whose gradient is not finite adds nothing, silently: an error would tell a hostile
    model's author that the host-day exists.
    """
    xp = device.xp
    # Once glibc has freed a block this large, it keeps a batch's memory for the next one.
    np.empty(30 << 20, np.uint8)
    layers = split_layers(spec, xp.asarray(weights.copy(), device=device.name))
    columns = None if passed is None else xp.asarray(passed, device=device.name)
    total = np.zeros(len(weights if passed is None else passed))
    unclipped = clipped = 0
    for batch in _batches(host_days, device):
        gradients = host_day_gradients(xp, spec, layers, batch)
        gradients = gradients if columns is None else xp.take(gradients, columns, axis=1)
        gradients = xp.astype(gradients, xp.float64, copy=False)
        norms = xp.sqrt(xp.vecdot(gradients, gradients))
        counted = xp.isfinite(norms) & (batch.weight[:, 0] > 0)
        gradients[~counted] = 0
        scale = xp.where(counted, 1 / xp.clip(norms, min=clip), 0)
        total += np.asarray(xp.asarray(scale @ gradients, device="cpu"))
        unclipped += int(xp.count_nonzero(counted & (norms <= clip)))
        clipped += int(xp.count_nonzero(counted & (norms > clip)))
    return ClippedSum(total, unclipped, clipped)


def batch_of(host_days: Sequence[Examples], device: Device) -> Examples:
    fields = map(np.array, zip(*host_days, strict=True))
    return Examples(*(device.xp.asarray(field, device=device.name) for field in fields))


def _batches(host_days: Iterable[Examples], device: Device) -> Iterator[Examples]:
    """Host-days of one shape.

    Hostile weights can amplify a difference in rounding, so a host-day's must not depend on which
    others are present. numpy multiplies each host-day's matrices by themselves. torch chooses its
    kernels by the whole batch's shape, so there all batches are filled up to one size.
    """
    waiting: dict[int, list[Examples]] = {}

    def size(positions: int) -> int:
        if device is CPU:
            return min(_CPU_POSITIONS // positions, _MOST_CPU_HOST_DAYS)
        return _GPU_HOST_DAYS

    def stacked(positions: int) -> Examples:
        members = waiting.pop(positions)
        if device is not CPU:
            filler = members[0]._replace(weight=np.zeros_like(members[0].weight))
            members += [filler] * (size(positions) - len(members))
        return batch_of(members, device)

    for examples in host_days:
        positions = len(examples.weight)
        waiting.setdefault(positions, []).append(examples)
        if len(waiting[positions]) == size(positions):
            yield stacked(positions)
    yield from map(stacked, list(waiting))
