"""R's arithmetic, as in `name := expression` and `(1/2)*x`: to a tree, its value, and back to text."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce

import numpy as np
from lark import Tree

from dmgpy.errors import InputError, Place
from dmgpy.syntax.parsing import format_number, number, parse, quoted, unquote
from dmgpy.syntax.statements import Constraint, Expression, Operation

MAX_NESTING = 200


def _special(name: str) -> Callable:
    """A function of scipy.special, which is slow to import and seldom needed."""

    def function(x: np.ndarray) -> np.ndarray:
        from scipy import special

        return getattr(special, name)(x)

    return function


def _comparison(holds: Callable) -> Callable:
    """1 where it holds and 0 where it does not, so that its mean is a probability."""
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, holds(left, right))


_COMPARISONS = {"<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal}
_OPERATORS: dict[str, Callable] = {
    **{sign: _comparison(holds) for sign, holds in _COMPARISONS.items()},
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
}
FUNCTIONS_OF_ONE: dict[str, Callable] = {
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "tanh": np.tanh,
    "atanh": np.arctanh,
    "dnorm": lambda x: np.exp(-np.square(x) / 2) / np.sqrt(2 * np.pi),
    "pnorm": _special("ndtr"),
    "qnorm": _special("ndtri"),
    "plogis": _special("expit"),
    "qlogis": _special("logit"),
}
_FUNCTIONS_OF_MANY = {"sum": "+", "prod": "*", "min": "min", "max": "max"}  # Each repeats an operator of two.
_FUNCTIONS = (*FUNCTIONS_OF_ONE, *_FUNCTIONS_OF_MANY)

_REMEDY = f"Use labels, numbers, + - * / ^ < >, parentheses and the functions {', '.join(_FUNCTIONS)}"
_SPELLINGS = {"**": "^", "−": "-", "–": "-"}
_PRECEDENCE = {**dict.fromkeys(_COMPARISONS, 0), "+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "^": 4}


def parse_expression(text: str, place: Place) -> Expression:
    return build_expression(parse("expression", text, place, lambda _: _REMEDY), place)


def build_expression(tree: Tree, place: Place, depth: int = 0) -> Expression:
    """The expression that a parse tree of arithmetic stands for."""
    if depth + (len(tree.children) if tree.data == "call" else 0) > MAX_NESTING:
        cause = f"the expression nests more than {MAX_NESTING} operations or parentheses, which is the limit"
        raise InputError(cause, "Define its parts on separate lines", place)
    words = [child for child in tree.children if isinstance(child, str)]
    operands = tuple(build_expression(child, place, depth + 1) for child in tree.children if isinstance(child, Tree))
    match tree.data:
        case "number":
            return number(words[0], place)
        case "symbol" | "string":
            return unquote(words[0])
        case "group":
            return operands[0]
        case "sign":
            return operands[0] if words[0] == "+" else Operation("neg", operands)
        case "call" if words[0] not in _FUNCTIONS:
            raise InputError(f"the function `{words[0]}` is not supported", _REMEDY, place)
        case "call" if words[0] in _FUNCTIONS_OF_MANY:
            return reduce(lambda left, right: Operation(_FUNCTIONS_OF_MANY[words[0]], (left, right)), operands)
        case "call" if len(operands) > 1:
            raise InputError(f"`{words[0]}` is given {len(operands)} arguments", "Give it one", place)
    return Operation(_SPELLINGS.get(words[0], str(words[0])), operands)


def names_in(expression: Expression) -> Iterator[str]:
    """The labels and defined names that an expression uses."""
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from names_in(operand)
    elif isinstance(expression, str):
        yield expression


def has_comparison(expression: Expression) -> bool:
    if not isinstance(expression, Operation):
        return False
    return expression.operator in _COMPARISONS or any(map(has_comparison, expression.operands))


def evaluate_expression(
    expression: Expression, values: Mapping[str, np.ndarray], widen: Callable | None = None
) -> np.ndarray:
    """An expression's value, given those of its names. It is NaN where undefined, as the log of a negative is.

    With `widen`, a comparison is decided by what that makes of the difference between its sides.
    """
    if isinstance(expression, str):
        return values[expression]
    if not isinstance(expression, Operation):
        return np.asarray(expression, dtype=float)
    operands = [evaluate_expression(operand, values, widen) for operand in expression.operands]
    with np.errstate(all="ignore"):
        if widen and expression.operator in _COMPARISONS:
            operands = [widen(operands[0] - operands[1]), np.zeros(())]
        return (_OPERATORS.get(expression.operator) or FUNCTIONS_OF_ONE[expression.operator])(*operands)


def linear_constraint(left: Expression, right: Expression, place: Place | None) -> Constraint:
    """`left == right`, which must be linear in its labels."""
    weights = _linear_form(Operation("-", (left, right)), place)
    if not np.isfinite(list(weights.values())).all():
        raise InputError("the constraint's arithmetic does not give finite numbers", "Correct it", place)
    value = 0.0 - weights.pop(None, 0.0)
    if not any(weights.values()):
        raise InputError("the constraint depends on no label", "Remove it, or write one such as `a + b == 1`", place)
    return Constraint(tuple((str(label), weight) for label, weight in weights.items() if weight), value, place=place)


def _linear_form(expression: Expression, place: Place | None) -> dict[str | None, float]:
    """Each label's weight, and under None the constant."""

    def scaled(operand: Expression, factor: Expression) -> dict[str | None, float]:
        multiple = float(evaluate_expression(factor, {}))
        return {label: multiple * weight for label, weight in _linear_form(operand, place).items()}

    match expression:
        case str():
            return {expression: 1.0}
        case _ if not any(names_in(expression)):
            return {None: float(evaluate_expression(expression, {}))}
        case Operation("neg", (operand,)):
            return scaled(operand, -1.0)
        case Operation("+" | "-" as sign, (left, right)):
            one, other = _linear_form(left, place), scaled(right, 1.0 if sign == "+" else -1.0)
            return {label: one.get(label, 0.0) + other.get(label, 0.0) for label in one | other}
        case Operation("*", (factor, operand)) if not any(names_in(factor)):
            return scaled(operand, factor)
        case Operation("*" | "/" as sign, (operand, factor)) if not any(names_in(factor)):
            return scaled(operand, Operation(sign, (1.0, factor)))
    cause = f"a constraint must be linear in its labels, and `{format_expression(expression)}` is not"
    raise InputError(cause, "Use sums of labels times numbers, as in `a + 2*b == 3`", place)


