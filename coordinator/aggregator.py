"""Takes updates in, has sums of them opened, and turns each sum into a version."""

import msgspec
import structlog

from forewarn.coordinator import buffer
from forewarn.coordinator.buffer import Cohort, Selection, Waiting
from forewarn.coordinator.key_ring import KeyRing
from forewarn.coordinator.learning import advance
from forewarn.coordinator.store import Store
from forewarn.coordinator.versions import Contribution
from forewarn.core.chunks import MAX_REQUEST_BYTES
from forewarn.core.database import transaction
from forewarn.core.encrypted_update import check_size, read_sum
from forewarn.core.envelope import Verified, digest_of, own_body
from forewarn.core.errors import PeerError
from forewarn.core.layout import Layout
from forewarn.core.messages import Opened, OpenRequest, Refusal, Update
from forewarn.core.pace import Pace
from forewarn.core.packing import MAX_WEIGHT_IN_SUM
from forewarn.core.pads import open_seed

_ENVELOPE_BYTES = 256
_ANSWER_SECONDS = 10
_SLOWEST_BYTES_PER_SECOND = 500_000

log = structlog.get_logger()


class Opening(msgspec.Struct):
    """The sum that is with the key holder. Stored, as only the same request is answered twice."""

    request: bytes
    selection: Selection


class Aggregator:
    def __init__(self, store: Store, ring: KeyRing, pace: Pace) -> None:
        self.members = 0
        self._store = store
        self._seal = store.founding.seal
        self._charter = store.founding.charter.digest()
        self._ring = ring
        self._pace = pace
        self._asked_at = self._patience = 0.0

    def accept(self, update: Verified[Update], signed: bytes, now: float) -> None:
        store, body = self._store, update.body
        if not self._ring.keys:
            raise PeerError("busy", "the key holder has not answered yet")
        live, gate = self._ring.keys.get(body.epoch), store.versions.find_gate(body.gate)
        if live is None or gate is None:
            raise PeerError("expired", "the update's key or gate is no longer in use")
        if update.signer not in self._ring.approved:
            raise PeerError("not_approved", "the key holder has not approved this member")
        if body.charter != self._charter:
            raise PeerError("other_charter", "the update was made under another policy")
        if len(signed) > len(msgspec.msgpack.encode(body)) + _ENVELOPE_BYTES:
            raise PeerError("wrong_size", "the update is padded")
        check_size(body, Layout(store.policy, body.gate), live.public)
        open_seed(self._seal, "coordinator", update.signer, body)
        # Half as many again, for updates that an outage held back.
        if (
            store.updates.received_since(update.signer, now - self._pace.day, now)
            >= 1.5 * store.policy.slots
        ):
            raise PeerError("too_many", "this member has sent more updates than a day has slots")
        with transaction(store.db):
            store.updates.add(update, signed, gate, min(body.base, store.versions.current), now)

    def unclaimed(self, besides: Cohort | None = None) -> list[tuple[Waiting, float]]:
        """The updates that are in no sum yet, each with the weight that it would have now."""
        waiting = self._store.updates.waiting(besides)
        opening = self._opening() if waiting else None
        claimed = {update.digest for update in opening.selection.updates} if opening else ()
        current = self._store.versions.current
        return [
            (update, buffer.decay(self._behind(update, current)) * buffer.alpha(update.delay_ms))
            for update in waiting
            if update.digest not in claimed
        ]

    def ask_again(self) -> None:
        self._patience = 0

    def request(self, now: float) -> bytes | None:
        """The signed request that is due, if one is."""
        store = self._store
        if not self._ring.keys or (self._opening() and abs(now - self._asked_at) < self._patience):
            return None
        with transaction(store.db):
            opening = self._opening()
            self._expire(now)
            if opening and not self._is_whole(opening):
                opening = None
                store.facts.set("opening", None)
            selection = opening.selection if opening else self._select(now)
            if selection is None:
                return None
            updates = tuple(store.updates.signed(update.digest) for update in selection.updates)
            request = store.signer.sign(OpenRequest(updates, tuple(selection.weights)))
            store.facts.set("opening", Opening(digest_of(request), selection))
        self._asked_at = now
        self._patience = (
            min(_ANSWER_SECONDS, self._pace.slot) + len(request) / _SLOWEST_BYTES_PER_SECOND
        )
        return request

    def settle(self, answer: Opened | Refusal, now: float) -> None:
        store = self._store
        with transaction(store.db):
            opening = self._opening()
            about = answer.request if isinstance(answer, Opened) else answer.about
            if opening is None or opening.request != about or not self._ring.keys:
                return
            store.facts.set("opening", None)
            updates = opening.selection.updates
            if isinstance(answer, Refusal):
                log.warning(
                    "the key holder refused a sum", cause=answer.cause, detail=answer.detail
                )
                culprits = [update for update in updates if update.digest in answer.culprits]
                self._expire_open(culprits or updates, f"refused: {answer.cause}", now)
                return
            store.audit.append(
                now, "opening", request=about.hex(), updates=[one.digest.hex() for one in updates]
            )
            try:
                self._make_version(opening, answer, now)
            except PeerError as error:
                log.warning("a sum was discarded", cause=error.cause, detail=str(error))
                self._expire_open(updates, f"discarded: {error.cause}", now)

    def _make_version(self, opening: Opening, answer: Opened, now: float) -> None:
        store, (updates, weights, factor) = self._store, opening.selection
        live = self._ring.keys.get(updates[0].cohort.epoch)
        if live is None or not self._is_whole(opening):
            raise PeerError("overtaken", "one of its updates expired while it was being opened")
        layout = Layout(store.policy, store.versions.gate(updates[0].cohort.gate)[1])
        seeds = [
            open_seed(
                self._seal,
                "coordinator",
                one.member,
                own_body(store.updates.signed(one.digest), Update),
            )
            for one in updates
        ]
        total = read_sum(answer.plaintexts, seeds, weights, layout, live.public) / MAX_WEIGHT_IN_SUM
        shares = [weight / MAX_WEIGHT_IN_SUM for weight in weights]
        parent = store.versions.current
        version, progress = advance(
            store.policy,
            layout,
            store.versions.version(parent),
            store.versions.progress(parent),
            total,
            shares,
            factor,
            int(now // self._pace.day),
        )
        lineage = [
            Contribution(
                one.member,
                store.roster.name_of(one.member),
                one.digest.hex(),
                one.base,
                share * factor,
            )
            for one, share in zip(updates, shares, strict=True)
        ]
        store.updates.close(update.digest for update in updates)
        store.versions.publish(version, progress, parent, "sum", now, lineage)
        log.info("new version", number=version.number, members=len(updates))

    def _select(self, now: float) -> Selection | None:
        """Waits for K members, but not for ever: after half a slot, fewer will do."""
        newest, waiting = self._ring.newest, self.unclaimed()
        if self._store.paused or newest is None or len(waiting) < newest.key.least_members:
            return None
        least = newest.key.least_members
        fitting = MAX_REQUEST_BYTES // (
            len(self._store.updates.signed(waiting[0][0].digest)) + 4096
        )
        size = max(min(buffer.buffer_size(self.members, least), fitting), least)
        overdue = {one for one, _ in waiting if abs(now - one.received) > self._pace.slot / 2}
        selection = buffer.select(waiting, size, overdue)
        while selection is None and overdue and size > least:
            size = max(size // 2, least)
            if (smaller := buffer.select(waiting, size, overdue)) and overdue.intersection(
                smaller.updates
            ):
                selection = smaller
        return selection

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
