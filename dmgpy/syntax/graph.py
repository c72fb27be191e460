"""The .graph language (grammars/graph.lark), to statements and back."""

from collections.abc import Iterable
from itertools import combinations
from math import comb
from typing import cast

from lark import Token

from dmgpy.errors import InputError, Place
from dmgpy.syntax.expressions import (
    format_constraint,
    format_expression,
    format_label,
    linear_constraint,
    parse_expression,
)
from dmgpy.syntax.groups import format_free, format_group, parse_equal, parse_free, read_group
from dmgpy.syntax.parsing import (
    ARROW_HINTS,
    check_count,
    check_ends,
    first_hint,
    format_number,
    number,
    numbered_lines,
    parse,
    positive,
    quote,
    unquote,
)
from dmgpy.syntax.priors import format_prior, parse_prior_line
from dmgpy.syntax.statements import (
    BIDIRECTED,
    DIRECTED,
    INTERCEPT,
    THRESHOLD,
    ClassPrior,
    Cluster,
    Constraint,
    Cyclic,
    Defaults,
    Definition,
    DistributionPrior,
    Edge,
    Equal,
    Free,
    Group,
    Independent,
    Latents,
    Ordinals,
    Orthogonal,
    Ranks,
    Statement,
    Threshold,
    Variables,
    Weights,
    Wiggle,
)

KEYWORDS = (
    *("correlated", "independent", "variables", "latent", "ordinal", "ranks", "cyclic", "defaults", "orthogonal"),
    *("group", "cluster", "weights", "equal", "free", "wiggle", "prior"),
)

_remedy = first_hint(
    (
        (r"^ordinal\b", "Write `ordinal Q1 Q2`, or with the levels in order, `ordinal Q1 Q2 = low < mid < high`"),
        (r"^ranks\b[^>]*$", "Write `ranks A B`, or `ranks all`"),
        (r":=", "Write `name := expression`, with a name that starts with a letter and has no spaces"),
        (r"^group\b[^>]*$", "Write `group COLUMN`, with double quotes around a name that has spaces"),
        (r"^cluster\b[^>]*$", "Write `cluster COLUMN`, with double quotes around a name that has spaces"),
        (r"^weights\b[^>]*$", "Write `weights COLUMN`, with double quotes around a name that has spaces"),
        (r"^(equal|free)$", "Say what, as in `equal loadings intercepts` or `free x3 ~ 1`"),
        (r"^wiggle\b[^>]*$", "Write a standard deviation, as in `wiggle 0.1`"),
        *ARROW_HINTS,
        (r"\|", "Write a threshold as `u | t1 = 0.5` or `u | t1 = a`, with the spaces"),
        (r"\s@", "Write `X -> Y @ GROUP = a`, with double quotes around a name that has spaces"),
        (r"^(correlated|independent)\b", "List the names with spaces between; it needs two or more"),
        (r"^(variables|latent)\b", "List the names with spaces between"),
        (r"^(cyclic|orthogonal)\b", "Write the keyword alone on its line"),
        (r"^defaults\b", "Write `defaults` and then sem, cfa, growth or lavaan"),
        (rf"(?i)^(variable|latents|default|groups|weight|{'|'.join(KEYWORDS)})\b",
         f"The keywords are {', '.join(KEYWORDS)}, in lower case"),
        (r"[>→↔]\s*#\S", 'A word that starts with # opens a comment. If it is a name, put it in double quotes'),
        (r"=\s*-?\d+,\d", "Write decimals with a point"),
        (r"=", "Write `X -> Y = 0.5` to fix a value or `X -> Y = a` to label it, with a space before `=`"),
        (r"(?i)^df\s+\d|>\s*\S+\s+-?[\d.]+(\s|$)", "Priors go in the .priors file; to fix a value, write `X -> Y = 1`"),
        (r"[>→↔].*[+,;]", "Write one edge a line"),
    ),
    "Write an edge a line, as `X -> Y` or `X <-> Y`, with double quotes around a name that has spaces",
)  # fmt: skip


def parse_graph(text: str, source: str = "graph") -> list[Statement]:
    """The statements of a .graph text, in order. Repeated and reversed edges stay as they are."""
    statements: list[Statement] = []
    for line, place in numbered_lines(text, source):
        statements += parse_graph_line(line, place, len(statements))
    return statements


