"""`forewarn lab attack`."""

import logging
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forewarn.cli.ask import percent
from forewarn.cli.output import AsJson, print_json, print_table
from forewarn.cli.reading import DateOrder, HomeNets, Timezone, read_settings
from forewarn.core.errors import ForewarnError
from forewarn.core.text import printable

if TYPE_CHECKING:
    from forewarn.lab.attack.table import BackdoorRow

_PARTS = ("clear", "plaintext", "encrypted", "blame", "membership")
_BLAME_CHECKS = 20_000


def attack(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="One log for each member.")],
    model: Annotated[str, typer.Option(help="default, paper or large.")] = "default",
    full: Annotated[bool, typer.Option("--full", help="Every attack and every rule.")] = False,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs of each row.")] = 1,
    parts: Annotated[
        list[str] | None,
        typer.Option(
            "--only",
            metavar="PART",
            help="clear (the product's rules, without keys), plaintext (Cerberus's defences), "
            "encrypted, blame (its errors) or membership. Repeatable.",
        ),
    ] = None,
    attacks: Annotated[
        list[str] | None,
        typer.Option("--attack", metavar="NAME", help="Only this attack's rows. Repeatable."),
    ] = None,
    key_bits: Annotated[
        int, typer.Option(min=2048, max=4096, help="Changes the time taken, and no result.")
    ] = 2048,
    home_nets: HomeNets = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    as_json: AsJson = False,
) -> None:
    """Poison a simulated federation of these logs, and infer membership from it."""
    from forewarn.core.logs import log_to_stderr
    from forewarn.core.model import MODELS
    from forewarn.lab.members import read_members

    parts = parts or list(_PARTS[:3] if attacks else _PARTS)
    _check("model", [model], list(MODELS))
    _check("part", parts, list(_PARTS))
    if key_bits % 256:
        raise ForewarnError(f"--key-bits cannot be {key_bits}; give a multiple of 256")
    skipped: Counter[str] = Counter()
    settings = read_settings(home_nets, timezone, date_order)
    members = list(read_members(directory, settings, skipped).values())
    for cause, count in skipped.most_common():
        _say(f"skipped {count}: {printable(cause)}")

    from forewarn.cli.audit import print_membership
    from forewarn.core.policy import Policy
    from forewarn.lab.attack.false_blame import blame_rows
    from forewarn.lab.attack.membership import membership_rows
    from forewarn.lab.attack.scenarios import scenarios
    from forewarn.lab.attack.table import backdoor_rows

    _check("attack", attacks or [], list(dict.fromkeys(one.attack for one in scenarios(True))))
    log_to_stderr()
    # The services would report each attack that they stop.
    logging.getLogger("forewarn").setLevel(logging.CRITICAL)
    chosen = [
        one
        for one in scenarios(full or bool(attacks))
        if one.part in parts and (not attacks or one.attack in attacks)
    ]
    # First, so that logs too short for it are refused at once.
    membership = membership_rows(members, seeds, _say) if "membership" in parts else []
    backdoor = backdoor_rows(members, model, chosen, seeds, key_bits, _say)
    blame = []
    if "blame" in parts:
        _say("Simulating blame checks")
        blame = blame_rows(Policy(model=MODELS[model]), seeds * _BLAME_CHECKS)
    if as_json:
        print_json({"backdoor": backdoor, "blame": blame, "membership": membership})
        return
    if backdoor:
        _print_backdoor(backdoor)
    if blame:
        rows = ((r.update, "honest" * r.honest, f"{r.checks:,}", f"{r.blamed:,}") for r in blame)
        print_table("Blame checks, simulated", ["Update", "", "Checks", "Blamed"], rows)
    if membership:
        print_membership(membership)


def _check(what: str, given: list[str], known: list[str]) -> None:
    for one in given:
        if one not in known:
            raise ForewarnError(f"there is no {what} {one!r}; choose from {', '.join(known)}")


def _say(doing: str) -> None:
    print(doing, file=sys.stderr)


def _print_backdoor(rows: "list[BackdoorRow]") -> None:
    print_table(
        f"Poisoning the {rows[0].model} model",
        ["Attack", "By", "Defence", "Trigger", "Shared", "Served", "Top-1", "Quarantined"],
        [
            [
                row.attack,
                row.attackers,
                row.defence + ", encrypted" * row.encrypted + ", no noise" * (not row.local_noise),
                f"{row.trigger} {row.backdoor}",
                *map(percent, (row.backdoor_rate, row.served_rate, row.top1)),
                f"{row.attackers_quarantined}, honest {row.honest_quarantined}" * row.encrypted,
            ]
            for row in rows
        ],
    )
    print(
        "Shared: how often the shared model alone forecasts the attacker's target after the "
        "trigger. Served: how often agents do. Top-1: the shared model's on ordinary alerts."
    )
