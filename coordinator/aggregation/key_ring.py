"""The epochs that the key holders serve, and the forming of the next.

Each holder reports an offer. The ring joins t offers into an epoch, and asks their holders to sign
it. The epoch lives while all of them report it. When one falls silent while enough others answer,
another epoch takes over, and the old one's updates wait a slot for it to return. So a short outage
of a holder costs at most the sum that it was opening. One of the broker or the coordinator costs
nothing.
"""

import math
from collections import deque
from typing import NamedTuple

from forewarn.coordinator.aggregation.holder_reports import HolderReports
from forewarn.core.crypto.paillier import PublicKey
from forewarn.core.protocol.encrypted_update import public_key
from forewarn.core.protocol.messages import MAX_EPOCHS, EpochKey, Offer, Terms
from forewarn.core.protocol.terms import LIFETIME_SECONDS, ROTATION_SECONDS
from forewarn.core.runtime.errors import PeerError

_PROPOSAL_SECONDS = 1800


class LiveKey(NamedTuple):
    signed: tuple[bytes, ...]
    """By each of its holders. Empty while members would not take it."""
    key: EpochKey
    public: PublicKey
    stalled: bool
    """One of its holders is silent."""

    @property
    def is_open(self) -> bool:
        return bool(self.signed) and not self.stalled


