"""Joins protocol objects in memory, in place of a broker."""

from collections import deque
from collections.abc import Callable, Iterable

from forewarn.coordinator.store import Store
from forewarn.core.charter import Role
from forewarn.core.clock import DAY
from forewarn.core.enrolment import Enrolment
from forewarn.core.errors import PeerError
from forewarn.core.identity import Identity
from forewarn.core.joining import join_request, welcomed
from forewarn.core.messages import Join
from forewarn.core.party import Letter, Party


class Wire:
    def __init__(self, now: float) -> None:
        self.now = now
        self.parties: dict[str, Party] = {}
        self.carry: Callable[[str, Letter], Iterable[Letter]] = lambda sender, letter: [letter]
        """What arrives for each letter that is sent; the place to record, drop or repeat."""

    def attach(self, name: str, party: Party) -> None:
        self.parties[name] = party
        self.send(name, party.connected(self.now))

    def tick(self, name: str) -> None:
        self.send(name, self.parties[name].tick(self.now))

    def send(self, sender: str, letters: Iterable[Letter]) -> None:
        """Delivers the letters and all that they cause."""
        queue = deque((sender, letter) for letter in letters)
        while queue:
            sender, sent = queue.popleft()
            for letter in self.carry(sender, sent):
                party = self.parties.get(letter.to)
                if party is None or sender not in party.peers():
                    continue
                try:
                    replies = party.receive(sender, letter.payload, self.now)
                except PeerError as error:
                    party.refused[error.cause] += 1
                else:
                    queue.extend((letter.to, reply) for reply in replies)


def enrol(store: Store, name: str, now: float, role: Role = "member") -> Enrolment:
    """By token and certificate as usual, but with no network between."""
    invitation = store.roster.invite(name, role, DAY, now)
    applicant = Enrolment(Identity().seed, store.founding.charter, store.roster.keyholder(), now)
    signed = applicant.signer.sign(join_request(invitation, applicant))
    return welcomed(applicant, store.roster.admit(store.signer.verify(signed, Join, None), now))
