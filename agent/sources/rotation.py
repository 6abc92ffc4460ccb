"""Works out which file now holds what each cursor was reading, and which files are new."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from forewarn.agent.readers.files import matching, rotation_order
from forewarn.agent.sources.generation import Generation, fingerprint
from forewarn.agent.sources.tail import Cursor

MAX_LOST = 32

Placed = list[tuple[Cursor, Generation]]


def list_family(pattern: Path, inodes: set[int]) -> tuple[list[Generation], set[Path]]:
    """The files that `pattern` names, their rotated copies, and any renamed file of `inodes`.

    Also gives the names that the pattern itself matches.
    """
    named = set(matching(pattern))
    # A link's file is rotated where it really lies.
    bases = {str(pattern), os.path.realpath(pattern)}
    bases |= {rotation_order(path)[0] for path in named - {pattern}}
    paths = set(named)
    for folder in {Path(base).parent for base in bases}:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                path = folder / entry.name
                if rotation_order(path)[0] in bases or entry.inode() in inodes:
                    paths.add(path)
    family: dict[int, Generation] = {}
    for path in sorted(paths, key=rotation_order):
        with suppress(FileNotFoundError):
            status = path.stat()
            live = path == pattern or (path in named and rotation_order(path)[0] == str(path))
            if stat.S_ISREG(status.st_mode) and (live or status.st_ino not in family):
                family[status.st_ino] = Generation(path, status, live)
    return list(family.values()), named


def place(
    cursors: Iterable[Cursor], files: list[Generation]
) -> tuple[Placed, list[Generation], list[Cursor]]:
    """Gives cursors with their files, files that no cursor covers, and cursors without a file.

    Rotation goes on meanwhile, so the order of the steps matters. A copy's fingerprint is taken
    before the live file's, and that before a cursor is tried on the live file. So a copy of what
    a cursor is reading never passes for new.
    """
    free = {file.inode: file for file in files}
    placed: Placed = []
    unplaced = []
    for cursor in cursors:
        file = free.get(cursor.inode)
        if file and cursor.drained == file.stamp and not file.is_open:
            placed.append((cursor, free.pop(cursor.inode)))
        elif cursor.offset:
            unplaced.append(cursor)
    prints = {}
    for file in sorted(free.values(), key=lambda file: (file.is_open, file.live)):
        with _borrowed(file):
            prints[file.inode] = fingerprint(file.head())
    known = [cursor.fingerprint for cursor, _ in placed]

    def claim(cursor: Cursor, options: Iterable[Generation]) -> bool:
        for file in options:
            if prints[file.inode].startswith(cursor.fingerprint):
                with _borrowed(file):
                    if cursor.fits(file):
                        placed.append((cursor, free.pop(file.inode)))
                        known.append(prints[file.inode])
                        return True
        return False

    moved = [
        cursor
        for cursor in unplaced
        if not ((same := free.get(cursor.inode)) and same.listed and claim(cursor, [same]))
    ]
    lost = [
        cursor
        for cursor in moved
        if cursor.fingerprint and not claim(cursor, _copies_first(free.values()))
    ]
    known += [cursor.fingerprint for cursor in lost]
    new = [file for file in free.values() if file.live]
    known += [prints[file.inode] for file in new]
    for file in _copies_first(free.values()):
        own = prints[file.inode]
        if not file.live and own and not any(other.startswith(own) for other in known):
            known.append(own)
            new.append(file)
    # A lost cursor keeps a shorter copy of its file from being read again.
    copies = [own for file in free.values() if (own := prints[file.inode])]
    needed = [cursor for cursor in lost if cursor.fingerprint.startswith(tuple(copies))]
    return placed, new, needed + [cursor for cursor in lost if cursor not in needed][:MAX_LOST]


def _copies_first(files: Iterable[Generation]) -> list[Generation]:
    return sorted(files, key=lambda file: (not file.listed, file.live, file.path.suffix == ".gz"))


@contextmanager
def _borrowed(file: Generation) -> Iterator[None]:
    """A long history must not use up the process's descriptors."""
    was_open = file.is_open
    try:
        yield
    finally:
        if not was_open:
            file.close()
