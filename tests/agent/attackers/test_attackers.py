import json
import random

import numpy as np
import pytest

from forewarn.agent.analysis import Analysis
from forewarn.agent.attackers.ranker import OWN_FACTS, Context, Ranker
from forewarn.agent.attackers.sources import MOST_LEGS
from forewarn.agent.forecast.settings import ForecastSettings
from support.agents import forewarn
from support.forecasts import alert, analysed, attacks, two_steps

ATTACKER = "203.0.113.9"
ROUNDS = {
    "IPv4": ["10.0.0.5", "10.9.0.1", "10.0.7.200", "10.3.3.3"],
    "others": ["fd00::5", "mail.example", "fd00::9", "10.3.3.3"],
}


def tour(hosts, steps=200):
    return [alert(10 * n, n % len(hosts), hosts[n % len(hosts)]) for n in range(steps)]


@pytest.mark.parametrize("hosts", ROUNDS.values(), ids=ROUNDS)
def test_a_round_of_hosts_is_learned_and_recounted(hosts):
    found = analysed(tour(hosts)).attackers.predict(ATTACKER, 9)
    assert (found.history, found.listed) == (200, 200)
    assert (found.next[0].signature, found.next_hosts[0].host) == ("1:0", hosts[0])
    assert min(found.next[0].probability, found.next_hosts[0].probability) > 0.9
    assert hosts[-1] not in [one.host for one in found.next_hosts]
    assert [(one.host, one.alerts) for one in found.path] == [(host, 50) for host in hosts]
    assert [(one.alerts, one.hosts) for one in found.sent] == [(50, 1)] * 4


def test_a_sweep_is_followed_to_hosts_that_have_had_no_alert():
    sweep = [alert(n / 10, 1, f"10.0.{n // 128}.{n % 128 * 2}") for n in range(1000)]
    found = analysed(sweep).attackers.predict(ATTACKER)
    assert found.next_hosts[0].host == "10.0.7.208"
    assert (found.history, found.listed, found.path[-1].host) == (1000, MOST_LEGS, "10.0.7.206")


def test_the_probabilities_are_calibrated():
    draw, analysis, stated, hits = random.Random(1), Analysis(), [], []
    for number in range(4000):
        host = (
            draw.choices(["10.1.0.1", "10.3.0.9", "10.7.5.5"], [7, 2, 1])[0]
            if number % 2
            else "10.9.0.0"
        )
        if number % 2 and number > 1000:
            first = analysis.attackers.next_hosts(ATTACKER, 1)[0]
            stated.append(first.probability)
            hits.append(first.host == host)
        analysis.observe(alert(10 * number, 1, host), learn=False)
    assert sum(hits) / len(hits) == pytest.approx(0.7, abs=0.05)
    assert sum(stated) == pytest.approx(sum(hits), rel=0.07)


def test_questions_and_snapshots_change_no_answer():
    alerts, analysis = attacks(1500), Analysis()
    for number, one in enumerate(alerts):
        analysis.observe(one, learn=False)
        analysis.attackers.predict(one.src)
        if number == 900:
            saved, analysis = list(analysis.snapshot()), Analysis()
            analysis.restore(saved)
    whole = analysed(alerts)
    for src in {one.src for one in alerts}:
        assert analysis.attackers.predict(src) == whole.attackers.predict(src)


def test_spoofed_sources_are_bounded_and_do_not_wash_out_a_known_one():
    spoofed = [alert(3000, 9, src=f"198.18.{n // 250}.{n % 250}") for n in range(5000)]
    analysis = analysed([*tour(ROUNDS["IPv4"]), *spoofed], ForecastSettings(max_hosts=100))
    assert len(analysis.attackers.sources.roster) == len(analysis.attackers.sources.by_key) == 100
    assert analysis.attackers.predict(ATTACKER).history == 200


@pytest.mark.parametrize("hosts", [*ROUNDS.values(), [f"10.0.0.{n}" for n in range(4)]])
@pytest.mark.parametrize("place", [0, -1])
def test_a_forgotten_host_is_in_no_answer(hosts, place):
    analysis = analysed(tour(hosts))
    analysis.forget(hosts[place])
    found = analysis.attackers.predict(ATTACKER, 99)
    assert len(found.path) == 3
    assert hosts[place] not in [one.host for one in found.path + found.next_hosts]
    analysis.forget(ATTACKER)
    assert analysis.attackers.predict(ATTACKER).history == 0


