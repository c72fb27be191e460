"""Drafts: a file is written under a hidden name, and takes its real one only once it is complete."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock

from dmgpy.errors import InputError, Place

_TOKEN_DIGITS = 12


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Report a failure of the disk as bad input."""
    try:
        yield
    except OSError as error:
        remedy = (
            "Check that the folder exists, can be written and has room, and that no other program has the file open; "
            "or choose another with --out"
        )
        raise InputError(f"cannot write the file: {error.strerror or error}", remedy, Place(str(path))) from error


def hidden_name(path: Path, suffix: str) -> Path:
    """A unique hidden name beside `path`."""
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(_TOKEN_DIGITS // 2)}{suffix}")


def _lock(path: Path, seconds: float) -> BaseFileLock:
    return FileLock(path, timeout=seconds, mode=0o666)  # the folder's other users must be able to open it


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Hold a lock if it can be had in so many seconds, and else go on without it: no result is given up for a lock."""
    with ExitStack() as stack:
        if path.parent.is_dir():  # the lock would make the folder
            with suppress(OSError):
                stack.enter_context(_lock(path, seconds))
        yield


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A name for a draft of `path`, locked to show that it is in use. What has that name at the end is removed."""
    with writing(path):
        draft = hidden_name(path, ".tmp")
        try:
            with locked(draft.with_suffix(".lock"), 0):
                yield draft
        finally:
            _discard(draft)


def clear_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts of processes that were killed: those whose lock nobody holds."""
    for draft in folder.glob(f".*.{'[0-9a-f]' * _TOKEN_DIGITS}.tmp"):
        with suppress(OSError):
            with _lock(draft.with_suffix(".lock"), 0):
                pass
            _discard(draft)


def _discard(draft: Path) -> None:
    for path in (draft, draft.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()


def write_new(path: Path, content: bytes) -> None:
    """Write a file that is then the user's, such as an example. One that is there already is left as it is."""
    with draft_of(path) as draft:
        with creating(draft) as file:
            file.write(content)
        if not path.exists():
            draft.replace(path)


@contextmanager
def creating(path: Path) -> Iterator[BinaryIO]:
    """A new file, which is wholly on the disk at the end."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
