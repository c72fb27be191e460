"""The ways in which a lavaan text ties parameters: `==`, `equal()` and `.p2.`."""

import re
from dataclasses import replace

from dmgpy.errors import InputError
from dmgpy.syntax.defaults import ParameterTable
from dmgpy.syntax.formulas import Formulas
from dmgpy.syntax.statements import (
    INTERCEPT,
    Constraint,
    Definition,
    Expression,
    Operation,
)
from dmgpy.syntax.terms import Key, Term


def label_references(parameters: dict[Key, Term], table: ParameterTable, formulas: Formulas) -> list[tuple[str, str]]:
    """Label each parameter that another refers to by name, as in `equal("f=~x2")*x3` or `.p2. == .p3.`.

    Returns each such name with the label that its parameter then has.
    """
    names = [(term.label, term.place) for term in parameters.values() if term.label]
    names += [(side, place) for *sides, place in formulas.equalities for side in sides if isinstance(side, str)]
    names += [(label, line.place) for line in formulas.constraints for label, _ in line.weights]
    numbered = {f".p{number}.": key for number, key in enumerate(table.written, 1)}
    labels = {term.label for term in parameters.values()}
    references = []
    for name, place in dict(names).items():
        if formula := re.fullmatch(r"([^~=]+)(=~|~~|~)([^~]+)", "".join(name.split())):
            left, operator, right = formula.groups()
            target = Term(left, operator, INTERCEPT if right == "1" else right, place)
            if target.right == INTERCEPT and left in table.places and left not in table.latents:
                parameters.setdefault(target.key, target)
            if target.key not in parameters:
                raise InputError(f"the model has no parameter `{name}`", "Name one that it has, or use a label", place)
            key = target.key
        elif name in numbered and name not in labels:
            key = numbered[name]
        else:
            continue
        label = parameters[key].label or name
        parameters[key] = replace(parameters[key], label=label)
        references.append((name, label))
    return references


def equate(
    terms: list[Term], references: list[tuple[str, str]], formulas: Formulas
) -> tuple[list[Term], list[Definition | Constraint]]:
    """Give the labels that `==` joins one name, and a value that fixes any parameter of a label to all of them."""
    equal_labels = {term.label: [term.label] for term in terms if term.label is not None}
    equal_labels |= {name: [name] for name, _ in references}

    def join(one: str, other: str) -> None:
        larger, smaller = sorted((equal_labels[one], equal_labels[other]), key=len, reverse=True)
        if larger is not smaller:
            larger += smaller
            equal_labels.update(dict.fromkeys(smaller, larger))

    for name, label in references:
        join(label, name)
    fixed = [(term.label, term.value, term.place) for term in terms if term.label and term.value is not None]
    for one, other, place in formulas.equalities:
        labels = [side for side in (one, other) if isinstance(side, str)]
        if not labels or not all(label in equal_labels for label in labels):
            cause = f"`{one} == {other}` is not supported: each name in it must be a parameter's label"
            raise InputError(cause, "Label the parameters, as in `a*x1`", place)
        if len(labels) == 1:
            fixed.append((labels[0], one if isinstance(one, float) else float(other), place))
        else:
            join(*labels)
    values: dict[str, float] = {}
    for label, value, where in fixed:
        if (earlier := values.setdefault(equal_labels[label][0], value)) != value:
            cause = f"the parameters labelled {label} are equal, but are fixed at both {earlier:g} and {value:g}"
            raise InputError(cause, "Keep one value, or use two labels", where)

    def equated(term: Term) -> Term:
        if term.label is None:
            return term
        label = equal_labels[term.label][0]
        return replace(term, label=label, value=values.get(label))

    def renamed(expression: Expression) -> Expression:
        if isinstance(expression, Operation):
            return Operation(expression.operator, tuple(map(renamed, expression.operands)))
        return equal_labels[expression][0] if isinstance(expression, str) and expression in equal_labels else expression

    def renamed_constraint(constraint: Constraint) -> Constraint:
        weights: dict[str, float] = {}
        for label, weight in constraint.weights:
            if label not in equal_labels:
                cause = f"the constraint names {label}, which is not a parameter's label"
                raise InputError(cause, f"Label a parameter, as in `{label}*x1`", constraint.place)
            weights[equal_labels[label][0]] = weights.get(equal_labels[label][0], 0.0) + weight
        if not any(weights.values()):
            cause = "the labels of this constraint are equal, so they cancel"
            raise InputError(cause, "Remove it, or the `==` that joins them", constraint.place)
        return replace(constraint, weights=tuple(pair for pair in weights.items() if pair[1]))

    definitions = [replace(item, expression=renamed(item.expression)) for item in formulas.definitions]
    return [equated(term) for term in terms], [*definitions, *map(renamed_constraint, formulas.constraints)]
