"""Quantities defined with `:=`, computed for each draw."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from dmgpy.errors import InputError
from dmgpy.spelling import respelling
from dmgpy.syntax.statements import Definition, Expression, Operation

_OPERATORS: dict[str, Callable] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "neg": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
}


def check_definitions(definitions: Iterable[Definition], labels: set[str]) -> None:
    known = set(labels)
    for definition in definitions:
        if definition.name in known:
            raise InputError(f"{definition.name} is already a label or defined", "Give it a new name", definition.place)
        for name in _names(definition.expression):
            if name not in known:
                remedy = respelling(name, known, f"Label an edge, as in `X -> Y = {name}`")
                raise InputError(f"{name} is neither a label nor defined on an earlier line", remedy, definition.place)
        known.add(definition.name)


def evaluate(definitions: Iterable[Definition], labelled: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each definition's values, from those of the labels. They are NaN where undefined, as the log of a negative."""
    values = dict(labelled)

    def value(expression: Expression) -> np.ndarray:
        if isinstance(expression, Operation):
            return _OPERATORS[expression.operator](*map(value, expression.operands))
        return values[expression] if isinstance(expression, str) else np.asarray(expression, dtype=float)

    with np.errstate(all="ignore"):
        for definition in definitions:
            values[definition.name] = value(definition.expression)
    return {name: column for name, column in values.items() if name not in labelled}


def _names(expression: Expression) -> Iterator[str]:
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from _names(operand)
    elif isinstance(expression, str):
        yield expression
