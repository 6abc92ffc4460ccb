"""Any t of the n key holders keep a federation going."""

import pytest
from msgspec.structs import replace

from forewarn.coordinator.protocol import Coordinator
from forewarn.core.protocol import messages as m
from forewarn.core.protocol.party import COORDINATOR
from forewarn.keyholder.protocol import KeySettings
from support.federations import (
    SLOT,
    ask,
    audited,
    destroy,
    makes_a_version,
    planted,
    push,
    serving,
    small_federation,
)

PULL = m.PullTask(bytes(16), None, m.Declared())


@pytest.mark.parametrize(("holders", "lost"), [(3, [0]), (3, [1]), (5, [0, 2])])
def test_with_n_minus_t_holders_gone_for_good_versions_keep_coming(holders, lost):
    federation = small_federation(3, keyholders=holders)
    epoch = serving(federation)
    assert len(epoch) == holders - len(lost)
    push(federation, federation.members[0])
    for place in lost:
        destroy(federation, epoch[place])
    federation.run(600)
    assert makes_a_version(federation)
    federation.run(SLOT)
    assert [one["why"] for one in audited(federation.store, "expiry")] == ["key gone"]


def test_a_holder_that_is_cut_off_for_a_while_loses_no_update():
    federation = small_federation(3)
    first, (holder, _) = federation.key.epoch, serving(federation)
    push(federation, federation.members[0])
    destroy(federation, holder)
    federation.run(1200)
    assert federation.key.epoch != first
    federation.wire.attach(holder.fingerprint, holder.party)
    federation.run(3.5 * SLOT)
    counted = [one["update"] for v in audited(federation.store, "version") for one in v["updates"]]
    assert audited(federation.store, "update")[0]["update"] in counted
    assert audited(federation.store, "expiry") == []


def test_a_rotation_is_made_though_its_first_partner_has_just_died():
    federation = small_federation(3)
    first, (asker, partner) = federation.key.epoch, serving(federation)
    (spare,) = (one for one in federation.holders if one not in (asker, partner))
    spare.party.approve_only(frozenset(map(str, range(9))))  # So that it is tried first.
    federation.run(240)
    destroy(federation, spare)
    asker.party.rotate()
    federation.run(1200, step=10)
    assert federation.key.epoch != first


def without_agents(*arguments, **options):
    """Only the updates that the test pushes."""
    federation = small_federation(*arguments, **options)
    for member in federation.members:
        del federation.wire.parties[member.fingerprint]
    return federation


def restart_coordinator(federation):
    federation.coordinator = Coordinator(federation.store)
    federation.wire.attach(COORDINATOR, federation.coordinator)


def push_a_sum(federation):
    for member in federation.members:
        push(federation, member)
    federation.run(600)


def expiries(federation):
    return [one["why"] for one in audited(federation.store, "expiry")]


@pytest.mark.parametrize("restart", [False, True])
def test_a_sum_that_is_with_a_silent_holder_holds_up_no_other(restart):
    federation = without_agents(3)
    destroy(federation, serving(federation)[1])
    push_a_sum(federation)
    assert federation.store.facts.get("opening") and expiries(federation) == []
    if restart:
        restart_coordinator(federation)
        federation.run(720)
    push_a_sum(federation)
    assert federation.store.versions.current == 1
    assert expiries(federation) == ["discarded: holder silent"] * 3


def test_a_sum_that_holds_up_nothing_waits_for_its_holder_and_is_not_sent_meanwhile():
    federation, kinds = without_agents(3), []
    destroy(federation, holder := serving(federation)[1])
    push_a_sum(federation)
    federation.wire.carry = lambda sender, outgoing: kinds.append(outgoing.kind) or [outgoing]
    federation.run(1200)
    assert "keys" in kinds and "open" not in kinds
    federation.wire.attach(holder.fingerprint, holder.party)
    federation.run(720)
    assert federation.store.versions.current == 1 and expiries(federation) == []


