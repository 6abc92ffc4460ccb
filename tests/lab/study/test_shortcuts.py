"""What makes experiments cheap gives what the product itself gives."""

import math

import numpy as np
import pytest

from forewarn.core.model.devices import CPU
from forewarn.core.model.examples import MAX_POSITIONS
from forewarn.core.model.features import History
from forewarn.core.model.shared_model import SharedModel
from forewarn.core.model.spec import MODELS
from forewarn.core.privacy.mechanism import noised_update
from forewarn.core.privacy.policy import Policy
from forewarn.lab.data.days import host_days_by_day
from forewarn.lab.data.organisations import ORGANISATIONS, SIGNATURES, World
from forewarn.lab.evaluate.exam import NOTHING, Exam, questions_of
from forewarn.lab.simulate.honest import Honest
from forewarn.lab.simulate.plain import Learner, federate, final_version
from forewarn.lab.study.race import Network
from forewarn.lab.study.splits import by_host, by_time
from forewarn.lab.study.training import train, without_sketch
from support.host_days import random_host_days

LOGS = list(World().organisations(4))


def test_a_member_with_kept_features_sends_what_an_agent_sends():
    (host_days,) = host_days_by_day(LOGS[0]).values()
    assignment = Learner(Policy(), np.random.default_rng(0), b"salt").assignment()
    normal = np.random.default_rng(1).standard_normal
    sent = noised_update(assignment, host_days.copy, CPU, normal)
    assert Honest(host_days)(assignment, np.random.default_rng(1)) == pytest.approx(sent, abs=1e-4)


def test_one_update_for_each_sum_trains_the_same_model():
    # A longer host-day's positions are drawn at random.
    whole = [next(iter(host_days_by_day(log).values())) for log in LOGS]
    days = [[Honest([day for day in own if len(day.times) <= MAX_POSITIONS]) for own in whole]]
    policy = without_sketch(Policy(epsilon=math.inf))
    separate = final_version(federate(days, policy))
    assert train(days, policy, 0).model.weights == pytest.approx(separate.model.weights, abs=1e-3)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_noise_is_that_of_all_members_and_their_copies(copies):
    policy, silent = Policy(), [[Honest([])] * 3]
    noise = Learner(policy, np.random.default_rng(0), b"").assignment().layout.sketch_noise
    cells = np.frombuffer(train(silent, policy, 0, copies).sketch.counts, "<f4")
    assert cells.std() == pytest.approx(noise * math.sqrt(3 * copies * policy.slots), rel=0.03)


@pytest.mark.parametrize("name", MODELS)
def test_an_exam_ranks_as_the_served_model_does(name):
    spec = MODELS[name]
    weights = np.random.default_rng(0).normal(0, 0.5, spec.parameters).astype(np.float32)
    model, paper = SharedModel(spec, weights, b"salt"), questions_of([], LOGS[0])[:5]
    exam = Exam([paper], spec.window)
    answers = iter(exam.answers(model).tolist())
    for (signatures, times, sources), positions in paper:
        ids, senders = list(map(exam.names.index, signatures)), list(map(sources.index, sources))
        for at in positions:
            history = History(ids[:at], times[:at], senders[:at])
            found, chances = model.forecast(history, range(len(exam.names)), exam.names.__getitem__)
            best = found[np.argsort(-chances)][:3].tolist()
            assert next(answers) == best + [NOTHING] * (3 - len(best))


def test_the_large_model_learns_the_patterns_as_fast_as_the_default():
    split = by_time(LOGS, MODELS["default"], 10**6).test
    default, large = (
        split.accuracy(train(split.days, policy, 0, copies=100).model)
        for name in ("default", "large")
        for policy in [without_sketch(Policy(model=MODELS[name]))]
    )
    assert large > default - 0.05


def test_a_split_by_host_scores_no_host_that_trained():
    def times(split):
        return {time for paper in split.asked for one in paper for time in one.alerts.times}

    test, validation = by_host(LOGS, MODELS["default"], 10**6, 0)
    trained = {alert.time for log in test.training for alert in log}
    assert not trained & times(test)
    assert not (trained | times(test)) & times(validation)


def test_validation_by_time_lies_within_the_history():
    test, validation = by_time(LOGS, MODELS["default"], 10**6)
    for history, scored, checked in zip(test.training, test.asked, validation.asked, strict=True):
        assert all(one.alerts.times[-1] <= history[-1].time for one in checked)
        assert all(one.alerts.times[one.positions[0]] >= history[-1].time for one in scored)


def test_a_tenth_of_the_members_straggle():
    network = Network(20, stragglers=True, seed=0)
    means = sorted(np.mean([network.turn(member) for _ in range(200)]) for member in range(20))
    assert means == pytest.approx([0.15] * 18 + [1.5] * 2, rel=0.1)


def test_the_generator_is_seeded_and_reaches_the_papers_shape():
    assert World().organisation(2) == LOGS[2] != World(1).organisation(2)
    sizes, signatures = [], set()
    for log in World().organisations():
        sizes.append(len(log))
        signatures.update(alert.signature for alert in log)
    assert (len(sizes), len(signatures)) == (ORGANISATIONS, SIGNATURES) == (5419, 1465)
    assert sum(sorted(sizes)[-ORGANISATIONS // 10 :]) > 0.35 * sum(sizes)


def test_kept_examples_do_not_pass_to_a_model_that_reads_others():
    def trained(*names):
        members = [Honest(random_host_days(5, seed)) for seed in range(3)]
        for name in names:
            made = federate([members], Policy(model=MODELS[name], slots=1), 0, salt=bytes(16))
            weights = final_version(made).model.weights
        return weights

    np.testing.assert_array_equal(trained("paper", "large"), trained("large"))
