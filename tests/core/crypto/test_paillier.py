import math
import re
import secrets
import ssl
import threading
import time
import tracemalloc
from itertools import combinations
from pathlib import Path

import gmpy2
import numpy as np
import phe
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forewarn.coordinator.membership.authority import Authority
from forewarn.core.crypto import constant_time_powers as openssl_powers
from forewarn.core.crypto import paillier
from forewarn.core.crypto.constant_time_powers import secret_powers
from forewarn.core.crypto.fixed_base_powers import FixedBasePowers
from forewarn.core.crypto.identity import Identity
from forewarn.core.crypto.packing import (
    MAX_VALUE,
    MAX_WEIGHT_IN_SUM,
    STEPS_PER_DEVIATION,
    Packing,
    quantise,
)
from forewarn.core.privacy.policy import MAX_MEMBERS
from forewarn.core.runtime.errors import ForewarnError, PeerError

KEY = paillier.PrivateKey(2048)
N = KEY.public.n
SLOTS = Packing(N, 1).slots


@pytest.mark.parametrize(("bits", "count"), [(2048, 2), (2816, 2), (3072, 3), (3328, 3), (4096, 3)])
def test_a_key_has_the_form_that_short_randomisers_need_and_decrypts_as_in_the_textbook(
    bits, count
):
    key = paillier.PrivateKey(bits)
    n, h = key.public
    assert n == math.prod(key.primes) and n.bit_length() == bits and len(key.primes) == count
    assert {prime.bit_length() for prime in key.primes} == {math.ceil(bits / count)}
    assert all(prime % 4 == 3 for prime in key.primes)
    assert all(math.gcd(p - 1, q - 1) == 2 for p, q in combinations(key.primes, 2))
    assert gmpy2.jacobi(h, n) == 1
    assert {gmpy2.legendre(h, prime) for prime in key.primes} == {-1 if count == 2 else 1}

    plaintexts = [0, 1, n - 1, key.primes[0], secrets.randbelow(n)]
    mask = gmpy2.powmod(secrets.randbelow(n), n, n * n)
    assert key.decrypt([(1 + one * n) * mask % (n * n) for one in plaintexts]) == plaintexts
    ours, totient = paillier.encrypt(key.public, plaintexts), math.prod(p - 1 for p in key.primes)
    assert key.decrypt(ours) == plaintexts
    assert gmpy2.powmod(ours[-1], totient, n * n) // n * pow(totient, -1, n) % n == plaintexts[-1]


def test_the_primes_of_a_key_are_distinct_and_give_its_full_length_where_there_are_few_to_draw():
    for _ in range(300):
        key = paillier._primes(32, 3)
        assert len(set(key)) == 3 and math.prod(key).bit_length() == 32


