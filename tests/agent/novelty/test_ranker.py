import random

import numpy as np
import pytest

from forewarn.agent.novelty.ranker import NewSignatures
from forewarn.agent.rules.rule_files import Rule
from forewarn.core.model.sketch import LARGEST_COUNT, Sketch, SketchSpec, check_sketch
from forewarn.core.model.witnessed import Witnessed
from support.sketches import SPEC, version_from, version_of

RULES = {f"1:{sid}": Rule("") for sid in range(2_000_000, 2_005_000)}
SCAN, PROBE, EXPLOIT, SHELL = "1:2000100", "1:2001200", "1:2002300", "1:2003400"
PHISH, TROJAN = "1:2004100", "1:2004500"
ELSEWHERE = {(SCAN, PROBE, EXPLOIT, SHELL): 150, (PHISH, TROJAN): 150}


def ranker_after(*hosts, version=None, rules=RULES):
    ranker = NewSignatures(rules)
    ranker.use_version(version)
    for host in hosts:
        teach(ranker, host)
    return ranker


def teach(ranker, host, source="203.0.113.9"):
    for count, signature in enumerate(host):
        ranker.learn(host[:count], signature, source, source)


def names(ranker, had, k=3):
    return [new.signature for new in ranker.rank(had, "203.0.113.9", k)]


def random_hosts(count, seed=0):
    """Steps through a list of rules, now and then with a jump."""
    chance, pool = random.Random(seed), sorted(RULES)[::37]
    for _ in range(count):
        steps = [int(chance.expovariate(0.05))]
        for _ in range(chance.randint(1, 6)):
            steps.append(steps[-1] + 1 if chance.random() < 0.7 else int(chance.expovariate(0.05)))
        yield list(dict.fromkeys(pool[step % len(pool)] for step in steps))


def test_a_lone_site_learns_what_follows_on_its_own_hosts():
    ranker = ranker_after(*[[SCAN, PROBE], [PHISH, TROJAN]] * 5)
    assert names(ranker, [SCAN])[0] == PROBE
    assert names(ranker, [PHISH])[0] == TROJAN


def test_the_federation_warns_of_a_step_that_never_fired_here():
    site = [SCAN, PROBE], [PHISH]
    ranker = ranker_after(*site, version=version_from(ELSEWHERE))
    for had, expected in (([SCAN, PROBE], EXPLOIT), ([PHISH], TROJAN)):
        warning = next(new for new in ranker.rank(had, None, 3) if new.new_to_site)
        assert warning.signature == expected
        assert warning.federation_share == 1
        assert expected not in names(ranker_after(*site), had, 50)


@pytest.mark.parametrize("witnessed", [None, Witnessed((), b"")])
def test_with_no_witnesses_the_list_is_as_alone(witnessed):
    blind = ranker_after(version=version_from(ELSEWHERE)._replace(witnessed=witnessed))
    alone = ranker_after()
    for host in random_hosts(30):
        assert blind.rank(host, None, 5) == alone.rank(host, None, 5)
        teach(blind, host)
        teach(alone, host)


def test_only_a_rule_that_the_site_has_can_be_named():
    ranker = ranker_after([SCAN, PROBE], version=version_from(ELSEWHERE))
    ranker.use_rules({s: rule for s, rule in RULES.items() if s != EXPLOIT})
    assert EXPLOIT not in names(ranker, [SCAN, PROBE], 50)
    ranker.use_rules(RULES)
    assert EXPLOIT in names(ranker, [SCAN, PROBE])


def test_what_lacks_two_witnesses_is_never_named_however_high_it_stands():
    version = version_from(ELSEWHERE)._replace(witnessed=None)
    assert EXPLOIT not in names(ranker_after([SCAN, PROBE], version=version), [SCAN, PROBE], 50)


def test_of_two_sightings_the_one_named_like_the_hosts_last_alert_comes_first():
    rules = RULES | {SCAN: Rule("Rapid IMAP logins"), PHISH: Rule("Fake bank page")}
    rules |= {SHELL: Rule("Rapid POP3 logins"), TROJAN: Rule("Fake shop page")}
    version = version_from({(SHELL,): 150, (TROJAN,): 150})
    ranker = ranker_after([SCAN], [PHISH], version=version, rules=rules)
    for had, expected in ((SCAN, SHELL), (PHISH, TROJAN)):
        assert next(s for s in names(ranker, [had], 9) if s in (SHELL, TROJAN)) == expected


def test_leaving_the_federation_withdraws_its_warnings():
    ranker = ranker_after([SCAN, PROBE], version=version_from(ELSEWHERE))
    ranker.use_version(None)
    assert ranker.rank([SCAN], None, 9) == ranker_after([SCAN, PROBE]).rank([SCAN], None, 9)


def test_a_lone_site_warns_of_the_rules_beside_one_that_fired():
    assert set(names(ranker_after([SCAN]), [SCAN], 2)) == {"1:2000099", "1:2000101"}


