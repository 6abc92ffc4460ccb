"""The real agent process: how fast it takes alerts in, and how fast it answers meanwhile."""

import random
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, quantiles

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.client import observe_request
from forewarn.lab.bench.agent_process import MeasuredAgent, attacks, lone_agent, member_agent
from forewarn.lab.bench.row import Row
from forewarn.lab.eve_log import append_alerts

BACKLOG = 150_000
HOSTS = 2000
ARRIVAL_RATE = 1000
LATENCY_SECONDS = 12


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
        rows += latency("predict_p99", agent, arriving, lambda one: append_alerts(agent.log, [one]))
        pusher.connect(str(agent.socket))

        def push(alert: Alert) -> None:
            pusher.sendall(msgspec.json.encode(observe_request(alert)) + b"\n")

        rows += latency("predict_p99_while_observing", agent, arriving, push)
    return rows


def followed(agent: MeasuredAgent, alerts: Sequence[Alert]) -> Callable[[], None]:
    """The backlog is encoded beforehand, and lands in the log at once."""
    append_alerts(draft := agent.log.with_suffix(".draft"), alerts)

    def land() -> None:
        with agent.log.open("ab") as log:
            log.write(draft.read_bytes())

    return land


def intake(name: str, agent: MeasuredAgent, send: Callable[[], None]) -> Iterator[Row]:
    cpu, began = agent.cpu_seconds(), time.perf_counter()
    send()
    agent.wait_for(BACKLOG)
    yield Row(name, BACKLOG / (time.perf_counter() - began), "alerts/s")
    yield Row(f"{name}_per_cpu_second", BACKLOG / (agent.cpu_seconds() - cpu), "alerts/s")
    yield Row(f"{name}_learned", 100 - 100 * agent.client.status().thinned / BACKLOG, "%")


def latency(
    name: str, agent: MeasuredAgent, alerts: Sequence[Alert], send: Callable[[Alert], None]
) -> Iterator[Row]:
    """Asks for random hosts at random moments, while the alerts arrive one by one on schedule."""
    chance, client = random.Random(0), agent.client
    before = client.status()
    events = [(number / ARRIVAL_RATE, "send", alert) for number, alert in enumerate(alerts)]
    events += [(chance.uniform(0, LATENCY_SECONDS), "ask", one) for one in alerts[::6]]
    events += [(tenth / 10, "look", alerts[0]) for tenth in range(10 * LATENCY_SECONDS)]
    milliseconds, training = [], []
    began = time.perf_counter()
    for due, action, alert in sorted(events, key=lambda event: event[0]):
        time.sleep(max(began + due - time.perf_counter(), 0))
        asked = time.perf_counter()
        if action == "send":
            send(alert)
        elif action == "look":
            training.append(bool(client.status().federation.get("training")))
        else:
            client.predict(alert.host or "")
            milliseconds.append(1000 * (time.perf_counter() - asked))
    agent.wait_for(before.alerts + len(alerts))
    rate = len(alerts) / (time.perf_counter() - began)
    percentiles = quantiles(milliseconds, n=100)
    yield Row(name, percentiles[98], "ms, p99")
    yield Row(f"{name}_median", percentiles[49], "ms")
    yield Row(f"{name}_intake", rate, "alerts/s meanwhile")
    yield Row(f"{name}_training", 100 * fmean(training), "% of the time")
    yield Row(f"{name}_thinned", client.status().thinned - before.thinned, "alerts")
