"""The errors that dmgpy raises on purpose."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType


@dataclass(frozen=True)
class Place:
    """Where some input stands: a file (or "graph", "priors" or "data" in Python), and a line and column from 1."""

    source: str
    line: int | None = None
    column: int | str | None = None

    def __str__(self) -> str:
        line = "" if self.line is None else f", line {self.line}"
        column = "" if self.column is None else f", column {self.column!r}"
        return f"{self.source}{line}{column}"


class InputError(ValueError):
    """Bad input. The command line prints it and exits with status 2.

    Parameters
    ----------
    cause : str
        What is wrong, as a clause with no full stop.
    remedy : str
        What to do about it, as a sentence with no full stop.
    place : Place, optional
        The file, line and column at fault.
    """

    def __init__(self, cause: str, remedy: str, place: Place | None = None) -> None:
        super().__init__(cause, remedy, place)
        self.cause, self.remedy, self.place = cause, remedy, place

    def __str__(self) -> str:
        message = f"{self.cause}. {self.remedy}."
        return f"{self.place}: {message}" if self.place else message


class Unavailable(Exception):
    """A figure is not available, though the rest of a result may be. The message says why."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, counting those past the first `most`."""
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f'In dmgpy\'s folder, run: pip install ".[{extra}]"'
        raise InputError(f"this needs {module}, which comes with the `{extra}` extra", remedy) from error
