"""Paillier at 3072 bits, beside sf-heu's ZPaillier and phe, on the same packed plaintexts."""

import secrets
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

from forewarn.core import paillier
from forewarn.core.packing import MAX_WEIGHT_IN_SUM, Packing, quantise
from forewarn.core.pads import pad
from forewarn.core.policy import KEY_BITS
from forewarn.lab.bench.row import Row, timed
from forewarn.lab.bench.timing import best_seconds

_SIZES = {"": 100_000, "_small": 20_000}
_UPDATES = 10
_PHE_SAMPLE = 40


def run() -> list[Row]:
    key = paillier.PrivateKey(KEY_BITS)
    return [row for suffix, values in _SIZES.items() for row in _rows(key, suffix, values)]


def _rows(key: paillier.PrivateKey, suffix: str, count: int) -> list[Row]:
    public, values = key.public, np.random.default_rng(0).normal(size=count)
    packing = Packing(public.n, count)
    weights = [MAX_WEIGHT_IN_SUM - number % 4 for number in range(_UPDATES)]

    def packed() -> list[int]:
        return packing.pack(quantise(values))

    def encrypt(ready: list[paillier.Integer] | None = None) -> list[paillier.Integer]:
        """With the two pads, which the peers are spared."""
        pads = [pad(secrets.token_bytes(32), public, packing.plaintexts) for _ in range(2)]
        return paillier.encrypt(
            public, [sum(one) % public.n for one in zip(packed(), *pads, strict=True)], ready
        )

    ciphertexts = encrypt()
    ours = best_seconds(encrypt)
    online = best_seconds(partial(encrypt, paillier.randomisers(public, packing.plaintexts)), 1)
    opening = best_seconds(
        lambda: key.decrypt(paillier.weighted_sum(public, [ciphertexts] * _UPDATES, weights)), 2
    )
    sample = packed()[:_PHE_SAMPLE]
    phe = best_seconds(lambda: list(map(key.phe.public_key.raw_encrypt, sample)), 1)
    phe *= packing.plaintexts / len(sample)
    heu, heu_opening = _heu_seconds(packed, weights) if find_spec("heu") else (None, None)
    unit = f"s, {count:,} values"
    return [
        timed(f"encrypt{suffix}", ours, unit, heu, "sf-heu ZPaillier"),
        timed(
            f"encrypt_phe{suffix}", ours, unit, phe, f"phe, scaled from {_PHE_SAMPLE} ciphertexts"
        ),
        timed(f"encrypt_online{suffix}", online, unit, heu, "sf-heu ZPaillier"),
        timed(
            f"open{suffix}",
            opening,
            f"{unit} of {_UPDATES} updates",
            heu_opening,
            "sf-heu ZPaillier",
        ),
    ]


def _heu_seconds(packed: Callable[[], list[int]], weights: list[int]) -> tuple[float, float]:
    """Both sides have made their tables before they are timed."""
    from heu import phe

    kit = phe.setup(phe.SchemaType.ZPaillier, KEY_BITS)
    encryptor, evaluator, decryptor = kit.encryptor(), kit.evaluator(), kit.decryptor()
    # sf-heu takes signed plaintexts below half its modulus.
    fitted = partial(int.__and__, 2 ** (KEY_BITS - 8) - 1)

    def encrypt() -> list[object]:
        return [encryptor.encrypt_raw(fitted(plaintext)) for plaintext in packed()]

    ciphertexts, factors = encrypt(), [kit.plaintext(weight) for weight in weights]

    def open_sum() -> None:
        for ciphertext in ciphertexts:
            total = evaluator.mul(ciphertext, factors[0])
            for factor in factors[1:]:
                evaluator.add_inplace(total, evaluator.mul(ciphertext, factor))
            decryptor.decrypt_raw(total)

    return best_seconds(encrypt), best_seconds(open_sum, 2)
