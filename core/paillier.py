"""Paillier with g = n + 1 and the short randomisers of Damgård, Jurik and Nielsen."""

import math
import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import gmpy2
from gmpy2 import mpz
from phe import PaillierPrivateKey, PaillierPublicKey
from phe.util import getprimeover

Integer = Any  # an int or gmpy2's mpz


class PublicKey(NamedTuple):
    n: int
    h: int
    """Randomisers are powers of hⁿ mod n²."""

    @property
    def plaintext_bytes(self) -> int:
        return (self.n.bit_length() + 7) // 8

    @property
    def ciphertext_bytes(self) -> int:
        return 2 * self.plaintext_bytes


class PrivateKey:
    def __init__(self, bits: int) -> None:
        # The scheme asks for p ≡ q ≡ 3 (mod 4) and gcd(p - 1, q - 1) = 2.
        p = _blum_prime(bits // 2)
        while math.gcd(p - 1, (q := _blum_prime(bits // 2)) - 1) != 2:
            pass
        n = p * q
        self.public = PublicKey(n, -pow(secrets.randbelow(n), 2, n) % n)
        self.phe = PaillierPrivateKey(PaillierPublicKey(n), p, q)

    def decrypt(self, ciphertexts: Sequence[Integer]) -> list[int]:
        return [self.phe.raw_decrypt(int(ciphertext)) for ciphertext in ciphertexts]


def encrypt(key: PublicKey, plaintexts: Sequence[int]) -> list[Integer]:
    n = mpz(key.n)
    n_squared = n * n
    exponent_bits = math.ceil(key.n.bit_length() / 2)
    # An entry costs about two look-ups to make, so the best window grows with the work.
    window = min(range(1, 11), key=lambda bits: (2 * 2**bits + len(plaintexts)) / bits)
    table = _powers(key, window, math.ceil(exponent_bits / window))
    digit_mask = 2**window - 1
    ciphertexts = []
    for plaintext in plaintexts:
        exponent = secrets.randbits(window * len(table))
        product, shifted = mpz(1), mpz(plaintext)
        for row in table:
            base, shift = row[exponent & digit_mask]
            exponent >>= window
            product = product * base % n_squared
            shifted += shift
        ciphertexts.append((product + product * shifted % n * n) % n_squared)
    return ciphertexts


def weighted_sum(
    key: PublicKey, updates: Sequence[Sequence[Integer]], weights: Sequence[int]
) -> list[Integer]:
    """Multiplies by each bit of the weights in turn, so that all updates share the squarings."""
    n_squared = mpz(key.n) ** 2
    bits = reversed(range(max(weights).bit_length()))
    rounds = [[i for i, weight in enumerate(weights) if weight >> bit & 1] for bit in bits]
    sums = []
    for column in zip(*updates, strict=True):
        total = mpz(1)
        for included in rounds:
            total = total * total % n_squared
            for index in included:
                total = total * column[index] % n_squared
        sums.append(total)
    return sums


def to_bytes(numbers: Sequence[Integer], width: int) -> bytes:
    return b"".join(number.to_bytes(width, "big") for number in numbers)


def from_bytes(data: bytes, width: int) -> list[Integer]:
    return [mpz.from_bytes(data[at : at + width], "big") for at in range(0, len(data), width)]


def _blum_prime(bits: int) -> int:
    """Its top two bits are set, so that the product of two has the full length."""
    while True:
        prime = int(getprimeover(bits))
        if prime % 4 == 3 and prime >> (bits - 2) == 3:
            return prime


@lru_cache(maxsize=1)
def _powers(key: PublicKey, window: int, rows: int) -> list[list[tuple[Integer, Integer]]]:
    """Row r, entry d is hⁿ to the power d·2^(window·r), as (b, t) for b·(1 + n)^t with b < n.

    So a look-up multiplies by a number of half the length, and t joins the plaintext.
    """
    n = mpz(key.n)
    high, base = divmod(gmpy2.powmod(key.h, n, n * n), n)
    inverse = gmpy2.invert(base, n)
    shift = high * inverse % n
    table = []
    for _ in range(rows):
        row = []
        power, power_inverse, power_shift = mpz(1), mpz(1), mpz(0)
        for _ in range(2**window):
            row.append((power, power_shift))
            high, power = divmod(power * base, n)
            power_inverse = power_inverse * inverse % n
            power_shift = (power_shift + shift + high * power_inverse) % n
        table.append(row)
        base, inverse, shift = power, power_inverse, power_shift
    return table
