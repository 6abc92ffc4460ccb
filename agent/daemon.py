"""The agent's process: wires sources, predictor, socket, forecast log and federation together."""

import asyncio
import gc
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import structlog

from forewarn.agent.api.listener import bound_socket, check_free
from forewarn.agent.api.messages import Status
from forewarn.agent.api.requests import Requests
from forewarn.agent.api.server import Server
from forewarn.agent.config import AgentConfig
from forewarn.agent.federation.membership import Membership
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.forecast_log import ForecastLog
from forewarn.agent.live import STORAGE_ERRORS, LivePredictor
from forewarn.agent.readers.pushed import PushedAlerts
from forewarn.agent.rules_watch import RuleWatch
from forewarn.agent.sources.running import run_sources
from forewarn.agent.store import Store
from forewarn.core.clock import WALL_CLOCK, Clock
from forewarn.core.errors import ForewarnError
from forewarn.core.files import sole_owner

log = structlog.get_logger()


async def run_agent(config: AgentConfig, clock: Clock = WALL_CLOCK) -> None:
    """Runs until cancelled. Only the federation's schedule follows `clock`."""
    make_state_directory(config.state)
    with sole_owner(config.state), closing(Store(config.state)) as store:
        check_free(config.socket)
        agent = Agent(config, store, clock)
        try:
            await agent.run()
        except* (ForewarnError, OSError) as mistakes:
            raise _first(mistakes) from None
        finally:
            await agent.save()


def make_state_directory(state: Path) -> None:
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A directory that already holds something else is not ours to close.
        if not any(state.iterdir()):
            state.chmod(0o700)
    except OSError as error:
        raise ForewarnError(
            f"cannot keep state in {state}: {error.strerror}; give another --state"
        ) from error


class Agent:
    def __init__(self, config: AgentConfig, store: Store, clock: Clock) -> None:
        self._config, self._started = config, time.monotonic()
        self._membership = Membership(config.state, store.connection, config.privacy, clock)
        self._live = live = LivePredictor(
            config.state, store, Forecaster(config.forecast), self._membership.record
        )
        self._forecasts = ForecastLog(config.forecast_log, config.state, live)
        live.on_batch = self._forecasts.notice
        requests = Requests(live, PushedAlerts(config.read), self.status)
        self._server = Server(requests, self._forecasts.subscribers)

    async def run(self) -> None:
        """The socket appears once the predictor is back where it was."""
        config, live = self._config, self._live
        rules = RuleWatch(config.rules, live)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._membership.run(live.use_version))
            await rules.refresh()
            await live.replay()
            # Libraries and rules live for ever, and need not lengthen each garbage collection.
            gc.freeze()
            with bound_socket(config.socket, config.socket_group, config.state) as listener:
                listener.listen()
                positions = live.store.positions()
                tasks.create_task(run_sources(config.sources, config.read, positions, live.deliver))
                tasks.create_task(live.maintain())
                tasks.create_task(rules.run())
                tasks.create_task(self._forecasts.run())
                log.info(
                    "agent ready",
                    socket=str(config.socket),
                    state=str(config.state),
                    following=config.sources.follow,
                    alerts=live.alerts,
                )
                await self._server.serve(listener)

    async def save(self) -> None:
        """Only shortens the next start: the journal has whatever the snapshot lacks."""
        try:
            await self._live.save()
        except STORAGE_ERRORS as error:
            self._live.note_storage_error(error)

    def status(self) -> Status:
        live, forecasts, refused = self._live, self._forecasts, self._server.requests.refused
        skipped, last = live.store.skipped(), live.last_alert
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
            thinned=live.thinned,
            backlog=sum(live.backlogs.values()),
            last_alert=datetime.fromtimestamp(last.time, UTC).isoformat() if last else None,
            following=list(self._config.sources.follow),
            rules=live.rules,
            forecast_log=str(forecasts.path) if forecasts.path else None,
            forecasts_logged=forecasts.written,
            forecasts_passed_over=forecasts.passed_over,
            connections=len(self._server.connections),
            uptime_seconds=round(time.monotonic() - self._started, 1),
            federation=self._membership.status(),
        )


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
