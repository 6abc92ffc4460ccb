"""Takes updates in, and has sums of them opened, one at a time."""

from typing import Any

import msgspec
import structlog

from forewarn.coordinator.aggregation import buffer
from forewarn.coordinator.aggregation.buffer import Cohort, Selection, Waiting
from forewarn.coordinator.aggregation.key_ring import KeyRing, LiveKey
from forewarn.coordinator.aggregation.opened_sum import OpenedSum
from forewarn.coordinator.defence.defended_step import DefendedStep
from forewarn.coordinator.store import Store
from forewarn.core.crypto.paillier import PublicKey
from forewarn.core.privacy.update_layout import Layout
from forewarn.core.protocol.encrypted_update import check_size
from forewarn.core.protocol.envelope import Verified, digest_of
from forewarn.core.protocol.messages import (
    BLAME_ROUNDS,
    AskLink,
    BlameRequest,
    Disclosed,
    Opened,
    OpenRequest,
    Refusal,
    Revealed,
    Update,
)
from forewarn.core.protocol.party import Outgoing
from forewarn.core.protocol.sealed_seeds import open_seed
from forewarn.core.runtime.database import transaction
from forewarn.core.runtime.errors import PeerError
from forewarn.core.runtime.pace import Pace

_ENVELOPE_BYTES = 256
_ANSWER_SECONDS = 10
_SLOWEST_BYTES_PER_SECOND = 500_000
_PROVEN_FAULTS = {
    "bad_seed": "its update had a false pad",
    "bad_ciphertext": "its update held what is no ciphertext",
}

Answer = Opened | Revealed | Disclosed | Refusal

log = structlog.get_logger()


class Opening(msgspec.Struct):
    """The sum that is with the key holders. Stored, as only the same request is answered twice."""

    request: bytes
    selection: Selection
    failed: bool = False
    """Then the request is for a blame check. No other sum is made meanwhile."""
    round: int = 1
    links: tuple[bytes, ...] = ()
    """Of the holders' hash chains, for that round. The check asks for these first."""

    @property
    def epoch(self) -> bytes:
        return self.selection.updates[0].cohort.epoch

    @property
    def awaited(self) -> type[Opened | Revealed | Disclosed]:
        return Opened if not self.failed else Disclosed if self.links else Revealed


