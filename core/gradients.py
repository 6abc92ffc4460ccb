"""Per-host-day gradients, clipped and summed. The only part of a gateway that imports torch."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import array_api_compat.torch as xp
import numpy as np
import torch
from numpy.typing import NDArray

from forewarn.core.examples import Examples
from forewarn.core.model import BUCKETS, HASHES, ModelSpec, Scores, forward, split_layers

_BATCH = {"cpu": 16, "cuda": 256}


class ClippedSum(NamedTuple):
    total: NDArray[np.float64]
    """In units of the clip norm, so that one host-day moves it by at most 1."""
    unclipped: int
    clipped: int


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def clipped_sum(
    spec: ModelSpec,
    weights: NDArray[np.float32],
    host_days: Iterable[Examples],
    clip: float,
    passed: NDArray[np.intp] | None,
    device: torch.device,
) -> ClippedSum:
    """Clips each host-day's whole gradient, over the `passed` weights or else all of them.

    A host-day whose gradient is not finite adds nothing, silently: an error would tell a hostile
    model's author that the host-day exists.
    """
    layers = split_layers(spec, torch.tensor(weights, device=device))
    columns = None if passed is None else torch.tensor(passed, device=device)
    size = len(weights if passed is None else passed)
    total = torch.zeros(size, dtype=torch.float64, device=device)
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in _batches(host_days, device):
        gradients = host_day_gradients(spec, layers, batch)
        gradients = (gradients if columns is None else gradients[:, columns]).double()
        norms = torch.linalg.vector_norm(gradients, dim=1)
        counted = norms.isfinite() & (batch.weight[:, 0] > 0)
        scale = torch.where(counted, 1 / norms.clamp(min=clip), 0)
        total += scale @ gradients.nan_to_num_(0, 0, 0)
        counts += torch.stack([counted & (norms <= clip), counted & (norms > clip)]).sum(dim=1)
    return ClippedSum(total.cpu().numpy(), *counts.tolist())


def host_day_gradients(
    spec: ModelSpec, layers: dict[str, torch.Tensor], batch: Examples
) -> torch.Tensor:
    """One row per host-day, in the order of the flat weights."""
    copies = {
        name: layer.expand(len(batch.weight), -1, -1).requires_grad_()
        for name, layer in layers.items()
    }
    total = loss(forward(xp, spec, copies, batch.inputs), batch)
    gradients = torch.autograd.grad(total, list(copies.values()), materialize_grads=True)
    return torch.cat([gradient.flatten(1) for gradient in gradients], dim=1)


def loss(scores: Scores, batch: Examples) -> torch.Tensor:
    """Cross-entropy over the candidates, plus its mean over the embedding's hash tables."""
    surprise = torch.zeros_like(batch.weight)
    if scores.candidates is not None:
        chances = scores.candidates.masked_fill(batch.absent, -1e30).log_softmax(dim=-1)
        surprise = surprise - chances.gather(-1, batch.target[..., None])[..., 0]
    if scores.buckets is not None:
        chances = scores.buckets.unflatten(-1, (HASHES, BUCKETS)).log_softmax(dim=-1).flatten(-2)
        hit = chances.gather(-1, batch.target_buckets.clamp(min=0)) * (batch.target_buckets >= 0)
        surprise = surprise - hit.mean(dim=-1)
    total: torch.Tensor = (surprise * batch.weight).sum()
    return total


def _batches(host_days: Iterable[Examples], device: torch.device) -> Iterator[Examples]:
    """Batches of one fixed size per shape.

    Kernels round differently for different shapes, and hostile weights can amplify that. With fixed
    shapes, a host-day's gradient does not depend on which others are present.
    """
    size = _BATCH[device.type]

    def stacked(members: list[Examples]) -> Examples:
        filler = members[0]._replace(weight=np.zeros_like(members[0].weight))
        fields = zip(*members, *[filler] * (size - len(members)), strict=True)
        return Examples(*(torch.from_numpy(np.stack(field)).to(device) for field in fields))

    waiting: dict[int, list[Examples]] = {}
    for examples in host_days:
        members = waiting.setdefault(len(examples.weight), [])
        members.append(examples)
        if len(members) == size:
            yield stacked(waiting.pop(len(examples.weight)))
    yield from map(stacked, waiting.values())
