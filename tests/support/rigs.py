"""Federations of real processes, for tests."""

import os
import shutil
import time

import pytest

from forewarn.lab.eve_log import append_alerts
from forewarn.lab.synthetic import synthetic_alerts

DAY = 20_000
has_mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
MOSQUITTO = pytest.param(
    True, id="mosquitto", marks=pytest.mark.skipif(not has_mosquitto, reason="no Mosquitto")
)
BROKERS = [pytest.param(False, id="embedded"), MOSQUITTO]


def start_members(rig, names, settings=None):
    """Each follows a generated day of alerts, which is returned."""
    logs = {name: synthetic_alerts(n, DAY, hosts=20, attacks=30) for n, name in enumerate(names, 1)}
    for name, alerts in logs.items():
        rig.enrol(name, settings)
        append_alerts(rig.log_of(name), alerts)
    dawn = time.time() + 3
    for name in names:
        rig.start_agent(name, DAY, dawn)
    return logs


def agent_status(rig, name):
    with rig.client(name) as client:
        return client.status()
