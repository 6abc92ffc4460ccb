"""Cerberus's unit of data: a host's alerts so far, and the next as their class."""

import array_api_compat.torch as xp
import numpy as np
import torch
from numpy.typing import NDArray

from forewarn.core.examples import Examples
from forewarn.core.gradients import host_day_gradients, loss
from forewarn.core.model import MAX_WEIGHT, ModelSpec, forward, initial_weights, split_layers
from forewarn.core.shared_model import SharedModel
from forewarn.lab.exam import Exam, Ids
from forewarn.lab.study.protocol import SALT

Holdings = list[Ids]
"""The rows that each participant has."""


class Samples:
    """An exam's questions with their answers, to train the product's model on without privacy."""

    def __init__(self, exam: Exam, spec: ModelSpec) -> None:
        self.exam, self.spec = exam, spec
        model = self.model(self.first_weights(np.random.default_rng(0)))
        ids, name_of = exam.features.ids, exam.names.__getitem__
        absent = ids < 0
        absent[:, 0] = False
        self._columns = (
            *model.inputs(exam.features, name_of),
            absent,
            (ids == exam.actual[:, None]).argmax(axis=1),
            model.buckets(exam.actual, name_of),
        )

    def first_weights(self, random: np.random.Generator) -> torch.Tensor:
        return torch.from_numpy(initial_weights(self.spec, random))

    def model(self, weights: torch.Tensor) -> SharedModel:
        bounded = weights.nan_to_num().clamp(-MAX_WEIGHT, MAX_WEIGHT)
        return SharedModel(self.spec, bounded.numpy(), SALT)

    def loss(self, weights: torch.Tensor, rows: Ids) -> torch.Tensor:
        batch = self._batch(rows)
        return loss(forward(xp, self.spec, split_layers(self.spec, weights), batch.inputs), batch)

    def gradients(self, weights: torch.Tensor, rows: NDArray[np.int64]) -> torch.Tensor:
        """Many models at once: one row of `weights` and of `rows` for each."""
        shapes = self.spec.shapes
        flat = torch.split(weights, [height * width for height, width in shapes.values()], dim=1)
        layers = {
            name: layer.reshape(-1, *shape)
            for (name, shape), layer in zip(shapes.items(), flat, strict=True)
        }
        return host_day_gradients(self.spec, layers, self._batch(rows))

    def _batch(self, rows: NDArray[np.int64]) -> Examples:
        fields = [torch.from_numpy(column[rows]) for column in self._columns]
        return Examples._make([*fields, torch.full(rows.shape, 1 / rows.shape[-1])])
