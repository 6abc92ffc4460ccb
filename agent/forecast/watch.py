"""The chance of a severe alert on each host within a horizon. The federation has no say in it."""

import struct
from collections.abc import Iterable
from math import exp, log, log1p, tanh

import msgspec
import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.hosts import Host, Hosts
from forewarn.agent.forecast.signatures import SLOT_MASK
from forewarn.core.runtime.compiled import Doubles, DoubleTable, Ints, bound, kernel

Floats = NDArray[np.float64]

SHORTLIST = 2048
TRIAL_HOSTS = 96
TRIALS_PER_HORIZON = 4

# Times are in horizons. A "visit" is a severe alert after a horizon or more without one.
_ROW = struct.Struct("<10d")
_MERIT, _LAST, _ALERTS, _LAST_SEVERE, _FAST, _SLOW, _VISITS, _QUIET, _BUSY, _SIGNATURE = range(10)
_FAST_LIFE, _SLOW_LIFE, _VISITS_LIFE = 0.3, 4.0, 100.0
_NEVER = 1e4
# The weights that a site starts from, in the order of `_describe`.
_PRIOR = np.array([-2.3, -0.1, -0.15, 0.0, 0.1, 0.1, 0.4, 0.5, 0.3, 0.4, 0.3, 0.0, 0.2, 0.0, 0.5])
# The first weight is the site's general level of danger, which may move fastest.
_DAMPING = np.diag([1.0] + [10.0] * (len(_PRIOR) - 1))
_MEMORY, _SEQUEL_MEMORY = 0.98, 0.99
_CALIBRATED_HOSTS = 10
_SHIFT_RATE, _MAX_SHIFT = 1.5, 2.0


def is_severe(severity: int | None, threshold: int, rated: bool) -> bool:
    """`rated` says that the log has severities. Without any, it would have no watchlist."""
    return not rated if severity is None else severity <= threshold


class Trial(msgspec.Struct, array_like=True):
    """Hosts as they stood at one moment, kept until the horizon has shown what came of them."""

    time: float
    hosts: list[str]
    features: bytes
    signatures: list[int]


class WatchState(msgspec.Struct, gc=False):
    horizon: float
    severity: int
    trials: list[Trial] = []
    rated: bool = False
    shift: float = 0.0
    """Added to the log-odds that are stated. It follows a site that calms down or flares up much
    faster than the weights may, and leaves the order alone."""


@kernel
def _record(rows: DoubleTable, slot: int, time: float, signature: int, severe: bool) -> None:
    row = rows[slot]
    row[_ALERTS] = row[_ALERTS] * exp(-abs(time - row[_LAST])) + 1
    row[_LAST], row[_SIGNATURE] = time, signature
    if severe:
        gap = abs(time - row[_LAST_SEVERE])
        row[_FAST] = row[_FAST] * exp(-gap / _FAST_LIFE) + 1
        row[_SLOW] = row[_SLOW] * exp(-gap / _SLOW_LIFE) + 1
        row[_BUSY] = row[_BUSY] * exp(-gap / _SLOW_LIFE) + min(gap * 4, 1.0)
        row[_VISITS] = row[_VISITS] * exp(-gap / _VISITS_LIFE) + min(gap, 1.0)
        row[_QUIET], row[_LAST_SEVERE] = gap if gap > 0.5 else row[_QUIET], time
    # Counts that fade at one rate keep their order, so this stays comparable between hosts.
    by_severe = row[_LAST_SEVERE] + _SLOW_LIFE * log(row[_SLOW] * row[_VISITS] + 1)
    row[_MERIT] = max(time + log(row[_ALERTS]) - _SLOW_LIFE, by_severe)


@kernel
def _at_most(value: float, most: float) -> float:
    return value if value < most else most


