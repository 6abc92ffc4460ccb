"""The attack model: a small network that tells trained host-days from others."""

import numpy as np
import torch
from numpy.typing import NDArray

_HIDDEN = 32
_STEPS = 80
_RATE = 0.02
_DECAY = 0.01


def learned_scores(
    known: NDArray[np.float64], trained: NDArray[np.bool_], asked: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Above 0 for the half of `asked` that looks most like the rows of `known` that trained."""
    mean, spread = known.mean(axis=0), known.std(axis=0) + 1e-3
    inputs, questions = (torch.tensor((rows - mean) / spread).float() for rows in (known, asked))
    labels = torch.tensor(trained).float()
    network = torch.nn.Sequential(
        torch.nn.Linear(len(mean), _HIDDEN), torch.nn.ReLU(), torch.nn.Linear(_HIDDEN, 1)
    )
    optimiser = torch.optim.Adam(network.parameters(), _RATE, weight_decay=_DECAY)
    balance = (1 + (1 - labels).sum()) / (1 + labels.sum())
    error = torch.nn.BCEWithLogitsLoss(pos_weight=balance)
    for _ in range(_STEPS):
        optimiser.zero_grad()
        error(network(inputs)[:, 0], labels).backward()
        optimiser.step()
    scores = network(questions)[:, 0].detach().double()
    return (scores - scores.median()).numpy()  # type: ignore[no-any-return]
