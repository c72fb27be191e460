"""dagitty's text graphs (grammars/dagitty.lark), to statements and back."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import cast

from lark import Token, Tree

from dmgpy.errors import InputError, Place
from dmgpy.syntax.graph import parse_graph_line
from dmgpy.syntax.parsing import check_count, check_ends, first_hint, number, numbered_lines, parse
from dmgpy.syntax.statements import (
    BIDIRECTED,
    DIRECTED,
    INTERCEPT,
    Cyclic,
    Edge,
    Latents,
    Statement,
    Variables,
)

MOST_NESTING = 50

_HEADER = re.compile(
    r'(?i)(?:[\s\ufeff]|#[^\r\n]*+)*+(?:strict\s+)?(?:dag|mag|pdag|pag|digraph)(?:\s+(?:[\w.]+|"[^"\n]*"))?\s*\{'
)
_QUOTED_OR_COMMENT = r'"(?:\\"|[^"\n])*"|#.*'
_remedy = first_hint(
    ((r"-->|<--", "Write arrows as `->`, `<-` and `<->`"),),
    "Write edges as `X -> Y` or `X <-> Y`, with double quotes around a name that has spaces or signs",
)


@dataclass(frozen=True)
class Question(Statement):
    """The variables that are marked as the causes and the outcomes of interest."""

    exposures: tuple[str, ...]
    outcomes: tuple[str, ...]


@dataclass(frozen=True)
class Coordinates(Statement):
    """Where a variable is drawn, with y running downwards."""

    name: str
    x: float
    y: float


def is_dagitty(text: str) -> bool:
    return _HEADER.match(text) is not None


def parse_dagitty(text: str, source: str = "graph") -> list[Statement]:
    """The statements of a dagitty graph. Lines of a .graph text, such as `ordinal Q1`, may follow its last brace."""
    lines = {place.line: line for line, place in numbered_lines(text, source) if not line.startswith("#")}
    text = "\n".join(lines.get(k, "") for k in range(1, max(filter(None, lines), default=0) + 1))
    end = _closing_brace(text, source)
    reader = _Reader(source)
    reader.read_group(parse("dagitty", text[:end], Place(source), _remedy))
    statements = reader.statements()
    for line, place in numbered_lines("\n" * text.count("\n", 0, end) + text[end:].lstrip(";"), source):
        if is_dagitty(line):
            raise InputError("a second graph starts here", "Keep one graph in a file", place)
        statements += parse_graph_line(line, place, len(statements))
    return statements


def _closing_brace(text: str, source: str) -> int:
    """The position just past the brace that closes the graph."""
    depth = 0
    for match in re.finditer(rf"{_QUOTED_OR_COMMENT}|[{{}}]", text):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if depth > MOST_NESTING:
            raise InputError(f"braces are nested over {MOST_NESTING} deep", "Write the edges out", Place(source))
        if match[0] == "}" and depth == 0:
            return match.end()
    raise InputError("a brace is not closed", "End the graph, and each group of names, with }", Place(source))


@dataclass
class _Reader:
    source: str
    places: dict[str, Place] = field(default_factory=dict)
    attributes: dict[str, dict[str, str]] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def read_group(self, group: Tree) -> list[str]:
        """Take in the statements between two braces, and return the names in them."""
        chains = [child for child in cast(list[Tree], group.children) if child.data == "chain"]
        return list(dict.fromkeys(name for chain in chains for name in self._read_chain(chain)))

    def _read_chain(self, chain: Tree) -> list[str]:
        parts, attributes = list(chain.children), {}
        if isinstance(parts[-1], Tree) and parts[-1].data == "attributes":
            for attribute in cast(list[Tree], parts.pop().children):
                words = [_unquote(word) for word in cast(list[Token], attribute.children)]
                attributes[words[0].lower()] = words[-1]
        ends = [self.read_group(end) if isinstance(end, Tree) else [self._read_name(end)] for end in parts[::2]]
        for left, arrow, right in zip(ends, cast(list[Token], parts[1::2]), ends[1:], strict=False):
            self._add_edges(left, arrow, right)
        if len(ends) == 1:
            for name in ends[0]:
                self.attributes[name] |= attributes
        return [name for names in ends for name in names]

    def _read_name(self, word: Token) -> str:
        name, place = _unquote(word), Place(self.source, word.line)
        if not name:
            raise InputError("a name is empty", "Write it between the double quotes", place)
        check_ends(name, BIDIRECTED, name, place)
        self.places.setdefault(name, place)
        self.attributes.setdefault(name, {})
        return name

    def _add_edges(self, left: list[str], marks: Token, right: list[str]) -> None:
        place = Place(self.source, marks.line)
        if marks == "--" or "@" in marks:
            kind = "an undirected edge" if marks == "--" else "an edge with a circle"
            remedy = "It stands for several models: choose one, and write `->`, `<-` or `<->`"
            raise InputError(f"`{marks}` is {kind}, which is not supported", remedy, place)
        check_count(len(self.edges) + len(left) * len(right), place)
        arrow = BIDIRECTED if marks in ("<->", "↔") else DIRECTED
        for source, target in product(right, left) if marks in ("<-", "←") else product(left, right):
            check_ends(source, arrow, target, place)
            self.edges.append(Edge(source, arrow, target, place=place))

    def statements(self) -> list[Statement]:
        statements: list[Statement] = [Cyclic(place=Place(self.source))]
        for name in self.places:
            statements += self._declare(name)
        exposures, outcomes = self._marked("exposure", "source"), self._marked("outcome", "target")
        if exposures and outcomes:
            statements.append(Question(exposures, outcomes))
        return [*statements, *self.edges]

    def _marked(self, *words: str) -> tuple[str, ...]:
        return tuple(name for name, attributes in self.attributes.items() if attributes.keys() & words)

    def _declare(self, name: str) -> Iterator[Statement]:
        attributes, place = self.attributes[name], self.places[name]
        if "selected" in attributes:
            raise InputError(f"selection nodes such as {name} are not supported", "Remove `selected`", place)
        yield (Latents if attributes.keys() & {"latent", "unobserved"} else Variables)((name,), place=place)
        if "pos" in attributes:
            coordinates = attributes["pos"].split(",")
            if len(coordinates) != 2:
                raise InputError(f"the position of {name} is not two numbers", 'Write it as pos="0.5,1"', place)
            yield Coordinates(name, number(coordinates[0].strip(), place), number(coordinates[1].strip(), place))


def _unquote(word: str) -> str:
    return word[1:-1].replace('\\"', '"') if word.startswith('"') else str(word)


def _quote(name: str) -> str:
    if re.fullmatch(r"[0-9A-Za-z_.]+", name) and name != "graph":
        return name
    if name == "graph" or name.endswith("\\") or not name.isprintable():
        remedy = "Rename it: `graph` is reserved, and a name cannot end in a backslash or hold a control character"
        raise InputError(f"dagitty's format cannot hold the name {name!r}", remedy)
    return '"' + name.replace('"', '\\"') + '"'


def format_dagitty(statements: Iterable[Statement]) -> str:
    """The graph alone, as dagitty has no place for labels, values, intercepts, variances or definitions."""
    nodes: dict[str, list[str]] = {}  # Each one's attributes.
    edges: dict[object, str] = {}
    for statement in statements:
        marked: list[tuple[str, str]] = []
        match statement:
            case Latents(names):
                marked = [(name, "latent") for name in names]
            case Question(exposures, outcomes):
                marked = [(name, "exposure") for name in exposures] + [(name, "outcome") for name in outcomes]
            case Coordinates(name, x, y):
                marked = [(name, f'pos="{x:g},{y:g}"')]
            case Variables(names):
                nodes |= {name: [] for name in names if name not in nodes}
            case Edge(source, arrow, target, value=value):
                nodes |= {name: [] for name in (source, target) if name not in nodes and name != INTERCEPT}
                if source not in (INTERCEPT, target) and value != 0:
                    pair = (source, target) if arrow == DIRECTED else frozenset((source, target))
                    edges.setdefault(pair, f"{_quote(source)} {arrow} {_quote(target)}")
        for name, attribute in marked:
            nodes.setdefault(name, []).append(attribute)
    lines = [f"{_quote(name)} [{','.join(marks)}]" if marks else _quote(name) for name, marks in nodes.items()]
    return "\n".join(["dag {", *lines, *edges.values(), "}\n"])
