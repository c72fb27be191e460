"""Background knowledge for structure learning (grammars/knowledge.lark): edges, tiers and interventions."""

from dataclasses import dataclass
from typing import cast

from lark import Token

from dmgpy.errors import InputError
from dmgpy.syntax.parsing import check_count, first_hint, numbered_lines, parse, quote, unquote
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, Statement

JOINED = "--"
_ARROWS = {"DIRECTED": DIRECTED, "BIDIRECTED": BIDIRECTED, "JOINED": JOINED}

_remedy = first_hint(
    (
        (r"(?i)^tier", "Write `tier 1 A B`: the tier's number, then its names with spaces between"),
        (
            r"(?i)^interven",
            "Write `intervene X when condition = drug`: the variables that were set, then a column and its value in "
            "those rows, with spaces around the `=`. Put double quotes around a value that has spaces",
        ),
        (r"<[-–—−](?![->])|[←⟵]", "Arrows point right: write `Y <- X` as `X -> Y`"),
        (
            r"(?i)^(required?|forbid(den)?)\s",
            "Write one edge a line, as `X -> Y`, `X <-> Y` or, for any edge, `X -- Y` with spaces around the `--`. "
            "Put double quotes around a name that has spaces",
        ),
    ),
    "Start the line with `require`, `forbid`, `tier` or `intervene`, as in `require X -> Y` or `tier 1 X Y`",
)


@dataclass(frozen=True)
class Rule(Statement):
    """An edge that must be there, or must not. The arrow `--` stands for an edge of any kind."""

    required: bool
    source: str
    arrow: str
    target: str

    def __str__(self) -> str:
        return f"{'require' if self.required else 'forbid'} {quote(self.source)} {self.arrow} {quote(self.target)}"


@dataclass(frozen=True)
class Tier(Statement):
    """Variables that cause none in a tier of lower rank, directly or through others."""

    rank: int
    names: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join(["tier", str(self.rank), *map(quote, self.names)])


@dataclass(frozen=True)
class Intervention(Statement):
    """Variables that were set from outside, in the rows where `column` has `value`."""

    names: tuple[str, ...]
    column: str
    value: str

    def __str__(self) -> str:
        return " ".join(["intervene", *map(quote, self.names), "when", quote(self.column), "=", quote(self.value)])


Line = Rule | Tier | Intervention


def parse_knowledge(text: str, source: str = "knowledge") -> list[Line]:
    """The lines of a .knowledge text, in order. They are not yet checked against each other."""
    lines: list[Line] = []
    for line, place in numbered_lines(text, source):
        tree = parse("knowledge", line, place, _remedy)
        words = cast(list[Token], tree.children)
        names = tuple(unquote(word) for word in words if word.type == "NAME")
        check_count(len(lines) + 1, place)
        if tree.data == "tier":
            lines.append(Tier(int(words[0].rstrip(":")), names, place=place))
        elif tree.data == "intervene":
            lines.append(Intervention(names[:-2], names[-2], names[-1], place=place))
        elif tree.data != "blank":
            if names[0] == names[1]:
                raise InputError(f"the edge joins {names[0]} to itself", "Name two variables", place)
            lines.append(Rule(tree.data == "require", names[0], _ARROWS[words[1].type], names[1], place=place))
    return lines
