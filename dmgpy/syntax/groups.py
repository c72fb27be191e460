"""What a text says of groups: `equal`, `free`, `@ Pasteur`, and the statements that hold in one group."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from lark import Token

from dmgpy.errors import InputError, Place, listing
from dmgpy.spelling import respelling
from dmgpy.syntax.parsing import check_ends, excerpt, quote, quoted, unquote
from dmgpy.syntax.statements import (
    BIDIRECTED,
    DIRECTED,
    INTERCEPT,
    THRESHOLD,
    AppliedDefaults,
    Edge,
    Equal,
    Free,
    ParameterStatement,
    Position,
    Statement,
    Threshold,
)

EQUAL_KINDS = (
    *("loadings", "intercepts", "thresholds", "means", "regressions"),
    *("residuals", "residual.covariances", "lv.variances", "lv.covariances"),
)

_NAME = r'"(?:[^"]|"")+"|`[^`]+`|[^\s"`,~|<>=+*]+?'
_PARAMETER = re.compile(rf"\s*({_NAME})\s*(<->|->|=~|~~|~|\|)\s*({_NAME})\s*(?:,|$)")


def parse_equal(kinds: str, place: Place | None = None) -> Equal:
    """Read `loadings intercepts` or `loadings,intercepts`."""
    words = kinds.replace(",", " ").split()
    for word in words or [kinds]:
        if word not in EQUAL_KINDS:
            remedy = respelling(word, EQUAL_KINDS, f"The choices are {listing(EQUAL_KINDS, len(EQUAL_KINDS))}")
            raise InputError(f"`{excerpt(word)}` is not a kind of parameter that can be equal", remedy, place)
    return Equal(tuple(dict.fromkeys(words)), place=place)


def parse_free(text: str, place: Place | None = None) -> list[Free]:
    """Read parameters in either syntax, with commas between: `x3 ~ 1, visual -> x2, u | t1`."""
    parameters: list[Free] = []
    start = 0
    while start < len(text) or not parameters:
        found = _PARAMETER.match(text, start)
        if not found or (found[2] == THRESHOLD and not re.fullmatch("t[1-9][0-9]*", found[3])):
            remedy = "Name each as in `x3 ~ 1`, `f =~ x2`, `f -> x2` or `u | t1`, with commas between"
            raise InputError(f"`{excerpt(text[start:])}` does not name a parameter to free", remedy, place)
        left, operator, right = unquote(found[1].strip("`")), found[2], unquote(found[3].strip("`"))
        if operator == "~":
            ends = INTERCEPT if found[3] == "1" else right, DIRECTED, left
        elif operator == THRESHOLD:
            ends = right, THRESHOLD, left
        else:
            ends = left, DIRECTED if operator in ("=~", DIRECTED) else BIDIRECTED, right
        if operator != THRESHOLD:
            check_ends(*ends, place)
        parameters.append(Free(*ends, place=place))
        start = found.end()
    return parameters


def format_free(parameter: Free) -> str:
    source, target = (
        name if re.fullmatch(r"[\w.]+", name) else quoted(name) for name in (parameter.source, parameter.target)
    )
    return f"{target} | {source}" if parameter.arrow == THRESHOLD else f"{source} {parameter.arrow} {target}"


def read_group(words: Iterable[Token], place: Place) -> str | Position | None:
    """The group that follows `@` among a line's words, if one does."""
    for word in words:
        if word.type == "GROUP":
            return unquote(word)
        if word.type == "NTH_GROUP":
            number, count = map(int, word.strip("()").split(" of "))
            if not 1 <= number <= count:
                raise InputError(f"there is no group {word}", f"Count from 1 to {count}", place)
            return Position(number, count)
    return None


def format_group(group: str | Position | None) -> str:
    """What follows a parameter's name."""
    if isinstance(group, Position):
        return f" @ ({group.number} of {group.count})"
    return "" if group is None else f" @ {quote(group)}"


def check_groups(statements: Iterable[Statement], groups: Sequence[str]) -> None:
    """Refuse a line about a group that the data lack. With no groups, that is any line about one."""
    for line in statements:
        group = line.group if isinstance(line, ParameterStatement) else None
        if group is not None and not groups:
            remedy = "Name their column with a line such as `group school`, or with --group"
            raise InputError("this line has a setting for each group, but the model has no groups", remedy, line.place)
        if isinstance(group, Position) and group.count != len(groups):
            cause = f"this line has settings for {group.count} groups, but the data have {len(groups)}"
            raise InputError(cause, f"Give one for each of {listing(groups)}, in that order", line.place)
        if isinstance(group, str) and group not in groups:
            remedy = respelling(group, groups, f"The groups are {listing(groups)}")
            raise InputError(f"there is no group called {group}", remedy, line.place)


def statements_in_group(statements: Sequence[Statement], name: str, number: int) -> list[Statement]:
    """The statements of the group `name`, which is the `number`-th from 1, as those of a model with no groups.

    A line for this group takes the place of the lines of its kind that speak of the same parameter in every group.
    """

    def is_here(line: ParameterStatement) -> bool:
        return line.group.number == number if isinstance(line.group, Position) else line.group == name

    specific: dict[object, list[Statement]] = {}
    for line in statements:
        if isinstance(line, ParameterStatement) and is_here(line):
            specific.setdefault(_subject(line), []).append(replace(line, group=None))
    replaced = set(specific)
    chosen: list[Statement] = []
    for line in statements:
        if isinstance(line, AppliedDefaults):
            added = statements_in_group(line.added, name, number)
            chosen.append(replace(line, added=tuple(edge for edge in added if isinstance(edge, Edge))))
        elif not isinstance(line, ParameterStatement):
            chosen.append(line)
        elif _subject(line) in replaced:
            chosen += specific.pop(_subject(line), [])
        elif line.group is None:
            chosen.append(line)
    return chosen


def _subject(line: Any) -> object:
    """The kind of a line, and the parameter that it is about."""
    if isinstance(line, Threshold):
        return line.variable, line.number
    ends = (line.source, line.target)
    return type(line), line.arrow, frozenset(ends) if line.arrow == BIDIRECTED else ends