def test_a_restarted_coordinator_sends_no_sum_to_a_holder_that_it_has_not_heard():
    federation = without_agents(3)
    late = [planted(federation, member)[0] for member in federation.members]
    destroy(federation, serving(federation)[1])
    federation.run(600)
    for member, update in zip(federation.members, late, strict=True):
        push(federation, member, update)
    restart_coordinator(federation)
    federation.run(720)
    assert federation.store.facts.get("opening") is None


def fall_mute(holder):
    holder.party._join_epoch = lambda key, now: None


def slow_clock(holder):
    receive = holder.party.receive
    holder.party.receive = lambda sender, payload, now: receive(sender, payload, now - 7200)
    return receive


def broker_outage(federation):
    carry, federation.wire.carry = federation.wire.carry, lambda sender, outgoing: []
    federation.run(480)
    federation.wire.carry = carry


@pytest.mark.parametrize("faulty", range(3))
def test_two_sound_holders_find_each_other_after_an_outage_made_spoilers_of_all(faulty):
    federation = without_agents(3)
    late, asker, spare = (federation.holders[(faulty + n) % 3] for n in range(3))
    slow_clock(late)
    destroy(federation, spare)
    federation.run(600)
    asker.party.rotate()
    federation.run(2400)
    broker_outage(federation)
    federation.wire.attach(spare.fingerprint, spare.party)
    asked = federation.wire.now - 3000
    federation.run(2 * 3600)
    assert federation.key.issued > asked and late.fingerprint not in federation.key.holders


@pytest.mark.parametrize("upset", [lambda _: None, restart_coordinator, broker_outage])
def test_two_holders_that_object_in_turn_do_not_cost_the_sound_one_its_working_epoch(upset):
    federation = without_agents(3)
    first, (good, _) = federation.key.epoch, serving(federation)
    clocks = {one.party: slow_clock(one) for one in federation.holders if one is not good}
    good.party.rotate()
    for _ in range(9):
        federation.run(2100)
        upset(federation)
    federation.run(600)
    assert federation.key.epoch == first
    party, party.receive = clocks.popitem()
    federation.run(2 * 3600)
    assert federation.key.epoch != first


def test_a_holder_is_not_blamed_for_signing_a_proposal_as_it_was_withdrawn(monkeypatch):
    federation = without_agents(3, keyholders=5)
    first = federation.key.epoch
    holders = sorted(federation.holders, key=lambda one: one.fingerprint)
    # The mended holder is then asked just after one that objects.
    asked = federation.coordinator.holders
    questions = asked.questions
    monkeypatch.setattr(
        asked, "questions", lambda now: sorted(questions(now), key=lambda one: one.to, reverse=True)
    )
    clocks = {number: slow_clock(holders[number]) for number in (0, 2, 3)}
    holders[1].party.rotate()
    federation.run(4200)
    holders[2].party.receive = clocks[2]
    federation.run(2 * 3600)
    assert federation.key.epoch != first


def test_signing_withdrawn_proposals_does_not_excuse_a_holder_that_still_offers_that_share():
    federation = without_agents(3)
    key, (cheat, *_) = federation.key, serving(federation)
    cheat.party._new_secrets = lambda unused: cheat.party._next
    cheat.party.approve_only(frozenset(map(str, range(9))))  # So that it is tried first.
    clocks = {one.party: slow_clock(one) for one in federation.holders if one is not cheat}
    cheat.party.rotate()
    federation.run(600)
    slow_clock(cheat)
    withdrawn = federation.coordinator.holders.ring._withdrawn
    cheat.party._served = lambda: [key, withdrawn[-1]]
    for party, receive in clocks.items():
        party.receive = receive
    federation.run(2 * 3600)
    assert federation.key != key and cheat.fingerprint not in federation.key.holders


def test_a_holder_that_claims_to_be_over_full_does_not_cost_a_full_one_its_working_epoch():
    federation = without_agents(3, keyholders=2)
    key, (cheat, good) = federation.key, serving(federation)
    false = [replace(key, issued=key.issued - 1 - n) for n in range(m.MAX_EPOCHS)]
    cheat.party._served = lambda: [*false, key]
    slow_clock(cheat)
    good.party.rotate()
    federation.run(5 * 3600)
    assert len(good.party.epochs) == m.MAX_EPOCHS and good.party.epochs[0].key == key