class KeyRing:
    def __init__(self, reports: HolderReports, charter: bytes, retired: list[bytes]) -> None:
        self.keys: dict[bytes, LiveKey] = {}
        """By epoch, the newest last. Empty until enough key holders have answered."""
        self.proposal: EpochKey | None = None
        self.retired = retired
        """The epochs from before a holder last asked for a rotation. It stops asking once it has
        signed, so the ring goes on proposing while no other epoch works."""
        self.reports = reports
        self._charter = charter
        self._terms: Terms | None = None
        self._quorum_since: float | None = None
        self._spoilers: set[str] = set()
        self._objectors: set[str] = set()
        """Each until it signs, though proposals without it may run out of time meanwhile."""
        self._last_timeout: dict[str, int] = {}
        """Which proposal each last let run out, or two spoilers would take turns for ever."""
        self._withdrawn: deque[EpochKey] = deque(maxlen=MAX_EPOCHS)
        self._reported: dict[EpochKey, None] = {}

    @property
    def newest(self) -> LiveKey | None:
        """The epoch for new tasks."""
        return next((live for live in reversed(self.keys.values()) if live.is_open), None)

    def offers(self, now: float) -> dict[str, Offer]:
        """Of the holders that answer, and hold the terms in force."""
        found = {}
        for holder in self._terms.committee.holders if self._terms else ():
            if self.reports.is_heard(holder, now):
                said = self.reports.latest[holder].said
                if said.offer and said.offer.share.holder == holder and said.terms == self._terms:
                    found[holder] = said.offer
        return found

    def is_served(self, live: LiveKey, now: float) -> bool:
        return all(self.reports.is_heard(holder, now) for holder in live.key.holders)

    def not_approving(self, member: str, live: LiveKey) -> list[str]:
        latest = self.reports.latest
        return [
            one for one in live.key.holders if one in latest and member not in latest[one].approved
        ]

    def proposal_for(self, holder: str) -> EpochKey | None:
        """A holder keeps only a few epochs, so signing in vain again and again would push out the
        one that works. Those who spoiled the last one sign first, and one that is nearly full last.
        Only the latter is known after a restart."""
        if (key := self.proposal) is None or holder not in key.holders:
            return key
        epochs = {one: self.reports.latest[one].epochs.keys() for one in key.holders}

        def turn(one: str) -> tuple[int, bool]:
            held = min(sum(not other.drill for other in epochs[one] - {key}), MAX_EPOCHS)
            return max(held, MAX_EPOCHS - 2), one not in self._spoilers | self._objectors

        first = (one for one in epochs if turn(one) < turn(holder))
        return key if all(key in epochs[one] for one in first) else None

    def refresh(self, terms: Terms | None, now: float) -> None:
        self._terms = terms
        if terms is None:
            return
        offers, committee = self.offers(now), terms.committee
        if len(offers) < committee.threshold:
            self._quorum_since = None
        elif self._quorum_since is None:
            self._quorum_since = now
        reports = [one for name, one in self.reports.latest.items() if name in committee.holders]
        # Any majority has a holder of every epoch in it.
        known = [key for report in reports for key in report.epochs if not key.drill]
        self._reported = dict.fromkeys([*(key for key in self._reported if key in known), *known])
        by_age = sorted(self._reported, key=lambda key: key.issued)
        enough = len(reports) >= committee.threshold
        lives = (self._live(key, terms, now) for key in by_age if enough)
        found = [(live.key.epoch, live) for live in lives if live]
        self.keys = dict(sorted(found, key=lambda pair: pair[0] not in self.retired))
        self._propose(offers, committee.threshold, now)

    def _live(self, key: EpochKey, terms: Terms, now: float) -> LiveKey | None:
        latest = self.reports.latest
        silence = max(self._silence(holder, now) for holder in key.holders)
        for holder in key.holders:
            if holder not in terms.committee.holders or (
                holder in latest and key not in latest[holder].epochs
            ):
                return None
        if key.charter != self._charter or silence >= self.reports.patience:
            return None
        signed = tuple(latest[holder].epochs[key] for holder in key.holders if holder in latest)
        usable = len(signed) == len(set(key.holders)) >= terms.committee.threshold
        stalled = silence >= self.reports.silence
        try:
            return LiveKey(signed if usable else (), key, public_key(key), stalled)
        except PeerError:
            return None

    def _silence(self, holder: str, now: float) -> float:
        """For how long it has not answered, while enough others have."""
        if self._quorum_since is None:
            return 0.0
        heard = self.reports.latest.get(holder)
        return min(abs(now - self._quorum_since), abs(now - heard.time) if heard else math.inf)

    def _propose(self, offers: dict[str, Offer], threshold: int, now: float) -> None:
        latest = self.reports.latest
        if any(live.key == self.proposal for live in self.keys.values()):
            self.proposal, self._spoilers, self._objectors = None, set(), set()
            self._last_timeout.clear()
        fresh = any(
            epoch not in self.retired
            and len(set(live.key.holders)) >= threshold
            and not live.stalled
            and abs(now - live.key.issued) < ROTATION_SECONDS
            for epoch, live in self.keys.items()
        )
        asking = {holder for holder in offers if latest[holder].said.rotate}
        if self.proposal:
            if self._stands(self.proposal, offers, threshold, now):
                return
            self._withdrawn.append(self.proposal)
        self.proposal = None
        if len(offers) >= threshold and (asking or not fresh):
            if asking:
                self.retired = [key.epoch for key in self._reported]
            # A holder that has yet to approve the members would keep them waiting.
            ranked = sorted(
                offers,
                key=lambda one: (
                    one in self._spoilers,
                    self._last_timeout.get(one, 0),
                    one not in asking,
                    -len(latest[one].approved),
                ),
            )
            self.proposal = self.joined([offers[holder] for holder in ranked[:threshold]], now)
            for holder in self.proposal.holders:
                self.reports.ask_at_once(holder)

    def _stands(self, key: EpochKey, offers: dict[str, Offer], threshold: int, now: float) -> bool:
        """Whether it can still be signed. One that is objected to stays, if no other will do."""
        latest, absent, objecting, mute = self.reports.latest, set(), set(), set()
        overtaken = False
        for share in key.shares:
            holder = share.holder
            signed = latest[holder].epochs if holder in offers else {}
            spent = holder not in offers or offers[holder].share != share
            # It may have spent its share on a proposal that was withdrawn meanwhile.
            uses = (key, *self._withdrawn) if spent else (key,)
            if any(one in signed and share in one.shares for one in uses):
                overtaken |= key not in signed
                self._objectors.discard(holder)
            elif spent:
                absent.add(holder)
            elif latest[holder].said.objection:
                objecting.add(holder)
            elif self.proposal_for(holder):
                mute.add(holder)
        self._objectors |= objecting
        if abs(now - key.issued) >= _PROPOSAL_SECONDS:
            # Else a passing outage would make spoilers of all, and the real one would be no worse.
            self._spoilers = (late := absent | objecting | mute) or self._spoilers
            self._objectors |= mute
            number = max(self._last_timeout.values(), default=0) + 1
            self._last_timeout |= dict.fromkeys(late, number)
            return False
        self._spoilers |= absent | objecting
        others_will_do = objecting and len(offers.keys() - self._spoilers) >= threshold
        return len(key.shares) >= threshold and not (absent or overtaken or others_will_do)

    def joined(self, offers: list[Offer], now: float) -> EpochKey:
        """With the longest of their keys, and the largest of their least sums."""
        offers = sorted(offers, key=lambda offer: -len(offer.n))
        shares, first = tuple(offer.share for offer in offers), offers[0]
        least = max(offer.least_members for offer in offers)
        return EpochKey(self._charter, shares, first.n, first.h, now, now + LIFETIME_SECONDS, least)
