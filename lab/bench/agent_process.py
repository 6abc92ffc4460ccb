"""A real `forewarn agent run` to measure, with generated rules and alerts."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

from msgspec.structs import replace

from forewarn.agent.alert import Alert
from forewarn.agent.client import Client
from forewarn.agent.federation.job import Train
from forewarn.agent.federation.trainer import CHILD_MODULE, framed
from forewarn.agent.places import SOCKET_NAME
from forewarn.agent.storage.database import DATABASE_NAME
from forewarn.core.privacy.policy import Policy
from forewarn.core.runtime.clock import DAY, Clock
from forewarn.core.runtime.errors import ForewarnError
from forewarn.lab.bench import usage
from forewarn.lab.bench.contribution import first_job
from forewarn.lab.simulate.rig import Rig

RULES = 50_000
_FIRST_SID = 2_000_000
_SLOT_SECONDS = 3.0
_SETTINGS = """
state = "state"
socket = "agent.sock"
sources.follow = ["eve.json"]
rules.files = ["site.rules"]
"""


def address(number: int) -> str:
    return str(IPv4Address("10.0.0.1") + number)


def attacks(count: int, hosts: int, seed: int = 0, start: float | None = None) -> Iterator[Alert]:
    """1,000 alerts a second, from now by default; 500 signatures in noisy chains on every host."""
    chance = random.Random(seed)
    sids = chance.sample(range(_FIRST_SID, _FIRST_SID + RULES), 500)
    followers = {sid: chance.sample(sids, 3) for sid in sids}
    last: dict[int, int] = {}
    start = time.time() if start is None else start
    for number in range(count):
        host = number % hosts if number < hosts else chance.randrange(hosts)
        sid = last.get(host) or chance.choice(sids)
        last[host] = sid = chance.choices([sid, *followers[sid]], [8, 8, 3, 1])[0]
        source, target = f"203.0.113.{chance.randrange(40)}", address(host)
        yield Alert(
            time=start + number / 1000,
            src=source,
            dst=target,
            host=target,
            signature=f"1:{sid}",
            name=f"SYNTHETIC attack step {sid}",
            severity=1 + sid % 3,
            src_port=chance.randrange(1024, 65536),
            dst_port=(22, 80, 443, 445)[sid % 4],
        )


class MeasuredAgent(NamedTuple):
    log: Path
    socket: Path
    pid: int
    client: Client

    def wait_for(self, alerts: int) -> None:
        while self.client.status().alerts < alerts:
            time.sleep(0.05)

    def cpu_seconds(self) -> float:
        return usage.cpu_seconds(self.pid)

    def peak_megabytes(self) -> float:
        return usage.megabytes("VmHWM", self.pid)


@contextmanager
def lone_agent() -> Iterator[MeasuredAgent]:
    """With default settings and as many rules as a real site loads."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        config, log, socket = folder / "agent.toml", folder / "eve.json", folder / "agent.sock"
        config.write_text(_SETTINGS)
        log.touch()
        _write_rules(folder)
        command = [sys.executable, "-m", "forewarn.cli", "agent", "run", "--config", str(config)]
        with (
            (folder / "stderr").open("wb") as errors,
            subprocess.Popen(command, stderr=errors) as process,
        ):
            try:
                while not (folder / "state" / SOCKET_NAME).exists():
                    if process.poll() is not None:
                        raise ForewarnError(f"the agent ended: {(folder / 'stderr').read_text()}")
                    time.sleep(0.1)
                time.sleep(0.1)
                with Client(socket) as client:
                    yield MeasuredAgent(log, socket, process.pid, client)
            finally:
                process.kill()


@contextmanager
def member_agent() -> Iterator[MeasuredAgent]:
    """The same with a shared model from a real federation of three.

    Once it has a version, the other members stop, as they would have machines of their own, and
    its clock goes at the real pace.
    """
    names = ["measured", "second", "third"]
    with TemporaryDirectory() as name, Rig(Path(name), Policy(slots=48), _SLOT_SECONDS) as rig:
        rig.start_services()
        for member in names:
            rig.enrol(member, {"rules.files": [str(_write_rules(rig.folder))]})
        for member in names:
            rig.start_agent(member, int(time.time() // DAY), at=time.time() + 3)
        with rig.client("measured") as client:
            rig.wait_for(lambda: client.status().model_version, "a first version")
        rig.stop(*names)
        # By this clock it joined long ago. A newcomer keeps no alerts for training at first.
        rig.clocks["measured"] = Clock(now := time.time(), now)
        rig.start("measured")
        with rig.client("measured") as client:
            pid, socket = rig.processes["measured"].pid, rig.folder / "measured" / SOCKET_NAME
            yield MeasuredAgent(rig.log_of("measured"), socket, pid, client)


@contextmanager
def training(agent: MeasuredAgent) -> Iterator[Callable[[], float]]:
    """The real training process, without a pause, on the agent's alerts of today.

    Gives a clock of that process's CPU seconds. It is not the agent's child here, so the scheduler
    would not always rank it below the agent: the agent gets one core, and all else the others.
    """
    job = first_job()
    own, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(agent.pid, [own])
    os.sched_setaffinity(0, others or [own])
    request = framed(Train(replace(job, slot=job.slot._replace(day=int(time.time() // DAY))), b""))
    command = [sys.executable, "-m", CHILD_MODULE, str(agent.socket.with_name(DATABASE_NAME))]
    with TemporaryFile() as jobs:
        jobs.write(request * 1000)
        jobs.seek(0)
        with subprocess.Popen(command, stdin=jobs, stdout=subprocess.DEVNULL) as child:
            try:
                yield lambda: usage.cpu_seconds(child.pid)
                if child.poll() is not None:
                    raise ForewarnError("the training process ended before the measurement did")
            finally:
                child.kill()


def _write_rules(folder: Path) -> Path:
    (path := folder / "site.rules").write_text("".join(map(_rule, range(RULES))))
    return path


def _rule(number: int) -> str:
    sid = _FIRST_SID + number
    return (
        f'alert http $EXTERNAL_NET any -> $HOME_NET any (msg:"SYNTHETIC attack step {sid}"; '
        f'flow:established,to_server; http.uri; content:"/step/{sid}"; fast_pattern; '
        f"reference:url,example.com/{sid}; priority:{1 + sid % 3}; sid:{sid}; rev:1; "
        "metadata:attack_target Server, deployment Perimeter, created_at 2020_01_01;)\n"
    )
