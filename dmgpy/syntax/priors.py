"""The .priors language (grammars/priors.lark), to statements."""

from dataclasses import replace
from typing import cast

from lark import Token

from dmgpy.errors import InputError, Place, listing
from dmgpy.spelling import respelling
from dmgpy.syntax.distributions import CLASSES, parse_distribution, subject_of
from dmgpy.syntax.groups import format_group, read_group
from dmgpy.syntax.parsing import (
    ARROW_HINTS,
    check_ends,
    excerpt,
    first_hint,
    format_number,
    number,
    numbered_lines,
    parse,
    positive,
    quote,
    unquote,
)
from dmgpy.syntax.statements import (
    BIDIRECTED,
    DIRECTED,
    ClassPrior,
    CoefficientPrior,
    Degrees,
    DistributionPrior,
    ParameterStatement,
    ScalePrior,
    Statement,
)

_COEFFICIENT = "Write `X -> Y MEAN VARIANCE`, followed by `true` to fix the coefficient at the mean"
_remedy = first_hint(
    (
        (r"(?i)^df\b[^>]*$", "Write `df 3` or `df 3 per-district`"),
        (
            rf"\w\s*\(|^({'|'.join(CLASSES)})\s[^>]*$",
            "Write `X -> Y normal(0, 0.1)` or, for a class, `loadings normal(0, 1)`",
        ),
        *ARROW_HINTS[1:],
        (r"<[-–—−]>|↔", "Write `X <-> Y VALUE` for an entry of U, followed by `true` to fix the (co)variance there"),
    ),
    f"{_COEFFICIENT}, with double quotes around a name that has spaces",
)


def parse_priors(text: str, source: str = "priors") -> list[Statement]:
    """The statements of a .priors text, in order. A line that only repeats an earlier one is left out."""
    by_subject: dict[object, Statement] = {}
    for line, place in numbered_lines(text, source):
        if (statement := parse_prior_line(line, place)) is None:
            continue
        subject, meaning = _meaning(statement)
        if isinstance(statement, Degrees) and by_subject and subject not in by_subject:
            raise InputError("`df` comes after other priors", "Move it to the first line", place)
        earlier = by_subject.setdefault(subject, statement)
        if earlier is not statement and _meaning(earlier)[1] != meaning:
            first = cast(Place, earlier.place).line
            cause = f"`{format_prior(statement)}` contradicts `{format_prior(earlier)}` on line {first}"
            raise InputError(cause, "Remove one of the two", place)
    return list(by_subject.values())


def parse_prior_line(line: str, place: Place) -> Statement | None:
    """None for a comment."""
    tree = parse("priors", line, place, _remedy)
    if tree.data == "blank":
        return None
    read = {"degrees": _degrees, "coefficient": _coefficient, "scale": _scale, "stated": _stated, "whole_class": _class}
    words = cast(list[Token], tree.children)
    statement = read[tree.data]([word for word in words if word.type not in ("GROUP", "NTH_GROUP")], place)
    if isinstance(statement, ParameterStatement):
        return replace(statement, group=read_group(words, place))
    return statement


def _meaning(statement: Statement) -> tuple[object, object]:
    """What a statement is about, and what it says of it."""
    match statement:
        case CoefficientPrior(source, target, fixed=fixed):
            return (source, target, statement.group), replace(statement, variance=1.0) if fixed else statement
        case ScalePrior(source, target, value, fixed):
            return (frozenset((source, target)), statement.group), (value, fixed)
        case DistributionPrior(source, arrow, target, distribution):
            ends = (source, target) if arrow == DIRECTED else frozenset((source, target))
            return (ends, arrow, statement.group), distribution
        case ClassPrior(kind, distribution):
            return kind, distribution
    return "df", statement


def _degrees(words: list[str], place: Place) -> Statement:
    return Degrees(positive(words[0], "df", place), len(words) > 1, place=place)


def _coefficient(words: list[str], place: Place) -> Statement:
    source, target, fixed = unquote(words[0]), unquote(words[2]), words[-1].lower() == "true"
    check_ends(source, DIRECTED, target, place)
    if fixed and len(words) == 5:
        raise InputError("the variance is missing before `true`", _COEFFICIENT, place)
    mean = number(words[3], place)
    try:
        variance = positive(words[4], f"the prior variance of {source} -> {target}", place)
    except InputError:
        if not fixed:
            raise
        variance = 1.0  # A fixed coefficient's variance is ignored, and may be anything.
    return CoefficientPrior(source, target, mean, variance, fixed, place=place)


def _scale(words: list[str], place: Place) -> Statement:
    source, target, fixed = unquote(words[0]), unquote(words[2]), words[-1].lower() == "true"
    check_ends(source, BIDIRECTED, target, place)
    what = f"the variance entry {source} <-> {target}"
    value = positive(words[3], what, place) if source == target else number(words[3], place)
    return ScalePrior(source, target, value, fixed, place=place)


def _stated(words: list[str], place: Place) -> Statement:
    source, target = unquote(words[0]), unquote(words[2])
    arrow = BIDIRECTED if cast(Token, words[1]).type == "BIDIRECTED" else DIRECTED
    check_ends(source, arrow, target, place)
    distribution = parse_distribution(words[3], subject_of(source, arrow, target), place)
    return DistributionPrior(source, arrow, target, distribution, place=place)


def _class(words: list[str], place: Place) -> Statement:
    if (kind := str(words[0])) not in CLASSES:
        remedy = respelling(kind, CLASSES, f"Name an edge, or one of {listing(CLASSES, len(CLASSES))}")
        raise InputError(f"there is no class of parameters called `{excerpt(kind)}`", remedy, place)
    return ClassPrior(kind, parse_distribution(words[1], CLASSES[kind], place), place=place)


def format_prior(statement: Statement) -> str:
    """A line that parses to this statement."""
    match statement:
        case Degrees(df, per_district):
            return f"df {format_number(df)} per-district" if per_district else f"df {format_number(df)}"
        case CoefficientPrior(source, target, mean, variance, fixed):
            line = f"{quote(source)} -> {quote(target)}{format_group(statement.group)}"
            line += f" {format_number(mean)} {format_number(variance)}"
            return f"{line} true" if fixed else line
        case ScalePrior(source, target, value, fixed):
            line = f"{quote(source)} <-> {quote(target)}{format_group(statement.group)} {format_number(value)}"
            return f"{line} true" if fixed else line
        case DistributionPrior(source, arrow, target, distribution):
            return f"{quote(source)} {arrow} {quote(target)}{format_group(statement.group)} {distribution}"
        case ClassPrior(kind, distribution):
            return f"{kind} {distribution}"
    raise TypeError(f"{statement} does not belong in a .priors text")
