"""One encrypted update of the paper's model on the wire, beside the same model as dense float32."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from forewarn.agent.alert import Alert
from forewarn.core.chunks import split
from forewarn.core.model import MODELS
from forewarn.core.party import Letter
from forewarn.core.policy import EPSILON, Policy
from forewarn.core.sketch import SketchSpec
from forewarn.keyholder.protocol import KeySettings
from forewarn.lab.bench.row import Row, timed
from forewarn.lab.exam import Exam, questions_of
from forewarn.lab.federation import Federation
from forewarn.lab.plain import federate, final_version, honest_days
from forewarn.lab.scoring import split_history
from forewarn.lab.synthetic import synthetic_alerts

WITH_SKETCH = Policy(model=MODELS["paper"])
# The paper's model has no sketch, so this policy has the least one.
LEAN = replace(WITH_SKETCH, sketch=SketchSpec(width=16), gate_share=0.32)


def run(logs: Sequence[Sequence[Alert]] | None = None) -> list[Row]:
    dense, peer = 4 * LEAN.model.parameters, "dense float32, in the clear"
    rows = [
        timed("upload_bytes", _bytes_sent(LEAN), "bytes, gate 0.32, least sketch", dense, peer),
        timed(
            "upload_bytes_with_sketch",
            _bytes_sent(WITH_SKETCH),
            "bytes, default policy",
            dense,
            peer,
        ),
    ]
    label = "" if logs else ", synthetic"
    parts = [
        split_history(log) for log in logs or [synthetic_alerts(n, 0, 40, 90) for n in range(6)]
    ]
    exam = Exam([questions_of(*part) for part in parts], LEAN.model.window)
    days = honest_days([history for history, _ in parts], sketch=False)

    def top1(epsilon: float, gate_share: float) -> float:
        policy = replace(LEAN, epsilon=epsilon, gate_share=gate_share)
        seeds = range(3 if logs else 1)
        return fmean(exam.top1(final_version(federate(days, policy, seed)).model) for seed in seeds)

    for name, epsilon in [("upload_top1", EPSILON), ("upload_top1_no_noise", math.inf)]:
        gated, ungated = top1(epsilon, LEAN.gate_share), top1(epsilon, 1.0)
        rows.append(
            Row(name, gated, f"top-1{label}", ungated, "ungated", gated / max(ungated, 1e-9))
        )
    return rows


def _bytes_sent(policy: Policy) -> int:
    federation, sizes = Federation(policy, KeySettings()), []

    def carry(sender: str, letter: Letter) -> list[Letter]:
        if letter.kind == "push_update":
            sizes.append(sum(map(len, split(letter.payload))))
        return [letter]

    federation.wire.carry = carry
    federation.add_member("member")
    while not sizes:
        federation.run(1)
    return sizes[0]
