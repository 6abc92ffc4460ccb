"""The training process: jobs come on stdin and updates go to stdout, each behind its length."""

import os
import signal
import sqlite3
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path


def main(database: Path) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # It ends quietly if the daemon was killed.
    # Before the imports, which are much of the work.
    os.nice(19)
    with suppress(OSError, AttributeError):  # Linux has these.
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))  # gives way at once
        Path("/proc/self/oom_score_adj").write_text("1000")  # killed before the IPS is

    import msgspec

    from forewarn.agent.federation.host_days import HostDays
    from forewarn.agent.federation.job import Job
    from forewarn.agent.federation.trainer import LENGTH_BYTES
    from forewarn.agent.federation.training import make_update
    from forewarn.core.logs import log_to_stderr

    log_to_stderr()
    jobs, updates = sys.stdin.buffer, sys.stdout.buffer
    while length := int.from_bytes(jobs.read(LENGTH_BYTES)):
        if len(encoded := jobs.read(length)) < length:
            return
        job = msgspec.msgpack.decode(encoded, type=Job)
        db = sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True)
        update = msgspec.msgpack.encode(make_update(job, partial(HostDays(db).read, job.slot.day)))
        db.close()
        updates.write(len(update).to_bytes(LENGTH_BYTES) + update)
        updates.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
