"""Paillier with g = n + 1 and the short randomisers of Damgård, Jurik and Nielsen."""

import math
import operator
import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

from forewarn.core.secret_powers import secret_powers

Integer = Any  # an int or gmpy2's mpz
_MOST_TABLE_ENTRIES = 1 << 16  # of about 1 kB each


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
        self.primes = p, q
        # Paillier's section 7: decrypt modulo each prime, and join the two by their remainders.
        self._scales = [
            other * gmpy2.invert(other * _logarithms([n + 1], prime)[0], prime)
            for prime, other in ((p, q), (q, p))
        ]

    def decrypt(self, ciphertexts: Sequence[Integer]) -> list[int]:
        by_p, by_q = self._scales
        halves = zip(*(_logarithms(ciphertexts, prime) for prime in self.primes), strict=True)
        return [int((mod_p * by_p + mod_q * by_q) % self.public.n) for mod_p, mod_q in halves]


class Comb(NamedTuple):
    """Lim and Lee's layout of an exponent: `columns` rounds, each a look-up in every table."""

    width: int
    tables: int
    columns: int

    @classmethod
    def best(cls, bits: int, count: int) -> "Comb":
        combs = (
            cls(width, tables, math.ceil(bits / width / tables))
            for width in range(4, 13)
            for tables in range(1, min(32, _MOST_TABLE_ENTRIES >> width) + 1)
        )
        # A squaring, like making a table's entry, costs about two look-ups.
        return min(
            combs, key=lambda c: count * c.columns * (c.tables + 2) + 2 * c.tables * 2**c.width
        )


def randomisers(key: PublicKey, count: int, planned: int = 0) -> list[Integer]:
    """Fresh powers of hⁿ: nearly all the work of encrypting, and it needs no plaintext.

    More `planned` in all, under this key and in this process, are worth larger tables.
    """
    n = mpz(key.n)
    n_squared = n * n
    comb = Comb.best(math.ceil(key.n.bit_length() / 2), max(count, planned))
    products, shifts = [mpz(1)] * count, [mpz(0)] * count
    for _ in range(comb.columns):
        products = [product * product % n_squared for product in products]
        shifts = [2 * shift for shift in shifts]
        # All take their look-up in one table before the next, while it is in the cache.
        for table in _tables(key, comb):
            digits = np.frombuffer(secrets.token_bytes(2 * count), "<u2") % 2**comb.width
            bases, more = table[digits].T.tolist()
            products = [one * base % n_squared for one, base in zip(products, bases, strict=True)]
            shifts = list(map(operator.add, shifts, more))
    return [_times_g_to(shift, one, n) for shift, one in zip(shifts, products, strict=True)]


def encrypt(
    key: PublicKey, plaintexts: Sequence[int], ready: list[Integer] | None = None
) -> list[Integer]:
    """Takes its randomisers out of `ready`, so that none is used twice, and makes what it lacks."""
    ready = [] if ready is None else ready
    if (lacking := len(plaintexts) - len(ready)) > 0:
        ready += randomisers(key, lacking)
    n = mpz(key.n)
    return [_times_g_to(plaintext, ready.pop(), n) for plaintext in plaintexts]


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
    while not gmpy2.is_prime(prime := secrets.randbits(bits) | 3 << (bits - 2) | 3, 64):
        pass
    return prime


def _logarithms(ciphertexts: Sequence[Integer], prime: int) -> list[Integer]:
    """Paillier's L(c^(p - 1) mod p²)."""
    square = mpz(prime) ** 2
    powers = secret_powers([one % square for one in ciphertexts], prime - 1, int(square))
    return [mpz(power - 1) // prime for power in powers]


def _times_g_to(exponent: Integer, number: Integer, n: Integer) -> Integer:
    high, low = divmod(number, n)
    return (high + low * exponent) % n * n + low


@lru_cache(maxsize=1)
def _tables(key: PublicKey, comb: Comb) -> list[NDArray[np.object_]]:
    """Bit i of an index into table j stands for hⁿ to the power 2^(columns·(j·width + i)).

    An entry is (b, t) for b·(1 + n)^t with b < n. So a look-up multiplies by a number of half the
    length, and t joins the plaintext.
    """
    n = mpz(key.n)
    power = gmpy2.powmod(key.h, n, n * n)
    tables = []
    for _ in range(comb.tables):
        entries = [(mpz(1), mpz(0), mpz(1))]
        for _ in range(comb.width):
            high, base = divmod(power, n)
            inverse = gmpy2.invert(base, n)
            shift = high * inverse % n
            for old_base, old_shift, old_inverse in entries[:]:
                carry, new_base = divmod(old_base * base, n)
                new_inverse = old_inverse * inverse % n
                entries.append(
                    (new_base, (old_shift + shift + carry * new_inverse) % n, new_inverse)
                )
            power = gmpy2.powmod(power, 2**comb.columns, n * n)
        tables.append(np.array([entry[:2] for entry in entries], object))
    return tables
