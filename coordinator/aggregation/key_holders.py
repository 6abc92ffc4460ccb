"""The coordinator's running talk with the key holders about their terms and epochs."""

from forewarn.coordinator import amending
from forewarn.coordinator.aggregation.holder_reports import HolderReports
from forewarn.coordinator.aggregation.key_ring import KeyRing
from forewarn.coordinator.membership.terms_book import lacked
from forewarn.coordinator.store import Store
from forewarn.core.protocol.messages import Amendment, AskKeys, EpochKey, Keys, Terms
from forewarn.core.protocol.party import Outgoing
from forewarn.core.runtime.database import transaction
from forewarn.core.runtime.pace import Pace


class KeyHolders:
    def __init__(self, store: Store, pace: Pace) -> None:
        self.joined: list[str] = []
        self.reports = HolderReports(store.signer, pace, store.policy)
        retired = store.facts.get("retired_epochs", [])
        self.ring = KeyRing(self.reports, store.founding.charter.digest(), retired)
        self.drill_key: EpochKey | None = None
        """One to sign, for the drill that is under way."""
        self.amendments: list[Amendment] = []
        self.proposal: Terms | None = None
        self._store = store
        self._founding: Terms | None = None
        self._terms: Terms | None = None

    def follow_roster(self) -> None:
        self.joined = [holder.fingerprint for holder in self._store.roster.keyholders()]
        self._founding = self._store.terms.founding()
        self.amendments, proposal = self._store.terms.amendments(), self._store.terms.proposal()
        terms = self._store.terms.current(), proposal.terms if proposal else None
        if (self._terms, self.proposal) != terms:
            self._terms, self.proposal = terms
            self.ask_at_once()

    def ask_at_once(self) -> None:
        for holder in self.joined:
            self.reports.ask_at_once(holder)

    def questions(self, now: float) -> list[Outgoing]:
        self.ring.refresh(self._terms, now)
        due = ((holder, self.reports.due_nonce(holder, now)) for holder in self.joined)
        return [self.question(holder, nonce) for holder, nonce in due if nonce]

    def question(self, holder: str, nonce: bytes) -> Outgoing:
        report = self.reports.latest.get(holder)
        held = report.said.terms.number if report and report.said.terms else None
        keys = (key for key in (self.ring.proposal_for(holder), self.drill_key) if key)
        unsigned = (key for key in keys if not (report and key in report.epochs))
        to_sign = next((key for key in unsigned if holder in key.holders), None)
        amendments = lacked(self.amendments, held)
        question = AskKeys(nonce, self._founding, to_sign, amendments, self.proposal)
        return Outgoing(holder, "keys", self._store.signer.sign(question))

    def heard(self, now: float) -> list[str]:
        return [holder for holder in self.joined if self.reports.is_heard(holder, now)]

    def terms_held(self) -> dict[str, int]:
        said = {holder: report.said for holder, report in self.reports.latest.items()}
        return {holder: one.terms.number for holder, one in said.items() if one.terms}

    def take(self, holder: str, said: Keys, now: float) -> None:
        self.reports.take(holder, said, now)
        if said.endorsement:
            amending.take_endorsement(self._store, holder, said.endorsement)
        self.ring.refresh(self._terms, now)
        store, newest = self._store, self.ring.newest
        if self.ring.retired != store.facts.get("retired_epochs", []):
            with transaction(store.db):
                store.facts.set("retired_epochs", self.ring.retired)
        if newest and (epoch := newest.key.epoch) != store.facts.get("epoch"):
            with transaction(store.db):
                store.facts.set("epoch", epoch)
                details = {"key_bits": newest.public.n.bit_length(), "holders": newest.key.holders}
                store.audit.append(now, "rotation", epoch=epoch.hex(), **details)

    def faults(self, now: float) -> dict[str, str | None]:
        """Why each holder cannot serve an epoch, if it cannot."""
        return {holder: self._fault(holder, now) for holder in self.joined}

    def has_quorum(self, now: float) -> bool:
        faults, committee = self.faults(now), self._store.roster.committee()
        if committee is None:
            return False
        return sum(faults.get(one, "") is None for one in committee.holders) >= committee.threshold

    def _fault(self, holder: str, now: float) -> str | None:
        if not self.reports.is_heard(holder, now):
            return "does not answer"
        said = self.reports.latest[holder].said
        if said.offer is None:
            return "runs Forewarn 0.1; upgrade it"
        if said.objection:
            return f"objects: {said.objection}"
        if said.terms != self._terms:
            return "holds other terms; see its `forewarn keyholder status`"
        return None
