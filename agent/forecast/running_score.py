"""How the forecasts of the last day fared, by the log's own clock."""

from collections.abc import Sequence

import msgspec

from forewarn.agent.forecast.results import Accuracy, RunningScore

_PERIOD_SECONDS = 900
_PERIODS_A_DAY = 86_400 // _PERIOD_SECONDS


class Tally(msgspec.Struct, array_like=True, gc=False):
    scored: int = 0
    top1_hits: int = 0
    top3_hits: int = 0
    changes: int = 0
    change_hits: int = 0

    def count(self, place: int, place_if_changed: int, first_chance: float = 0.0) -> None:
        """Takes a verdict on a forecast; see `learner.VERDICT`."""
        self.scored += 1
        if place < 3:
            self.top1_hits += not place
            self.top3_hits += 1
        if place_if_changed >= 0:
            self.changes += 1
            self.change_hits += not place_if_changed

    def add(
        self,
        actual: object,
        previous: object,
        next: Sequence[object],
        next_different: Sequence[object],
    ) -> None:
        place = next.index(actual) if actual in next else 3
        self.count(place, -1 if actual == previous else actual not in next_different[:1])

    def add_ranked(self, actual: object, previous: object, ranked: Sequence[object]) -> None:
        self.add(actual, previous, ranked, ranked[previous in ranked[:1] :])

    def accuracy(self) -> Accuracy:
        return Accuracy(
            self.top1_hits / self.scored if self.scored else None,
            self.top3_hits / self.scored if self.scored else None,
            self.change_hits / self.changes if self.changes else None,
        )


class Period(msgspec.Struct, array_like=True, gc=False):
    with_shared: Tally = msgspec.field(default_factory=Tally)
    without_shared: Tally = msgspec.field(default_factory=Tally)

    def count(self, place: int, place_if_changed: int, first_chance: float) -> None:
        """A forecast in which the shared model had no say."""
        self.with_shared.count(place, place_if_changed)
        self.without_shared.count(place, place_if_changed)


class Scoreboard(msgspec.Struct):
    periods: dict[int, Period] = {}

    def period(self, time: float) -> Period:
        period = int(time // _PERIOD_SECONDS)
        if period not in self.periods:
            self.periods[period] = Period()
            if len(self.periods) > 2 * _PERIODS_A_DAY:
                del self.periods[max(self.periods, key=lambda other: abs(other - period))]
        return self.periods[period]

    def last_day(self, time: float) -> RunningScore:
        now = int(time // _PERIOD_SECONDS)
        recent = [one for at, one in self.periods.items() if abs(now - at) < _PERIODS_A_DAY]
        mixed = _sum([one.with_shared for one in recent])
        local = _sum([one.without_shared for one in recent])
        return RunningScore(mixed.scored, mixed.accuracy(), local.accuracy())


def _sum(tallies: list[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(msgspec.structs.astuple, tallies), strict=True)))
