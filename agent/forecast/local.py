"""The site's own forecasts of a host's next alert. Nothing from the federation enters them."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cache
from pathlib import Path

import numpy as np

from forewarn.agent.forecast import tasks
from forewarn.agent.forecast.counts import TABLE
from forewarn.agent.forecast.ensemble import Chances, Ensemble
from forewarn.agent.forecast.experts import LATER, NEXT
from forewarn.agent.forecast.hosts import Host
from forewarn.agent.forecast.later import Later
from forewarn.agent.forecast.learner import LEARNER, QUEUED, work
from forewarn.agent.forecast.news import forget_address
from forewarn.agent.forecast.site import Site
from forewarn.agent.forecast.traffic import address_key
from forewarn.core.runtime.aside import begin_aside
from forewarn.core.runtime.compiled import FloatTable, aligned_zeros, bound

Judge = Callable[[int, int, float], None] | None
"""Takes the fields of a VERDICT."""

STARTING_WEIGHTS = Path(__file__).with_name("starting_weights.npz")
"""Written by `forewarn lab pretrain`, which must be run after any change to the experts."""
PANELS = {"next": NEXT, "later": LATER}

_TASK_BYTES = tasks.TASK.itemsize


@cache
def starting_weights() -> Mapping[str, FloatTable]:
    with np.load(STARTING_WEIGHTS) as stored:
        return dict(stored)


class LocalModel:
    """What returns nothing is only queued, and another thread may be at work on it. So whoever
    reads the state, or changes an array that the learner reads, must `catch_up` first."""

    def __init__(self, site: Site, weights: Mapping[str, FloatTable]) -> None:
        state = aligned_zeros(1, LEARNER)
        self.next = Ensemble(state["next"], NEXT, weights["next"])
        self.after_pause = Ensemble(state["later"], LATER, weights["later"])
        self.later, self.news = Later(self._queue), state["news"][0]
        self.counts = [state["table"][name][0] for name in TABLE.names or ()]
        self._work = bound(work, state, self.later.examples, site.signatures.owners)
        self._tasks, self._verdicts = state["tasks"][0].view(np.uint8).data, state["verdicts"][0]
        self._traffic, self._first, self._end = site.traffic, 0, 0
        self.works_aside = False
        self._aside: tuple[Future[None], list[Judge]] | None = None
        self._judges: list[Judge] = []
        self._assessed: str | None = None
        self._seen = self._now = 0.0
        site.on_drop = self.later.forget

    def assess(self, host: Host) -> None:
        if self._assessed != host.name:
            self._assessed, self._seen = host.name, host.seen
            self._now = self._traffic.clock.now
            self._queue(tasks.ASSESS, host, 0)

    def chances(self, host: Host) -> Chances:
        self.assess(host)
        self.catch_up()
        return self.next.chances()

    def chances_after_pause(self, host: Host) -> Chances:
        self.assess(host)
        self._queue(tasks.ASSESS_LATER, host, 0)
        self.catch_up()
        return self.after_pause.chances()

    def judge(self, host: Host, signature: int, judge: Judge) -> None:
        """How would the forecast have fared, if the host's next alert had this signature?"""
        self.assess(host)
        self._judges.append(judge)
        self._queue(tasks.JUDGE, host, signature)

    def learn(self, host: Host, judge: Judge = None) -> None:
        """Takes the host that was last assessed, once the site has recorded its next alert."""
        example = self.later.follow(host, self._seen)
        self._assessed, self._now = None, host.seen
        self._judges.append(judge)
        self._queue(tasks.LEARN, host, example)

    def pass_over(self, host: Host) -> None:
        """Takes a host whose alert the site has just recorded, and learns nothing from it."""
        self._assessed = None
        self.later.forget(host)
        self._queue(tasks.PASS_OVER, host, 0)

    def forget(self, address: str) -> None:
        self.catch_up()
        self._assessed = None
        forget_address(self.news, address_key(address))

    def catch_up(self) -> None:
        self._wait_for_aside()
        first, end, self._first, self._end = self._first, self._end, 0, 0
        if first < end:
            self._work(first, end)
        if judges := self._judges:
            self._judges = []
            self._give_verdicts(judges)

    def _queue(self, kind: int, host: Host, argument: int) -> None:
        site = self._traffic
        tasks.PACK[kind](
            self._tasks, self._end * _TASK_BYTES, kind, argument,
            host.serial, host.key, host.alerts, host.established or 0, host.step, host.seen,
            site.step, self._now, site.gap, host.records,
        )  # fmt: skip
        self._end += 1
        if self._end - self._first == QUEUED:
            if self.works_aside:
                self._work_aside()
            else:
                self.catch_up()

    def _work_aside(self) -> None:
        first, end, judges, self._judges = self._first, self._end, self._judges, []
        self._first = self._end = end % (2 * QUEUED)
        try:
            self._wait_for_aside()
        finally:  # A fault in one run must not cost the next.
            self._aside = begin_aside(self._work, first, end), judges

    def _wait_for_aside(self) -> None:
        if self._aside:
            (running, judges), self._aside = self._aside, None
            running.result()
            self._give_verdicts(judges)

    def _give_verdicts(self, judges: list[Judge]) -> None:
        for judge, verdict in zip(judges, self._verdicts[: len(judges)].tolist(), strict=True):
            if judge is not None:
                judge(*verdict)