def test_idle_sources_and_old_destinations_expire():
    later = [alert(50_000 + 2500 * n, 1, f"10.200.0.{n % 2}") for n in range(100)]
    alerts = [alert(0, 1, src="198.51.100.7"), *tour(ROUNDS["IPv4"]), *later]
    attackers = analysed(alerts, ForecastSettings(retention_days=1)).attackers
    found = attackers.predict(ATTACKER, 99)
    assert not {one.host for one in found.path + found.next_hosts} & set(ROUNDS["IPv4"])
    assert (found.history, attackers.predict("198.51.100.7").history) == (300, 0)


def test_the_commands_point_to_each_other(agent):
    def ask(*command):
        return forewarn(*command, "--state", agent.state)

    with agent.start().client() as client:
        client.observe_many(two_steps(30))
    answer = json.loads(ask("source", ATTACKER, "--json").stdout)
    assert (answer["history"], answer["next_hosts"][0]["host"]) == (60, "10.0.1.30")
    assert "10.0.1.30" in ask("source", ATTACKER).stdout
    pointed = ask("predict", ATTACKER).stdout
    assert f"`forewarn source {ATTACKER}`" in pointed
    assert "unknown" not in pointed
    assert "`forewarn predict 10.0.1.3`" in ask("source", "10.0.1.3").stdout
    refused = ask("source", "10.0.0.0/8")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)


@pytest.mark.parametrize("by_expiry", [False, True])
def test_no_key_of_the_counts_nor_its_place_depends_on_a_host_that_is_gone(by_expiry):
    def keys(visited):
        hosts = [f"10.0.1.{n}" for n in range(200)]
        first = [alert(n, n % 29, ["10.0.0.1", visited][n % 2]) for n in range(200)]
        rest = [alert(86_000 + n, n % 31, hosts[n % 200]) for n in range(3000)]
        analysis = analysed([*first, *rest], ForecastSettings(retention_days=1), learn=False)
        if by_expiry:
            for n in range(80):
                analysis.observe(alert(161_500 + 300 * n, 1, hosts[0]), learn=False)
        else:
            analysis.forget(visited)
        analysis.attackers.alerts.catch_up()
        return [cells["value"][:, 0].tolist() for cells in analysis.attackers._arrays()[::3]]

    one, other = keys("10.0.9.77"), keys("10.0.9.78")
    assert one == other and all(map(any, one))


def minutes(count, host, signatures=1, **fields):
    return [alert(60 * n, n % signatures, host, **fields) for n in range(1, count)]


MEANWHILE = {
    "stays elsewhere": minutes(5000, "10.0.0.2"),
    "fills its record elsewhere": minutes(5000, "10.0.0.2", 2 * MOST_LEGS),
    "is away from a quiet site": minutes(5000, "10.0.0.2", src="198.51.100.7")[::200],
}


@pytest.mark.parametrize("meanwhile", MEANWHILE)
def test_a_source_that_moves_keys_no_row_by_a_host_that_has_expired(meanwhile):
    def keys(visited):
        alerts = [alert(0, 1, visited), *MEANWHILE[meanwhile], alert(300_000, 1, "10.0.0.3")]
        attackers = analysed(alerts, ForecastSettings(retention_days=1), learn=False).attackers
        attackers.alerts.catch_up()
        return attackers._arrays()[0]["value"][:, 0].tolist()

    assert keys("10.0.9.77") == keys("0.0.0.0")


def test_an_idle_source_lets_go_of_an_expired_host_within_a_day():
    own = [alert(0, 1, "10.0.9.77"), alert(2.5 * 86_400, 1, "10.0.0.2")]
    others = minutes(int(4.1 * 1440), "10.0.0.50", src="198.51.100.7")
    alerts = sorted(own + others, key=lambda one: one.time)
    attackers = analysed(alerts, ForecastSettings(retention_days=3), learn=False).attackers
    assert [visit.host for visit in attackers.predict(own[0].src).path] == ["10.0.0.2"]


def test_a_leap_that_is_taken_back_expires_nothing_of_a_source():
    strays = [alert(100 * 86_400 + n, 1, "10.0.0.99") for n in range(5)]
    after = [alert(6000 + n, 1, "10.0.0.98") for n in range(5)]
    attackers = analysed([*minutes(100, "10.0.0.2"), *strays, *after]).attackers
    assert sum(visit.alerts for visit in attackers.predict(ATTACKER).path) == 109


def test_contexts_whose_numbers_differ_as_their_facts_do_share_no_row():
    ranker = Ranker([Context(OWN_FACTS), Context(OWN_FACTS)], OWN_FACTS + 1, rows=1024)
    for fact in range(16):
        ranker.learn([7, 1, 1, -1, 0, fact])
    assert np.count_nonzero(ranker.arrays()[0]["value"][:, 0]) == 32
