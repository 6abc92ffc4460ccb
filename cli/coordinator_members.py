"""`forewarn coordinator invite`, `members` and `revoke`."""

import time
from typing import Annotated

import typer
from msgspec.structs import asdict

from forewarn.cli.coordinator import opened
from forewarn.cli.output import AsJson, print_json, print_table
from forewarn.cli.services import State, Yes, confirm, when


def invite(
    name: Annotated[str, typer.Argument(help="The member's name, or keyholder.")],
    state: State = None,
    hours: Annotated[float, typer.Option(min=0.001, max=720, help="How long it is valid.")] = 72,
    as_json: AsJson = False,
) -> None:
    """Print a token that lets one party join, once."""
    from forewarn.coordinator.roster import KEYHOLDER_NAME

    is_keyholder = name == KEYHOLDER_NAME
    with opened(state) as store:
        invitation = store.roster.invite(
            name, "keyholder" if is_keyholder else "member", hours * 3600, time.time()
        )
    if as_json:
        print_json({"name": name, "token": invitation.token(), "expiry": invitation.expiry})
        return
    command = "keyholder init TOKEN" if is_keyholder else "agent join TOKEN --keyholder FINGERPRINT"
    typer.echo(
        f"Pass this token to {name} in private. Until {when(invitation.expiry)}, they can run "
        f"`forewarn {command}` with it, once.",
        err=True,
    )
    print(invitation.token())


def members(state: State = None, as_json: AsJson = False) -> None:
    """Who has joined, and when each was last heard."""
    with opened(state) as store:
        everyone = [one for one in store.roster.everyone() if one.role == "member"]
        unapproved = set(store.facts.get("activity", {}).get("unapproved", []))
    if as_json:
        print_json(
            [asdict(one) | {"awaits_approval": one.fingerprint in unapproved} for one in everyone]
        )
        return
    rows = (
        (
            one.name,
            one.fingerprint,
            "awaits approval" if one.fingerprint in unapproved else one.standing,
            when(one.joined),
            when(one.seen),
        )
        for one in everyone
    )
    print_table("Members", ["Name", "Fingerprint", "Standing", "Joined", "Last heard"], rows)


def revoke(
    name: Annotated[str, typer.Argument(help="A member's name or fingerprint.")],
    state: State = None,
    yes: Yes = False,
) -> None:
    """Shut a member out at once. It can return only with a new token."""
    with opened(state) as store:
        member = store.roster.named(name)
        confirm(f"This revokes {member.name} ({member.fingerprint}), and its waiting updates.", yes)
        store.remove(member, revoked=True, now=time.time())
    print(
        f"Revoked. On the key holder's machine, run "
        f"`forewarn keyholder withdraw {member.fingerprint}`."
    )
