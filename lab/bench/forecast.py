"""The predictor by itself, in process, with 100,000 hosts."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import TypeVar

from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.lab.bench.agent_process import attacks
from forewarn.lab.bench.row import Row

HOSTS = 100_000
THINNED = 3 * HOSTS
LEARNED = 5000

Item = TypeVar("Item")


def run() -> list[Row]:
    forecaster, alerts = Forecaster(), list(attacks(THINNED + LEARNED, HOSTS))
    thinned = _microseconds(partial(forecaster.observe, learn=False), alerts[:THINNED])
    learned = _microseconds(forecaster.observe, alerts[THINNED:])
    asked = _microseconds(forecaster.predict, [alert.host or "" for alert in alerts[THINNED:]])
    listed = _microseconds(forecaster.watchlist, [10] * 50)
    return [
        Row("predictor_thinned_alert", sum(thinned) / THINNED, "CPU us, mean"),
        Row("predictor_learned_alert", sum(learned) / LEARNED, "CPU us, mean"),
        Row("predictor_longest_alert", max(thinned + learned) / 1000, "CPU ms"),
        Row("predictor_forecast", median(asked), "CPU us, median"),
        Row("predictor_watchlist", median(listed) / 1000, "CPU ms, median"),
    ]


def _microseconds(call: Callable[[Item], object], items: Iterable[Item]) -> list[float]:
    taken = []
    for item in items:
        started = time.thread_time()
        call(item)
        taken.append((time.thread_time() - started) * 1e6)
    return taken
