"""Quantities defined with `:=`, computed for each draw."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from dmgpy.errors import InputError
from dmgpy.spelling import respelling
from dmgpy.syntax.expressions import evaluate_expression, has_comparison, names_in
from dmgpy.syntax.statements import Definition


def check_definitions(definitions: Iterable[Definition], labels: set[str]) -> None:
    """Refuse a definition that reuses a name, or uses one that is neither a label nor defined before it."""
    known = set(labels)
    for definition in definitions:
        if definition.name in known:
            raise InputError(f"{definition.name} is already a label or defined", "Give it a new name", definition.place)
        for name in names_in(definition.expression):
            if name not in known:
                labelling = f"Label a parameter, as in `X -> Y = {name}` or, in lavaan syntax, `Y ~ {name}*X`"
                cause = f"{name} is neither a label nor defined on an earlier line"
                raise InputError(cause, respelling(name, known, labelling), definition.place)
        known.add(definition.name)


def inequalities(definitions: Iterable[Definition]) -> list[str]:
    """The names of those that hold a comparison, or use a definition that does."""
    found: list[str] = []
    for definition in definitions:
        if has_comparison(definition.expression) or set(found).intersection(names_in(definition.expression)):
            found.append(definition.name)
    return found


def evaluate(
    definitions: Iterable[Definition], labelled: Mapping[str, np.ndarray], widen: Callable | None = None
) -> dict[str, np.ndarray]:
    """Each definition's values, from those of the labels, as `evaluate_expression` gives them."""
    values = dict(labelled)
    for definition in definitions:
        values[definition.name] = evaluate_expression(definition.expression, values, widen)
    return {name: column for name, column in values.items() if name not in labelled}
