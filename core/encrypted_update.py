"""From a noised vector to an Update, and from an opened sum back to a vector."""

import math
import secrets
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from forewarn.core import paillier
from forewarn.core.errors import PeerError
from forewarn.core.layout import Layout
from forewarn.core.messages import EpochKey, Update
from forewarn.core.packing import STEPS_PER_DEVIATION, Packing, quantise
from forewarn.core.pads import SEED_BYTES, pad, remove_pads, seal_seed
from forewarn.core.paillier import PublicKey
from forewarn.core.policy import LEAST_KEY_BITS


def public_key(key: EpochKey) -> PublicKey:
    n, h = int.from_bytes(key.n), int.from_bytes(key.h)
    if n.bit_length() < LEAST_KEY_BITS or not 1 < h < n - 1 or math.gcd(2 * h, n) != 1:
        raise PeerError("bad_key", "the key holder's Paillier key is short or malformed")
    return PublicKey(n, h)


def encrypt_update(
    blank: Update,
    values: NDArray[np.float64],
    layout: Layout,
    key: EpochKey,
    coordinator_seal_key: bytes,
    member: str,
) -> Update:
    """Fills `blank` with the padded ciphertexts of `values` and the pads' sealed seeds."""
    public = public_key(key)
    plaintexts = Packing(public.n, layout.size).pack(quantise(values / layout.deviations))
    seeds = secrets.token_bytes(SEED_BYTES), secrets.token_bytes(SEED_BYTES)
    pads = [pad(seed, public, len(plaintexts)) for seed in seeds]
    padded = [sum(terms) % public.n for terms in zip(plaintexts, *pads, strict=True)]
    ciphertexts = paillier.to_bytes(paillier.encrypt(public, padded), public.ciphertext_bytes)
    update = msgspec.structs.replace(blank, ciphertexts=ciphertexts)
    return msgspec.structs.replace(
        update,
        coordinator_seed=seal_seed(seeds[0], coordinator_seal_key, "coordinator", member, update),
        keyholder_seed=seal_seed(seeds[1], key.seal_key, "keyholder", member, update),
    )


def check_size(update: Update, layout: Layout, key: PublicKey) -> None:
    expected = Packing(key.n, layout.size).plaintexts * key.ciphertext_bytes
    if len(update.ciphertexts) != expected:
        raise PeerError(
            "wrong_size", f"an update has {len(update.ciphertexts)} bytes, and not {expected}"
        )


def read_sum(
    opened: bytes, seeds: Sequence[bytes], weights: Sequence[int], layout: Layout, key: PublicKey
) -> NDArray[np.float64]:
    """The sum of each update's values times its weight."""
    padded = paillier.from_bytes(opened, key.plaintext_bytes)
    plaintexts = remove_pads(padded, seeds, weights, key)
    steps = Packing(key.n, layout.size).unpack(plaintexts, sum(weights))
    return steps * layout.deviations / STEPS_PER_DEVIATION
