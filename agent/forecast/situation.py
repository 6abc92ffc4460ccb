"""Works out the facts of a host and its site, and describes them to the mixer."""

from math import log, log2
from typing import Annotated, Any

from forewarn.agent.forecast import facts as fact
from forewarn.agent.forecast.hosts import LONGEST_SPELL
from forewarn.agent.forecast.keys import hash_of
from forewarn.agent.forecast.news import News
from forewarn.agent.forecast.pauses import PAUSE_SECONDS
from forewarn.agent.forecast.tasks import Task
from forewarn.agent.forecast.traffic import SITE_LAGS
from forewarn.core.runtime.compiled import Ints, kernel, record_of, whole_lines

OWN_FEATURES, NEWS_FEATURES = 10, 8

_SENDER_LAGS = 16
_MERSENNE = 2**61 - 1

SITUATION = whole_lines(
    [
        ("facts", "i8", 2 * fact.FACTS),
        ("scratch", "i8", LONGEST_SPELL),
        ("features", "f4", OWN_FEATURES + NEWS_FEATURES),
        ("seen", "f8"),
    ]
)
"""Of one host at a time. After the facts there is room for the keys that are made of them."""

Situation = Annotated[Any, record_of(SITUATION)]


@kernel
def _magnitude(seconds: float) -> int:
    return 1 + int(log2(1 + abs(seconds) * 1000) / 2) if seconds != 0 else 0


@kernel
def _bit_length(number: int) -> int:
    bits = 0
    while number >> bits > 0 and bits < 14:
        bits += 1
    return bits


@kernel
def _describe_spell(facts: Ints, place: int, length: int, scratch: Ints) -> None:
    """The host's last `length` signatures: in order, as a mix, and as a balance.

    The balance stands for the three commonest, and how far each is ahead. Two sensors that report
    the same events in no fixed order keep it near zero.
    """
    filled = one = two = three = most = second = third = previous = 0
    while filled < length:
        lowest, times = 1 << 62, 0
        for at in range(length):
            if (facts[at] > previous or not filled) and facts[at] < lowest:
                lowest = facts[at]
        for at in range(length):
            times += facts[at] == lowest
        for at in range(times):
            scratch[filled + at] = lowest
        filled, previous = filled + times, lowest
        if times > most:
            one, two, three, most, second, third = lowest, one, two, times, most, second
        elif times > second:
            two, three, second, third = lowest, two, times, second
        elif times > third:
            three, third = lowest, times
    facts[place] = length
    facts[place + 1] = hash_of(facts, 0, length)
    facts[place + 2] = hash_of(scratch, 0, length)
    lead = 2 * most - length
    scratch[0], scratch[1], scratch[2] = one, two, three
    scratch[3] = 4 if lead > 4 else -4 if lead < -4 else -2 if lead == -1 else lead
    scratch[4] = 3 if second - third > 3 else second - third
    balance = hash_of(scratch, 0, 5)
    facts[place + 3] = balance % _MERSENNE if balance >= 0 else -(-balance % _MERSENNE)


@kernel
def describe_host(now: Situation, task: Task) -> None:
    """Only what the host's own alerts tell."""
    records, facts, features, scratch = task.records, now.facts, now.features, now.scratch
    now.seen = task.seen
    last, second, before_run = records[0], records[1], records[records[0].run]
    sent = length = visit = facts[fact.OPENER] = 0
    in_visit = True
    for at in range(LONGEST_SPELL):
        one = records[at]
        facts[at] = one.signature
        if at < _SENDER_LAGS and sent < 3 and one.sender == last.sender:
            facts[fact.FROM_SENDER[0] + sent] = one.signature
            sent += 1
        if in_visit:
            length, visit = at + 1, visit | 1 << one.signature % 63
            if one.time - records[at + 1].time >= PAUSE_SECONDS:
                facts[fact.OPENER], in_visit = one.signature, False
    facts[fact.SENT_THREE] = hash_of(facts, fact.FROM_SENDER[0], sent)
    facts[fact.HOST] = task.serial
    facts[fact.SENDER] = facts[fact.VISITOR] = last.sender
    facts[fact.VISIT_LENGTH], facts[fact.VISIT] = length, visit
    facts[fact.FROM_PORT] = last["from"]
    facts[fact.TO_PORT] = last["to"]
    facts[fact.GAP] = _magnitude(last.time - second.time)
    facts[fact.MINUTE] = int(last.time) % 3600 // 60
    facts[fact.RUN] = last.run
    facts[fact.EARLIER] = before_run.signature
    facts[fact.EARLIER_RUN] = before_run.run
    _describe_spell(facts, fact.BURST_LENGTH, last.burst, scratch)
    _describe_spell(facts, fact.EPISODE_LENGTH, last.episode, scratch)
    _describe_spell(facts, fact.FOUR_LENGTH, 4, scratch)
    _describe_spell(facts, fact.SIXTEEN_LENGTH, 16, scratch)
    _describe_spell(facts, fact.ROUND_LENGTH, last.burst & 3, scratch)

    features[0] = 1
    features[1] = facts[fact.GAP] / 8
    features[2] = _bit_length(last.run) / 6
    features[3] = _bit_length(task.alerts) / 8
    features[4] = last.burst & 1
    features[5] = log(last.burst + 1.0 * (last.burst == 0)) / 3
    features[6] = last.episode & 1
    features[7] = log(last.episode + 1.0 * (last.episode == 0)) / 3
    features[8] = facts[0] == facts[2]
    features[9] = facts[1] == facts[3]


@kernel
def describe_news(now: Situation, task: Task, news: News) -> bool:
    """Returns whether the site has had an alert since this host's last. If not, a learner would
    take that to mean that a burst goes on, which is only known in hindsight. A flood that is not
    learned from is no news of an established host."""
    facts, features, senders = now.facts, now.features, news.senders
    host, host_step, site_host, site_sender = task.key, task.step, news.host, news.sender
    since = task.site_step - host_step
    for at in range(SITE_LAGS):
        facts[fact.SITE_PAST[0] + at] = news.signatures[at]
        facts[fact.SITE_SINCE[0] + at] = news.signatures[at] * (at < since)
    elapsed, sender, mask = abs(task.now - task.seen), facts[fact.SENDER], len(senders) - 1
    facts[fact.PAUSE] = _magnitude(elapsed)
    facts[fact.ROUGH_PAUSE] = (elapsed > 0) + (elapsed > 1) + (elapsed > 30)
    facts[fact.SITE_SENDER] = site_sender
    facts[fact.RELATION[0]] = site_host == host
    facts[fact.RELATION[1]] = site_sender == host
    facts[fact.RELATION[2]] = site_sender == sender
    facts[fact.RELATION[3]] = site_host == sender

    sent = senders[sender & mask]
    known = sent.sender == sender
    facts[fact.SENT] = sent.signature * known
    facts[fact.SENT_PORT] = sent.port * known
    facts[fact.SENT_SINCE] = sent.signature * known * (sent.step > host_step)
    sent = senders[host & mask]
    facts[fact.OUTGOING_SINCE] = sent.signature * (sent.sender == host) * (sent.step > host_step)

    features[OWN_FEATURES] = 1
    features[OWN_FEATURES + 1] = facts[fact.PAUSE] / 8
    features[OWN_FEATURES + 2] = _magnitude(task.gap) / 8
    features[OWN_FEATURES + 3] = _bit_length(since) / 6
    for at in range(4):
        features[OWN_FEATURES + 4 + at] = facts[fact.RELATION[0] + at]
    drowned = task.established != 0 and task.site_step - news.unlearned < SITE_LAGS
    return since > 0 and not drowned
