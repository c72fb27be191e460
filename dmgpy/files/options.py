"""The options that change what is read and which model is fitted.

Each is declared once, as a field of `Options`. The command line makes its option from the field, a saved run records
its value, and `Domain.read_model` passes those of the model to `Model` by name.
"""

import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from dmgpy.arguments import flag

Subject = Literal["file", "data", "model"]


def _option(subject: Subject, metavar: str | None, description: str, default: Any = None) -> Any:
    return field(default=default, metadata={"subject": subject, "metavar": metavar, "help": description})


def command_line(words: list[str]) -> str:
    """A command, quoted for this system's shell."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def option_words(options: Mapping[str, Any]) -> Iterator[str]:
    """The words that give these options. True is a flag alone, and a tuple repeats its option."""
    for name, value in options.items():
        for item in value if isinstance(value, tuple) else [value]:
            if item is True:
                yield flag(name)
            elif (word := option_value(item)).startswith("-"):
                yield f"{flag(name)}={word}"
            else:
                yield from (flag(name), word)


def option_value(value: object) -> str:
    """A number, or a list of columns, as an option takes it."""
    if isinstance(value, list | tuple):
        return ",".join(f'"{name}"' if {",", ":"} & set(str(name)) else str(name) for name in value)
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True, kw_only=True)
class Options:
    """An option that was not given is None or False."""

    data: Path | None = _option("file", "FILE", "A table to use in place of DOMAIN.train.")
    n: int | list[int] | None = _option(
        "data", "N", "The data is a covariance matrix (DOMAIN.cov) of N rows; or, as N1,N2, one for each group."
    )
    names: str | None = _option("data", "A,B|FILE", "Column names, for a file that has none.")
    missing: list[str] | None = _option(
        "data", "CODES", "Codes for missing values: -99,999, or age=999, or none if all values are real; repeat it."
    )
    ignore: str | None = _option("data", "A,B", "Columns to leave out.")
    graph: Path | None = _option("file", "FILE", "A model to use in place of DOMAIN.graph.")
    priors: Path | None = _option("file", "FILE", "Priors to use in place of DOMAIN.priors.")
    ordinal: str | None = _option("model", "A,B", "Binary or ordered columns; Q1:Q9 is a range; or all.")
    ranks: str | None = _option("model", "A,B", "Columns of which only the order counts: a Gaussian copula; or all.")
    std_lv: bool = _option("model", None, "Fix every latent's variance at 1, in place of a marker's loading.", False)
    defaults: str | None = _option(
        "model", "NAME", "The defaults of sem, cfa, growth or lavaan, then any switches: lavaan,auto.var."
    )
    orthogonal: bool = _option("model", None, "Add no covariances among latents.", False)
    group: str | None = _option("model", "COLUMN", "Several groups, by this column's values.")
    cluster: str | None = _option("model", "COLUMN", "Rows with the same value here may depend on each other.")
    weights: str | None = _option("model", "COLUMN", "Sampling weights: how many each row stands for, on any scale.")
    occasions: list[str] | None = _option(
        "model", "F1,F2", "In place of groups: latents that are one construct at successive occasions; repeat it."
    )
    equal: str | None = _option("model", "KINDS", "What is equal across groups: loadings,intercepts and so on.")
    free: list[str] | None = _option("model", "PARAMETER", 'One that --equal leaves out, as "x3 ~ 1"; repeat it.')
    wiggle: float | None = _option("model", "SD", "Let what --equal names differ, by this much in standard units.")

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """From a summary's `options`, among which a command may have recorded others."""
        return cls(**{option.name: record[option.name] for option in fields(cls) if option.name in record})

    def record(self) -> dict[str, Any]:
        """A summary's `options`. Files are left to its `inputs`."""
        return self.about("data", "model")

    def about(self, *subjects: Subject) -> dict[str, Any]:
        """The values of the options on these subjects, by name."""
        names = [option.name for option in fields(self) if option.metadata["subject"] in subjects]
        return {name: getattr(self, name) for name in names}

    def given(self) -> dict[str, Any]:
        """The values of the options that were given, by name."""
        return {name: value for name, value in vars(self).items() if value is not None and value is not False}

    def for_command(self) -> dict[str, Any]:
        """The options that were given, for `option_words`: one that is to be repeated is a tuple."""
        repeated = {option.name for option in fields(self) if option.type == list[str] | None}
        return {name: tuple(value) if name in repeated else value for name, value in self.given().items()}

    def arguments(self) -> list[str]:
        """The words that give these options on the command line."""
        return list(option_words(self.for_command()))

    def overridden_by(self, other: "Options") -> Self:
        return replace(self, **other.given())
