"""What stands before a `*` in a lavaan formula: values, labels, `NA`, `start()`, `prior()` and `c()`."""

import math
import re
from dataclasses import replace
from typing import cast

from lark import Tree

from dmgpy.errors import InputError, Place
from dmgpy.syntax.distributions import parse_distribution, subject_of
from dmgpy.syntax.expressions import build_expression, evaluate_expression, names_in
from dmgpy.syntax.statements import (
    THRESHOLD,
    Distribution,
)
from dmgpy.syntax.terms import Term, merge


def apply_modifiers(plain: Term, modifiers: list[Tree]) -> Term:
    """The term with what its modifiers say. Numbers multiply, as in `2*0.5*x`."""
    place = cast(Place, plain.place)
    remedy = "Use a number or arithmetic on numbers, NA, a label, label(), equal(), start() or prior()"
    term, numbers = plain, []
    for modifier in map(without_parentheses, modifiers):
        function = modifier.children[0] if modifier.data == "call" and len(modifier.children) == 2 else None
        argument = cast(Tree, modifier.children[-1])
        if entries := _entries_by_group(modifier):
            by_group = tuple(apply_modifiers(plain, [entry]) for entry in entries)
            if any(entry.by_group for entry in by_group):
                raise InputError("a `c()` stands inside another", "Write one, with an entry for each group", place)
            term = merge(term, replace(plain, by_group=by_group))
        elif modifier.data == "start_value" or function == "start":
            term = replace(term, start=_constant(argument, place, remedy))
        elif function == "prior":
            term = merge(term, replace(plain, prior=_prior(plain, argument)))
        elif function in ("label", "equal") and argument.data in ("string", "symbol"):
            term = merge(term, replace(plain, label=read_label(argument) or None))
        elif modifier.data == "symbol" and modifier.children == ["NA"]:
            term = merge(term, replace(plain, free=True))
        elif modifier.data in ("symbol", "string"):
            term = merge(term, replace(plain, label=read_label(modifier) or None))
        else:
            numbers.append(_constant(modifier, place, remedy))
    return merge(term, replace(plain, value=finite(math.prod(numbers), place))) if numbers else term


def _prior(term: Term, argument: Tree) -> Distribution | None:
    place = cast(Place, term.place)
    if argument.data != "string":
        raise InputError("the distribution in `prior()` has no quotes", 'Write `prior("normal(0, 0.1)")*x`', place)
    if term.operator == THRESHOLD:
        raise InputError("a prior for a threshold is not supported", "Remove it, or fix the threshold", place)
    return parse_distribution(read_label(argument), subject_of(*term.ends), place) if read_label(argument) else None


def _entries_by_group(modifier: Tree) -> list[Tree]:
    """The modifier of each group, in `c(a, b)`, `label(c("a", "b"))` or `start(c(1, 2))`; none in any other."""
    if modifier.data != "call":
        return []
    function, *arguments = cast(list[Tree], modifier.children)
    if function == "c":
        return arguments
    entries = _entries_by_group(arguments[0]) if len(arguments) == 1 else []
    return [Tree("call", [function, entry]) for entry in entries]


def without_parentheses(tree: Tree) -> Tree:
    """`(a)` and `c(a)` are `a`."""
    while tree.data == "group" or (tree.data == "call" and tree.children[:-1] == ["c"]):
        tree = cast(Tree, tree.children[-1])
    return tree


def read_name(word: object) -> str:
    return ":".join(part.strip("`") for part in re.findall(r"`[^`]+`|[^\s:]+", str(word)))


def read_label(tree: Tree) -> str:
    word = str(tree.children[0])
    return word[1:-1] if tree.data == "string" else read_name(word)


def _constant(tree: Tree, place: Place, remedy: str) -> float:
    expression = build_expression(tree, place)
    if (name := next(names_in(expression), None)) is not None:
        raise InputError(f"arithmetic on the name {name} is not supported here", remedy, place)
    return finite(float(evaluate_expression(expression, {})), place)


def finite(value: float, place: Place) -> float:
    if not math.isfinite(value):
        raise InputError(f"the arithmetic gives {value}, which is not a finite number", "Correct it", place)
    return value
