"""One party of a rig as a process: the real service, on the rig's clock."""

import os
import signal
import sys
import threading
from pathlib import Path

import msgspec

from forewarn.core.clock import Clock
from forewarn.core.lifetime import run_until_stopped
from forewarn.core.logs import log_to_stderr


def main(role: str, state: Path, clock: Clock) -> None:
    threading.Thread(target=_end_with_the_rig, daemon=True).start()
    log_to_stderr()
    if role == "agent":
        from forewarn.agent.config import resolve_config
        from forewarn.agent.daemon import run_agent

        run_until_stopped(run_agent(resolve_config(state.with_suffix(".toml")), clock))
    elif role == "coordinator":
        from forewarn.coordinator.service import run_coordinator

        run_until_stopped(run_coordinator(state, clock=clock))
    elif role == "keyholder":
        from forewarn.keyholder.service import run_keyholder

        run_until_stopped(run_keyholder(state))
    else:
        from forewarn.broker.embedded import run_broker

        run_until_stopped(run_broker(state))


def _end_with_the_rig() -> None:
    """Standard input closes however the rig ends, kill -9 included."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), msgspec.json.decode(sys.argv[3], type=Clock))
