"""Reads the systemd journal through `journalctl`, and resumes from its cursor."""

import asyncio
import shutil
from contextlib import suppress

import msgspec

from forewarn.agent.readers.lines import LineCutter
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.records import Records
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.readers.skips import BadRecord
from forewarn.agent.sources.inbox import read_message
from forewarn.agent.sources.outlet import QUICK_BYTES, Outlet
from forewarn.agent.sources.positions import decode_position, encode_position
from forewarn.agent.sources.settings import SourceSettings
from forewarn.core.errors import ForewarnError

RESTART_SECONDS = 5.0


class _Entry(msgspec.Struct):
    cursor: str = msgspec.field(name="__CURSOR")
    received: str = msgspec.field(name="__REALTIME_TIMESTAMP")
    message: str | list[int] | None = msgspec.field(name="MESSAGE", default=None)
    """A list of bytes where it is not UTF-8."""


_decode = msgspec.json.Decoder(_Entry).decode


def journal_command(sources: SourceSettings) -> list[str]:
    program = shutil.which("journalctl")
    if program is None:
        raise ForewarnError("journald is set under [sources], but journalctl is not installed")
    command = [program, "--output=json", "--output-fields=MESSAGE", "--all"]
    if sources.journal_directory:
        command.append(f"--directory={sources.journal_directory}")
    for name in sources.journald:
        field = "_SYSTEMD_UNIT" if name.endswith(".service") else "SYSLOG_IDENTIFIER"
        command += [name if "=" in name and name[0] != "-" else f"{field}={name}", "+"]
    return command[:-1]


class Journal:
    def __init__(
        self,
        sources: SourceSettings,
        settings: ReadSettings,
        position: bytes | None,
        outlet: Outlet,
    ) -> None:
        self._command, self._outlet = journal_command(sources), outlet
        self._records = Records(AlertMaker(settings), outlet.skips)
        self._cursor = decode_position(position, str) if position else None

    async def run(self) -> None:
        while True:
            # With matches, some releases' --after-cursor passes over an entry that is still unread.
            start = [f"--cursor={self._cursor}"] if self._cursor else []
            process = await asyncio.create_subprocess_exec(
                *self._command,
                *("--follow", "--no-tail", *start),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
            )
            assert process.stdout and process.stderr
            try:
                await asyncio.gather(self._read(process.stdout), self._relay(process.stderr))
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.stdout.read()
                await process.wait()
            self._outlet.warn("journalctl ended, and is started again", "journalctl ended")
            await asyncio.sleep(RESTART_SECONDS)

    async def _read(self, output: asyncio.StreamReader) -> None:
        cutter, behind = LineCutter(self._records), False
        while data := await output.read(size := QUICK_BYTES * (32 if behind else 1)):
            behind = len(data) == size
            for line in cutter.cut(data).splitlines():
                self._read_entry(line)
            position = encode_position(self._cursor) if self._cursor else None
            await self._outlet.send(self._records.take(), position, behind)
            await asyncio.sleep(0)

    def _read_entry(self, line: bytes) -> None:
        try:
            entry = _decode(line)
        except (msgspec.DecodeError, ValueError):
            if line.startswith(b"{"):
                self._records.skips.add(BadRecord("broken JSON"), line.decode(errors="replace"))
            return
        if entry.cursor != self._cursor:
            self._cursor, text = entry.cursor, entry.message or ""
            message = text.encode() if isinstance(text, str) else bytes(text)
            read_message(self._records, message, entry.received, has_header=False)

    async def _relay(self, errors: asyncio.StreamReader) -> None:
        while text := await errors.read(1000):
            self._outlet.warn("journalctl complains", text.decode(errors="replace").strip())