def test_decrypting_again_and_again_keeps_no_more_memory():
    key = paillier.PrivateKey(256)
    plaintexts = list(range(600))
    ciphertexts = paillier.encrypt(key.public, plaintexts)
    tracemalloc.start()
    try:
        for _ in range(30):
            assert key.decrypt(ciphertexts) == plaintexts
        kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/crypto/*")])
    finally:
        tracemalloc.stop()
    # gmpy2 keeps 100 spare numbers for each thread that ever used it.
    assert len(kept.traces) < 1000


def test_phe_decrypts_ours_and_ours_decrypt_and_add_phes():
    plaintexts = [0, 1, N - 1, secrets.randbelow(N)]
    ours = paillier.encrypt(KEY.public, plaintexts)
    oracle = phe.PaillierPrivateKey(phe.PaillierPublicKey(N), *KEY.primes)
    theirs = [oracle.public_key.raw_encrypt(plaintext) for plaintext in plaintexts]
    assert [oracle.raw_decrypt(int(ciphertext)) for ciphertext in ours] == plaintexts
    assert KEY.decrypt(theirs) == plaintexts
    mixed = paillier.weighted_sum(KEY.public, [ours, theirs], [3, 4])
    assert KEY.decrypt(mixed) == [7 * plaintext % N for plaintext in plaintexts]


@pytest.mark.parametrize("planned", [0, 160, 1600])
def test_a_randomiser_is_h_to_the_n_to_a_fresh_power_of_half_the_keys_length(monkeypatch, planned):
    drawn, draw = [], secrets.token_bytes
    monkeypatch.setattr(secrets, "token_bytes", lambda size: drawn.append(draw(size)) or drawn[-1])
    made = paillier.randomisers(KEY.public, 2, planned)
    _, width, tables, columns = FixedBasePowers.best(1024, max(planned, 2))
    assert width * tables * columns >= 1024 and made[0] != made[1]
    digits = np.frombuffer(b"".join(drawn), "<u2").reshape(columns, tables, 2)[::-1]
    for number, randomiser in enumerate(made):
        # Each random bit is one bit of the exponent.
        exponent = sum(
            (int(digit) >> bit & 1) << ((table * width + bit) * columns + column)
            for (column, table), digit in np.ndenumerate(digits[..., number])
            for bit in range(width)
        )
        assert randomiser == pow(KEY.public.h, N * (exponent % 2**1024), N * N)


@pytest.mark.parametrize("bits", [2048, 3072, 4096])
@pytest.mark.parametrize("count", [1, 160, 10**6])
def test_a_table_covers_its_exponent_and_its_limbs_cannot_overflow(bits, count):
    _, width, tables, columns = FixedBasePowers.best(bits // 2, count)
    assert width * tables * columns >= bits // 2
    assert tables * (2**columns - 1) * (2**32 - 1) < 2**64


@given(st.integers(1, 2**700), st.data())
def test_openssls_powers_are_pythons(half, data):
    modulus = 2 * half + 1
    below = st.integers(0, modulus - 1)
    bases, exponent = [0, 1, modulus - 1, data.draw(below)], data.draw(below)
    expected = [pow(base, exponent, modulus) for base in bases]
    assert secret_powers(bases, exponent, modulus) == expected


def test_a_host_of_many_cores_leaves_the_key_holder_half_of_its_units_threads(monkeypatch):
    unit = (Path(__file__).parents[3] / "systemd/forewarn-keyholder.service").read_text()
    used, powers = set(), openssl_powers._powers

    def slow_powers(*operands):
        used.add(threading.get_ident())
        time.sleep(0.05)
        return powers(*operands)

    monkeypatch.setattr(openssl_powers, "allowed_cores", lambda: 96)
    monkeypatch.setattr(openssl_powers, "_powers", slow_powers)
    assert secret_powers(range(6000), 3, 7919) == [pow(base, 3, 7919) for base in range(6000)]
    assert len(used) <= int(re.search(r"^TasksMax=(\d+)", unit, re.MULTILINE)[1]) / 2


def test_a_failure_of_openssl_is_raised_and_gives_no_number():
    with pytest.raises(ArithmeticError):
        secret_powers([3], 5, 8)


def test_a_failure_of_openssl_does_not_fail_the_threads_next_use_of_tls():
    authority = Authority(Identity()).own_certificate(now=0)
    with pytest.raises(ArithmeticError):
        secret_powers([3], 5, 8)
    assert len(ssl.create_default_context(cadata=authority).get_ca_certs()) == 1


def test_a_randomiser_that_was_made_ahead_is_used_once():
    ready = paillier.randomisers(KEY.public, 3)
    made = set(ready)
    ciphertexts = [one for _ in range(2) for one in paillier.encrypt(KEY.public, [0, 0], ready)]
    assert ready == [] and len(set(ciphertexts)) == 4 and made < set(ciphertexts)


slot_values = st.one_of(
    st.sampled_from([-MAX_VALUE, MAX_VALUE, 0, -1]), st.integers(-MAX_VALUE, MAX_VALUE)
)
weighted_updates = st.tuples(
    st.lists(slot_values, min_size=SLOTS + 2, max_size=SLOTS + 2), st.integers(1, MAX_WEIGHT_IN_SUM)
)


@given(st.lists(weighted_updates, min_size=1, max_size=3))
@example([([MAX_VALUE] * (SLOTS + 2), MAX_WEIGHT_IN_SUM)] * MAX_MEMBERS)
@example([([-MAX_VALUE] * (SLOTS + 2), MAX_WEIGHT_IN_SUM)] * MAX_MEMBERS)
@example([([MAX_VALUE * (-1) ** n for n in range(SLOTS + 2)], MAX_WEIGHT_IN_SUM)] * MAX_MEMBERS)
def test_the_weighted_sum_under_encryption_is_exact_at_the_extremes_of_every_slot_too(updates):
    values, weights = np.array([one for one, _ in updates]), [weight for _, weight in updates]
    packing = Packing(N, values.shape[1])
    # Only the first two plaintexts hold values.
    ready = paillier.randomisers(KEY.public, 2 * len(values), planned=2 * MAX_MEMBERS)
    encrypted = [paillier.encrypt(KEY.public, packing.pack(one)[:2], ready) for one in values]
    opened = KEY.decrypt(paillier.weighted_sum(KEY.public, encrypted, weights))
    total = packing.unpack(opened)[: values.shape[1]]
    np.testing.assert_array_equal(total, weights @ values)


@given(st.sampled_from([2048, 2304, 3072, 4096]), st.integers(1, 40_000), st.integers(0, 99))
def test_packing_round_trips_for_any_key_size_and_length(bits, length, seed):
    packing = Packing(2 ** (bits - 1) + 1, length)
    values = np.random.default_rng(seed).integers(-MAX_VALUE, MAX_VALUE + 1, length)
    np.testing.assert_array_equal(packing.unpack(packing.pack(values))[:length], values)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=50))
def test_quantising_errs_by_at_most_a_step_within_the_range(values):
    exact = np.clip(np.array(values) * STEPS_PER_DEVIATION, -MAX_VALUE, MAX_VALUE)
    steps = quantise(np.array(values))
    assert np.abs(steps - exact).max() <= 1 and np.abs(steps).max() <= MAX_VALUE


def test_quantising_is_unbiased():
    assert quantise(np.full(200_000, -0.3 / STEPS_PER_DEVIATION)).mean() == pytest.approx(
        -0.3, abs=0.01
    )


@pytest.mark.parametrize(
    "junk", [N // 3, 1 << (24 * SLOTS), N - (1 << (24 * SLOTS))], ids=["huge", "above", "below"]
)
def test_a_sum_that_does_not_fit_its_slots_is_refused(junk):
    packing = Packing(N, 10)
    with pytest.raises(PeerError, match="sum"):
        packing.unpack([junk] + [0] * (packing.plaintexts - 1))


def test_a_libcrypto_without_the_functions_is_passed_over_though_it_is_listed_first(monkeypatch):
    monkeypatch.setattr(openssl_powers, "find_library", lambda name: "libm.so.6")
    openssl_powers._openssl.cache_clear()
    assert secret_powers([3], 5, 7) == [5]
    openssl_powers._openssl.cache_clear()
    monkeypatch.setattr(openssl_powers, "_KNOWN_LIBRARIES", ())
    with pytest.raises(ForewarnError, match=r"OpenSSL 1\.1 or later"):
        secret_powers([3], 5, 7)
