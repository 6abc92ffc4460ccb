"""`forewarn predict` and `forewarn watchlist`: questions to the running agent."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forewarn.cli.output import AsJson, print_json, print_table
from forewarn.core.text import printable

if TYPE_CHECKING:
    from forewarn.agent.client import Client
    from forewarn.agent.forecast.results import Candidate, Forecast, PastAlert

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The agent's TOML configuration.")
]
StateDir = Annotated[
    Path | None, typer.Option("--state", metavar="DIR", help="The agent's state directory.")
]
SocketPath = Annotated[
    Path | None, typer.Option("--socket", metavar="PATH", help="The agent's prediction socket.")
]
HowMany = Annotated[int, typer.Option("-k", "--k", min=1, max=1000, help="How many to list.")]


def predict(
    host: Annotated[str, typer.Argument(help="An address, or a name as the log gives it.")],
    k: HowMany = 3,
    socket: SocketPath = None,
    state: StateDir = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Which alert a host will see next, and why."""
    with connect(config, state, socket) as client:
        forecast = client.predict(printable(host), k)
    if as_json:
        print_json(forecast)
    else:
        print_forecast(forecast)


def watchlist(
    k: HowMany = 10,
    socket: SocketPath = None,
    state: StateDir = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """The hosts most likely to see a severe alert soon."""
    with connect(config, state, socket) as client:
        watched = client.watchlist(k)
    if as_json:
        print_json(watched)
    elif not watched.hosts:
        print("No host is on the watchlist yet; `forewarn agent status` shows what has been read.")
    else:
        print_table(
            f"Chance of an alert of severity {watched.severity} or worse within "
            f"{watched.horizon_seconds / 60:g} minutes of {_moment(watched.as_of or '')} UTC",
            ["Host", "Chance", "Alerts", "Last alert at", "Source", "Signature", "Name"],
            (
                [row.host, percent(row.probability), row.history, *_past(row.last_alert)]
                for row in watched.hosts
            ),
        )


def connect(config: Path | None, state: Path | None, socket: Path | None) -> "Client":
    from forewarn.agent.client import Client
    from forewarn.agent.places import find_socket

    if socket is None and state is None and config is not None:
        from forewarn.agent.config import resolve_config

        socket = resolve_config(config).socket
    return Client(socket or find_socket(state))


def print_forecast(forecast: "Forecast") -> None:
    version, why = forecast.model_version, forecast.why
    model = f"shared model version {version}" if version else "local learning only"
    seen = f"{forecast.history:,} alert{'s' * (forecast.history != 1)}"
    print(printable(f"{forecast.host}: {seen} seen, {model}") + "\n")
    if not forecast.history:
        print("This host is unknown, so these are what other hosts here have had first.\n")
    for title, candidates in (
        ("Next alert", forecast.next),
        ("Next, if it differs from the last", forecast.next_different),
        ("Next, if it is new to this host", forecast.next_new),
    ):
        if candidates:
            columns = ["Chance", "Signature", "Severity", "Name"] + ["Federation"] * bool(version)
            print_table(title, columns, (_cells(one)[: len(columns)] for one in candidates))
        else:
            print(f"{title}: nothing to go on yet\n")
    if why.evidence and forecast.next:
        reasons = [f"Why {forecast.next[0].signature}", *(f"  {one}" for one in why.evidence)]
        print(*map(printable, reasons), sep="\n", end="\n\n")
    if why.recent:
        print_table(
            "The last alerts behind these forecasts",
            ["Time (UTC)", "Source", "Signature", "Name"],
            map(_past, why.recent),
        )


def percent(share: float | None) -> str:
    """Never rounds a doubt to a certainty."""
    if share is None:
        return "-"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def _cells(candidate: "Candidate") -> list[object]:
    return [
        percent(candidate.probability),
        candidate.signature,
        candidate.severity or "",
        f"{candidate.name or ''}{' (never seen at this site)' * candidate.new_to_site}".strip(),
        percent(candidate.federation_share),
    ]


def _past(alert: "PastAlert | None") -> list[str]:
    if alert is None:
        return []
    return [_moment(alert.time), alert.src or "", alert.signature, alert.name or ""]


def _moment(iso_time: str) -> str:
    return iso_time[:19].replace("T", " ")
