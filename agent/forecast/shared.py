"""Mixes the federation's model into the site's own forecast, as far as it has earned a say.

The local forecast is made first and never learns from what happens here. On a sample of alerts the
model is tried: would the lists have been better with it? Each kind of situation has a record of
its own, so that a model which is good at the routine gains no say over what is rare.
"""

from math import sqrt
from typing import NamedTuple

import msgspec

from forewarn.agent.forecast.hosts import Host
from forewarn.agent.forecast.signatures import Signatures
from forewarn.core.model.features import HISTORY, MAX_WINDOW, History
from forewarn.core.model.shared_model import SharedModel

Chances = dict[int, float]
"""By signature id. What is left of 1 belongs to all others."""

MAX_WEIGHT = 0.5
# In standard deviations of the lead that chance would give.
_SAY_FROM, _FULL_SAY = 3.0, 5.0
_RECORD_DECAY = 0.99
_PLACES = 3
_PAUSE_SECONDS = 60.0
# The model is slow to ask, so trials are rationed. One that wins pays for more.
_MAX_SAVED_TRIALS = 500.0
_TRIALS_PER_ALERT, _TRIALS_PER_SECOND, _TRIALS_PER_POINT = 1 / 64, 1 / 600, 8
# A model with a say is looked at for every alert. In a flood that is too slow, so it rests.
_MAX_SAVED_LOOKS, _LOOKS_PER_SECOND = 2000.0, 100.0
# A forecast may be asked for before a rest, and come out wrong during it.
_KEPT_PER_REST = 0.8
_EMBEDDED_CANDIDATES = 32


class Record(msgspec.Struct):
    """Fading sums over the trials in which the model would have changed what was right."""

    lead: float = 0.0
    variance: float = 0.0

    @property
    def weight(self) -> float:
        deviations = self.lead / sqrt(self.variance or 1)
        return MAX_WEIGHT * min(max(deviations - _SAY_FROM, 0) / (_FULL_SAY - _SAY_FROM), 1)


class Trust(msgspec.Struct, gc=False):
    """What the site's own alerts have shown of the federation's model."""

    records: dict[int, Record] = {}
    """By situation."""
    trials: float = _MAX_SAVED_TRIALS
    looks: float = _MAX_SAVED_LOOKS
    resting: bool = False
    """Until all looks are saved up again. What is not tried must have no say."""


class Trial(NamedTuple):
    situation: int
    local: Chances
    mixed: Chances
    last: int


class SharedSide:
    def __init__(self, model: SharedModel, trust: Trust) -> None:
        self._model, self._trust = model, trust
        self._note_weights()

    def say(self, host: Host, local: Chances) -> float:
        """The weight that the model has earned here. At 0 it need not be asked."""
        if self._trust.resting or not (self._weights and host.alerts):
            return 0.0
        return self._weights.get(_situation(host, local), 0.0)

    def opinion(self, host: Host, signatures: Signatures, local: Chances) -> Chances:
        """An embedding may score the site's own candidates, besides what the host has had."""
        records = host.recent(HISTORY)[::-1]
        latest = records[-MAX_WINDOW - 1 :]
        ids, chances = self._model.forecast(
            History(records["signature"], latest["time"], latest["sender"]),
            list(local)[:_EMBEDDED_CANDIDATES],
            lambda id_: "".join(signatures.names([id_])),
        )
        return dict(zip(ids.tolist(), chances.tolist(), strict=True))

    def mix(
        self, local: Chances, opinion: Chances, last: int, weight: float
    ) -> tuple[Chances, float]:
        """The mixture, and the model's weight in it. That is cut down as far as it takes to keep
        the site's first choices in the top 3."""
        for left_out in (0, last):
            weight = min(weight, _most_weight(local, opinion, left_out))
        mixed = {id_: (1 - weight) * chance for id_, chance in local.items()}
        for id_, chance in opinion.items():
            mixed[id_] = mixed.get(id_, 0.0) + weight * chance
        return mixed, weight

    def may_be_tried(self, gap: float) -> bool:
        """Call it once before each alert. `gap` is the time before the site's last one."""
        trust = self._trust
        earned = _TRIALS_PER_ALERT + gap * _TRIALS_PER_SECOND
        trust.trials = min(trust.trials + earned, _MAX_SAVED_TRIALS)
        if trust.looks < _MAX_SAVED_LOOKS:
            trust.looks = min(trust.looks + gap * _LOOKS_PER_SECOND, _MAX_SAVED_LOOKS)
        if trust.resting:
            trust.resting = trust.looks < _MAX_SAVED_LOOKS
            return False
        return trust.trials >= 1 or bool(self._weights)

    def trial(self, host: Host, signatures: Signatures, local: Chances) -> Trial | None:
        trust, has_say = self._trust, self.say(host, local)
        trust.looks -= 1
        if trust.looks < 1:
            trust.resting = True
            for record in trust.records.values():
                record.lead *= _KEPT_PER_REST if record.lead > 0 else 1
            self._note_weights()
        if trust.trials >= 1 and host.alerts:
            trust.trials -= 1
        elif not has_say:  # Where it has one, every alert tries it.
            return None
        last = host.last_signature()
        mixed, _ = self.mix(local, self.opinion(host, signatures, local), last, MAX_WEIGHT)
        return Trial(_situation(host, local), local, mixed, last)

    def learn(self, trial: Trial, signature: int) -> None:
        situation, local, mixed, last = trial
        if gain := _points(mixed, last, signature) - _points(local, last, signature):
            record = self._trust.records.setdefault(situation, Record())
            record.lead = record.lead * _RECORD_DECAY + gain
            record.variance = record.variance * _RECORD_DECAY**2 + gain**2
            self._trust.trials += _TRIALS_PER_POINT * max(gain, 0) * (record.lead > 0)
            self._note_weights()

    def _note_weights(self) -> None:
        self._weights = {key: one.weight for key, one in self._trust.records.items() if one.weight}


def _situation(host: Host, local: Chances) -> int:
    """Whether the host's last alert came after a pause, whether it repeated the one before, and
    whether the site is sure of the next."""
    records = host.recent(2)
    times, signatures = records["time"].tolist(), records["signature"].tolist()
    paused = len(times) < 2 or times[0] - times[1] >= _PAUSE_SECONDS
    repeated = signatures[:1] == signatures[1:]
    return int(paused + 2 * repeated + 4 * (max(local.values(), default=0) > 0.5))


def _points(chances: Chances, last: int, signature: int) -> int:
    """One each for the first place and for the first three, in `next` and in `next_different`."""
    if (own := chances.get(signature)) is None:
        return 0
    ahead = [id_ for id_, chance in chances.items() if chance > own]
    ranks = [len(ahead), *[len(ahead) - (last in ahead)] * (signature != last)]
    return sum((rank < 1) + (rank < _PLACES) for rank in ranks)


def _most_weight(local: Chances, theirs: Chances, left_out: int) -> float:
    """The weight up to which the site's first choice stays within the first three."""
    first = max((id_ for id_ in local if id_ != left_out), key=local.__getitem__, default=0)
    if not first:
        return 1.0
    overtakes = []
    for id_, chance in theirs.items():
        if (gain := chance - theirs.get(first, 0.0)) > 0 and id_ != left_out:
            margin = local[first] - local.get(id_, 0.0)
            overtakes.append(margin / (margin + gain))
    return 0.99 * sorted(overtakes)[_PLACES - 1] if len(overtakes) >= _PLACES else 1.0
