"""A published version of the shared model, on the wire and ready to serve."""

from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from forewarn.core.errors import PeerError
from forewarn.core.policy import Policy
from forewarn.core.presence import Presence, Report, Tally
from forewarn.core.shared_model import SharedModel
from forewarn.core.sketch import Sketch, SketchSpec, check_sketch

LEAST_CLIP, MOST_CLIP = 0.01, 100.0

Count = Annotated[int, Meta(ge=0, lt=2**53)]


class Version(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    number: Count
    parent: bytes
    """Digest of the version before, which chains the lineage."""
    weights: bytes
    """Little-endian float32."""
    clip: Annotated[float, Meta(ge=LEAST_CLIP, le=MOST_CLIP)]
    sketch: Sketch
    presence: Tally | None = None


class SharedVersion(NamedTuple):
    number: int
    model: SharedModel
    salt: bytes
    sketch_spec: SketchSpec
    sketch: Sketch
    presence: Presence | None = None


def load_version(policy: Policy, salt: bytes, version: Version) -> SharedVersion:
    """Refuses a version whose shapes or values are out of range."""
    if len(version.weights) != 4 * policy.model.parameters:
        raise PeerError("hostile_weights", f"{len(version.weights)} bytes do not fit the model")
    check_sketch(policy.sketch, version.sketch)
    model = SharedModel(policy.model, np.frombuffer(version.weights, "<f4"), salt)
    presence = Presence(Report(policy.groups), version.presence) if version.presence else None
    return SharedVersion(version.number, model, salt, policy.sketch, version.sketch, presence)
