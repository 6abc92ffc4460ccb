import numpy as np
import pytest
import torch
from structlog.testing import capture_logs

from forewarn.lab.federation import FIRST_DAY
from support.federations import SLOT, small_federation
from support.host_days import random_host_days

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def trained_federation():
    federation = small_federation(3)
    before = federation.latest().model.weights
    for seed, member in enumerate(federation.members):
        member.days = {FIRST_DAY: random_host_days(50, seed)}
    with capture_logs() as logs:
        federation.run(2.2 * SLOT)
    assert not np.array_equal(federation.latest().model.weights, before)
    return [entry for entry in logs if "GPU" in entry["event"]]


def test_members_train_on_the_gpu():
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.memory_allocated()
    assert trained_federation() == []
    assert torch.cuda.max_memory_allocated() > idle


def test_a_gpu_out_of_memory_costs_one_log_line_and_no_update():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-7)
    try:
        assert len(trained_federation()) >= 3
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
