"""Background knowledge as what each pair of variables may be, with the lines at fault where it contradicts itself."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import networkx as nx
import numpy as np

from dmgpy.errors import InputError, listing
from dmgpy.spelling import suggestion
from dmgpy.syntax.knowledge import JOINED, Intervention, Line, Rule, Tier
from dmgpy.syntax.parsing import excerpt, quote
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED

NONE, FORWARD, BACKWARD, BOTH = range(4)
"""The states of a pair (i, j): no edge, i -> j, j -> i and i <-> j. A graph is a matrix of them, called its marks."""
MIRROR = np.array([NONE, BACKWARD, FORWARD, BOTH])
"""The state of (j, i), by that of (i, j)."""
_STATES = {DIRECTED: [FORWARD], BIDIRECTED: [BOTH], JOINED: [FORWARD, BACKWARD, BOTH]}


@dataclass
class Constraints:
    """`allowed[i, j, state]` says what a pair may be; `before[i, j]` that no directed path may lead from j to i."""

    names: list[str]
    allowed: np.ndarray
    before: np.ndarray
    warnings: list[str] = field(default_factory=list)
    rules: dict[frozenset[int], list[Line]] = field(default_factory=lambda: defaultdict(list))
    tiers: dict[int, Tier] = field(default_factory=dict)

    @property
    def required(self) -> np.ndarray:
        return ~self.allowed[:, :, NONE]

    @property
    def forbidden(self) -> np.ndarray:
        """True on the diagonal too."""
        return self.allowed[:, :, FORWARD:].sum(axis=2) == 0

    def lines_on(self, pairs: Iterable[Iterable[int]]) -> list[Line]:
        """The lines that bear on these pairs."""
        lines: list[Line] = []
        for i, j in pairs:
            lines += self.rules.get(frozenset((i, j)), [])
            if self.before[i, j] or self.before[j, i]:
                lines += [self.tiers[i], self.tiers[j]]
        return lines

    def precedence(self) -> nx.DiGraph:
        """The directed edges that are forced, and an edge from each variable to those of later tiers."""
        forced = self.allowed[:, :, FORWARD] & (self.allowed.sum(axis=2) == 1)
        return nx.from_numpy_array(forced | self.before, create_using=nx.DiGraph)


def conflict(cause: str, lines: Iterable[Line], remedy: str = "Remove or correct one of these lines") -> InputError:
    """An error that quotes the lines at fault, and stands at the last of them."""
    numbered = sorted({(line.place.line or 0 if line.place else 0, str(line)): line for line in lines}.items())
    quoted = listing((f"line {number} `{excerpt(text)}`" for (number, text), _ in numbered), 20)
    return InputError(f"{cause}: {quoted}", remedy, numbered[-1][1].place)


def constrain(
    lines: Sequence[Line], names: list[str], skipped: Sequence[str], directed: bool, ignored: Collection[str] = ()
) -> Constraints:
    """Apply the lines to graphs on `names`, which may have `directed` edges or only bi-directed ones.

    The table's other columns are `skipped`: those that the user has `ignored`, and those that cannot be used.
    """
    size, index = len(names), {name: number for number, name in enumerate(names)}
    found = Constraints(names, np.ones((size, size, 4), bool), np.zeros((size, size), bool))
    found.allowed[range(size), range(size), FORWARD:] = False
    for line in lines:
        _check_names(line, index, skipped, ignored)
        if isinstance(line, Tier):
            for name in filter(index.__contains__, line.names):
                if (earlier := found.tiers.setdefault(index[name], line)).rank != line.rank:
                    raise conflict(f"{name} is in two tiers", [earlier, line])
        elif isinstance(line, Intervention):
            if not directed:
                cause = "interventions tell causes from effects, and this kind of graph has no direction"
                raise InputError(cause, "Remove the line, or use --kind mixed", line.place)
        elif line.source in index and line.target in index:
            _apply(found, line, index[line.source], index[line.target])

    if unused := [name for line in lines if isinstance(line, Tier) for name in line.names if name not in index]:
        found.warnings.append(f"Ignored, and so in no tier: {listing(unused)}.")
    if directed:
        ranks = np.array([found.tiers[i].rank if i in found.tiers else np.nan for i in range(size)])
        found.before = ranks[:, None] < ranks
    elif found.tiers or any(isinstance(line, Rule) and line.arrow == DIRECTED for line in lines):
        found.warnings.append("Tiers and forbidden directions bear only on --kind mixed: this graph has no direction.")
    closed = found.before if directed else np.ones((size, size), bool)
    found.allowed[closed, BACKWARD] = found.allowed[closed.T, FORWARD] = False

    if impossible := np.argwhere(~found.allowed.any(axis=2)).tolist():
        i, j = impossible[0]
        if directed:
            raise conflict(f"the knowledge on {names[i]} and {names[j]} contradicts itself", found.lines_on([(i, j)]))
        cause = f"only a directed edge may join {names[i]} and {names[j]}, and this kind of graph has none"
        raise conflict(cause, found.lines_on([(i, j)]), "Use --kind mixed, or require `<->`")
    if directed and not nx.is_directed_acyclic_graph(order := found.precedence()):
        cycle = [edge[0] for edge in nx.find_cycle(order)]
        cycle.append(cycle[0])
        cause = f"the knowledge orders variables in a cycle ({' before '.join(names[i] for i in cycle)})"
        raise conflict(cause, found.lines_on(pairwise(cycle)))
    return found


def _apply(found: Constraints, rule: Rule, i: int, j: int) -> None:
    named = np.isin(np.arange(4), _STATES[rule.arrow])
    kept = found.allowed[i, j] & (named if rule.required else ~named)
    if (kept != found.allowed[i, j]).any():
        found.rules[frozenset((i, j))].append(rule)
    if not kept.any():
        cause = f"the knowledge on {rule.source} and {rule.target} contradicts itself"
        remedy = "Remove or correct one of these lines; a pair has one edge at most"
        raise conflict(cause, found.lines_on([(i, j)]), remedy)
    found.allowed[i, j], found.allowed[j, i] = kept, kept[MIRROR]


def named_variables(line: Line) -> tuple[str, ...]:
    return (line.source, line.target) if isinstance(line, Rule) else line.names


def needs_its_variables(line: Line) -> bool:
    """A forbidden edge is absent anyway if one of its ends is left out."""
    return not isinstance(line, Rule) or line.required


def _check_names(line: Line, index: dict[str, int], skipped: Sequence[str], ignored: Collection[str]) -> None:
    for name in named_variables(line):
        if name not in index and name not in skipped:
            meant = suggestion(name, index)
            remedy = f"Write {meant} if that is meant" if meant else f"The variables are {listing(index)}"
            raise InputError(f"{name} is not a column of the data", remedy, line.place)
        if name in index or not needs_its_variables(line):
            continue
        if isinstance(line, Rule):
            cause = f"an edge is required at {name}, which is ignored or is not a column of numbers"
            raise InputError(cause, "Remove the line, or use the column", line.place)
        if isinstance(line, Intervention):
            cause = f"{name} is set by an intervention, but is ignored or is not a variable of the graph"
            raise InputError(cause, "Take it off the line", line.place)
        if name not in ignored:
            cause = f"{name} is in a tier, but is no variable of the graph: it is text, or it names interventions"
            remedy = (
                "Take it out of the tier, or code it as columns of 0 and 1. If it says which variable was set in each "
                f"row, write `intervene X when {quote(name)} = VALUE` for --kind mixed"
            )
            raise InputError(cause, remedy, line.place)
