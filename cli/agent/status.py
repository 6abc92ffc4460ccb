"""`forewarn agent status`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from forewarn.cli.common.agent_options import ConfigFile, SocketPath, StateDir, connect
from forewarn.cli.common.output import AsJson, by_cause, print_facts, print_json, print_table
from forewarn.core.runtime.wording import counted, duration, percent, to_second

if TYPE_CHECKING:
    from forewarn.agent.api.messages import Status
    from forewarn.agent.forecast.results import RunningScore
    from forewarn.agent.sources.health import SourceStatus


def status(
    socket: SocketPath = None,
    state: StateDir = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """What the agent has read, and how well it predicts."""
    from forewarn.agent.warnings.wording import record_facts

    with connect(config, state, socket) as client:
        found = client.status()
    if as_json:
        print_json(found)
        return
    print_facts("Agent", _facts(found))
    print_table("Sources", ["", ""], (row for each in found.sources for row in _health(each)))
    if found.alerts:
        print_facts("Warnings", record_facts(found.warnings))
    if found.deliveries:
        print_facts("Deliveries", ((one.name, one.in_words()) for one in found.deliveries))
    score = found.score
    accuracies = {"With the shared model": score.with_shared} if found.model_version else {}
    accuracies["Alone"] = score.without_shared
    if score.scored:
        print_table(
            f"Accuracy over the last day of the log ({counted(score.scored, 'alert')} scored)",
            ["", "Top-1", "Top-3", "Change top-1"],
            (
                [label, *map(percent, (shares.top1, shares.top3, shares.change_top1))]
                for label, shares in accuracies.items()
            ),
        )
    if found.model_version:
        title = "What joining has given this site, as measured here and told to nobody"
        print_table(title, [""], ([line] for line in benefit(score)))
    print_facts("Federation", _membership(found.federation))


def benefit(score: "RunningScore") -> Iterator[str]:
    mixed, local, firsts = score.with_shared.top1, score.without_shared.top1, score.new_to_site
    if mixed is not None and local is not None:
        extra = round((mixed - local) * score.scored)
        compared = (
            f"{abs(extra):,} {'more' if extra > 0 else 'fewer'} than" if extra else "as many as"
        )
        yield f"Right first choices over the last day: {compared} alone, of {score.scored:,}."
    if firsts.alerts:
        yield (
            f"Signatures new to this site: warned of {firsts.warned_with_shared:,} of "
            f"{firsts.alerts:,} before they fired, against {firsts.warned_without_shared:,} alone."
        )
    else:
        yield "No signature new to this site has fired since the shared model came."


def _facts(found: "Status") -> Iterator[tuple[str, str]]:
    if found.storage_error:
        yield "CANNOT STORE ALERTS", f"{found.storage_error}; free some disk space"
    yield "Running for", duration(found.uptime_seconds)
    if found.alerts:
        yield "Alerts", f"{found.alerts:,} on {counted(found.hosts, 'host')}"
    else:
        yield "Alerts", "none yet; `forewarn doctor` checks the logs"
    if found.last_alert:
        yield "Last alert", f"{to_second(found.last_alert)} UTC"
    if found.backlog:
        yield "Still to read", f"about {counted(found.backlog, 'alert')}"
    if found.muted:
        yield "Muted", f"{counted(found.muted, 'alert')}, by tuning.mute"
    yield "Skipped records", by_cause(found.skipped_by_cause)
    yield "Bad requests", by_cause(found.bad_requests_by_cause)
    if found.faults:
        yield "Faults", f"{by_cause(found.faults)}; see the agent's log"
    yield "Rules", f"{found.rules:,}" if found.rules else "none found; set rules.files"
    yield "Shared model", f"version {found.model_version}" if found.model_version else "none"
    if found.model_version or found.radar.noted:
        yield "Radar", found.radar.in_words()
    if found.forecast_log:
        lines = counted(found.forecasts_logged, "line")
        yield "Forecast log", f"{found.forecast_log} ({lines} since the start)"


def _health(source: "SourceStatus") -> Iterator[tuple[str, str]]:
    yield "ok" if source.state == "ok" else source.state.upper(), source.name
    last = source.last_alert and f"last alert {to_second(source.last_alert)} UTC"
    for fact in filter(None, (source.trouble(), last, source.clock(), source.losses())):
        yield "", fact


def _membership(member: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    if not member["joined"]:
        yield "Joined", "no"
        return
    yield "Joined as", member["name"]
    yield "Fingerprint", member["fingerprint"]
    yield "Terms", member["terms"]
    yield "Key holders", f"{member['threshold']} of {', '.join(member['keyholders'])}"
    yield "Connected", "yes" if member["connected"] else "NO"
    yield "Obstacle", member["obstacle"] or "none"
    if task := member.get("task"):
        records = member["records"]
        yield "Task", task if records is None else f"{task}, on {counted(records, 'record')}"
    updates = f"{member['updates_sent']:,} sent, {member['updates_waiting']:,} awaiting a receipt"
    yield "Updates", updates + ", one in training" * bool(member.get("training"))
    for label, key in (("Last update", "last_update"), ("Next update", "next_update")):
        yield label, f"{to_second(member[key])} UTC" if member[key] else "none"
    if member["updates_sent"]:
        yield "Bytes sent", f"{member['bytes_sent']:,}, under {member['key_bits']}-bit keys"
        scope = "on each record" if task else "on one day at most"
        yield "Spent", f"ε = {member['epsilon']:.2f} {scope}; see `agent privacy`"
    yield "Refused", by_cause(member.get("refused", {}))
    if head := member.get("audit_head"):
        yield "Audit head", head
