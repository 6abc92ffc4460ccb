"""What crosses the prediction socket, beside the predictor's own results."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from forewarn.agent.delivery.results import DeliveryStatus
from forewarn.agent.forecast.results import RunningScore
from forewarn.agent.incidents.results import Mark
from forewarn.agent.radar.results import RadarRecord
from forewarn.agent.sources.health import SourceStatus
from forewarn.agent.warnings.results import WarningRecord

MAX_K = 1000
Count = Annotated[int, Meta(ge=1, le=MAX_K)]
Text = Annotated[str, Meta(min_length=1, max_length=1024)]


class Predict(msgspec.Struct, tag_field="op", tag="predict", gc=False):
    host: Text
    k: Count = 3
    shared_only: bool = False


class Observe(msgspec.Struct, tag_field="op", tag="observe", gc=False):
    alert: dict[str, Any]


class AskStatus(msgspec.Struct, tag_field="op", tag="status"):
    pass


class AskWatchlist(msgspec.Struct, tag_field="op", tag="watchlist"):
    k: Count = 10


class AskSource(msgspec.Struct, tag_field="op", tag="source"):
    address: Text
    k: Count = 3


class AskWarnings(msgspec.Struct, tag_field="op", tag="warnings"):
    k: Count = 20
    host: Text | None = None


class AskTimeline(msgspec.Struct, tag_field="op", tag="timeline"):
    host: Text
    k: Count = 100


class Search(msgspec.Struct, tag_field="op", tag="search"):
    text: Text
    k: Count = 10


class AskIncidents(msgspec.Struct, tag_field="op", tag="incidents"):
    k: Count = 10
    hours: Annotated[float, Meta(gt=0)] = 24.0
    host: Text | None = None
    noise: bool = False
    id: Text | None = None


class MarkIncident(msgspec.Struct, tag_field="op", tag="mark"):
    id: Text
    mark: Mark | None


class AskRadar(msgspec.Struct, tag_field="op", tag="radar"):
    k: Count = 20


class Subscribe(msgspec.Struct, tag_field="op", tag="subscribe"):
    pass


Question = (
    Predict
    | AskWatchlist
    | AskSource
    | AskWarnings
    | AskTimeline
    | Search
    | AskIncidents
    | AskRadar
)
Request = Question | AskStatus | Observe | MarkIncident | Subscribe


class Refusal(msgspec.Struct):
    code: str
    message: str


class Refused(msgspec.Struct):
    error: Refusal


class Status(msgspec.Struct):
    alerts: int
    skipped: int
    hosts: int
    model_version: int
    score: RunningScore
    skipped_by_cause: dict[str, int]
    bad_requests: int
    bad_requests_by_cause: dict[str, int]
    faults: dict[str, int]
    storage_error: str | None
    thinned: int
    """Always 0. Clients of release 0.1 require it."""
    muted: int
    backlog: int
    last_alert: str | None
    following: list[str]
    sources: list[SourceStatus]
    rules: int
    forecast_log: str | None
    forecasts_logged: int
    forecasts_passed_over: int
    warnings: WarningRecord
    radar: RadarRecord
    deliveries: list[DeliveryStatus]
    connections: int
    uptime_seconds: float
    federation: dict[str, Any]
