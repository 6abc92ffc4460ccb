import subprocess
import sys
import tracemalloc

import msgspec
import pytest

from forewarn.agent.alert import Alert
from forewarn.agent.forecast import hosts
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.forecast.traffic import address_key
from forewarn.core.model.features import HISTORY
from forewarn.core.runtime.errors import ForewarnError
from support.forecasts import HOST, START, alert, attacks, counting_version, signatures, taught

SMALL = ForecastSettings(max_hosts=200, max_signatures=100)
FLOODS = {
    "hosts": lambda n: alert(n / 100, 1, host=f"10.1.{n // 250}.{n % 250}"),
    "sources": lambda n: alert(n / 100, 1, host="10.0.0.9", src=f"10.1.{n // 250}.{n % 250}"),
    "signatures": lambda n: alert(n / 100, 100 + n, host="10.0.0.9"),
}


@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_of_one_offs_washes_out_no_regular_host_or_signature(kind):
    forecaster = taught((alert(n - 60, n % 3) for n in range(60)), SMALL)
    for n in range(1500):
        forecaster.observe(FLOODS[kind](n), learn=False)
    forecast = forecaster.predict(HOST)
    assert (forecast.history, forecast.next[0].signature) == (60, "1:0")
    assert forecaster.hosts <= SMALL.max_hosts


@pytest.mark.parametrize("kind", ["hosts", "sources"])
def test_memory_stops_growing_under_a_flood(kind):
    forecaster = Forecaster(SMALL)
    tracemalloc.start()
    sizes = []
    for start in (0, 2000):
        for n in range(start, start + 2000):
            forecaster.observe(FLOODS[kind](n), learn=False)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20 * 2000


def test_only_the_latest_hosts_keep_long_histories(monkeypatch):
    monkeypatch.setattr(hosts, "LONG_HISTORIES", 5)

    def saved_bytes(count):
        alerts = (alert(n, n % 3, host=f"10.0.1.{n // 200}") for n in range(200 * count))
        return sum(map(len, taught(alerts, learn=False).snapshot()))

    assert saved_bytes(25) - saved_bytes(5) < 20 * 1000


def test_a_long_history_is_kept_whole_and_in_order():
    for count in (64, 98, 99, HISTORY, HISTORY + 77):
        host = taught(alert(n, 1) for n in range(count)).site.host(HOST)
        for most in (64, 65, HISTORY):
            assert (host.recent(most)["time"] - START).tolist() == [*range(count)][::-1][:most]


def test_a_forgotten_source_is_not_known_by_its_checksum_in_other_hosts_histories():
    sources = ["203.0.113.1", "203.0.113.2"]
    forecaster = taught(alert(n, 1, src=sources[n % 2]) for n in range(200))
    forecaster.forget(sources[1])
    kept, gone = map(address_key, sources)
    assert forecaster.site.host(HOST).recent(HISTORY)["sender"].tolist() == [0, kept] * 100
    saved = b"".join(forecaster.snapshot())
    assert gone.to_bytes(4, "little") not in saved and gone.to_bytes(4, "big") not in saved


