import json
import math

import pytest

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.rules.rule_files import Rule
from forewarn.core.privacy.policy import Policy
from forewarn.lab.data.synthetic import PLAYBOOKS, synthetic_alerts
from forewarn.lab.evaluate.newcomer import FIRST_ALERTS, score_newcomer
from forewarn.lab.evaluate.replay import replay
from support.agents import forewarn
from support.commands import assert_refused, invoke, write_members

STEPS = [f"1:{2_000_000 + 700 * step}" for step in range(4)]


def attacked(hosts):
    return [
        Alert(1e9 + 60 * host + step, "203.0.113.9", f"10.0.0.{host}", f"10.0.0.{host}", signature)
        for host in range(hosts)
        for step, signature in enumerate(STEPS)
    ]


def test_an_encrypted_federation_foresees_steps_that_a_lone_site_cannot(tmp_path):
    write_members(tmp_path, [attacked(80)] * 5)
    done = invoke("lab", "replay", tmp_path, "--json", "--draws", 2)
    result = json.loads(done.stdout)
    assert result["epsilon"] == 4
    assert result["alone"]["new_to_site_top3"] == 0
    assert result["federated"]["new_to_site_top3"] > 0.9
    assert len(result["new_to_site_top3_by_draw"]) == 2
    assert [member["name"] for member in result["members"]] == [f"site{n}.json" for n in range(5)]
    for member in result["members"]:
        assert member["new_to_site_alerts"] == len(STEPS) - 1
        assert member["federated"]["top1"] >= member["alone"]["top1"] - 0.005
    assert "site2.json" in done.stderr


def test_the_radar_is_scored_with_the_given_rules(tmp_path):
    alerts = attacked(6)
    for alert in alerts:
        alert.time += 3600 * STEPS.index(alert.signature)
    (logs := tmp_path / "logs").mkdir()
    write_members(logs, [sorted(alerts, key=lambda alert: alert.time)] * 5)
    lines = (f'alert ip any any -> any any (msg:"{s}"; sid:{s[2:]};)\n' for s in STEPS[:3])
    (rules := tmp_path / "site.rules").write_text("#".join(lines))
    options = "--json", "--draws", 1, "--epsilon", "none", "--rules", rules
    result = json.loads(invoke("lab", "replay", logs, *options).stdout)
    # The first step fires too soon, the next two have disabled rules, and the last has none.
    found = [
        result["federated"][f"radar_{one}"] for one in ("precision", "recall", "strict_recall")
    ]
    assert found == pytest.approx([1, 2 / 3, 1 / 2])
    assert result["alone"]["radar_recall"] == 0 and not result["decoys"]


def test_a_newcomer_is_never_warned_from_its_own_log():
    def apart(number):
        alerts = attacked(30)
        for alert in alerts:
            alert.signature = f"{alert.signature[:-2]}{number}0"
        return alerts

    members = {str(number): apart(number) for number in range(5)}
    result = replay(members, Policy(epsilon=math.inf), 1, lambda *_: None)
    assert result.epsilon is None
    assert result.federated.new_to_site_top3 == 0


def test_a_share_with_nothing_to_score_is_null_and_not_zero():
    members = {"a": attacked(5), "b": attacked(5), "quiet": attacked(1)[:1]}
    result = replay(members, Policy(epsilon=math.inf), 1, lambda *_: None)
    first, _, quiet = result.members
    assert quiet.federated.top1 is quiet.federated.new_to_site_top3 is None
    assert result.alone.top1 == first.alone.top1 > 0


def test_not_learning_a_newcomers_later_alerts_changes_no_hit_of_next_new():
    class AlwaysLearning(Forecaster):
        def observe(self, alert, learn=True):
            super().observe(alert)

    rules = {step.signature: Rule("") for book in PLAYBOOKS for step in book}
    alerts = synthetic_alerts(seed=1, day=20_000, hosts=30, attacks=60)
    assert len(alerts) > 2 * FIRST_ALERTS
    unlearned = score_newcomer(alerts, Forecaster(rules=rules))
    assert unlearned == score_newcomer(alerts, AlwaysLearning(rules=rules))
    assert any(unlearned.new_to_site)


@pytest.mark.parametrize(
    ("members", "arguments", "cause"),
    [
        (2, (), "needs 3 members"),
        (3, ("--epsilon", "-1"), "from 0.01 to 100"),
        (3, ("--epsilon", "nan"), "from 0.01 to 100"),
        (3, ("--epsilon", "much"), "from 0.01 to 100"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(tmp_path, members, arguments, cause):
    write_members(tmp_path, [attacked(80)] * members)
    assert_refused(forewarn("lab", "replay", tmp_path, *arguments), cause)


def test_later_is_scored_on_the_alerts_that_end_a_pause():
    visits = [
        Alert(1e9 + 600 * visit + step, "203.0.113.9", "10.0.0.5", "10.0.0.5", signature)
        for visit in range(20)
        for step, signature in enumerate(STEPS)
    ]
    members = {"a": visits, "b": visits, "no pauses": attacked(5)}
    result = replay(members, Policy(epsilon=math.inf), 1, lambda *_: None)
    assert [member.alone.later_top1 for member in result.members] == [1, 1, None]