def parse_graph_line(line: str, place: Place, n_earlier: int) -> list[Statement]:
    """The statements of one line. `n_earlier` counts those before it, towards the limit on a model's size."""
    tree = parse("graph", line, place, _remedy)
    words = cast(list[Token], tree.children)
    names = tuple(unquote(word) for word in words if word.type == "NAME")
    if tree.data != "edge" and INTERCEPT in names:
        check_ends(INTERCEPT, BIDIRECTED, INTERCEPT, place)
    check_count(n_earlier + (comb(len(names), 2) if tree.data == "correlated" else 1), place)
    match tree.data:
        case "edge" | "threshold":
            return [_parameter(words, place)]
        case "constraint":
            return [linear_constraint(parse_expression(words[0], place), parse_expression(words[1], place), place)]
        case "independent":
            _check_distinct(names, place)
            return [Independent(names, place=place)]
        case "group":
            return [Group(names[0], place=place)]
        case "cluster":
            return [Cluster(names[0], place=place)]
        case "weights":
            return [Weights(names[0], place=place)]
        case "equal":
            return [parse_equal(words[0], place)]
        case "free":
            return [*parse_free(words[0], place)]
        case "prior":
            prior = parse_prior_line(words[0], place)
            if not isinstance(prior, DistributionPrior | ClassPrior):
                remedy = "Write one as in `prior X -> Y normal(0, 0.1)`, or move the line to the .priors file"
                raise InputError("the line names no distribution", remedy, place)
            return [prior]
        case "wiggle":
            return [Wiggle(positive(words[0], "the standard deviation of `wiggle`", place), place=place)]
        case "definition":
            return [Definition(unquote(words[0]), parse_expression(words[1], place), place=place)]
        case "correlated":
            _check_distinct(names, place)
            return [Edge(one, BIDIRECTED, other, place=place) for one, other in combinations(names, 2)]
        case "variables":
            return [Variables(names, place=place)]
        case "latent":
            return [Latents(names, place=place)]
        case "ordinal":
            levels = tuple(unquote(word) for word in words if word.type == "LEVEL")
            _check_distinct(levels, place)
            return [Ordinals(names, levels, place=place)]
        case "ranks":
            return [Ranks(names, place=place)]
        case "cyclic":
            return [Cyclic(place=place)]
        case "defaults":
            return [Defaults(words[0].strip(), place=place)]
        case "orthogonal":
            return [Orthogonal(place=place)]
    return []


def _check_distinct(names: tuple[str, ...], place: Place) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"{name} is listed twice", "List it once, or correct the one that is misspelt", place)
        seen.add(name)


def _parameter(words: list[Token], place: Place) -> Edge | Threshold:
    settings = [word for word in words if word.type in ("NUMBER", "FREE", "LABEL")]
    given = {word.type: word for word in settings}
    if len(given) < len(settings) or {"NUMBER", "FREE"} <= given.keys():
        raise InputError("the edge's settings conflict", "Give it one label at most, and one value or `free`", place)
    label = unquote(given["LABEL"]) if "LABEL" in given else None
    value = number(given["NUMBER"], place) if "NUMBER" in given else None
    source, group = unquote(words[0]), read_group(words, place)
    if words[1].type == "RANK":
        return Threshold(source, int(words[1][1:]), label, value, "FREE" in given, group=group, place=place)
    arrow, target = DIRECTED if words[1].type == "DIRECTED" else BIDIRECTED, unquote(words[2])
    check_ends(source, arrow, target, place, value)
    # Naming an intercept frees it, since a latent's is otherwise fixed.
    free = "FREE" in given or (source == INTERCEPT and value is None)
    return Edge(source, arrow, target, label, value, free, group=group, place=place)


def format_graph(statements: Iterable[Statement]) -> str:
    """A .graph text that parses to these statements."""
    return "".join(f"{_format(statement)}\n" for statement in statements)


def _format_settings(line: Edge | Threshold, *, free: bool) -> str:
    parts = [format_group(line.group)]
    if line.label is not None:
        parts.append(format_label(line.label))
    if line.value is not None:
        parts.append(format_number(line.value))
    elif free:
        parts.append("free")
    return " = ".join(parts)


def _format(statement: Statement) -> str:
    match statement:
        case Edge(source, arrow, target, free=free):
            settings = _format_settings(statement, free=free and source != INTERCEPT)
            return f"{quote(source)} {arrow} {quote(target)}{settings}"
        case Threshold(variable, rank, free=free):
            return f"{quote(variable)} {THRESHOLD} t{rank}{_format_settings(statement, free=free)}"
        case Constraint():
            text = format_constraint(statement)  # A label such as `group` must not open the line.
            return f"1 * {text}" if text.split()[0] in KEYWORDS else text
        case Independent(names):
            return " ".join(["independent", *map(quote, names)])
        case Cluster(column):
            return f"cluster {quote(column)}"
        case Weights(column):
            return f"weights {quote(column)}"
        case Group(column):
            return f"group {quote(column)}"
        case Equal(kinds):
            return " ".join(["equal", *kinds])
        case Free():
            return f"free {format_free(statement)}"
        case DistributionPrior() | ClassPrior():
            return f"prior {format_prior(statement)}"
        case Wiggle(sd):
            return f"wiggle {format_number(sd)}"
        case Definition(name, expression):
            return f"{format_label(name)} := {format_expression(expression)}"
        case Variables(names):
            return " ".join(["variables", *map(quote, names)])
        case Latents(names):
            return " ".join(["latent", *map(quote, names)])
        case Ranks(names):
            return " ".join(["ranks", *map(quote, names)])
        case Ordinals(names, levels):
            order = " = " + " < ".join(map(quote, levels)) if levels else ""
            return " ".join(["ordinal", *map(quote, names)]) + order
        case Cyclic():
            return "cyclic"
        case Defaults(choice):
            return f"defaults {choice}"
        case Orthogonal():
            return "orthogonal"
    raise TypeError(f"{statement} does not belong in a .graph text")
