"""`forewarn coordinator`: founding, running and watching a federation."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forewarn.cli.common.output import (
    AsJson,
    by_cause,
    print_facts,
    print_json,
    print_table,
    say,
    when,
)
from forewarn.cli.common.services import Last, MetricsPort, State, Yes, confirm, state_of
from forewarn.core.runtime.errors import ForewarnError
from forewarn.core.runtime.wording import counted

if TYPE_CHECKING:
    from forewarn.coordinator.status import Status
    from forewarn.coordinator.store import Store

_TRIAL_BROKER = "127.0.0.1:8883"
_MEMBERS_SHOWN = 20


Member = Annotated[str, typer.Argument(metavar="NAME", help="A member's name or fingerprint.")]


def opened(state: Path | None) -> "closing[Store]":
    from forewarn.coordinator.store import Store

    return closing(Store.load(state_of("coordinator", state)))


def init(
    state: State = None,
    broker: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where all parties reach the broker.")
    ] = _TRIAL_BROKER,
    hosts: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help="Sizes the model: all members' hosts with alerts on a usual day."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="default, paper or large, whatever --hosts says.")
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An installed plugin task, in place of the forecaster."),
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(help="Per host and day, 4 by default; for a task, per record and 1."),
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The policy, in TOML; see docs/reference/policy.md."),
    ] = None,
    keyholders: Annotated[
        int, typer.Option(min=1, max=9, help="How many to invite. A majority opens a sum.")
    ] = 3,
    members: Annotated[
        list[str] | None, typer.Option("--member", metavar="NAME", help="Invite this member too.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            writable=True,
            help="Where to write the tokens and broker.zip.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Found a federation, and invite its key holders."""
    from forewarn.coordinator.membership import hand_out, roster
    from forewarn.coordinator.membership.founding import BROKER_FOLDER, Founding
    from forewarn.coordinator.store import Store
    from forewarn.core.privacy.policy_choice import choose_policy, choose_task_policy
    from forewarn.core.runtime.address import Address

    if task is None:
        chosen, weights = choose_policy(policy, model, epsilon, hosts), None
    elif model or hosts:
        raise ForewarnError("--model and --hosts size the forecaster; drop them, or --task")
    else:
        from forewarn.core.tasks.independence import check_layers
        from forewarn.core.tasks.plugin import Plugin

        check_layers(plugin := Plugin(task))
        chosen, weights = choose_task_policy(plugin.spec, policy, epsilon), plugin.first_weights
    holders = roster.holder_names(keyholders)
    for name in members or ():
        roster.check_name(name, "member")
    state, now = state_of("coordinator", state), time.time()
    founding, hours = Founding.new(Address.parse(broker), chosen, now), roster.INVITATION_HOURS
    with closing(Store.found(founding, state, now, weights)) as store:
        tokens = {
            name: store.roster.invite(name, roster.role_of(name), hours * 3600, now).token()
            for name in dict.fromkeys([*holders, *(members or ())])
        }
    federation, folder = founding.charter.federation, state / BROKER_FOLDER
    hand_out.write_tokens(token_folder := out or state / "invitations", tokens)
    for_broker = hand_out.pack_broker(folder, out) if out else folder
    if as_json:
        facts = {"federation": federation, "policy": chosen, "broker_files": str(folder)}
        print_json(facts | {"keyholder_token": tokens[holders[0]], "tokens": tokens})
        return
    say(f"Founded federation {federation}, with its broker at {founding.charter.broker}.")
    say(
        f"It has ε = {chosen.epsilon:g} and δ = {chosen.delta:g} {chosen.unit}, and a model of "
        f"{chosen.parameters:,} parameters."
    )
    if broker == _TRIAL_BROKER:
        say(f"No other machine can join that. If one must, remove {state} and give --broker.")
    say(f"Give {for_broker} to the broker, and start `forewarn coordinator run`.")
    say(
        f"{token_folder.absolute()} has a token for each of {', '.join(tokens)}, good for "
        f"{hours} hours. The key holders that run `forewarn keyholder init TOKEN` before the first "
        "member joins hold the keys, and a majority of them opens a sum."
    )
    if out is None:
        say("This is the first key holder's token:")
        print(tokens[holders[0]])


def run(
    state: State = None,
    metrics_port: MetricsPort = None,
    capacity: Annotated[
        int, typer.Option(min=3, help="Updates that may wait or be in the making at once.")
    ] = 4096,
) -> None:
    """Serve the federation until stopped."""
    from forewarn.coordinator.service import run_coordinator
    from forewarn.core.runtime.lifetime import run_until_stopped
    from forewarn.core.runtime.logs import log_to_stderr

    log_to_stderr()
    run_until_stopped(run_coordinator(state_of("coordinator", state), metrics_port, capacity))


