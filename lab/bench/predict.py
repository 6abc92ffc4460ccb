"""One forecast after one new alert, beside DeepLog and DeepCASE on a batch of one.

Forewarn learns from the alert and makes its three lists. The peers are trained on the history, and
are then spared their own wrappers: they get one bare forward pass, without gradients.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from statistics import fmean

import torch

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.lab.bench.row import Row, timed
from forewarn.lab.scoring import split_history
from forewarn.lab.synthetic import synthetic_alerts

_CONTEXT = 10
_EPOCHS = 30
_BATCH = 128

Logits = Callable[[torch.Tensor], torch.Tensor]


def run(logs: Sequence[Sequence[Alert]] | None = None) -> list[Row]:
    torch.set_num_threads(1)
    label = "" if logs else ", synthetic"
    parts = [split_history(log) for log in logs or [synthetic_alerts(1, 0)]]
    seconds, top1 = _means([_ours(*part) for part in parts])
    peers = {
        name: _means([_peer(name, *part) for part in parts])
        for name in ("DeepLog", "DeepCASE")
        if find_spec(name.lower())
    }
    if not peers:
        return [timed("predict", 1e6 * seconds, f"µs{label}", None, "DeepLog and DeepCASE")]
    fastest, *others = sorted(peers, key=lambda name: peers[name][0])
    best = max(peers, key=lambda name: peers[name][1])
    names = {fastest: "predict"} | {name: f"predict_{name.lower()}" for name in others}
    return [
        *(
            timed(row, 1e6 * seconds, f"µs{label}", 1e6 * peers[name][0], name)
            for name, row in names.items()
        ),
        timed(
            "predict_errors", 1 - top1, f"share of top-1 missed{label}", 1 - peers[best][1], best
        ),
    ]


def _means(results: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return fmean(seconds for seconds, _ in results), fmean(top1 for _, top1 in results)


def _ours(history: Sequence[Alert], scored: Sequence[Alert]) -> tuple[float, float]:
    forecaster = Forecaster()
    for alert in history:
        forecaster.observe(alert)

    def step(alert: Alert) -> bool:
        forecast = forecaster.predict(alert.host or "")
        forecaster.observe(alert)
        return [one.signature for one in forecast.next[:1]] == [alert.signature]

    return _timed_top1(history, scored, step)


def _peer(name: str, history: Sequence[Alert], scored: Sequence[Alert]) -> tuple[float, float]:
    signatures = dict.fromkeys(alert.signature for alert in [*history, *scored])
    ids = {signature: number for number, signature in enumerate(signatures, 1)}
    recent: dict[str | None, deque[int]] = defaultdict(lambda: deque([0] * _CONTEXT, _CONTEXT))

    def context_before(alert: Alert) -> list[int]:
        context = list(recent[alert.host])
        recent[alert.host].append(ids[alert.signature])
        return context

    contexts = torch.tensor(list(map(context_before, history)))
    targets = torch.tensor([ids[alert.signature] for alert in history])
    logits = _trained(name, len(ids) + 1, contexts, targets)

    def step(alert: Alert) -> bool:
        first, *_ = logits(torch.tensor([context_before(alert)]))[0].topk(3).indices.tolist()
        return bool(first == ids[alert.signature])

    with torch.inference_mode():
        return _timed_top1(history, scored, step)


def _trained(name: str, size: int, contexts: torch.Tensor, targets: torch.Tensor) -> Logits:
    """At their own default sizes, with Adam, which suits them better than their default SGD."""
    torch.manual_seed(0)
    if name == "DeepCASE":
        from deepcase.context_builder import ContextBuilder

        builder = ContextBuilder(size, size, max_length=_CONTEXT)
        builder.fit(
            contexts, targets[:, None], _EPOCHS, _BATCH, 0.01, torch.optim.Adam, verbose=False
        )
        builder.eval()
        return lambda context: builder(context)[0][:, 0]
    from deeplog import DeepLog

    model = DeepLog(size, 64, size)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(_EPOCHS):
        for batch in torch.split(torch.randperm(len(targets)), _BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(
                torch.nn.functional.nll_loss(model(contexts[batch]), targets[batch])
            )
            optimiser.step()
    frozen: Logits = model.eval()
    return frozen


def _timed_top1(
    history: Sequence[Alert], scored: Sequence[Alert], step: Callable[[Alert], bool]
) -> tuple[float, float]:
    seen, hits = {alert.host for alert in history}, []
    start = time.perf_counter()
    for alert in scored:
        hit = step(alert)
        if alert.host in seen:
            hits.append(hit)
        seen.add(alert.host)
    return (time.perf_counter() - start) / len(scored), fmean(hits or [False])
