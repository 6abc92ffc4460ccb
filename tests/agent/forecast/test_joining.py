"""Joining never hurts, whatever the federation publishes."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.forecast.shared import MAX_WEIGHT, Record, SharedSide, Trust
from support.forecasts import (
    HOST,
    alert,
    attacks,
    counting_version,
    extreme_version,
    signatures,
    taught,
)

HOSTILE = {
    "contrary": lambda number: counting_version(-64),
    "extreme weights, new each time": extreme_version,
    "good, then contrary": lambda number: counting_version(2 if number < 6 else -64),
    "embedding only": lambda number: extreme_version(number, "paper"),
    "changing shape": lambda number: extreme_version(number, ("large", "default")[number % 2]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_model_neither_hides_the_sites_choice_nor_touches_its_learning(kind):
    alone, joined = Forecaster(), Forecaster()
    for number, one in enumerate(attacks(400)):
        if number % 50 == 0:
            joined.use_version(HOSTILE[kind](number // 50))
        ours, mixed = alone.predict(one.host), joined.predict(one.host)
        assert set(signatures(ours.next[:1])) <= set(signatures(mixed.next))
        assert set(signatures(ours.next_different[:1])) <= set(signatures(mixed.next_different))
        alone.observe(one)
        joined.observe(one)
    assert joined.watchlist(50) == alone.watchlist(50)
    assert joined.score().without_shared == alone.score().without_shared
    assert joined.score().with_shared.top1 >= alone.score().with_shared.top1 - 0.005
    joined.use_version(None)
    assert joined.predict(one.host) == alone.predict(one.host)


chances = st.dictionaries(st.integers(1, 8), st.floats(1e-9, 1), min_size=1).map(
    lambda raw: {id_: value / sum(raw.values()) for id_, value in raw.items()}
)


@given(chances, chances, st.integers(1, 8))
def test_even_a_full_say_leaves_the_sites_first_choices_in_the_top_3(local, opinion, last):
    mixed, _ = SharedSide(counting_version(1).model, Trust()).mix(local, opinion, last, MAX_WEIGHT)
    for left_out in (0, last):
        own, ranked = (
            sorted((id_ for id_ in each if id_ != left_out), key=each.get, reverse=True)
            for each in (local, mixed)
        )
        assert set(own[:1]) <= set(ranked[:3])


class Tried:
    """The model backs what followed before, which is 1:1 after 1:0. The site backs 1:2."""

    def __init__(self):
        self.side = SharedSide(counting_version(2).model, Trust())
        alerts = [alert(n, sid) for n, sid in enumerate([2, 0, 1, 0, 1, 0])]
        paused = [alert(n + 999 * (n == 5), sid, "b") for n, sid in enumerate([2, 0, 1, 0, 1, 0])]
        self.site = taught([*alerts, *paused]).site
        self.theirs, self.ours = (self.site.signatures.roster.get(s).id for s in ("1:1", "1:2"))
        self.local = {self.ours: 0.45, self.theirs: 0.4}

    def after(self, outcomes):
        host = self.site.host(HOST)
        for outcome in outcomes:
            if self.side.may_be_tried(0) and (
                trial := self.side.trial(host, self.site.signatures, self.local)
            ):
                self.side.learn(trial, outcome)
        return self.side.say(host, self.local)


def test_a_model_earns_its_say_by_winning_in_like_situations_and_loses_it_again():
    tried = Tried()
    assert tried.after([tried.theirs] * 8) == 0
    assert 0 < tried.after([tried.theirs] * 8) < MAX_WEIGHT
    assert tried.after([tried.theirs] * 100) == MAX_WEIGHT
    assert tried.side.say(tried.site.host("b"), tried.local) == 0
    assert tried.after([tried.ours] * 50) == 0


def test_a_model_that_wins_as_often_as_it_loses_seldom_has_a_say():
    tried, chance = Tried(), random.Random(0)
    says = [tried.after([chance.choice([tried.ours, tried.theirs])]) for _ in range(1500)]
    assert sum(map(bool, says)) < 30 and max(says) < MAX_WEIGHT / 2


def test_without_a_say_the_model_is_not_asked_for_a_forecast_and_seldom_tried(monkeypatch):
    version, asked = counting_version(-2), []
    forecast = version.model.forecast
    monkeypatch.setattr(version.model, "forecast", lambda *a: asked.append(a) or forecast(*a))
    alerts = [alert(n / 1000, n % 3) for n in range(3000)]
    joined, alone = Forecaster(), taught(alerts)
    joined.use_version(version)
    for one in alerts:
        joined.observe(one)
    tried = len(asked)
    assert 500 < tried < 700 and joined.score().scored == alone.score().scored
    assert joined.predict(HOST).next == alone.predict(HOST).next
    assert len(asked) == tried
    assert (
        joined.predict_shared(HOST)[0].signature != "1:0" == alone.predict(HOST).next[0].signature
    )


@pytest.mark.parametrize(
    ("seconds_apart", "least", "most"), [(0.001, 2000, 2400), (0.02, 3999, 3999)]
)
def test_a_model_has_a_say_only_while_every_alert_tries_it(seconds_apart, least, most, monkeypatch):
    tried, forecaster = [], Forecaster()
    monkeypatch.setattr(SharedSide, "learn", lambda *arguments: tried.append(True))
    forecaster._trust.records = {situation: Record(40, 40) for situation in range(8)}
    forecaster.use_version(counting_version(2))
    for number in range(4000):
        said, before = forecaster.predict(HOST).why.federation_share > 0, len(tried)
        forecaster.observe(alert(number * seconds_apart, number % 3))
        assert said == (len(tried) > before)
    assert least <= len(tried) <= most and forecaster.score().scored == 3999
    for second in (200, 201):
        forecaster.observe(alert(second, 0))
    assert forecaster.predict(HOST).why.federation_share > 0


def test_a_say_that_floods_keep_from_being_tested_fades(monkeypatch):
    forecaster, says = Forecaster(), []
    monkeypatch.setattr("forewarn.agent.forecast.shared._MAX_SAVED_LOOKS", 20.0)
    monkeypatch.setattr(SharedSide, "learn", lambda *arguments: None)
    forecaster._trust.records = {situation: Record(40, 40) for situation in range(8)}
    forecaster._trust.looks = 20.0
    forecaster.use_version(counting_version(2))
    for flood in range(6):
        for number in range(30):
            forecaster.observe(alert(600 * flood, number % 3))
            if number == 5:
                says.append(forecaster.predict(HOST).why.federation_share > 0)
    assert says == [True] * 4 + [False] * 2


def test_a_lone_agent_owes_the_federation_nothing():
    forecaster = taught(alert(n, n % 3) for n in range(30))
    forecast = forecaster.predict(HOST)
    assert (forecast.model_version, forecast.why.federation_share) == (0, 0)
    assert forecaster.predict_shared(HOST) == []
