"""lavaan's model syntax (grammars/lavaan.lark) as it is written, before any default is applied."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from lark import Token, Tree

from dmgpy.errors import InputError, Place
from dmgpy.syntax.expressions import parse_expression
from dmgpy.syntax.parsing import check_count, excerpt, first_hint, number, numbered_lines, parse
from dmgpy.syntax.statements import INTERCEPT, Definition

_QUOTED = r"`[^`]*`|\"[^\"]*\"|'[^']*'"

# What is refused by name, as (pattern, name, remedy).
_ONE_GROUP = "Fit each group as a domain of its own"
_UNSUPPORTED = (
    (r"<-", "R code (`<-`)", "Keep only the model, without the assignment and the quotes around it"),
    (r"->|[→↔]", "an arrow in lavaan syntax", "Write `y ~ x` or `x ~~ y`, or name the file .graph"),
    (r"(?i)^(group|class|block)\s*:(?!=)", "a model with several groups (`group:`)", _ONE_GROUP),
    (r"(?i)^level\s*:(?!=)", "a multilevel model (`level:`)", "Fit a model of one level"),
    (r"~\s*\*\s*~", "a scale factor (`~*~`)", "Remove it; name ordered columns with --ordinal"),
    (r"<\s*~", "a formative factor (`<~`)", "Regress a latent on its causes with `~`, and give it indicators"),
    (r"\|", "a threshold (`|`)", "Remove it: the columns named with --ordinal get free thresholds"),
    (r"[<>]", "an inequality (`<` or `>`)", "Remove it, or state a prior in the .priors file"),
    (r"(?<![\w.])c\s*\(", "a modifier for several groups (`c(...)`)", _ONE_GROUP),
    (r"(?<![\w.])efa\s*\(", "an exploratory block (`efa()`)", "List each factor's loadings"),
    (r"(?<![\w.])equal\s*\(", "`equal()`", "Give the parameters one label, as in `a*x1 + a*x2`"),
    (r"(?<![\w.])(prior|lower|upper)\s*\(", "`prior()`, `lower()` or `upper()`", "State priors in the .priors file"),
    (r"(?<![\w.])rv\s*\(", "a random slope (`rv()`)", "Fit a model with fixed slopes"),
    (r":(?!=)", "an interaction (`x:z`)", "Add the product to the data as a column of its own"),
)
_remedy = first_hint(
    (
        (r"==", "`==` can join two labels, or a label and a number; other constraints are not supported"),
        (r":=", "Write `name := expression`"),
        (r"=\s+~|~=|~\s+~", "Write the operator as `=~` or `~~`, with no space inside"),
    ),
    "Write `f =~ x1 + x2`, `y ~ x1 + x2`, `x ~~ y` or `y ~ 1`, with any value or label before its term, as in `a*x1`",
)


@dataclass(frozen=True)
class Term:
    """One parameter of a formula. In `y ~ 1`, `right` is `_INT`; in `f =~ 0`, which only declares f, it is f."""

    left: str
    operator: str
    right: str
    place: Place
    label: str | None = None
    value: float | None = None
    free: bool = False
    start: float | None = None


@dataclass
class Formulas:
    terms: list[Term] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    equalities: list[tuple[str | float, str | float, Place]] = field(default_factory=list)


def read_formulas(text: str, source: str) -> Formulas:
    formulas = Formulas()
    for formula, place in _join(text, source):
        tree = parse("lavaan", formula, place, _remedy)
        words = cast(list[Token], tree.children)
        if tree.data == "definition":
            formulas.definitions.append(Definition(_name(words[0]), parse_expression(words[1], place), place=place))
        elif tree.data == "equality":
            one, other = (_number(word, place) if word.type == "NUMBER" else _name(word) for word in words)
            formulas.equalities.append((one, other, place))
        else:
            lefts, _, *terms = cast(list[Tree], tree.children)
            check_count(len(formulas.terms) + len(lefts.children) * len(terms), place)
            names = map(_name, cast(list[Token], lefts.children))
            formulas.terms += (_term(name, str(words[1]), term, place) for name in names for term in terms)
    return formulas


def _join(text: str, source: str) -> Iterator[tuple[str, Place]]:
    """The formulas, without comments. As in lavaan, a line with no operator goes on with the formula before it."""
    parts: list[str] = []
    first, last_line, has_operator = Place(source), 0, False
    for line, place in numbered_lines(text, source):
        code = re.sub(rf"({_QUOTED})|[#!].*", r"\1", line)
        for part in filter(None, map(str.strip, re.findall(rf"(?:{_QUOTED}|[^;])+", code))):
            bare = re.sub(_QUOTED, "x", part)
            for pattern, what, remedy in _UNSUPPORTED:
                if re.search(pattern, bare):
                    raise InputError(f"{what} is not supported, in `{excerpt(part)}`", remedy, place)
            starts = re.search("[~=]", bare) is not None
            if starts and has_operator:
                yield "".join(parts), first
                parts = []
            if not parts:
                first, last_line = place, cast(int, place.line)
            parts += ["\n" * (cast(int, place.line) - last_line) or " ", part]
            last_line, has_operator = cast(int, place.line), starts or has_operator
    if parts:
        yield "".join(parts), first


def _name(word: str) -> str:
    return word.strip("`")


def _number(word: str, place: Place) -> float:
    return number("".join(word.split()), place)


def _term(left: str, operator: str, tree: Tree, formula: Place) -> Term:
    *modifiers, word = cast(list[Token], tree.children)
    place = replace(formula, line=cast(int, formula.line) + cast(int, word.line) - 1)
    term = Term(left, operator, _name(word), place)
    if word.type == "NUMBER":
        if (operator, word) not in (("~", "1"), ("~", "0"), ("=~", "0")):
            remedy = "Fix a value as in `0.5*x`, or an intercept as in `y ~ 0.5*1`"
            raise InputError(f"the number {word} stands where a variable should", remedy, place)
        term = replace(term, right=INTERCEPT if operator == "~" else left, value=0.0 if word == "0" else None)
    for modifier in modifiers:
        term = merge(term, _modified(Term(left, operator, term.right, place), modifier))
    return term


def _modified(term: Term, modifier: Token | Tree) -> Term:
    function = None
    if isinstance(modifier, Tree):
        function = "start" if modifier.data == "start_value" else modifier.children[0]
        modifier = cast(Token, modifier.children[-1])
    match function, modifier.type:
        case None, "NUMBER":
            return replace(term, value=_number(modifier, term.place))
        case None, "NAME":
            return replace(term, free=True) if modifier == "NA" else replace(term, label=_name(modifier))
        case None | "label", "STRING":
            return replace(term, label=modifier[1:-1])
        case "start", "NUMBER":
            return replace(term, start=_number(modifier, term.place))
    remedy = "Use a number, NA, a label, label() or start()"
    raise InputError(f"the modifier `{function}({modifier})` is not supported", remedy, term.place)


def merge(term: Term, again: Term) -> Term:
    """One parameter that is mentioned twice, as in `NA*x + a*x`."""
    labels = {term.label, again.label} - {None}
    values = {term.value, again.value} - {None}
    free = term.free or again.free
    if len(labels) > 1 or len(values) + free > 1:
        cause = f"`{again.left} {again.operator} {again.right.replace(INTERCEPT, '1')}` has modifiers that conflict"
        raise InputError(cause, "Give it one label at most, and one value or NA", again.place)
    start = term.start if again.start is None else again.start
    return replace(term, label=next(iter(labels), None), value=next(iter(values), None), free=free, start=start)
