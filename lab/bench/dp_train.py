"""Clipping each host-day's gradient of the paper's model, beside Opacus on the same examples."""

from functools import partial
from importlib.util import find_spec

import numpy as np

from forewarn.core.devices import Device, best_device
from forewarn.core.examples import Examples, examples_of
from forewarn.core.gradients import clipped_sum
from forewarn.core.model import MODELS
from forewarn.core.shared_model import SharedModel
from forewarn.lab.bench.row import Row
from forewarn.lab.bench.timing import best_seconds
from forewarn.lab.days import host_days_by_day
from forewarn.lab.synthetic import synthetic_alerts

_CLIP = 0.5
_PEERS_BATCHES = {"cpu": (8, 16, 32, 64), "cuda": (256, 1024)}


def run() -> list[Row]:
    device = best_device()
    rows = []
    for name, hosts in [
        ("dp_train_small", 50),
        ("dp_train", 4000 if device.name == "cuda" else 500),
    ]:
        rows += _rows(name, hosts, device)
    return rows


def _rows(name: str, hosts: int, device: Device) -> list[Row]:
    model, random = SharedModel.random(MODELS["paper"]), np.random.default_rng(0)
    (days,) = host_days_by_day(synthetic_alerts(1, 0, hosts, 2 * hosts)).values()
    examples = [examples_of(day, model, random) for day in days if len(day.times) > 1]
    alerts = sum(int(np.count_nonzero(one.weight)) for one in examples)
    unit = f"alerts/s on {device.name}, {len(examples)} host-days"
    work = partial(clipped_sum, model.spec, model.weights, examples, _CLIP, None, device)
    ours = alerts / best_seconds(work)
    if not find_spec("opacus"):
        return [Row(name, ours, unit, peer_name="Opacus: missing")]
    linear, dplstm = (
        alerts / _peers_seconds(model, examples, device, one) for one in (False, True)
    )
    return [
        Row(name, ours, unit, linear, "Opacus, cell on linear layers", ours / linear),
        Row(f"{name}_dplstm", ours, unit, dplstm, "Opacus, DPLSTM", ours / dplstm),
    ]


def _peers_seconds(
    model: SharedModel, examples: list[Examples], device: Device, dplstm: bool
) -> float:
    from forewarn.lab.bench.opacus_peer import OpacusModel, OpacusTrainer

    trainer = OpacusTrainer(OpacusModel(model.spec, model.weights, dplstm), _CLIP, device.name)
    # It gets the batch size that suits it best, and is spared making its batches.
    ready = (trainer.batches(examples, size) for size in _PEERS_BATCHES[device.name])
    return min(best_seconds(partial(trainer.clipped_sum, one), 1 if dplstm else 3) for one in ready)
