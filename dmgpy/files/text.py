"""A file's bytes and text."""

import math
import os
from pathlib import Path

from charset_normalizer import from_bytes

from dmgpy.errors import InputError, Place

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def unreadable(path: str | Path, error: OSError) -> InputError:
    cause = f"cannot read the file: {error.strerror or error}"
    return InputError(cause, "Check its name and its permissions", Place(str(path)))


def read_start(path: str | Path) -> bytes:
    """Enough of a file to tell its format. A pipe, which can be read only once, is left untouched."""
    return read_bytes(path, 32) if os.path.isfile(path) else b""  # noqa: PTH113


def read_bytes(path: str | Path, most: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise unreadable(path, error) from error


def decode(content: bytes, source: str) -> str:
    """UTF-8, UTF-16 or Windows text, in that order of preference, with every line ending in a plain newline."""
    # No threshold: a graph of arrows and short names is "chaotic" by the standards of prose.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # Its `best()` would take such a graph in UTF-8 for Windows-1252.
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None or "\0" in (text := str(best)):
        remedy = "Save it as UTF-8 text or, if it is a table, as CSV or .xlsx"
        raise InputError("the file is not text in UTF-8, UTF-16 or Windows-1252", remedy, Place(source))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path), str(path))
