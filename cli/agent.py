"""`forewarn agent run`, `status` and `forget`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from forewarn.cli.ask import ConfigFile, SocketPath, StateDir, connect, percent
from forewarn.cli.output import AsJson, print_json, print_table
from forewarn.cli.reading import DateOrder, HomeNets, Timezone, read_settings
from forewarn.core.text import printable

if TYPE_CHECKING:
    from forewarn.agent.api.messages import Status
    from forewarn.agent.forecast.results import RunningScore

app = typer.Typer(help="The daemon on a gateway.", no_args_is_help=True)

Follow = Annotated[
    list[str] | None,
    typer.Option("--follow", metavar="PATH", help="A log to follow, or a glob; repeatable."),
]


@app.command()
def run(
    config: ConfigFile = None,
    state: StateDir = None,
    follow: Follow = None,
    socket: SocketPath = None,
    home_nets: HomeNets = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve Prometheus metrics on loopback.")
    ] = None,
) -> None:
    """Read alerts and answer predictions until stopped."""
    from msgspec.structs import replace

    from forewarn.agent.config import AgentConfig, resolve_config
    from forewarn.agent.daemon import run_agent
    from forewarn.core.lifetime import run_until_stopped
    from forewarn.core.logs import log_to_stderr

    def load() -> AgentConfig:
        found = resolve_config(config, state, socket, follow or ())
        reading = read_settings(home_nets, timezone, date_order, base=found.read)
        return replace(found, read=reading, metrics_port=metrics_port or found.metrics_port)

    log_to_stderr()
    run_until_stopped(run_agent(load(), load=load))


@app.command()
def forget(
    host: Annotated[str, typer.Argument(help="An address, or a name as the log gives it.")],
    state: StateDir = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Erase a host from the agent's state, whether or not the agent runs."""
    from forewarn.agent.config import resolve_config
    from forewarn.agent.forgetting import forget_host

    alerts = forget_host(resolve_config(config, state), host)
    if as_json:
        print_json({"host": host, "alerts": alerts})
    elif alerts:
        print(f"Forgot {printable(host)} and its {alerts:,} alerts. No sent update is recalled.")
    else:
        print(f"{printable(host)} had no alerts of its own. Any mention of it is erased.")


@app.command()
def status(
    socket: SocketPath = None,
    state: StateDir = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """What the running agent has read, and how well it has predicted."""
    with connect(config, state, socket) as client:
        found = client.status()
    if as_json:
        print_json(found)
        return
    print_table("Agent", ["", ""], _facts(found))
    score = found.score
    accuracies = {"Without the shared model": score.without_shared}
    if found.model_version:
        accuracies = {"With the shared model": score.with_shared, **accuracies}
    print_table(
        f"Accuracy over the last day of the log ({score.scored:,} alerts scored)",
        ["", "Top-1", "Top-3", "Change top-1"],
        (
            [label, percent(shares.top1), percent(shares.top3), percent(shares.change_top1)]
            for label, shares in accuracies.items()
        ),
    )
    if found.model_version:
        print(*_benefit(score), sep="\n", end="\n\n")
    rows = ([key.replace("_", " ").capitalize(), _plain(v)] for key, v in found.federation.items())
    print_table("Federation", ["", ""], rows)


def _benefit(score: "RunningScore") -> Iterator[str]:
    yield "What joining has given this site, as measured here and told to nobody:"
    mixed, local, firsts = score.with_shared.top1, score.without_shared.top1, score.new_to_site
    if mixed is not None and local is not None:
        extra = round((mixed - local) * score.scored)
        compared = (
            f"{abs(extra):,} {'more' if extra > 0 else 'fewer'} than" if extra else "as many as"
        )
        yield f"  Right first choices over the last day: {compared} alone, of {score.scored:,}."
    if firsts.alerts:
        yield (
            f"  Signatures new to this site: warned of {firsts.warned_with_shared:,} of "
            f"{firsts.alerts:,} before they fired, against {firsts.warned_without_shared:,} alone."
        )
    else:
        yield "  No signature new to this site has fired since the shared model came."


def _facts(found: "Status") -> Iterator[tuple[str, str]]:
    from datetime import timedelta

    if found.storage_error:
        yield "CANNOT STORE ALERTS", f"{found.storage_error}; free some disk space"
    yield "Running for", str(timedelta(seconds=round(found.uptime_seconds)))
    yield "Following", ", ".join(found.following) or "no file"
    yield "Alerts", f"{found.alerts:,} on {found.hosts:,} hosts"
    if found.last_alert:
        yield "Last alert", found.last_alert
    if found.backlog:
        yield "Still to read", f"about {found.backlog:,} alerts"
    if found.thinned:
        yield "Thinned", f"{found.thinned:,} alerts entered their host's history unlearned"
    yield "Skipped records", _plain(found.skipped_by_cause)
    yield "Bad requests", _plain(found.bad_requests_by_cause)
    if found.faults:
        yield "Faults", f"{_plain(found.faults)}; see the agent's log"
    yield "Rules", f"{found.rules:,}" if found.rules else "none found; set rules.files"
    yield "Shared model", f"version {found.model_version}" if found.model_version else "none"
    if found.forecast_log:
        yield "Forecast log", f"{found.forecast_log} ({found.forecasts_logged:,} since the start)"


def _plain(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_plain(each)}" for key, each in value.items()) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)