@kernel
def _describe(
    rows: DoubleTable, sequels: DoubleTable, slots: Ints, found: DoubleTable, time: float
) -> None:
    for at in range(len(slots)):
        slot = slots[at]
        idle = _at_most(abs(time - rows[slot, _LAST]), _NEVER)
        calm = _at_most(abs(time - rows[slot, _LAST_SEVERE]), _NEVER)
        slowly, signature = exp(-_at_most(calm / _SLOW_LIFE, 50.0)), int(rows[slot, _SIGNATURE])
        visits, busy, due = rows[slot, _VISITS], rows[slot, _BUSY], rows[slot, _QUIET] - calm
        found[at, 0] = 1
        found[at, 1] = log(_at_most(calm, 200.0) + 0.01)
        found[at, 2] = log(_at_most(idle, 200.0) + 0.01)
        found[at, 3] = visits > 0
        found[at, 4] = log1p(rows[slot, _FAST] * exp(-_at_most(calm / _FAST_LIFE, 50.0)))
        found[at, 5] = log1p(rows[slot, _SLOW] * slowly)
        found[at, 6] = log1p(busy * slowly)
        found[at, 7] = log1p(visits * exp(-calm / _VISITS_LIFE))
        found[at, 8] = log1p(busy)
        found[at, 9] = log1p(rows[slot, _ALERTS] * exp(-_at_most(idle, 50.0)))
        found[at, 10] = (due > 0) & (due < 1)
        found[at, 11] = (due >= 1) & (visits > 2)
        found[at, 12] = exp(-_at_most(calm, 50.0))
        found[at, 13] = exp(-_at_most(calm * 20, 50.0))
        found[at, 14] = 4 * sequels[signature, 0] / (sequels[signature, 1] + 8)


@kernel
def _odds(features: DoubleTable, weights: Doubles, at: int, width: int) -> float:
    odds = 0.0
    for one in range(width):
        odds += features[at, one] * weights[one]
    return odds


@kernel
def _chance(odds: float) -> float:
    return 0.5 + 0.5 * tanh(odds / 2)


@kernel
def _weigh(
    weights: Doubles,
    curvature: DoubleTable,
    slope: Doubles,
    features: DoubleTable,
    outcomes: Doubles,
    shift: float,
) -> float:
    """Adds a trial to the curvature and the slope. Returns by how much the stated chances fell
    short on its likeliest hosts, which come first in it."""
    short, width = 0.0, len(weights)
    for at in range(len(outcomes)):
        odds = _odds(features, weights, at, width)
        if at < _CALIBRATED_HOSTS:
            short += (outcomes[at] - _chance(odds + shift) - short) / (at + 1)
        chance = _chance(odds)
        # Trials overlap, so each counts for a part of one.
        spread = (chance * (1 - chance) + 0.01) / TRIALS_PER_HORIZON
        for one in range(width):
            slope[one] += (outcomes[at] - chance) / TRIALS_PER_HORIZON * features[at, one]
            for other in range(width):
                curvature[one, other] += spread * features[at, one] * features[at, other]
    return short


@kernel
def _count_sequels(
    sequels: DoubleTable,
    weights: Doubles,
    features: DoubleTable,
    outcomes: Doubles,
    signatures: Ints,
) -> None:
    for at in range(len(signatures)):
        signature, kept = signatures[at], _SEQUEL_MEMORY
        for earlier in range(at):
            kept = 1.0 if signatures[earlier] == signature else kept
        gained = outcomes[at] - _chance(_odds(features, weights, at, len(weights) - 1))
        sequels[signature, 0] = sequels[signature, 0] * kept + gained / TRIALS_PER_HORIZON
        sequels[signature, 1] = sequels[signature, 1] * kept + 1 / TRIALS_PER_HORIZON


