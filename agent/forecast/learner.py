"""Works through a queue of tasks, in one call of compiled code."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast import facts as fact
from forewarn.agent.forecast import tasks
from forewarn.agent.forecast.candidates import describe_candidates, nominate
from forewarn.agent.forecast.counts import TABLE, Occasion, count, look_up
from forewarn.agent.forecast.ensemble import ENSEMBLE, EnsembleState, candidate_of
from forewarn.agent.forecast.later import EXAMPLE, keep_example, occasions_of, recall
from forewarn.agent.forecast.mixer import learn, score
from forewarn.agent.forecast.news import NEWS, add_news
from forewarn.agent.forecast.situation import SITUATION, describe_host, describe_news
from forewarn.core.runtime.compiled import Ints, array_of, kernel, record_of, threaded_kernel

QUEUED = 128
UNRANKED = 99
VERDICT = np.dtype([("place", "i8"), ("place_if_changed", "i8"), ("first_chance", "f8")])
"""Where a forecast had the alert that came, from 0. The second is -1 if the alert was a repeat."""

LEARNER = np.dtype(
    [
        ("table", TABLE),
        ("next", ENSEMBLE),
        ("later", ENSEMBLE),
        ("assessed", SITUATION),
        ("paused", SITUATION),
        ("news", NEWS),
        ("verdicts", VERDICT, QUEUED),
        ("tasks", tasks.TASK, 2 * QUEUED),  # One half is filled while the other is worked through.
    ]
)
Learners = Annotated[NDArray[np.void], array_of(LEARNER)]
Examples = Annotated[NDArray[np.void], array_of(EXAMPLE)]
Verdict = Annotated[Any, record_of(VERDICT)]

_ANY = Occasion.ANY


@kernel
def _judge(verdict: Verdict, ensemble: EnsembleState, last: int, signature: int) -> None:
    mixer, own = ensemble.mixer, candidate_of(ensemble, signature)
    part = mixer.parts - 1
    chance, first, ahead, is_last_ahead = mixer.chances[part, own], np.float32(0), 0, False
    for other in range(1, mixer.size):
        theirs = mixer.chances[part, other]
        first = theirs if theirs > first else first
        if theirs > chance or (theirs == chance and other < own):
            ahead += 1
            is_last_ahead |= ensemble.election.ids[other] == last
    verdict.place, verdict.first_chance = ahead if own else UNRANKED, first
    verdict.place_if_changed = -1 if signature == last else verdict.place - is_last_ahead


@threaded_kernel
def work(learners: Learners, examples: Examples, owners: Ints, first: int, end: int) -> None:
    """Each task that judges or learns gives the next of the verdicts."""
    learner, judged = learners[0], 0
    table, assessed, later = learner.table, learner.assessed, learner.later
    for number in range(first, end):
        task = learner.tasks[number]
        kind = task.kind
        if kind <= tasks.NOTE:
            ensemble = learner.next if kind == tasks.ASSESS else later
            now, mixer = learner.paused if kind == tasks.NOTE else assessed, ensemble.mixer
            if kind == tasks.ASSESS or kind == tasks.NOTE:
                describe_host(now, task)
            mixer.parts = 1 + (kind == tasks.ASSESS and describe_news(now, task, learner.news))
            for at in range(len(now.features)):
                mixer.situation[at] = now.features[at]
            look_up(table, ensemble.followers, now.facts, task.now)
            nominate(ensemble.election, ensemble.followers, owners, now.facts)
            describe_candidates(ensemble.election, mixer)
            if kind <= tasks.ASSESS_LATER:
                score(mixer)
            else:
                keep_example(examples[task.argument], later)
            continue

        signature = task.argument if kind == tasks.JUDGE else task.records[0].signature
        if kind != tasks.PASS_OVER:
            _judge(learner.verdicts[judged], learner.next, assessed.facts[fact.LAST], signature)
            judged += 1
        if kind == tasks.LEARN:
            learn(learner.next.mixer, candidate_of(learner.next, signature))
            count(table, learner.next.followers, _ANY, signature, task.now, task.step)
            if task.argument >= 0:
                recall(examples[task.argument], later)
                score(later.mixer)
                learn(later.mixer, candidate_of(later, signature))
            occasions = occasions_of(assessed, task)
            if occasions:
                assessed.facts[fact.VISITOR] = task.records[0].sender
                look_up(table, later.followers, assessed.facts, task.now)
                count(table, later.followers, occasions, signature, task.now, task.step)
        elif kind == tasks.PASS_OVER:
            learner.news.unlearned = task.step
        if kind != tasks.JUDGE:
            add_news(learner.news, task)
