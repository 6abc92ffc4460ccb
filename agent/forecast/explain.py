"""Puts the grounds of a forecast into words."""

from datetime import UTC, datetime

import numpy as np

from forewarn.agent.forecast.hosts import Host
from forewarn.agent.forecast.local import EXPERTS, Assessment
from forewarn.agent.forecast.results import PastAlert
from forewarn.agent.forecast.site import Site

_MOST_GROUNDS = 2


def past_alerts(site: Site, host: Host, most: int) -> list[PastAlert]:
    """Oldest first."""
    alerts = []
    records, senders = host.recent(most).tolist(), host.senders.split("\n")
    for (time, id_, *_), sender in zip(records, senders, strict=False):
        if (signature := site.signatures.find(id_)) is not None:
            name, _severity = site.describe(signature.name)
            alerts.append(PastAlert(iso_time(time), sender or None, signature.name, name))
    return alerts[::-1]


def iso_time(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def evidence(assessment: Assessment, signature: int) -> list[str]:
    """The counts that speak most for a signature. They fade, so they are given as about so many."""
    if signature not in assessment.ids:
        return []
    counts = assessment.counts[: assessment.experts, assessment.ids.index(signature)]
    totals = assessment.followers.totals[: assessment.experts]
    grounds: dict[str, str] = {}
    for expert in np.argsort(-counts / (totals + 3), kind="stable").tolist():
        if len(grounds) == _MOST_GROUNDS or (count := round(float(counts[expert]))) < 1:
            break
        words, total = EXPERTS[expert], round(float(totals[expert]))
        grounds.setdefault(words, f"It came next about {count} of {total} times {words}.")
    return list(grounds.values())