class Watch:
    """Logistic regression on fading counts, fitted by Newton steps to the site's own outcomes."""

    def __init__(self, hosts: Hosts, most_hosts: int, state: WatchState) -> None:
        self.state, self._hosts = state, hosts
        self._rows = np.zeros((most_hosts + 2, _ROW.size // 8))
        self._bytes = self._rows.data.cast("B")
        self._record = bound(_record, self._rows)
        self._weights = _PRIOR.copy()
        self._curvature = np.zeros((len(_PRIOR), len(_PRIOR)))
        # By a host's last signature: how far outcomes beat their forecasts, and in how many trials.
        self._sequels = np.zeros((SLOT_MASK + 1, 2))
        self.arrays = [self._weights, self._curvature, self._sequels]

    def is_severe(self, severity: int | None) -> bool:
        return is_severe(severity, self.state.severity, self.state.rated)

    def row(self, host: Host) -> bytes:
        return bytes(self._rows[host.slot].data)

    def set_row(self, host: Host, row: bytes = bytes(_ROW.size)) -> None:
        self._bytes[host.slot * _ROW.size : (host.slot + 1) * _ROW.size] = row

    def record(
        self,
        host: Host,
        seconds: float,
        signature: int,
        severity: int | None,
        rerated: bool = False,
    ) -> None:
        """Giving a few signatures a severity must not take all others off the watchlist."""
        state = self.state
        state.rated |= severity is not None and not rerated
        severe = is_severe(severity, state.severity, state.rated)
        self._record(host.slot, seconds / state.horizon + _NEVER, signature & SLOT_MASK, severe)

    def likeliest(
        self, seconds: float, k: int, first: Iterable[str] = ()
    ) -> list[tuple[Host, float]]:
        """The hosts of `first` lead, whatever their chances."""
        known = map(self._hosts.roster.get, first)
        leading = np.array([host.slot for host in known if host], np.intp)
        slots = self._shortlist(max(k, SHORTLIST))
        if len(leading):
            slots = np.concatenate([leading, slots[~np.isin(slots, leading)]])
        odds = self._features(slots, seconds) @ self._weights + self.state.shift
        chances = 0.5 + 0.5 * np.tanh(odds / 2)
        ranks = -chances
        ranks[: len(leading)] = -2
        best = np.argsort(ranks, kind="stable")[:k]
        hosts = [self._hosts.by_slot[slot] for slot in slots[best]]
        return [(h, p) for h, p in zip(hosts, chances[best].tolist(), strict=True) if h is not None]

    def settle_trials(self, seconds: float) -> None:
        """Call before an alert is recorded: one that comes after a horizon must not count."""
        trials, horizon = self.state.trials, self.state.horizon
        while trials and abs(seconds - trials[0].time) > horizon:
            trial = trials.pop(0)
            if trial.time < seconds:
                self._learn(trial)

    def open_trial(self, seconds: float, step: int) -> None:
        trials = self.state.trials
        if trials and seconds - trials[-1].time < self.state.horizon / TRIALS_PER_HORIZON:
            return
        slots = self._shortlist(SHORTLIST)
        features = self._features(slots, seconds)
        # Half are the likeliest, which an analyst will see; the others are spread over the rest.
        order, half = (features @ -self._weights).argsort(kind="stable"), TRIAL_HOSTS // 2
        stride = len(order) // half + 1
        chosen = np.concatenate([order[:half], order[half + step % stride :: stride]])
        slots = slots[chosen]
        hosts = map(self._hosts.by_slot.__getitem__, slots.tolist())
        signatures = self._rows[slots, _SIGNATURE].astype(int).tolist()
        names = [host.name if host else "" for host in hosts]
        trials.append(Trial(seconds, names, features[chosen].tobytes(), signatures))

    def forget(self, name: str) -> None:
        for trial in self.state.trials:
            trial.hosts = ["" if host == name else host for host in trial.hosts]

    def _shortlist(self, most: int) -> NDArray[np.intp]:
        merits = self._rows[: len(self._hosts.by_slot), _MERIT].copy()
        if len(merits) > most:
            best = np.argpartition(merits, -most)[-most:]
            return best[merits[best] > 0]
        return merits.nonzero()[0]

    def _features(self, slots: NDArray[np.intp], seconds: float) -> Floats:
        found = np.empty((len(slots), len(_PRIOR)))
        _describe(self._rows, self._sequels, slots, found, seconds / self.state.horizon + _NEVER)
        return found

    def _learn(self, trial: Trial) -> None:
        hosts = list(map(self._hosts.roster.get, trial.hosts))
        kept = np.array([at for at, host in enumerate(hosts) if host is not None], np.intp)
        features = np.frombuffer(trial.features).reshape(-1, len(_PRIOR)).take(kept, axis=0)
        last_severe = self._rows[[host.slot for host in hosts if host is not None], _LAST_SEVERE]
        since = last_severe - (trial.time / self.state.horizon + _NEVER)
        outcomes = ((since > 0) & (since <= 1 + 1e-6)).astype(float)
        state, weights, slope = self.state, self._weights, np.zeros(len(_PRIOR))
        self._curvature *= _MEMORY
        short = _weigh(weights, self._curvature, slope, features, outcomes, state.shift)
        state.shift = min(max(state.shift + _SHIFT_RATE * short, -_MAX_SHIFT), _MAX_SHIFT)
        weights += np.linalg.solve(self._curvature + _DAMPING, slope)
        _count_sequels(
            self._sequels, weights, features, outcomes, np.array(trial.signatures, np.intp)[kept]
        )