def test_a_holder_that_neither_signs_nor_objects_is_passed_over():
    federation = without_agents(3)
    key, (good, _) = federation.key, serving(federation)
    (mute,) = [one for one in federation.holders if one not in serving(federation)]
    fall_mute(mute)
    mute.party.approve_only(frozenset(map(str, range(9))))  # So that it is tried first.
    federation.run(240)
    good.party.rotate()
    federation.run(600)
    assert mute.fingerprint in federation.coordinator.holders.ring.proposal.holders
    federation.run(3600)
    assert federation.key != key and mute.fingerprint not in federation.key.holders


def test_two_mute_holders_do_not_take_turns_for_ever():
    federation = without_agents(3, keyholders=5)
    key, sound = federation.key, serving(federation)
    mute = [one for one in federation.holders if one not in sound]
    for one in mute:
        fall_mute(one)
    for one, approved in zip([*sound[:2], *mute], [10, 10, 9, 9], strict=True):
        one.party.approve_only(frozenset(map(str, range(approved))))  # The third comes last.
    federation.run(240)
    sound[0].party.rotate()
    federation.run(2 * 3600)
    assert federation.key != key and set(federation.key.holders) == set(key.holders)


@pytest.mark.parametrize("fault", ["_join_epoch", "receive"], ids=["mute", "objecting"])
def test_a_mended_holder_is_soon_tried_again_however_long_its_fault_lasted(fault):
    federation = without_agents(3, keyholders=5)
    key, sound = federation.key, serving(federation)
    others, faulty = [one for one in federation.holders if one not in sound], sound[2]
    for one in sound:
        one.party.approve_only(frozenset(map(str, range(10))))
    for one in others:
        destroy(federation, one)
        fall_mute(one)
    federation.run(600)
    mended = getattr(faulty.party, fault)
    (slow_clock if fault == "receive" else fall_mute)(faulty)
    sound[0].party.rotate()
    federation.run(4 * 3600)
    for one in others:
        federation.wire.attach(one.fingerprint, one.party)
    federation.run(300)
    assert federation.key == key
    setattr(faulty.party, fault, mended)
    federation.run(2 * 3600)
    assert federation.key != key


def test_two_mute_holders_that_claim_to_be_full_do_not_cost_a_sound_one_its_working_epoch():
    federation = without_agents(3)
    key, (good, serves) = federation.key, serving(federation)
    false = [replace(key, issued=key.issued - 1 - n) for n in range(m.MAX_EPOCHS)]
    for one in federation.holders:
        if one is not good:
            one.party._served = lambda held=[*false, *[key] * (one is serves)]: held
            fall_mute(one)
    good.party.rotate()
    federation.run(8 * 3600)
    assert key in [one.key for one in good.party.epochs]


def test_a_rotation_also_retires_the_epoch_of_a_holder_that_is_long_silent():
    federation = without_agents(3)
    first, (asker, silent) = federation.key.epoch, serving(federation)
    (spare,) = (one for one in federation.holders if one not in (asker, silent))
    destroy(federation, silent)
    federation.run(SLOT + 1200)
    asker.party.rotate()
    federation.run(480)
    federation.wire.attach(silent.fingerprint, silent.party)
    destroy(federation, spare)
    federation.run(1200)
    assert federation.key.epoch != first and spare.fingerprint not in federation.key.holders


@pytest.mark.parametrize("upset", [restart_coordinator, broker_outage])
def test_a_rotation_that_cannot_finish_leaves_the_working_epoch_its_whole_life(upset):
    federation = without_agents(3, keyholders=2)
    first, (late, good) = federation.key.epoch, serving(federation)
    receive = slow_clock(late)
    good.party.rotate()
    for _ in range(2):
        federation.run(7 * 3600)
        upset(federation)
    federation.run(7 * 3600)
    assert federation.key.epoch == first
    late.party.receive = receive
    federation.run(2400)
    assert federation.key.epoch != first