def status(state: State = None, as_json: AsJson = False) -> None:
    """Whether versions can be made, and if not, why."""
    from forewarn.coordinator.status import status_of

    with opened(state) as store:
        found = status_of(store, state_of("coordinator", state))
        behind = list(map(store.roster.name_of, found.behind[:_MEMBERS_SHOWN]))
    if as_json:
        print_json(found)
        return
    policy = found.policy
    rows = [
        ("Federation", found.federation),
        ("Daemon", "running" if found.running else "NOT RUNNING"),
        ("Broker", f"{found.broker}: {found.broker_fault}" if found.broker_fault else found.broker),
        ("Key holders", _committee(found)),
        ("Terms", found.terms or "not settled until the first member joins"),
        ("Members", f"{found.members}, of which {len(found.unapproved)} await approval"),
        ("Version", f"{found.version}, of {when(found.version_time)}"),
        ("Updates waiting", found.updates_waiting),
        ("Privacy", f"ε = {policy.epsilon:g}, δ = {policy.delta:g} {policy.unit}"),
        ("Model", f"{found.parameters:,} parameters, {policy.slots} updates a member and day"),
        ("Refused", by_cause(found.refused)),
    ]
    if found.keyholder_heard and found.key_bits:
        key = f"{found.key_bits} bits, of {when(found.key_issued)}, for sums of {found.min_members}"
        rows.append(("Key", f"{key} or more"))
    elif found.running and found.terms:
        rows.append(("Key", f"NONE: it takes {found.threshold} of the key holders to make one"))
    if found.threshold and found.min_members and found.min_members < found.threshold + 2:
        rows.append(("Small sums", _small_sums(found.threshold, found.min_members)))
    if proposal := found.proposal:
        rows.append(("Proposed", f"{proposal.label}, which {'; '.join(proposal.changes)}"))
        rows.append(("Signed by", ", ".join(proposal.signed_by) or "nobody"))
        rows.append(("It awaits", found.amendment_awaits or "the daemon"))
    if behind:
        rows.append(("Not on these terms", f"{len(found.behind)}: {', '.join(behind)}"))
    if found.keyholder_shortage:
        rows.append(("TOO FEW HOLDERS", found.keyholder_shortage))
    if shortage := found.turnout.shortage():
        rows.append(("TOO FEW MEMBERS", shortage))
    if found.paused:
        rows.append(("PAUSED", "until `forewarn coordinator resume`"))
    if found.quarantined:
        rows.append(("QUARANTINED", f"{found.quarantined}; see `forewarn coordinator defence`"))
    if found.audit_mismatches:
        rows.append(("AUDIT", "members hold entries that the log lacks; see `audit --verify`"))
    print_facts("Coordinator", rows)
    if senders := found.turnout.members:
        shown = senders[:_MEMBERS_SHOWN]
        rest = "; `coordinator members` has all" * (len(shown) < len(senders))
        lines = ((one.name, one.state, when(one.last_update, "%F %R")) for one in shown)
        print_table(f"Last updates, oldest first{rest}", ["Member", "Standing", "UTC"], lines)
    holders = ((one.name, one.fingerprint, one.fault or "ok") for one in found.keyholders)
    print_table("Key holders", ["Name", "Fingerprint", "State"], holders)


def _committee(found: "Status") -> str:
    named = [one for one in found.keyholders if one.holds_keys]
    if found.threshold is None:
        return "none"
    spare = sum(one.fault is None for one in named) - found.threshold
    spares = f", with {spare or 'none'} to spare" * (found.running and spare >= 0)
    return f"{found.threshold} of {len(named)} open a sum{spares}"


def _small_sums(threshold: int, least: int) -> str:
    return (
        f"the coordinator can read an update with {least - 1} members of its sum, who may be no "
        f"more than the {threshold} key holders; sums of {threshold + 2} (--min-members) take more"
    )


def versions(state: State = None, last: Last = 0, as_json: AsJson = False) -> None:
    """Each version, and whose updates made it."""
    with opened(state) as store:
        records = store.versions.records(last)
    if as_json:
        print_json(records)
        return
    rows = (
        (
            one.number,
            when(one.time),
            "" if one.parent is None else one.parent,
            "yes" if one.kept else "no",
            ", ".join(f"{u.name} (from {u.base}, {u.weight:.2f})" for u in one.updates)
            or one.cause,
        )
        for one in records
    )
    print_table("Versions", ["Version", "Made", "Parent", "Kept", "From"], rows)


def rollback(
    version: Annotated[int, typer.Argument(metavar="VERSION")],
    state: State = None,
    yes: Yes = False,
) -> None:
    """Publish an earlier version under a new number."""
    with opened(state) as store:
        current = store.versions.current
        store.versions.signed(version)
        if version == current:
            raise ForewarnError(f"version {version} is the current one; name an earlier one")
        confirm(
            f"This undoes versions {version + 1} to {current} for all members, and drops "
            f"{counted(store.updates.open_count(), 'waiting update')}.",
            yes,
        )
        print(f"Version {store.roll_back(version, time.time())} is version {version} again.")


def pause(state: State = None) -> None:
    """Give out no tasks and make no versions. Agents go on predicting."""
    with opened(state) as store:
        store.set_paused(True, time.time())
    print("Paused.")


def resume(state: State = None) -> None:
    """End a pause."""
    with opened(state) as store:
        store.set_paused(False, time.time())
    print("Resumed.")
