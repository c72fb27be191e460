"""The arithmetic of `name := expression`, to a tree and back."""

import re

from lark import Tree

from dmgpy.errors import InputError, Place
from dmgpy.syntax.parsing import format_number, number, parse, quoted, unquote
from dmgpy.syntax.statements import Expression, Operation

MAX_NESTING = 200
FUNCTIONS = ("exp", "log", "sqrt", "abs")

_REMEDY = f"Use labels, numbers, + - * / ^, parentheses and the functions {', '.join(FUNCTIONS)}"
_SPELLINGS = {"**": "^", "−": "-", "–": "-"}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "^": 4}


def parse_expression(text: str, place: Place) -> Expression:
    def build(tree: Tree, depth: int) -> Expression:
        if depth > MAX_NESTING:
            cause = f"the expression nests more than {MAX_NESTING} operations or parentheses, which is the limit"
            raise InputError(cause, "Define its parts on lines of their own", place)
        words = [child for child in tree.children if isinstance(child, str)]
        operands = tuple(build(child, depth + 1) for child in tree.children if isinstance(child, Tree))
        match tree.data:
            case "number":
                return number(words[0], place)
            case "symbol":
                return unquote(words[0])
            case "group":
                return operands[0]
            case "sign":
                return operands[0] if words[0] == "+" else Operation("neg", operands)
            case "call" if words[0] not in FUNCTIONS:
                raise InputError(f"the function `{words[0]}` is not supported", _REMEDY, place)
        return Operation(_SPELLINGS.get(words[0], str(words[0])), operands)

    return build(parse("expression", text, place, lambda _: _REMEDY), 0)


def format_label(label: str) -> str:
    return label if re.fullmatch(r"[^\W\d][\w.]*", label) and label not in ("free", "NA") else quoted(label)


def format_expression(expression: Expression, least: int = 0) -> str:
    """Text that parses to the same tree; in parentheses if its operator's precedence is under `least`."""
    if isinstance(expression, str):
        return format_label(expression)
    if not isinstance(expression, Operation):
        return f"({format_number(expression)})" if expression < 0 else format_number(expression)
    operator, operands = expression.operator, expression.operands
    if operator in FUNCTIONS:
        return f"{operator}({format_expression(operands[0])})"
    own = _PRECEDENCE[operator]
    if operator == "neg":
        text = f"-{format_expression(operands[0], own)}"
    else:
        left, right = (own + 1, own - 1) if operator == "^" else (own, own + 1)
        text = f"{format_expression(operands[0], left)} {operator} {format_expression(operands[1], right)}"
    return f"({text})" if own < least else text
