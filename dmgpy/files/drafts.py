"""Writing files so that no failure loses an earlier one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from dmgpy.errors import InputError, Place


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Report a failure of the disk as bad input."""
    try:
        yield
    except OSError as error:
        remedy = "Check that the folder exists, can be written and has room, or choose another with --out"
        raise InputError(f"cannot write the file: {error.strerror or error}", remedy, Place(str(path))) from error


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A unique hidden name beside `path`. Whatever still has that name at the end is removed."""
    with writing(path):
        draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}.tmp")
        try:
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def creating(path: Path) -> Iterator[BinaryIO]:
    """A new file, which is wholly on the disk at the end."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path`, in one step, only once it is complete."""
    with draft_of(Path(path)) as draft:
        with creating(draft) as file:
            yield file
        draft.replace(path)


def back_up(path: Path) -> Path:
    """Rename a file to the first free name of PATH.bak, PATH.bak2, ..."""
    names = (Path(f"{path}.bak{number if number > 1 else ''}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
