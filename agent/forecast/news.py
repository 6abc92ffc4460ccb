"""The site's last alerts, and what each source last sent, as far as the learner has got."""

from typing import Annotated, Any

import numpy as np

from forewarn.agent.forecast.tasks import Task
from forewarn.agent.forecast.traffic import SITE_LAGS, Traffic
from forewarn.core.runtime.compiled import kernel, record_of, whole_lines

_SENDERS = 1 << 16
# Snapshots hold these rows as they are.
_SENT = np.dtype(
    [("sender", "<u4"), ("signature", "<i4"), ("unused", "<i4"), ("port", "<u4"), ("step", "<i8")]
)


class SavedTraffic(Traffic):
    signatures: tuple[int, ...] = (0,) * SITE_LAGS
    """Of the site's last alerts, newest first."""
    host: int = 0
    sender: int = 0
    """Of the very last."""
    unlearned: int = -SITE_LAGS
    """The step of the last that was not learned from."""


NEWS = whole_lines(
    [
        ("signatures", "i8", SITE_LAGS),
        *((name, "i8") for name in ("host", "sender", "unlearned")),
        ("senders", _SENT, _SENDERS),
    ]
)
"""Among the `senders`, a source displaces whichever other shares its row."""

News = Annotated[Any, record_of(NEWS)]


@kernel
def add_news(news: News, task: Task) -> None:
    alert = task.records[0]
    for at in range(SITE_LAGS - 1, 0, -1):
        news.signatures[at] = news.signatures[at - 1]
    news.signatures[0], news.host, news.sender = alert.signature, task.key, alert.sender
    sent = news.senders[alert.sender % _SENDERS]
    sent.sender, sent.signature, sent.step = alert.sender, alert.signature, task.step
    sent.port = alert["to"]


def forget_address(news: News, key: int) -> None:
    if news["senders"]["sender"][key % _SENDERS] == key:
        news["senders"][key % _SENDERS] = 0
    for last in ("host", "sender"):
        news[last] *= news[last] != key


def load_news(news: News, saved: SavedTraffic) -> None:
    news["signatures"], news["unlearned"] = saved.signatures, saved.unlearned
    news["host"], news["sender"] = saved.host, saved.sender


def saved_traffic(news: News, traffic: Traffic) -> SavedTraffic:
    last = (news[name].item() for name in ("host", "sender", "unlearned"))
    own = traffic.clock, traffic.step, traffic.gap, traffic.swept
    return SavedTraffic(*own, tuple(news["signatures"].tolist()), *last)
