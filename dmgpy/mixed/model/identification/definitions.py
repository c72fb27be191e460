"""Which quantities defined with `:=` change along a move of the parameters, by differentiation modulo a prime."""

from collections.abc import Iterator

import numpy as np

from dmgpy.mixed.model.identification.modular import PRIME, inverse, residue
from dmgpy.mixed.model.specification import Specification
from dmgpy.syntax.statements import Expression, Operation


def moved_definitions(
    specification: Specification, labelled: dict[str, tuple[int, int]], rng: np.random.Generator
) -> Iterator[str]:
    """The definitions that move, given each label's value and slope. A function that has no value modulo the prime
    gets a random one for each argument, and keeps its rule of differentiation."""
    invented: dict[tuple, int] = {}

    def invent(*key: object) -> int:
        return invented.setdefault(key, int(rng.integers(1, PRIME)))

    def follow(expression: Expression) -> tuple[int, int]:
        if not isinstance(expression, Operation):
            return labelled[expression] if isinstance(expression, str) else (residue(float(expression)), 0)
        (x, dx), *second = map(follow, expression.operands)
        y, dy = second[0] if second else (0, 0)
        match expression.operator:
            case "+" | "-":
                sign = 1 if expression.operator == "+" else -1
                value, slope = x + sign * y, dx + sign * dy
            case "neg":
                value, slope = -x, -dx
            case "abs":
                value, slope = x, dx
            case "*":
                value, slope = x * y, dx * y + x * dy
            case "/":
                value, slope = x * inverse(y), (dx * y - x * dy) * inverse(y * y)
            case "^":
                value = pow(x, y, PRIME) if y < 1000 else invent("^", x, y)
                slope = value * (y * dx * inverse(x) + invent("log", x) * dy)
            case "sqrt":
                value = invent("sqrt", x)
                slope = value * dx * inverse(2 * x)
            case "exp":
                value = invent("exp", x)
                slope = value * dx
            case "log":
                value, slope = invent("log", x), dx * inverse(x)
            case other:
                value, slope = invent(other, x, y), invent(other, "dx", x, y) * dx + invent(other, "dy", x, y) * dy
        return value % PRIME, slope % PRIME

    for definition in specification.definitions:
        labelled[definition.name] = follow(definition.expression)
        if labelled[definition.name][1]:
            yield definition.name
