"""What the agent says of itself, on its socket and in its metrics."""

from datetime import UTC, datetime

from forewarn.agent.api.messages import Status
from forewarn.agent.api.server import Server
from forewarn.agent.config import AgentConfig
from forewarn.agent.delivery.deliveries import Deliveries
from forewarn.agent.delivery.results import delivery_samples
from forewarn.agent.federation.membership import Membership
from forewarn.agent.service.forecast_log import ForecastLog
from forewarn.agent.service.live import LivePredictor
from forewarn.agent.sources.health import source_samples
from forewarn.agent.sources.running import Sources
from forewarn.core.runtime.metrics import Samples


def samples_of(status: Status) -> Samples:
    return {
        **source_samples(status.sources),
        **delivery_samples(status.deliveries),
        "forewarn_alerts_total": status.alerts,
        "forewarn_skipped_total": status.skipped,
        "forewarn_muted_total": status.muted,
        "forewarn_hosts": status.hosts,
        "forewarn_storage_failing": status.storage_error is not None,
        "forewarn_top1": status.score.with_shared.top1,
        "forewarn_model_version": status.model_version,
    }


def status_of(
    live: LivePredictor,
    forecasts: ForecastLog,
    deliveries: Deliveries,
    server: Server,
    sources: Sources,
    membership: Membership,
    config: AgentConfig,
    uptime: float,
) -> Status:
    refused = server.requests.refused
    skipped, last = live.store.skipped(), live.forecaster.last_alert_time
    return Status(
        alerts=live.alerts,
        skipped=sum(skipped.values()),
        hosts=live.forecaster.hosts,
        model_version=live.model_version,
        score=live.forecaster.score(),
        skipped_by_cause=skipped,
        bad_requests=refused.counts.total(),
        bad_requests_by_cause=dict(refused.counts),
        faults=dict(live.faults.counts),
        storage_error=live.storage_error,
        thinned=0,
        muted=live.analysis.triage.muted,
        backlog=sum(live.backlogs.values()),
        last_alert=None if last is None else datetime.fromtimestamp(last, UTC).isoformat(),
        following=list(config.sources.follow),
        sources=sources.status(),
        rules=live.rules,
        forecast_log=str(forecasts.path) if forecasts.path else None,
        forecasts_logged=forecasts.written,
        forecasts_passed_over=forecasts.passed_over,
        warnings=live.analysis.warner.listing(0, now=forecasts.present()).record,
        deliveries=deliveries.status(),
        radar=live.analysis.radar.book.record(),
        connections=len(server.connections),
        uptime_seconds=round(uptime, 1),
        federation=membership.status(),
    )
