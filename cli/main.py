"""The `forewarn` command."""

import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import typer

from forewarn.cli import (
    agent,
    ask,
    attack,
    audit,
    backtest,
    backup,
    bench,
    broker,
    coordinator,
    coordinator_audit,
    coordinator_defence,
    coordinator_members,
    coordinator_presence,
    demo,
    doctor,
    faults,
    keyholder,
    membership,
    read,
    replay,
    study,
)
from forewarn.core.errors import ForewarnError
from forewarn.core.text import printable

app = typer.Typer(
    help="Predicts each host's next IPS alert, and learns with others without sharing logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
lab = typer.Typer(help="Measurements on your own logs.", no_args_is_help=True)


def _add(group: typer.Typer, *commands: Callable[..., None]) -> None:
    for command in commands:
        group.command()(command)


_add(app, demo.demo, read.read, doctor.doctor, backtest.backtest, ask.predict, ask.watchlist)
_add(
    agent.app, membership.join, membership.privacy, membership.contribute_history, membership.leave
)
_add(coordinator.app, coordinator_members.invite, coordinator_members.members)
_add(coordinator.app, coordinator_members.revoke, coordinator_audit.audit)
_add(coordinator.app, coordinator_presence.presence)
_add(app, backup.backup, backup.restore)
_add(lab, replay.replay, audit.audit, faults.faults, bench.bench)
_add(coordinator.app, coordinator_defence.defence, coordinator_defence.quarantine)
_add(coordinator.app, coordinator_defence.lift)
_add(lab, attack.attack, study.study)
app.add_typer(agent.app, name="agent")
app.add_typer(coordinator.app, name="coordinator")
app.add_typer(keyholder.app, name="keyholder")
app.add_typer(broker.app, name="broker")
app.add_typer(lab, name="lab")


def main() -> None:
    # numpy's own threads only spin on arrays this small, on cores that the IPS needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        sys.exit(app(standalone_mode=False))
    except typer.Abort:
        sys.exit("forewarn: nothing was done")
    except typer.TyperException as error:
        _explain_usage(error)
    except (ForewarnError, OSError) as error:
        sys.exit(f"forewarn: {printable(str(error))}")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "array_api_compat"):
            raise
        sys.exit("forewarn: this needs torch; in a clone, run pip install '.[agent]'")


def _explain_usage(error: Any) -> NoReturn:
    message, command = error.format_message(), error.ctx.command_path if error.ctx else "forewarn"
    if not message.startswith("Usage:"):  # A group with no command shows its help.
        message = f"forewarn: {printable(message.rstrip('.'))}; see `{command} --help`"
    print(message, file=sys.stderr)
    sys.exit(error.exit_code)