def format_constraint(constraint: Constraint) -> str:
    terms = (
        format_expression(label if weight == 1 else Operation("*", (weight, label)))
        for label, weight in constraint.weights
    )
    return f"{' + '.join(terms)} == {format_number(constraint.value)}"


def format_label(label: str) -> str:
    return label if re.fullmatch(r"[^\W\d][\w.]*", label) and label not in ("free", "NA") else quoted(label)


def format_expression(expression: Expression, least: int = 0) -> str:
    """Text that parses to the same tree; in parentheses if its operator's precedence is under `least`."""
    if isinstance(expression, str):
        return format_label(expression)
    if not isinstance(expression, Operation):
        return f"({format_number(expression)})" if expression < 0 else format_number(expression)
    operator, operands = expression.operator, expression.operands
    if operator in _FUNCTIONS:
        return f"{operator}({', '.join(map(format_expression, operands))})"
    precedence = _PRECEDENCE[operator]
    if operator == "neg":
        text = f"-{format_expression(operands[0], precedence)}"
    else:
        left, right = (precedence + 1, precedence - 1) if operator == "^" else (precedence, precedence + 1)
        if operator in _COMPARISONS:
            left = right
        text = f"{format_expression(operands[0], left)} {operator} {format_expression(operands[1], right)}"
    return f"({text})" if precedence < least else text
