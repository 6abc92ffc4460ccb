"""The two pads on each plaintext. Each seed is sealed to one party and bound to one update."""

import hashlib
from collections.abc import Sequence
from typing import Literal

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from forewarn.core.errors import PeerError
from forewarn.core.messages import Update
from forewarn.core.paillier import Integer, PublicKey, from_bytes

SEED_BYTES = 32
# Drawn this much longer than n, a pad is uniform mod n to within 2^-128.
_EXTRA_BYTES = 16
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)

Holder = Literal["coordinator", "keyholder"]


def pad(seed: bytes, key: PublicKey, count: int) -> list[Integer]:
    width = key.plaintext_bytes + _EXTRA_BYTES
    return from_bytes(hashlib.shake_256(b"forewarn pad" + seed).digest(count * width), width)


def remove_pads(
    plaintexts: Sequence[Integer], seeds: Sequence[bytes], weights: Sequence[int], key: PublicKey
) -> list[int]:
    rest = list(plaintexts)
    for seed, weight in zip(seeds, weights, strict=True):
        pads = pad(seed, key, len(rest))
        rest = [value - weight * one for value, one in zip(rest, pads, strict=True)]
    return [int(value % key.n) for value in rest]


def seal_seed(seed: bytes, recipient: bytes, holder: Holder, member: str, update: Update) -> bytes:
    public = X25519PublicKey.from_public_bytes(recipient)
    return _SUITE.encrypt(seed, public, info=_binding(holder, member, update))


def open_seed(private: X25519PrivateKey, holder: Holder, member: str, update: Update) -> bytes:
    sealed = update.coordinator_seed if holder == "coordinator" else update.keyholder_seed
    try:
        return _SUITE.decrypt(sealed, private, info=_binding(holder, member, update))
    except (InvalidTag, ValueError):
        raise PeerError("bad_seed", f"the {holder}'s seed is not sealed for this update") from None


def _binding(holder: Holder, member: str, update: Update) -> bytes:
    content = hashlib.sha256(update.ciphertexts).digest()
    return msgspec.msgpack.encode(
        ["forewarn seed", holder, member, update.nonce, update.epoch, content]
    )
