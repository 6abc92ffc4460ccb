"""Bad records: each costs itself alone, and is counted by cause."""

from collections import Counter

MAX_RECORD = 16 << 20
SAMPLE_LENGTH = 200


class BadRecord(ValueError):
    """`cause` comes from a small fixed set, so that it can be counted by."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause


def too_long() -> BadRecord:
    return BadRecord("too long", f"a record may have {MAX_RECORD >> 20} MiB")


def quoted(value: object) -> str:
    return repr(value[:60]) if isinstance(value, str) else repr(value)[:60]


class Skips:
    def __init__(self, counts: Counter[str] | None = None) -> None:
        self.counts: Counter[str] = Counter() if counts is None else counts
        self.samples: dict[str, str] = {}
        """The first record of each cause, cut short. Attackers may have written it."""

    def add(self, error: BadRecord, record: str) -> None:
        self.counts[error.cause] += 1
        if error.cause not in self.samples:
            self.samples[error.cause] = f"{error} in: {record[:SAMPLE_LENGTH]}"

    def forget(self, cause: str) -> None:
        self.counts.pop(cause, None)
        self.samples.pop(cause, None)

    def merge(self, other: "Skips") -> None:
        self.counts.update(other.counts)
        for cause, sample in other.samples.items():
            self.samples.setdefault(cause, sample)
