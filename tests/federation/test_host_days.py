import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.agent.alert import Alert
from forewarn.agent.federation import host_days
from forewarn.agent.federation.host_days import HostDays
from forewarn.agent.federation.tables import add_tables
from forewarn.core.clock import DAY
from forewarn.core.database import Facts
from forewarn.core.examples import MAX_ALERTS


def new_store():
    db = sqlite3.connect(":memory:")
    add_tables(db)
    with db:
        Facts(db).set("host_key", b"k" * 16)
    return db, HostDays(db)


def alert(host, time):
    """Its signature names its host, so that a host-day can be told from the others."""
    return Alert(time, "203.0.113.9", str(host), str(host), f"test:{host}")


def kept(batches):
    db, store = new_store()
    for batch in batches:
        with db:
            store.add(batch)
    return {day.signatures[0]: day for day in store.read(0)}


@given(st.lists(st.lists(st.integers(0, 12), max_size=15), max_size=8), st.integers(0, 12))
def test_at_the_cap_one_host_displaces_at_most_one_other_and_changes_none(hosts, absent):
    batches = [
        [alert(host, 100.0 * n + m) for m, host in enumerate(batch)]
        for n, batch in enumerate(hosts)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host_days, "MAX_HOSTS", 5)
        patch.setattr(host_days, "_HOSTS_PER_READ", 2)
        with_it = kept(batches)
        without = kept([one for one in batch if one.host != str(absent)] for batch in batches)
    assert len(with_it) == min(5, len({host for batch in hosts for host in batch}))
    assert len(without.keys() - with_it.keys()) <= 1
    assert with_it.keys() - without.keys() <= {f"test:{absent}"}
    assert all(with_it[name] == without[name] for name in with_it.keys() & without.keys())


def test_a_host_day_holds_its_first_alerts_of_one_utc_day_in_order_of_time():
    times = [5.0, 3.0, DAY, *range(10, 10 + MAX_ALERTS)]
    (day,) = kept(
        [[alert(1, time) for time in times[:700]], [alert(1, t) for t in times[700:]]]
    ).values()
    assert list(day.times) == [3, 5, *range(10, 8 + MAX_ALERTS)]


def test_offered_history_keeps_its_days_apart_and_all_of_it_is_forgotten_and_retired():
    db, store = new_store()
    with db:
        store.add([alert(1, 0), alert(1, DAY), alert(2, DAY)], pool=9)
    assert len(list(store.read(9))) == 3
    with db:
        store.forget("1")
    assert [day.signatures for day in store.read(9)] == [("test:2",)]
    assert not store.retire_some(before=9)
    assert store.retire_some(before=10) and not list(store.read(9))
