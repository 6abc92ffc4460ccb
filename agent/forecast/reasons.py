"""Says which counts speak most for a forecast. They fade, so they are given as about so many."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.counts import KEPT
from forewarn.agent.forecast.experts import NEXT
from forewarn.agent.forecast.hosts import Host
from forewarn.agent.forecast.local import LocalModel
from forewarn.agent.forecast.site import Site
from forewarn.core.runtime.compiled import Floats, FloatTable, Ints, array_of, bound, kernel

IdTable = Annotated[NDArray[np.int32], array_of(np.int32, 2)]

_MIN_CASES = 3
"""Fewer are no reason."""
_GONE = "the same alert"
_NO_GROUNDS = "This site has had too few cases like this one to give a count."
_ELSEWHERE = "This signature is among the site's latest alerts, on other hosts."


def _after(situation: str) -> str:
    return f"It came next in about {{count}} of {{total}} earlier cases where {situation}."


# By expert. The others look at things that would take a paragraph to tell, and give no reason.
_REASONS = {
    0: _after("a host had just had {last}"),
    1: _after("this host had just had {last}"),
    **dict.fromkeys(
        (2, 3, 4, 5, 6), _after("a host's last few alerts were the same as this host's are now")
    ),
    8: "About {count} of this host's last {total} alerts had this signature.",
    13: _after("the same source had just sent this host {last}"),
    17: _after("a host had just had {last} on the same port"),
    37: _after("a host had had {last}, and its source had gone on as this one's has"),
    45: _after("a host had had {last} and had then been quiet for about as long as this one"),
    56: _after("the site's latest alert, on any host, was {latest}"),
    57: _after("a host's last alert was {last} and the site's latest was {latest}"),
    65: "About {count} of the site's {total} alerts in the last few minutes had this signature.",
    77: _after("this host had just had {last} as many times in a row as now"),
}
_WORDS = [_REASONS.get(expert.number, "") for expert in NEXT.experts]
_WORDINGS = np.array([_WORDS.index(words) if words else -1 for words in _WORDS])
_EXPERTS = len(NEXT.own.experts), len(NEXT.experts)
"""How many have a say, without news and with."""


@kernel
def _strongest(
    totals: Floats,
    signatures: IdTable,
    counts: FloatTable,
    wordings: Ints,
    experts: int,
    signature: int,
    told: int,
) -> tuple[int, int, int]:
    """A wording other than the one `told` already, with its count and its total; or -1."""
    found, most = (-1, 0, 0), 0.0
    for expert in range(experts):
        count, total, wording = 0.0, totals[expert], wordings[expert]
        for cell in range(KEPT):
            count += counts[expert, cell] * (signatures[expert, cell] == signature)
        merit = count / (total + _MIN_CASES) * (count + 0.5 >= _MIN_CASES)
        if merit > most and wording >= 0 and wording != told:
            found, most = (wording, int(count + 0.5), int(total + 0.5)), merit
    return found


class Reasons:
    def __init__(self, site: Site, local: LocalModel) -> None:
        self._site, self._next, self._latest = site, local.next, local.news["signatures"].data
        found = (local.next.followers[name] for name in ("total", "signatures", "counts"))
        self._strongest = bound(_strongest, *found, _WORDINGS)

    def given(self, host: Host, signature: int) -> list[str]:
        """Up to two, for the host that was last assessed."""
        find, experts = self._site.signatures.find, _EXPERTS[has_news := self._next.has_news]
        last, latest = find(host.last_signature()), find(self._latest[0])
        names = last.name if last else _GONE, latest.name if latest else _GONE
        first = self._strongest(experts, signature, -1)
        reasons = [
            _WORDS[wording].format(count=count, total=total, last=names[0], latest=names[1])
            for wording, count, total in (first, self._strongest(experts, signature, first[0]))
            if count
        ]
        traffic, (_, count, total) = self._site.traffic, first
        is_weak = 2 * count <= total and has_news
        if is_weak and signature in self._latest[: traffic.step - host.step]:
            return [_ELSEWHERE, *reasons[:1]]
        return reasons or [_NO_GROUNDS]
