"""Modular powers with a secret exponent and modulus, from the system's OpenSSL.

Its exponentiation takes constant time, and is still quicker than that of gmpy2's wheels, which
does not. No Python binding of OpenSSL offers it.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ctypes import CDLL, c_char_p, c_int, c_void_p, create_string_buffer
from ctypes.util import find_library
from functools import cache
from itertools import chain
from typing import Any

from forewarn.core.runtime.cores import allowed_cores
from forewarn.core.runtime.errors import ForewarnError

_KNOWN_LIBRARIES = ("libcrypto.so.3", "libcrypto.so.1.1")
_BN_FLG_CONSTTIME = 4
_BASES_AT_ONCE = 64
# Well under the TasksMax of the key holder's unit.
_MAX_THREADS = 16
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "BN_new": (c_void_p, []),
    "BN_clear_free": (None, [c_void_p]),
    "BN_CTX_new": (c_void_p, []),
    "BN_CTX_free": (None, [c_void_p]),
    "BN_set_flags": (None, [c_void_p, c_int]),
    "BN_MONT_CTX_new": (c_void_p, []),
    "BN_MONT_CTX_set": (c_int, [c_void_p] * 3),
    "BN_MONT_CTX_free": (None, [c_void_p]),
    "BN_bin2bn": (c_void_p, [c_char_p, c_int, c_void_p]),
    "BN_bn2binpad": (c_int, [c_void_p, c_char_p, c_int]),
    "BN_mod_exp_mont_consttime": (c_int, [c_void_p] * 6),
}


def secret_powers(bases: Sequence[int], exponent: int, modulus: int) -> list[int]:
    """The modulus is odd, and the bases and the exponent are below it.

    In threads: OpenSSL works without Python's lock, and the secrets stay in one process. They get
    plain ints, since gmpy2 never frees the spare numbers that it keeps for a thread.
    """
    blocks = (bases[at : at + _BASES_AT_ONCE] for at in range(0, len(bases), _BASES_AT_ONCE))
    with ThreadPoolExecutor(min(allowed_cores(), _MAX_THREADS)) as pool:
        powers = pool.map(lambda block: _powers(block, exponent, modulus), blocks)
        return list(chain.from_iterable(powers))


def _powers(bases: Sequence[int], exponent: int, modulus: int) -> list[int]:
    openssl, width = _openssl(), (modulus.bit_length() + 7) // 8
    numbers = power, base, raised_to, modulo = [_checked(openssl.BN_new()) for _ in range(4)]
    scratch, digits = _checked(openssl.BN_CTX_new()), create_string_buffer(width)
    montgomery = _checked(openssl.BN_MONT_CTX_new())

    def load(number: int, value: int) -> int:
        return _checked(openssl.BN_bin2bn(value.to_bytes(width, "big"), width, number))

    try:
        operands = load(raised_to, exponent), load(modulo, modulus), scratch, montgomery
        openssl.BN_set_flags(modulo, _BN_FLG_CONSTTIME)
        _checked(openssl.BN_MONT_CTX_set(montgomery, modulo, scratch))
        powers = []
        for value in bases:
            _checked(openssl.BN_mod_exp_mont_consttime(power, load(base, value), *operands))
            _checked(openssl.BN_bn2binpad(power, digits, width) == width)
            powers.append(int.from_bytes(digits.raw))
        return powers
    finally:
        for number in numbers:
            openssl.BN_clear_free(number)
        openssl.BN_MONT_CTX_free(montgomery)
        openssl.BN_CTX_free(scratch)


def _checked(result: int | None) -> int:
    if not result:
        raise ArithmeticError("OpenSSL could not raise a number to a power")
    return result


@cache
def _openssl() -> CDLL:
    # ldconfig's first entry comes last, as it may be a 1.0 that is kept for old programs.
    for name in (*_KNOWN_LIBRARIES, find_library("crypto") or "libcrypto.so"):
        with suppress(OSError, AttributeError):
            library = CDLL(name)
            for function, (result, arguments) in _SIGNATURES.items():
                getattr(library, function).restype = result
                getattr(library, function).argtypes = arguments
            return library
    raise ForewarnError(
        "a key holder needs libcrypto of OpenSSL 1.1 or later; install the package openssl"
    )
