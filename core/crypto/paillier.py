"""Paillier with g = n + 1 and the short randomisers of Damgård, Jurik and Nielsen."""

import math
import secrets
from collections.abc import Sequence
from operator import mul
from typing import Any, NamedTuple

import gmpy2
from gmpy2 import mpz

from forewarn.core.crypto.constant_time_powers import secret_powers
from forewarn.core.crypto.fixed_base_powers import FixedBasePowers, random_powers

Integer = Any  # an int or gmpy2's mpz

# From here on, finding one of three primes costs more than sieving the whole modulus. The threat
# model has the sources, and what three primes add to the assumptions.
_THREE_PRIMES_FROM_BITS = 3072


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
        self.primes = _primes(bits, 3 if bits >= _THREE_PRIMES_FROM_BITS else 2)
        n = math.prod(self.primes)
        square = pow(secrets.randbelow(n), 2, n)
        # With three primes -1 has Jacobi symbol -1, so -x² would show each exponent's parity.
        self.public = PublicKey(n, n - square if len(self.primes) == 2 else square)
        # Paillier's section 7: decrypt modulo each prime, and join the results by their remainders.
        self._scales = [
            n // prime * gmpy2.invert(n // prime * _logarithms([n + 1], prime)[0], prime)
            for prime in self.primes
        ]

    def decrypt(self, ciphertexts: Sequence[Integer]) -> list[int]:
        by_prime = zip(*(_logarithms(ciphertexts, prime) for prime in self.primes), strict=True)
        return [int(sum(map(mul, parts, self._scales)) % self.public.n) for parts in by_prime]


def randomisers(key: PublicKey, count: int, planned: int = 0) -> list[Integer]:
    """Fresh powers of hⁿ: nearly all the work of encrypting, and it needs no plaintext.

    More `planned` in all, under this key and in this process, are worth larger tables.
    """
    n = mpz(key.n)
    fixed_base = FixedBasePowers.best(math.ceil(key.n.bit_length() / 2), max(count, planned))
    return [_times_g_to(shift, one, n) for one, shift in random_powers(*key, fixed_base, count)]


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


def _primes(bits: int, count: int) -> tuple[int, ...]:
    """Of one length, with a product of exactly `bits` bits. Each is 3 mod 4, and no two p - 1 share
    a factor but 2, so that the squares mod n are the cyclic group that short randomisers need."""
    least, most = (int(gmpy2.iroot(mpz(2) ** power, count)[0]) for power in (bits - 1, bits))
    primes: list[int] = []
    while len(primes) < count:
        drawn = (least + 1 + secrets.randbelow(most - least - 4)) | 3
        if all(math.gcd(drawn - 1, one - 1) == 2 for one in primes) and gmpy2.is_prime(drawn, 64):
            primes.append(drawn)
    return tuple(primes)


def _logarithms(ciphertexts: Sequence[Integer], prime: int) -> list[Integer]:
    """Paillier's L(c^(p - 1) mod p²)."""
    square = mpz(prime) ** 2
    powers = secret_powers([int(one % square) for one in ciphertexts], prime - 1, int(square))
    return [mpz(power - 1) // prime for power in powers]


def _times_g_to(exponent: Integer, number: Integer, n: Integer) -> Integer:
    high, low = divmod(number, n)
    return (high + low * exponent) % n * n + low