def test_a_dropped_signatures_counts_do_not_pass_to_its_successor():
    forecaster = taught([alert(0, 1), alert(1, 2), alert(2, 1)], SMALL)
    for n in range(150 * 16):
        forecaster.observe(alert(3 + n, 100 + n // 16, host="10.0.0.9"), learn=False)
    forecast = forecaster.predict(HOST)
    assert (forecast.history, forecast.why.recent) == (3, [])
    assert "too few cases" in forecast.why.evidence[0]


def test_a_restored_predictor_goes_on_exactly_as_the_one_that_never_stopped():
    alerts, running, restored = attacks(700), Forecaster(), taught(attacks(50, seed=2))
    for forecaster in (running, restored):
        forecaster.use_version(counting_version(2))
    for one in alerts[:500]:
        running.observe(one)
    restored.restore(running.snapshot())
    for one in alerts[500:]:
        assert restored.predict(one.host) == running.predict(one.host)
        running.observe(one)
        restored.observe(one)
    assert (restored.watchlist(10), restored.score()) == (running.watchlist(10), running.score())


def test_a_snapshot_means_the_same_to_another_process():
    forecaster = taught(alerts := attacks(200))
    program = (
        "import sys, msgspec; from forewarn.agent.forecast.forecaster import Forecaster\n"
        "f = Forecaster(); f.restore(msgspec.msgpack.decode(sys.stdin.buffer.read()))\n"
        f"sys.stdout.buffer.write(msgspec.json.encode(f.predict({alerts[-1].host!r})))"
    )
    parts = msgspec.msgpack.encode(list(forecaster.snapshot()))
    answer = subprocess.check_output([sys.executable, "-c", program], input=parts)
    assert answer == msgspec.json.encode(forecaster.predict(alerts[-1].host))


def test_a_snapshot_is_restored_under_other_settings():
    alerts = [alert(n, n % 150, host=f"10.0.{n % 2}.{n % 251}") for n in range(600)]
    alerts += [alert(600 + n, n % 3, severity=1) for n in range(30)]
    restored = Forecaster(msgspec.structs.replace(SMALL, watch_horizon_seconds=60))
    restored.restore(taught(alerts, learn=False).snapshot())
    assert restored.hosts == SMALL.max_hosts
    assert restored.watchlist(1).hosts[0].host == HOST
    for n in range(200):
        restored.observe(alert(630 + n, 1000 + n, host="10.0.0.9"), learn=False)
    assert set(signatures(restored.predict(HOST, 11).next)) >= {"1:0", "1:1", "1:2"}


@pytest.mark.parametrize(("found", "cure"), [(999, "upgrade"), (0, "delete")])
def test_a_snapshot_of_another_format_is_refused(found, cure):
    with pytest.raises(ForewarnError, match=f"format {found}.*{cure}"):
        Forecaster().restore([msgspec.msgpack.encode({"format": found})])


def test_a_forgotten_address_is_gone_as_a_host_and_as_a_source():
    alerts = [alert(n, n % 3) for n in range(40)] + [alert(40, 1, host="10.0.0.9", src=HOST)]
    forecaster = taught(alerts)
    assert HOST.encode() in b"".join(forecaster.snapshot())
    forecaster.forget(HOST)
    assert HOST.encode() not in b"".join(forecaster.snapshot())
    assert forecaster.predict(HOST).history == 0
    assert [watched.host for watched in forecaster.watchlist(5).hosts] == ["10.0.0.9"]


@pytest.mark.parametrize("address", [HOST, "198.51.100.7"], ids=["host", "source"])
def test_idle_addresses_expire(address):
    forecaster = taught([alert(0, 1, src="198.51.100.7")], ForecastSettings(retention_days=2))
    for day, kept in ((1, True), (3, False)):
        for n in range(40):
            forecaster.observe(alert(day * 86_400 + n, 1, host="10.0.0.9"))
        assert (address.encode() in b"".join(forecaster.snapshot())) == kept


def test_replaying_an_older_log_expires_no_host():
    live = [alert(n, 1, host=f"10.0.1.{n}") for n in range(30)]
    old = [alert(n - 3e7, 1) for n in range(60)]
    assert taught(live + old, learn=False).hosts == 31


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("time", [0.0, START + 1e9, -1e30, 1e300, float("nan")])
def test_one_absurd_time_wrecks_nothing(time):
    alerts = [alert(n, n % 3) for n in range(100)]
    forecaster = taught(alerts)
    before = forecaster.watchlist(1)
    forecaster.observe(Alert(time, None, "10.0.0.9", "10.0.0.9", "1:8", severity=4))
    after = forecaster.watchlist(1)
    assert (forecaster.score().scored, after.as_of) == (99, before.as_of)
    assert after.hosts[0].probability == pytest.approx(before.hosts[0].probability)
    assert forecaster.predict("10.0.0.9").history == 1
    forecaster.observe(alert(100, 1))
    assert forecaster.predict(HOST).next[0].probability > 0.8


def sweep(addresses, alerts_each, seconds_apart, start=0):
    for n in range(addresses):
        for _ in range(alerts_each):
            host = f"10.200.{n // 250}.{n % 250}"
            yield alert(start + n * seconds_apart, 999, host=host, src="203.0.113.66")


@pytest.mark.parametrize(("alerts_each", "seconds_apart"), [(4, 0.01), (30, 0.01), (4, 60)])
def test_a_sweep_evicts_no_established_host(alerts_each, seconds_apart):
    real = [alert(n - 47, 1, host=f"10.0.0.{n}") for n in range(47)]
    swept = sweep(1100, alerts_each, seconds_apart)
    forecaster = taught([*real, *swept], ForecastSettings(max_hosts=1000), learn=False)
    assert [forecaster.predict(one.host).history for one in real] == [1] * 47


def test_a_flood_of_repeated_signatures_evicts_no_established_one():
    flood = [alert(n, 100 + n // 4, host="10.0.0.9") for n in range(1000)]
    forecaster = taught([alert(-2, 1), alert(-1, 2), *flood], SMALL, learn=False)
    assert [one.signature for one in forecaster.predict(HOST).why.recent] == ["1:1", "1:2"]


def test_a_sweep_is_not_forecast_for_the_hosts_that_it_missed():
    forecaster = taught(alerts := attacks(1000))
    for one in sweep(1500, 4, 0.01, start=alerts[-1].time - START):
        forecaster.observe(one)
    firsts = [forecaster.predict(host).next[0].signature for host in {one.host for one in alerts}]
    assert "1:999" not in firsts
