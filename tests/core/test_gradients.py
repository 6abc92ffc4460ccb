import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizer

from forewarn.core.examples import Examples, examples_of
from forewarn.core.gradients import clipped_sum, loss
from forewarn.core.model import MAX_WEIGHT, MODELS, ModelSpec, Scores, split_layers
from forewarn.core.shared_model import SharedModel
from support.host_days import random_host_days

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = [CPU, pytest.param(torch.device("cuda"), marks=needs_cuda)]


def examples(model, days):
    return [examples_of(day, model, np.random.default_rng(0)) for day in days]


class OpacusModel(torch.nn.Module):
    """The same model from Opacus's own layers. A host-day is one sample, with all its windows."""

    def __init__(self, spec, weights):
        super().__init__()
        self.spec, layers = spec, split_layers(spec, torch.tensor(weights))
        self.lstm = DPLSTM(len(layers["input"]), spec.units, bias=False, batch_first=True)
        self.linear = torch.nn.ModuleDict()
        for name in {"readout", "embed", "unembed"} & set(layers):
            self.linear[name] = torch.nn.Linear(*layers[name].shape, bias=False)
            self.linear[name].weight.data = layers[name].T.clone()
        self.lstm.weight_ih_l0.data = self.reordered(layers["input"].T, (1, 0, 3, 2))
        self.lstm.weight_hh_l0.data = self.reordered(layers["recurrent"].T, (1, 0, 3, 2))

    @staticmethod
    def reordered(gates, order):
        parts = gates.chunk(4)
        return torch.cat([parts[index] for index in order])

    def forward(self, batch):
        steps = batch.steps if self.spec.pattern else batch.steps[..., :1]
        if self.spec.embedding:
            hot = torch.nn.functional.one_hot(batch.step_buckets + 1, 769)[..., 1:].sum(-2).float()
            steps = torch.cat([steps, self.linear["embed"](hot) / 3**0.5], dim=-1)
        hidden = torch.stack([self.lstm(window)[0][:, -1] for window in steps.unbind(1)], dim=1)
        hidden = torch.nn.functional.pad(hidden, (0, 1), value=1.0)
        if self.spec.embedding:
            return Scores(None, self.linear["unembed"](hidden))
        return Scores((batch.candidates * self.linear["readout"](hidden)[:, :, None]).sum(-1), None)

    def flat_gradient(self):
        found = {name: layer.weight.grad for name, layer in self.linear.items()}
        found["input"] = self.reordered(self.lstm.weight_ih_l0.grad, (1, 0, 3, 2))
        found["recurrent"] = self.reordered(self.lstm.weight_hh_l0.grad, (1, 0, 3, 2))
        return torch.cat([found[name].T.flatten() for name in self.spec.shapes]).numpy()


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("spec", [ModelSpec(), ModelSpec(6, 1, 3, False, 4)])
def test_clipped_gradients_agree_with_opacus(spec, device):
    model = SharedModel.random(spec)
    days = [
        one for one in examples(model, random_host_days(40, longest=18)) if len(one.weight) == 16
    ]
    alone = (clipped_sum(spec, model.weights, [day], 100, None, CPU).total for day in days[:9])
    clip = 100 * float(np.median([np.linalg.norm(gradient) for gradient in alone]))
    ours = clipped_sum(spec, model.weights, days, clip, None, device)
    assert ours.clipped and ours.unclipped

    oracle = OpacusModel(spec, model.weights)
    wrapped = GradSampleModule(oracle, loss_reduction="sum")
    optimiser = DPOptimizer(
        torch.optim.SGD(wrapped.parameters(), lr=0),
        noise_multiplier=0,
        max_grad_norm=clip,
        expected_batch_size=1,
        loss_reduction="sum",
    )
    batch = Examples(*(torch.from_numpy(np.stack(field)) for field in zip(*days, strict=True)))
    loss(wrapped(batch), batch).backward()
    optimiser.step()
    np.testing.assert_allclose(ours.total * clip, oracle.flat_gradient(), atol=2e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("scale", [0.3, 4, MAX_WEIGHT])
def test_one_host_day_moves_the_sum_by_at_most_one_under_any_weights(name, scale, device):
    spec = MODELS[name]
    weights = np.random.default_rng(1).uniform(-scale, scale, spec.parameters).astype(np.float32)
    days = examples(SharedModel(spec, weights, b""), random_host_days(36))

    def total(chosen):
        return clipped_sum(spec, weights, chosen, 0.01, None, device).total

    # Without the first, every other host-day takes another place in its batch.
    difference = total(days) - total(days[1:])
    assert np.linalg.norm(difference) <= 1 + 1e-5
    np.testing.assert_allclose(difference, total(days[:1]), atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_non_finite_gradient_silently_adds_nothing(device):
    model = SharedModel.random()
    days = examples(model, random_host_days(9))
    poisoned = days[0]._replace(steps=days[0].steps * np.nan)
    with_it = clipped_sum(model.spec, model.weights, [poisoned, *days[1:]], 0.5, None, device)
    without = clipped_sum(model.spec, model.weights, days[1:], 0.5, None, device)
    np.testing.assert_allclose(with_it.total, without.total, atol=1e-12)
    assert with_it[1:] == without[1:]


def test_only_the_weights_that_the_gate_passes_count_towards_the_norm():
    model, passed = SharedModel.random(), np.arange(200, 251)
    found = clipped_sum(
        model.spec, model.weights, examples(model, random_host_days(1)), 1e-3, passed, CPU
    )
    assert found.total.shape == passed.shape
    assert np.linalg.norm(found.total) == pytest.approx(1)


@needs_cuda
@pytest.mark.parametrize("name", MODELS)
def test_the_gpu_agrees_with_the_cpu(name):
    model = SharedModel.random(MODELS[name])
    days = examples(model, random_host_days(300))
    on_cpu, on_gpu = (
        clipped_sum(model.spec, model.weights, days, 0.3, None, torch.device(kind)).total
        for kind in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)
