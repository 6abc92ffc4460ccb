"""Makes a state directory the key holder of a federation."""

import asyncio
from contextlib import closing
from pathlib import Path

import msgspec

from forewarn.core import joining
from forewarn.core.charter import Invitation
from forewarn.core.enrolment import Enrolment
from forewarn.core.errors import ForewarnError
from forewarn.keyholder.protocol import KeySettings
from forewarn.keyholder.store import Store


def join(state: Path, token: str, key_bits: int, min_members: int) -> Enrolment:
    invitation = Invitation.from_token(token)
    if invitation.role != "keyholder":
        raise ForewarnError("this is a member's token; ask for the key holder's")
    try:
        settings = msgspec.convert({"key_bits": key_bits, "min_members": min_members}, KeySettings)
    except msgspec.ValidationError as error:
        raise ForewarnError(f"these settings will not do: {error}") from None
    joining.unfinished_join(state)
    # First, as a join cannot be repeated, and the defaults may be weaker than what was asked for.
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(Store(state)) as store:
        store.configure(settings)
    return asyncio.run(joining.join(state, invitation, keyholder=None))
