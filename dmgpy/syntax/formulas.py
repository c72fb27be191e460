"""lavaan's model syntax (grammars/lavaan.lark) as it is written, before any default is applied."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from lark import Token, Tree

from dmgpy.errors import InputError, Place
from dmgpy.syntax.expressions import (
    build_expression,
    linear_constraint,
    names_in,
    parse_expression,
)
from dmgpy.syntax.graph import KEYWORDS, parse_graph_line
from dmgpy.syntax.levels import parse_level
from dmgpy.syntax.modifiers import apply_modifiers, finite, read_label, read_name, without_parentheses
from dmgpy.syntax.parsing import check_count, excerpt, first_hint, numbered_lines, parse
from dmgpy.syntax.statements import (
    INTERCEPT,
    THRESHOLD,
    Constraint,
    Definition,
    Position,
    Statement,
)
from dmgpy.syntax.terms import Term

_QUOTED = r"`[^`]*`|\"[^\"]*\"|'[^']*'|[“„][^“”]*[“”]"
_TILDE = "[~˜∼]"
_KEYWORD_LINE = re.compile(
    rf"(?:{'|'.join(KEYWORDS)})(?:\s+[^\s+*=:|~˜∼](?:(?![:=]\s*=)[^~˜∼])*)?|free\s+[^\s+*/=:|~˜∼-].*"
)
_LEVEL_LINE = re.compile(r"(?i)level\s*:(?!\s*=)\s*(.*)")

# What is refused by name, as (pattern, name, remedy).
_GROUPS = "Write the model once, with a line such as `group school`, and `c(a, b)*` where the groups differ"
_UNSUPPORTED = (
    (r"<->|↔", "an arrow in lavaan syntax", "Write `x <-> y` as `x ~~ y`, or name the file .graph"),
    (r"<-", "R code (`<-`)", "Keep only the model, without the assignment and the quotes around it"),
    (r"->|→", "an arrow in lavaan syntax", "Write `x -> y` as `y ~ x` or, for a loading, `x =~ y`"),
    (r"(?i)^(group|class|block)\s*:(?!\s*=)", "a block for each of several groups (`group:`)", _GROUPS),
    (r"~\s*\*\s*~", "a scale factor (`~*~`)", "Remove it, and list ordered columns on a line `ordinal x1 x2`"),
    (r"<\s*~", "a formative factor (`<~`)", "Regress a latent on its causes with `~`, and give it indicators"),
    (r"^[^:]*[<>]", "an inequality constraint", "For its probability, define it, as in `bigger := a > b`"),
    (r"(?<![\w.])efa\s*\(", "an exploratory block (`efa()`)", "List each factor's loadings"),
    (r"(?<![\w.])(lower|upper)\s*\(", "a bound (`lower()` or `upper()`)", "State a prior with `prior()`"),
    (r"(?<![\w.])rv\s*\(", "a random slope (`rv()`)", "Fit a model with fixed slopes"),
)
_EQUALITY_REMEDY = "Write a constraint that is linear in its labels, as in `a == b` or `a + b + c == 3`"
_remedy = first_hint(
    ((r"=\s*=", _EQUALITY_REMEDY), (r":\s*=", "Write `name := expression`"), (r"~\s*=", "Write the operator as `=~`")),
    "Write `f =~ x1 + x2`, `y ~ x1 + x2`, `x ~~ y` or `y ~ 1`, with any value or label before its term, as in `a*x1`",
)


@dataclass
class Formulas:
    """`keyword_lines` are the statements of .graph lines, such as `ordinal x1`.

    `possible_products` are the regressions whose label stands bare, as in `y ~ a*x`: R's `lm` would multiply the two.
    """

    terms: list[Term] = field(default_factory=list)
    thresholds: list[Term] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    equalities: list[tuple[str | float, str | float, Place]] = field(default_factory=list)
    keyword_lines: list[Statement] = field(default_factory=list)
    possible_products: list[Term] = field(default_factory=list)
    level: str | None = None
    """That of the last `level:` line."""

    def groups(self) -> list[Position | None]:
        """The groups that `c(a, b)*` speaks of, or else None for all alike."""
        count = next((len(term.by_group) for term in (*self.terms, *self.thresholds) if term.by_group), 0)
        check_count(count * len(self.terms), None)
        return [Position(number, count) for number in range(1, count + 1)] or [None]

    def used_labels(self) -> set[str]:
        """The names in definitions and constraints."""
        defining = {name for definition in self.definitions for name in names_in(definition.expression)}
        defining |= {label for constraint in self.constraints for label, _ in constraint.weights}
        return defining | {side for *sides, _ in self.equalities for side in sides if isinstance(side, str)}


def read_formulas(text: str, source: str) -> Formulas:
    formulas = Formulas()
    for formula, place, is_keyword_line in _split_formulas(text, source):
        if level := _LEVEL_LINE.fullmatch(formula):
            formulas.level = parse_level(level[1], place)
            continue
        if is_keyword_line:
            formulas.keyword_lines += parse_graph_line(formula.replace("`", '"'), place, len(formulas.keyword_lines))
            continue
        if sides := re.fullmatch(rf"((?:{_QUOTED}|[^=~˜∼:`\"'“„])+)=\s*=(.+)", formula, re.DOTALL):
            formula = f"({sides[1].strip()}) == ({sides[2].strip()})"
        tree = parse("lavaan", formula, place, _remedy)
        if tree.data == "definition":
            name, expression = cast(list[Token], tree.children)
            formulas.definitions.append(Definition(read_name(name), parse_expression(expression, place), place=place))
        elif tree.data == "equality":
            _read_equality(cast(list[Tree], tree.children), place, formulas)
        else:
            _read_terms(tree, place, formulas)
    return formulas


def _split_formulas(text: str, source: str) -> Iterator[tuple[str, Place, bool]]:
    """Each formula or keyword line without comments, its place, and whether it is a keyword line.

    As in lavaan, a line with no operator goes on with the formula before it.
    """
    parts: list[str] = []
    first, last_line, has_operator = Place(source), 0, False
    for line, place in numbered_lines(text, source):
        code = re.sub(rf"({_QUOTED})|[#!].*", r"\1", line)
        for part in filter(None, map(str.strip, re.findall(rf"(?:{_QUOTED}|[^;])+", code))):
            unquoted = re.sub(_QUOTED, "x", part)
            awaits_term = bool(parts) and re.match(rf"[-+*/^(,=|]|{_TILDE}", parts[-1][-1]) is not None
            if not awaits_term and _KEYWORD_LINE.fullmatch(unquoted):
                yield part, place, True
                continue
            if _LEVEL_LINE.fullmatch(part):
                if parts:
                    yield "".join(parts), first, False
                parts, has_operator = [], False
                yield part, place, True
                continue
            for pattern, what, remedy in _UNSUPPORTED:
                if re.search(pattern, unquoted):
                    raise InputError(f"{what} is not supported, in `{excerpt(part)}`", remedy, place)
            starts_formula = re.search(f"[=|]|{_TILDE}", unquoted) is not None
            if starts_formula and has_operator:
                yield "".join(parts), first, False
                parts = []
            if not parts:
                first, last_line = place, cast(int, place.line)
            line_breaks = cast(int, place.line) - last_line  # Kept, so that each term knows its line.
            parts += ["\n" * line_breaks if line_breaks else " ", part]
            last_line, has_operator = cast(int, place.line), starts_formula or has_operator
    if parts:
        yield "".join(parts), first, False


def _read_equality(sides: list[Tree], place: Place, formulas: Formulas) -> None:
    """`a == b` and `a == 2` tie and fix parameters. Any other equality is a constraint."""
    one, other = (
        read_label(side) if side.data in ("symbol", "string") else build_expression(side, place)
        for side in map(without_parentheses, sides)
    )
    if isinstance(one, str) and isinstance(other, str):
        formulas.equalities.append((one, other, place))
        return
    constraint = linear_constraint(one, other, place)
    if len(constraint.weights) == 1:
        ((label, weight),) = constraint.weights
        formulas.equalities.append((label, finite(constraint.value / weight, place), place))
    else:
        formulas.constraints.append(constraint)


def _read_terms(formula: Tree, place: Place, formulas: Formulas) -> None:
    lefts, *terms = (child for child in formula.children if isinstance(child, Tree))
    operator = re.sub(_TILDE, "~", "".join(str(formula.children[1]).split()))
    check_count(len(formulas.terms) + len(lefts.children) * len(terms), place)
    for left in map(read_name, lefts.children):
        for tree in terms:
            *modifiers, variable = cast(list[Tree], tree.children)
            term = apply_modifiers(_plain_term(left, operator, variable, place), modifiers)
            term = replace(term, group=formulas.level) if formulas.level else term
            (formulas.thresholds if operator == THRESHOLD else formulas.terms).append(term)
            if term.is_regression and term.label and any(modifier.data == "symbol" for modifier in modifiers):
                formulas.possible_products.append(term)


def _plain_term(left: str, operator: str, variable: Tree, formula: Place) -> Term:
    variable = without_parentheses(variable)
    word = cast(Token, next(node for node in variable.iter_subtrees() if isinstance(node.children[0], str)).children[0])
    place = replace(formula, line=cast(int, formula.line) + cast(int, word.line) - 1)
    if operator == THRESHOLD and not (variable.data == "symbol" and re.fullmatch("t[1-9][0-9]{0,8}", word)):
        raise InputError(f"`{excerpt(word)}` is not a threshold", f"Write them as in `{left} | t1 + 0.5*t2`", place)
    if variable.data == "symbol":
        if operator == "=~" and ":" in word and "`" not in word:
            raise InputError(f"the product {word} stands as an indicator", "List the indicators with `+`", place)
        return Term(left, operator, read_name(word), place)
    if variable.data != "number":
        cause = f"`{left} {operator} ...` has an expression, at `{excerpt(word)}`, where a variable should stand"
        raise InputError(cause, "Join plain names with `+`, and put any value before its name, as in `-1*x`", place)
    if (operator, word) not in (("~", "1"), ("~", "0"), ("=~", "0")):
        remedy = "Fix a value as in `0.5*x`, or an intercept as in `y ~ 0.5*1`"
        raise InputError(f"the number {word} stands where a variable should", remedy, place)
    return Term(left, operator, INTERCEPT if operator == "~" else left, place, value=0.0 if word == "0" else None)