def test_a_rotation_replaces_an_epoch_that_a_fast_clock_dated_ahead():
    federation = without_agents(3)
    for jump in (2400, -2400):
        federation.wire.now += jump
        federation.run(240)
        before = federation.key.epoch
        serving(federation)[0].party.rotate()
        federation.run(240)
        assert federation.key.epoch != before


@pytest.mark.parametrize("dies_after_signing", [False, True])
def test_an_epoch_that_was_rotated_away_does_not_come_back(dies_after_signing):
    federation = without_agents(3)
    first, (asker, partner) = federation.key.epoch, serving(federation)
    (spare,) = (one for one in federation.holders if one not in (asker, partner))
    spare.party.approve_only(frozenset(map(str, range(9))))
    federation.run(240)
    if not dies_after_signing:
        destroy(federation, spare)
    asker.party.rotate()
    federation.run(30, step=10)
    if dies_after_signing:
        assert spare.fingerprint in federation.key.holders
        destroy(federation, spare)
    restart_coordinator(federation)
    federation.run(1200)
    assert federation.key.epoch != first and spare.fingerprint not in federation.key.holders


def test_one_more_gone_and_no_budget_is_spent_until_one_returns():
    federation = small_federation(3)
    for holder in (gone := serving(federation)):
        destroy(federation, holder)
    federation.run(2.2 * SLOT)
    holders = federation.coordinator.holders
    assert not holders.has_quorum(federation.wire.now)
    assert list(holders.faults(federation.wire.now).values()).count("does not answer") == 2
    for member in federation.members:
        assert member.contributor.obstacle == "too few key holders answer"
        assert member.db.execute("SELECT count(*) FROM ledger").fetchone() == (0,)
    federation.restart(gone[0])
    federation.run(600)
    assert makes_a_version(federation)


def test_an_outage_of_the_coordinator_loses_no_epoch_and_no_update():
    federation = small_federation(3)
    push(federation, federation.members[0])
    federation.wire.now += 3600
    federation.coordinator = Coordinator(federation.store)
    federation.wire.attach(COORDINATOR, federation.coordinator)
    for member in federation.members[1:]:
        push(federation, member)
    assert federation.store.versions.current == 1 and not audited(federation.store, "expiry")


def test_a_holder_with_a_wrong_clock_that_asks_for_a_new_epoch_is_passed_over_once():
    federation = small_federation(1)
    (late, _), wire = serving(federation), federation.wire
    receive = late.party.receive
    late.party.receive = lambda sender, payload, now: receive(sender, payload, now - 7200)
    late.party.rotate()
    wire.tick(late.fingerprint)
    federation.run(3600)
    assert late.party.refused["wrong_clock"] and len(audited(federation.store, "rotation")) <= 2


def test_an_epoch_that_names_one_holder_twice_does_not_stand_in_for_a_usable_one():
    federation = small_federation(3)
    (cheat, other), key = serving(federation), federation.key
    false, served = replace(key, shares=key.shares[:1] * 2), cheat.party._served
    cheat.party._served = lambda: [false, *served()]
    destroy(federation, other)
    federation.run(600)
    assert makes_a_version(federation)


def test_an_epoch_has_the_strictest_settings_of_its_holders():
    federation = small_federation(1, keyholders=2)
    strict = federation.holders[1]
    strict.settings = KeySettings(key_bits=2304, min_members=5)
    federation.restart(strict)
    assert (8 * len(federation.key.n), federation.key.least_members) == (2304, 5)


def test_a_holder_that_joins_after_the_first_member_holds_no_keys():
    federation = small_federation(1, keyholders=1)
    late = federation.add_holder("keyholder-late")
    federation.run(600)
    assert str(federation.store.roster.committee()) == "1 of 1" and not late.party.epochs


def test_an_agent_of_the_first_release_is_told_to_upgrade_and_gets_no_task():
    federation = small_federation(1)
    (member,) = federation.members
    standing = ask(federation, member, m.Heartbeat(bytes(16), 0, None), m.Standing)
    assert "upgrade" in standing.obstacle
    assert ask(federation, member, PULL, m.Refusal).detail == standing.obstacle
