"""Learns the weights that the predictor's mixers start from, on generated logs alone."""

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.local import PANELS, LocalModel
from forewarn.agent.forecast.mixer import (
    MIXER,
    Layout,
    Mixer,
    Pace,
    learn,
    score,
    start_mixer,
    untrained_weights,
)
from forewarn.agent.forecast.news import SavedTraffic, load_news
from forewarn.agent.forecast.settings import DEFAULT_SETTINGS
from forewarn.agent.forecast.site import Site
from forewarn.agent.forecast.watch import WatchState
from forewarn.core.runtime.compiled import FloatTable
from forewarn.lab.data.varied_sites import varied_site

ALERTS = 1500
"""Of each site. The starting weights matter for a site's first alerts."""
_PACE = Pace(rate=0.004, min_rate=0.0002, settling_alerts=2000, alerts_per_step=16)
# A site has too few pauses to unlearn the generator's quirks, so `later` is fitted less closely.
_TRAINING = {"next": (_PACE, 2), "later": (_PACE._replace(rate=0.0003, min_rate=0.00003), 1)}


class _Examples:
    """Those of all sites, so that they can be shuffled."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._examples: list[tuple[NDArray[np.float16], NDArray[np.float16], int, int, int]] = []

    def take_last_of(self, mixer: Mixer) -> None:
        inputs = mixer["features"][:, : self._layout.candidate], mixer["situation"]
        features, situation = (one.astype(np.float16) for one in inputs)
        self._examples.append(
            (features, situation, mixer["size"], mixer["parts"], mixer["outcome"])
        )

    def fit(self, pace: Pace, passes: int) -> FloatTable:
        mixer, layout = np.zeros(1, MIXER)[0], self._layout
        start_mixer(mixer, layout, pace, untrained_weights(layout))
        features, situation = mixer["features"][:, : layout.candidate], mixer["situation"]
        random = np.random.default_rng(0)
        for _ in range(passes):
            for number in random.permutation(len(self._examples)):
                example = self._examples[number]
                features[:], situation[:], mixer["size"], mixer["parts"], outcome = example
                score(mixer)
                learn(mixer, outcome)
        weights: FloatTable = mixer["weights"][: layout.shape[0]]
        return weights


def learn_starting_weights(sites: int) -> dict[str, FloatTable]:
    examples = {name: _Examples(panel.layout) for name, panel in PANELS.items()}
    untrained = {name: untrained_weights(panel.layout) for name, panel in PANELS.items()}
    for seed in range(sites):
        site = Site(DEFAULT_SETTINGS, {}, traffic := SavedTraffic(), WatchState(900, 2))
        model = LocalModel(site, untrained)
        load_news(model.news, traffic)
        pauses = 0
        for alert in varied_site(seed, ALERTS):
            model.assess(host := site.host(alert.host or ""))
            site.record(host, alert, swept=False)
            model.learn(host)
            model.catch_up()
            examples["next"].take_last_of(model.next.mixer)
            if pauses < (pauses := model.after_pause.mixer["alerts"]):
                examples["later"].take_last_of(model.after_pause.mixer)
    return {name: examples[name].fit(*_TRAINING[name]) for name in PANELS}
