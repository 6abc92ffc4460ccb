"""Accuracy and early warnings against the privacy budget, the members and the days."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.rules import Rule
from forewarn.core.model import MODELS
from forewarn.core.policy import Policy
from forewarn.core.version import SharedVersion
from forewarn.lab.days import host_days_by_day
from forewarn.lab.decoys import rule_list
from forewarn.lab.newcomer import score_newcomer
from forewarn.lab.organisations import World
from forewarn.lab.plain import honest_days
from forewarn.lab.study.context import Context
from forewarn.lab.study.protocol import Days, train, without
from forewarn.lab.study.results import Estimate, Point, SizePoint, Sweeps
from forewarn.lab.study.splits import Logs, Split

MOST_NEWCOMERS = 50
_GENERATED_NEWCOMERS = 10
_GENERATED_FOR_DAYS = 100

Foreseen = dict[int, tuple[float, int]]
"""By newcomer: how many of its new-to-site alerts were among three warnings, and of how many."""


class Scale(NamedTuple):
    members: int
    days: int


class OwnLogs:
    """The given logs. More members or days are the same logs again, each with noise of its own."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.label = "repeated logs"
        self.newcomers: Logs = context.logs
        self.scored = context.splits.test
        self.start = Scale(len(context.logs), len(self.scored.days))

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return _blank_rules([alert.signature for log in self.newcomers for alert in log])

    def scale(self, members: int, days: int) -> Scale:
        """The nearest that whole repetitions give."""
        wanted = zip((members, days), self.start, strict=True)
        return Scale(*(unit * max(round(size / unit), 1) for size, unit in wanted))

    def hosts(self, scale: Scale) -> int:
        return _hosts_a_day(self.scored.training) * scale.members // self.start.members

    def model(self, policy: Policy, scale: Scale, seed: int) -> SharedVersion:
        return self._trained(self.scored.days, policy, scale, seed)

    def folds(self) -> list[list[int]]:
        members = range(min(len(self.newcomers), MOST_NEWCOMERS))
        count = min(self._context.preset.folds, len(members))
        return [list(members[first::count]) for first in range(count)]

    def sketch(self, policy: Policy, scale: Scale, fold: list[int], seed: int) -> SharedVersion:
        return self._trained(without(self._sketched, fold), policy, scale, seed)

    @cached_property
    def _sketched(self) -> Days:
        return honest_days(self.newcomers, gradient=False)

    def _trained(self, days: Days, policy: Policy, scale: Scale, seed: int) -> SharedVersion:
        repeated = list(days) * (scale.days // self.start.days)
        return train(repeated, policy, seed, copies=scale.members // self.start.members)


class Generated:
    """Synthetic organisations, each unlike the others. Ten more are scored and never train."""

    def __init__(self, context: Context) -> None:
        self._world = World()
        self.label = "synthetic"
        self.newcomers: Logs = [
            self._world.organisation(-1 - number) for number in range(_GENERATED_NEWCOMERS)
        ]
        nothing: Logs = [[]] * _GENERATED_NEWCOMERS
        spec, most = context.policy.model, context.preset.samples
        self.scored = Split(nothing, self.newcomers, spec, most, self._world.signatures)
        self.start = Scale(min(_GENERATED_FOR_DAYS, max(context.preset.generated_members)), 1)
        self.rules = _blank_rules(self._world.signatures)

    def scale(self, members: int, days: int) -> Scale:
        return Scale(members, days)

    def hosts(self, scale: Scale) -> int:
        return _hosts_a_day(self._logs(scale))

    def model(self, policy: Policy, scale: Scale, seed: int) -> SharedVersion:
        return train(honest_days(self._logs(scale), sketch=False), policy, seed)

    def folds(self) -> list[list[int]]:
        return [list(range(_GENERATED_NEWCOMERS))]

    def sketch(self, policy: Policy, scale: Scale, fold: list[int], seed: int) -> SharedVersion:
        return train(honest_days(self._logs(scale), gradient=False), policy, seed)

    def _logs(self, scale: Scale) -> Logs:
        return list(self._world.organisations(*scale))


Source = OwnLogs | Generated


def epsilon_sweep(context: Context, source: OwnLogs) -> list[Point]:
    return [_point(context, source, source.start, epsilon) for epsilon in context.preset.epsilons]


def growth(
    context: Context, source: Source, members: Sequence[int], sizes: Sequence[int]
) -> Sweeps:
    def by_members(counts: Sequence[int]) -> list[Scale]:
        return sorted({source.scale(count, source.start.days) for count in counts})

    epsilon = context.policy.epsilon
    by_days = sorted({source.scale(source.start.members, days) for days in context.preset.days})
    compared = [_size_point(context, source, scale) for scale in by_members(sizes)]
    return Sweeps(
        source.label,
        [_point(context, source, scale, epsilon) for scale in by_members(members)],
        [_point(context, source, scale, epsilon) for scale in by_days],
        compared,
        pays_from(compared),
    )


def pays_from(points: Sequence[SizePoint]) -> int | None:
    """The fewest hosts from which the large model stays ahead by over two standard errors."""
    hosts = None
    for point in reversed(points):
        doubt = 2 * math.hypot(point.large.error, point.default.error)
        if point.large.mean - point.default.mean <= doubt:
            break
        hosts = point.hosts
    return hosts


def foreseen(context: Context, source: Source, scale: Scale, epsilon: float | None) -> Foreseen:
    """A mean over draws of noise. No newcomer is in the federation that warns it."""
    policy = replace(context.policy, epsilon=epsilon or math.inf, model=MODELS["default"])
    folds = source.folds()

    def work(seed: int) -> Foreseen:
        found: Foreseen = {}
        for number, fold in enumerate(folds):
            version = source.sketch(policy, scale, fold, seed * len(folds) + number)
            found |= warned(source, fold, version)
        return found

    title = f"new to site, {_title(source, scale)}, epsilon {epsilon or 'none'}"
    runs = context.repeat(title, Foreseen, work, context.preset.sweep_repeats)
    return {
        member: (sum(run[member][0] for run in runs) / len(runs), alerts)
        for member, (_, alerts) in runs[0].items()
    }


def warned(source: Source, members: Sequence[int], version: SharedVersion | None) -> Foreseen:
    found: Foreseen = {}
    for member in members:
        forecaster = Forecaster(rules=source.rules)
        forecaster.use_version(version)
        hits = score_newcomer(source.newcomers[member], forecaster).new_to_site
        found[member] = (sum(hits), len(hits))
    return found


def _point(context: Context, source: Source, scale: Scale, epsilon: float | None) -> Point:
    policy = replace(context.gradient_policy, epsilon=epsilon or math.inf)
    counts = foreseen(context, source, scale, epsilon).values()
    shares = [hits / alerts for hits, alerts in counts if alerts]
    accuracy = _accuracy(context, source, scale, policy)
    return Point(epsilon, *scale, accuracy, Estimate.of(shares) if shares else None)


def _size_point(context: Context, source: Source, scale: Scale) -> SizePoint:
    policies = (replace(context.gradient_policy, model=MODELS[n]) for n in ("default", "large"))
    default, large = (_accuracy(context, source, scale, policy) for policy in policies)
    return SizePoint(scale.members, source.hosts(scale), default, large)


def _accuracy(context: Context, source: Source, scale: Scale, policy: Policy) -> Estimate:
    def work(seed: int) -> float:
        return source.scored.accuracy(source.model(policy, scale, seed).model)

    model = f"{policy.model.parameters:,} weights"
    title = f"accuracy, {_title(source, scale)}, epsilon {policy.epsilon}, {model}"
    return Estimate.of(context.repeat(title, float, work, context.preset.sweep_repeats))


def _title(source: Source, scale: Scale) -> str:
    return f"{source.label}, {scale.members} members, day {scale.days}"


def _blank_rules(signatures: Sequence[str]) -> dict[str, Rule]:
    """Nothing tells a real signature from a decoy."""
    return dict.fromkeys(rule_list(signatures), Rule(""))


def _hosts_a_day(logs: Logs) -> int:
    daily = (list(map(len, host_days_by_day(log).values())) for log in logs)
    return round(sum(sum(hosts) / len(hosts) for hosts in daily if hosts))
