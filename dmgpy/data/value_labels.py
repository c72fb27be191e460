"""The value labels of SPSS, Stata and R files, which travel with their table."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import pandas as pd

_NONRESPONSE = re.compile(
    r"(?i)\W*(do(n['’]?t| not) know|dk|refus(ed|al)|no (answer|response)|not (applicable|asked|answered)|n/a|missing"
    r"|inapplicable|prefer not to (say|answer)|weiß nicht|keine angabe|ne sait pas|no sabe)\W*"
)


def record_labels(frame: pd.DataFrame, labels: Mapping[str, Mapping], quantities: Sequence[str]) -> None:
    """Keep each column's labels of numbers, and which columns the file declares to be ordered or metric.

    They are kept as text, since pandas copies `attrs` at every step.
    """
    pairs = {
        name: [(float(value), str(label)) for value, label in labelled.items() if not isinstance(value, str)]
        for name, labelled in labels.items()
    }
    frame.attrs["labels"] = json.dumps([pairs, list(quantities)])


@lru_cache(maxsize=1)
def _read(record: str | None) -> tuple[dict[str, list], list[str]]:
    labels, quantities = json.loads(record) if record else ({}, [])
    return labels, quantities


def value_labels(frame: pd.DataFrame, name: str) -> dict[float, str]:
    return dict(_read(frame.attrs.get("labels"))[0].get(name, ()))


def is_declared_quantity(frame: pd.DataFrame, name: str) -> bool:
    return name in _read(frame.attrs.get("labels"))[1]


def nonresponse_values(frame: pd.DataFrame, name: str) -> list[float]:
    """The values with a label such as "Don't know". Many files do not declare them missing."""
    return [value for value, label in value_labels(frame, name).items() if _NONRESPONSE.fullmatch(label)]