def test_a_sketch_of_pure_noise_adds_no_confident_warning():
    ranker = ranker_after([SCAN], version=version_from({}))
    assert max(new.probability for new in ranker.rank([SCAN], None, 50)) < 0.2


def test_a_ranking_is_well_formed_and_a_shorter_one_is_its_start():
    ranker = ranker_after(version=version_from({tuple(h): 30 for h in random_hosts(200, seed=1)}))
    for host in random_hosts(60):
        teach(ranker, host)
        before = ranker.snapshot()
        ranked = ranker.rank(host, None, 30)
        signatures = [new.signature for new in ranked]
        chances = [new.probability for new in ranked]
        assert len(set(signatures) - set(host)) == len(signatures)
        assert min(chances) > 0 and sum(chances) <= 1
        assert chances[:3] == sorted(chances[:3], reverse=True)
        assert [ranker.rank(host, None, k) for k in (1, 3)] == [ranked[:1], ranked[:3]]
        assert ranker.snapshot() == before


def test_the_first_choice_comes_true_about_as_often_as_it_says():
    ranker, stated, hits = ranker_after(*random_hosts(200)), [], []
    for host in random_hosts(500, seed=1):
        for count, signature in enumerate(host):
            if count:
                (first,) = ranker.rank(host[:count], None, 1)
                stated.append(first.probability)
                hits.append(first.signature == signature)
            ranker.learn(host[:count], signature, None)
    assert np.mean(hits) > 0.5
    assert np.mean(stated) == pytest.approx(np.mean(hits), abs=0.07)


def hostile_versions():
    noise = np.random.default_rng(0)
    lies = sorted(RULES)[5::500]
    yield version_from({(start, lie): 10**6 for start in sorted(RULES)[:700:37] for lie in lies})
    for spec in (SPEC, SketchSpec(width=16)):
        for counts in (
            np.full(spec.size, LARGEST_COUNT),
            np.full(spec.size, 1e-44),
            noise.choice([0, 0, 0, LARGEST_COUNT, -LARGEST_COUNT], spec.size),
            noise.standard_cauchy(spec.size),
        ):
            sketch = Sketch(counts.astype("<f4").tobytes(), 0)
            check_sketch(spec, sketch)
            yield version_of(sketch, spec)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", list(hostile_versions()))
def test_no_sketch_pushes_the_sites_own_first_choice_out_of_the_top_three(version):
    alone, misled = ranker_after(), ranker_after(version=version)
    for host in random_hosts(40):
        for count, signature in enumerate(host):
            had = host[:count]
            assert set(names(alone, had, 1)) <= set(names(misled, had))
            assert 0 <= sum(new.probability for new in misled.rank(had, None, 50)) <= 1
            for ranker in (alone, misled):
                ranker.learn(had, signature, "203.0.113.9", "203.0.113.9")


def test_a_federation_whose_warnings_never_come_true_loses_its_weight():
    ranker = ranker_after([SCAN], version=version_from({(SCAN, EXPLOIT): 1000}))

    def stated():
        return next(n for n in ranker.rank([SCAN], None, 500) if n.signature == EXPLOIT).probability

    trusting = stated()
    for number in range(100):
        ranker.learn([SCAN], f"other:{number}x", None)
    assert stated() < trusting / 5


def test_a_restart_changes_no_ranking():
    version = version_from(ELSEWHERE)
    running = ranker_after(*random_hosts(50), version=version)
    restarted = ranker_after(version=version)
    restarted.restore(running.snapshot())
    for ranker in (running, restarted):
        teach(ranker, [SCAN, PROBE])
    expected = running.rank([SCAN, PROBE], None, 10)
    found = restarted.rank([SCAN, PROBE], None, 10)
    assert [new.signature for new in found] == [new.signature for new in expected]
    assert [n.probability for n in found] == pytest.approx([n.probability for n in expected])


@pytest.mark.parametrize("federated", [False, True])
def test_what_a_host_has_had_is_never_new_to_it_even_if_the_site_has_not_learned_it(federated):
    ranker = ranker_after([SCAN], version=version_from(ELSEWHERE) if federated else None)
    unfired = [new.signature for new in ranker.rank([SCAN], None, 5) if new.new_to_site]
    assert len(unfired) == 5
    assert not {*unfired[:3]} & {*names(ranker, [*unfired[:3], SCAN], 5)}
    assert names(ranker, [SCAN], 5) == unfired


def test_a_forgotten_address_is_gone_from_the_state():
    ranker = ranker_after([SCAN, PROBE])
    assert b"203.0.113.9" in ranker.snapshot()
    ranker.forget("203.0.113.9")
    assert b"203.0.113.9" not in ranker.snapshot()


def test_endless_new_signatures_and_sources_take_bounded_memory():
    ranker, sizes = ranker_after(), []
    for number in range(100_000, 150_000):
        ranker.learn([], f"flood:{number}x", f"source{number}")
        if number % 25_000 == 24_999:
            sizes.append(len(ranker.snapshot()))
    assert sizes[1] < 1.1 * sizes[0]
    assert names(ranker, ["flood:100000x"])
