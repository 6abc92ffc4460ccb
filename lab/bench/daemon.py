"""The real agent process: how fast it takes alerts in, and how fast it answers meanwhile."""

import os
import random
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import quantiles

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.client import observe_request
from forewarn.lab.bench.agent_process import (
    MeasuredAgent,
    attacks,
    lone_agent,
    member_agent,
    training,
)
from forewarn.lab.bench.row import Row
from forewarn.lab.data.eve_log import append_alerts

BACKLOG = 150_000
HOSTS = 2000
ARRIVAL_RATE = 1000
LATENCY_SECONDS = 12
_SETTLING_SECONDS = 3


def run() -> list[Row]:
    alerts = list(attacks(BACKLOG, HOSTS))
    arriving = alerts[: ARRIVAL_RATE * LATENCY_SECONDS]
    rows: list[Row] = []
    with lone_agent() as agent:
        rows += intake("daemon_follow", agent, followed(agent, alerts))
    with lone_agent() as agent:
        rows += intake("daemon_observe", agent, lambda: agent.client.observe_many(alerts))
    with member_agent() as agent, socket.socket(socket.AF_UNIX) as pusher:
        rows += intake("daemon_follow_member", agent, followed(agent, alerts))
        pusher.connect(str(agent.socket))

        def write(alert: Alert) -> None:
            append_alerts(agent.log, [alert])

        def push(alert: Alert) -> None:
            pusher.sendall(msgspec.json.encode(observe_request(alert)) + b"\n")

        with training(agent) as trainers_cpu:
            time.sleep(_SETTLING_SECONDS)
            for name, send in {"predict_p99": write, "predict_p99_while_observing": push}.items():
                before = trainers_cpu()
                rows += latency(name, agent, arriving, send)
                share = 100 * (trainers_cpu() - before) / LATENCY_SECONDS
                rows.append(Row(f"{name}_training", share, "% of a core"))
    return rows


def followed(agent: MeasuredAgent, alerts: Sequence[Alert]) -> Callable[[], None]:
    """The backlog is encoded beforehand, and lands in the log at once."""
    append_alerts(draft := agent.log.with_suffix(".draft"), alerts)

    def land() -> None:
        os.kill(agent.pid, signal.SIGSTOP)
        with agent.log.open("ab") as log:
            log.write(draft.read_bytes())
        os.kill(agent.pid, signal.SIGCONT)

    return land


def intake(name: str, agent: MeasuredAgent, send: Callable[[], None]) -> Iterator[Row]:
    cpu, began = agent.cpu_seconds(), time.perf_counter()
    send()
    agent.wait_for(BACKLOG)
    yield Row(name, BACKLOG / (time.perf_counter() - began), "alerts/s")
    yield Row(f"{name}_per_cpu_second", BACKLOG / (agent.cpu_seconds() - cpu), "alerts/s")


def latency(
    name: str, agent: MeasuredAgent, alerts: Sequence[Alert], send: Callable[[Alert], None]
) -> Iterator[Row]:
    """Asks for random hosts at random moments, while the alerts arrive one by one on schedule."""
    chance, client = random.Random(0), agent.client
    before = client.status()
    events = [(number / ARRIVAL_RATE, "send", alert) for number, alert in enumerate(alerts)]
    events += [(chance.uniform(0, LATENCY_SECONDS), "ask", one) for one in alerts[::6]]
    milliseconds = []
    began = time.perf_counter()
    for due, action, alert in sorted(events, key=lambda event: event[0]):
        time.sleep(max(began + due - time.perf_counter(), 0))
        asked = time.perf_counter()
        if action == "send":
            send(alert)
        else:
            client.predict(alert.host or "")
            milliseconds.append(1000 * (time.perf_counter() - asked))
    agent.wait_for(before.alerts + len(alerts))
    rate = len(alerts) / (time.perf_counter() - began)
    percentiles = quantiles(milliseconds, n=100)
    yield Row(name, percentiles[98], "ms, p99")
    yield Row(f"{name}_median", percentiles[49], "ms")
    yield Row(f"{name}_intake", rate, "alerts/s meanwhile")
