"""Quantities defined with `:=`, computed for each draw."""

from collections.abc import Iterable, Mapping

import numpy as np

from dmgpy.errors import InputError
from dmgpy.spelling import respelling
from dmgpy.syntax.expressions import evaluate_expression, names_in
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


def evaluate(definitions: Iterable[Definition], labelled: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each definition's values, from those of the labels. They are NaN where undefined, as the log of a negative."""
    values = dict(labelled)
    for definition in definitions:
        values[definition.name] = evaluate_expression(definition.expression, values)
    return {name: column for name, column in values.items() if name not in labelled}