class Aggregator:
    def __init__(self, store: Store, ring: KeyRing, pace: Pace) -> None:
        self.members = 0
        self._store = store
        self._seal = store.founding.seal
        self._charter = store.founding.charter.digest()
        self._ring = ring
        self._step = DefendedStep(store.policy, store.founding.charter.salt, store.db)
        self._pace = pace
        self._asked_at = self._patience = 0.0
        self._answers: dict[tuple[bytes, str], Answer] = {}

    def accept(self, update: Verified[Update], signed: bytes, now: float) -> None:
        store, body = self._store, update.body
        if obstacle := store.quarantine.obstacle(update.signer):
            raise PeerError("quarantined", obstacle)
        if not self._ring.keys:
            raise PeerError("busy", "the key holders have not answered yet")
        live, block_mask = (
            self._ring.keys.get(body.epoch),
            store.versions.find_mask(body.block_mask),
        )
        if live is None or block_mask is None:
            raise PeerError("expired", "the update's key or mask is no longer in use")
        if self._ring.not_approving(update.signer, live):
            raise PeerError("not_approved", "a key holder has not approved this member")
        if body.charter != self._charter:
            raise PeerError("other_charter", "the update was made under another policy")
        if len(signed) > len(msgspec.msgpack.encode(body)) + _ENVELOPE_BYTES:
            raise PeerError("wrong_size", "the update is padded")
        check_size(body, Layout(store.policy, body.block_mask), live.public)
        open_seed(self._seal, body.coordinator_seed, update.signer, body)
        # Half as many again, for updates that an outage held back.
        if (
            store.updates.received_since(update.signer, now - self._pace.day, now)
            >= 1.5 * store.policy.slots
        ):
            raise PeerError("too_many", "this member has sent more updates than a day has slots")
        with transaction(store.db):
            store.updates.add(
                update, signed, block_mask, min(body.base, store.versions.current), now
            )

    def unclaimed(self, besides: Cohort | None = None) -> list[tuple[Waiting, float]]:
        """The updates that are in no sum yet, each with the weight that it would have now."""
        waiting = self._store.updates.waiting(besides)
        opening = self._opening() if waiting else None
        claimed = {update.digest for update in opening.selection.updates} if opening else ()
        current = self._store.versions.current
        return [
            (update, buffer.weight_of(update, current, self.members))
            for update in waiting
            if update.digest not in claimed
        ]

    def ask_again(self) -> None:
        self._patience = 0

    def requests(self, now: float) -> list[Outgoing]:
        """The request that is due, for each holder that has yet to answer it."""
        store = self._store
        if not self._ring.keys or (self._opening() and abs(now - self._asked_at) < self._patience):
            return []
        with transaction(store.db):
            opening = self._opening()
            self._expire(now)
            if opening and not self._is_whole(opening):
                if opening.failed:
                    self._expire_open(opening.selection.updates, "discarded: overtaken", now)
                opening = None
                store.facts.set("opening", None)
            if opening is None or self._ring.keys[opening.epoch].stalled:
                if (selection := self._select(now)) is None:
                    return []
                if opening:  # The other holders may have accepted it, so its updates go with it.
                    self._expire_open(opening.selection.updates, "discarded: holder silent", now)
                opening = Opening(b"", selection)
            request = store.signer.sign(self._question(opening))
            opening.request = digest_of(request)
            store.facts.set("opening", opening)
        self._asked_at = now
        self._patience = (
            min(_ANSWER_SECONDS, self._pace.slot) + len(request) / _SLOWEST_BYTES_PER_SECOND
        )
        holders = self._ring.keys[opening.epoch].key.holders
        unanswered = (one for one in holders if (opening.request, one) not in self._answers)
        return [Outgoing(holder, "open", request) for holder in unanswered]

    def settle(self, holder: str, answer: Answer, now: float) -> None:
        """A refusal ends the opening, and otherwise it takes the answers of all its holders."""
        store, opening = self._store, self._opening()
        about = answer.about if isinstance(answer, Refusal) else answer.request
        live = self._ring.keys.get(opening.epoch) if opening else None
        if not (opening and live and opening.request == about and holder in live.key.holders):
            return
        if not isinstance(answer, Refusal | opening.awaited):
            raise PeerError("malformed", "that is no answer to the request")
        self._answers = {key: one for key, one in self._answers.items() if key[0] == about}
        self._answers[about, holder] = answer
        if not isinstance(answer, Refusal) and len(self._answers) < len(live.key.holders):
            return
        with transaction(store.db):
            store.facts.set("opening", None)
            if isinstance(answer, Refusal):
                self._take_refusal(holder, answer, opening.selection.updates, live, now)
            else:
                answers = [self._answers[about, one] for one in live.key.holders]
                self._take_answers(answers, opening, live.public, now)
        self._answers = {}
        self.ask_again()

    def _question(self, opening: Opening) -> OpenRequest | AskLink | BlameRequest:
        if opening.awaited is Revealed:
            return AskLink(opening.epoch, opening.round)
        updates = tuple(self._store.updates.signed(one.digest) for one in opening.selection.updates)
        if opening.failed:
            return BlameRequest(updates, opening.round, opening.links)
        return OpenRequest(updates, tuple(opening.selection.weights))

    def _take_answers(
        self, answers: list[Any], opening: Opening, key: PublicKey, now: float
    ) -> None:
        store, updates = self._store, opening.selection.updates
        if opening.awaited is Revealed:
            opening.request, opening.links = b"", tuple(one.link for one in answers)
            store.facts.set("opening", opening)
            return
        store.audit.append(
            now,
            "blame" if opening.failed else "opening",
            request=opening.request.hex(),
            updates=[one.digest.hex() for one in updates],
        )
        if not self._is_whole(opening):
            log.warning("a sum was discarded, as one of its updates expired meanwhile")
            self._expire_open(updates, "discarded: overtaken", now)
        elif not opening.failed:
            self._take_sum([one.plaintexts for one in answers], opening.selection, key, now)
        else:
            faults = OpenedSum(store, opening.selection, key).faults(answers, opening.links)
            if not faults:
                log.error("the blame check found no culprit for a failed sum")
            self._hold(faults, now)
            # Opened again without the culprit's, they would give one update away by difference.
            self._expire_open(updates, "discarded: failed sum", now)

    def _take_sum(
        self, shares: list[bytes], selection: Selection, key: PublicKey, now: float
    ) -> None:
        opened = OpenedSum(self._store, selection, key)
        try:
            total = opened.total(shares)
        except PeerError as error:
            log.warning("a sum failed its checks", cause=error.cause, detail=str(error))
            round = self._next_round(selection.updates[0].cohort.epoch)
            self._store.facts.set("opening", Opening(b"", selection, failed=True, round=round))
        else:
            opened.publish(total, self._step, int(now // self._pace.day), now)

    def _next_round(self, epoch: bytes) -> int:
        """A link that has been revealed would let a culprit foresee the coefficients."""
        used = dict(self._store.facts.get("blame_rounds", []))
        used[epoch] = min(used.get(epoch, 0) + 1, BLAME_ROUNDS)
        live = [pair for pair in used.items() if pair[0] in self._ring.keys]
        self._store.facts.set("blame_rounds", live)
        return int(used[epoch])

    def _take_refusal(
        self, holder: str, refusal: Refusal, updates: list[Waiting], live: LiveKey, now: float
    ) -> None:
        name = self._store.roster.name_of(holder)
        log.warning("a sum was refused", by=name, cause=refusal.cause, detail=refusal.detail)
        culprits = [update for update in updates if update.digest in refusal.culprits]
        # Another holder may have accepted the sum, and then takes none of its updates again.
        lost = culprits if culprits and len(live.key.shares) == 1 else updates
        self._expire_open(lost, f"refused: {refusal.cause}", now)
        if fault := _PROVEN_FAULTS.get(refusal.cause):
            self._hold({update.member: fault for update in culprits}, now)

    def _hold(self, faults: dict[str, str], now: float) -> None:
        for member, fault in faults.items():
            self._store.quarantine.hold(member, fault, now)
            log.error("member quarantined", member=self._store.roster.name_of(member), why=fault)

    def _select(self, now: float) -> Selection | None:
        """Waits for K members, but not for ever: after half a slot, fewer will do."""
        ring, newest = self._ring, self._ring.newest
        served = {epoch for epoch, live in ring.keys.items() if ring.is_served(live, now)}
        waiting = [one for one in self.unclaimed() if one[0].cohort.epoch in served]
        if self._store.paused or newest is None or len(waiting) < newest.key.least_members:
            return None
        least = newest.key.least_members
        update_bytes = self._store.updates.size(waiting[0][0].digest)
        size = buffer.sum_size(self.members, least, self._store.versions.current, update_bytes)
        overdue = {one for one, _ in waiting if abs(now - one.received) > self._pace.slot / 2}
        return buffer.select_in_time(waiting, size, least, overdue)

    def _expire(self, now: float) -> None:
        updates, current = self._store.updates, self._store.versions.current
        updates.expire(
            (one for one in updates.waiting() if one.cohort.epoch not in self._ring.keys),
            "key gone",
            now,
        )
        stale = [
            one for one, _ in self.unclaimed() if self._behind(one, current) > buffer.STALE_VERSIONS
        ]
        updates.expire(stale, "stale", now)

    def _expire_open(self, updates: list[Waiting], why: str, now: float) -> None:
        still = set(self._store.updates.waiting())
        self._store.updates.expire([update for update in updates if update in still], why, now)

    def _is_whole(self, opening: Opening) -> bool:
        return set(opening.selection.updates) <= set(self._store.updates.waiting())

    def _behind(self, update: Waiting, current: int) -> float:
        return buffer.staleness(update.base, current, self.members)

    def _opening(self) -> Opening | None:
        opening: Opening | None = msgspec.convert(self._store.facts.get("opening"), Opening | None)
        return opening
