"""Asks every agent for predictions all through a run."""

import subprocess
import threading
import time
from collections.abc import Mapping
from typing import Self

from forewarn.agent.client import AgentError, Client
from forewarn.lab.faults.rig import FaultRig

_PAUSE_SECONDS = 0.1
_PATIENCE_SECONDS = 20


class Prober:
    """An agent is up from its first answer until the rig ends it."""

    def __init__(self, rig: FaultRig, hosts: Mapping[str, str]) -> None:
        self.answered = 0
        self.slowest = 0.0
        self.missed: list[str] = []
        self._rig, self._hosts = rig, hosts
        self._up: set[subprocess.Popen[bytes]] = set()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._done.wait(_PAUSE_SECONDS):
            for name, host in self._hosts.items():
                if process := self._rig.processes.get(name):
                    self._ask(name, host, process)

    def _ask(self, name: str, host: str, process: subprocess.Popen[bytes]) -> None:
        began = time.monotonic()
        try:
            with Client(self._rig.folder / name / "agent.sock", _PATIENCE_SECONDS) as client:
                fault = None if client.predict(host).next else "an empty forecast"
        except AgentError as error:
            fault = str(error)
        if process in self._rig.condemned:
            return
        if fault is None:
            self.answered += 1
            if process in self._up:
                self.slowest = max(self.slowest, time.monotonic() - began)
            self._up.add(process)
        elif process in self._up:
            self.missed.append(f"{name} was up and gave no prediction: {fault}")
