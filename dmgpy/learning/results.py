"""What `learn` returns, as tables, as a graph's text and as JSON."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.syntax.graph import format_graph
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, Edge, Variables


@dataclass(frozen=True)
class LearnedGraph:
    """A chosen graph, and how sure each edge is.

    `edges` has a row for each edge that could be there, surest first, with the columns `source`, `arrow`, `target`,
    `probability`, `mcse`, `chosen` and `required`. The searches add `adjacency`, the support for any edge on the
    pair, and `alike`: what else the pair is in graphs that score alike. Their probabilities are shares of the
    best scores found, and have no Monte Carlo error.

    `details` holds the figures particular to the kind. `anchor` is a coefficient fixed at 0 that the graph's text
    needs, if any, so that `gibbs` reads only the variables that it lists.
    """

    kind: str
    variables: list[str]
    skipped: list[str]
    n: int
    seed: int
    options: dict[str, Any]
    edges: pd.DataFrame
    details: dict[str, Any]
    converged: bool | None = None
    covariance: pd.DataFrame | None = None
    covariance_mcse: pd.DataFrame | None = None
    warnings: list[str] = field(default_factory=list)
    anchor: Edge | None = None

    @property
    def chosen(self) -> pd.DataFrame:
        return self.edges[self.edges["chosen"]]

    @property
    def graph(self) -> MixedGraph:
        edges = self.chosen[["source", "arrow", "target"]].to_numpy().tolist()
        directed, bidirected = ([(a, b) for a, kind, b in edges if kind == arrow] for arrow in (DIRECTED, BIDIRECTED))
        return MixedGraph(self.variables, directed, bidirected)

    @property
    def text(self) -> str:
        """The chosen graph as a .graph file, with each edge's standing in a comment."""
        lines = [f"# Learned by dmgpy: --kind {self.kind} --seed {self.seed}\n"]
        lines += [
            format_graph([Variables(tuple(self.variables[k : k + 20]))]) for k in range(0, len(self.variables), 20)
        ]
        for edge in self.chosen.to_dict("records"):
            line = format_graph([Edge(edge["source"], edge["arrow"], edge["target"])]).rstrip("\n")
            lines.append(f"{line}  # {_standing(edge)}\n")
        if self.anchor:
            lines.append(f"{format_graph([self.anchor]).rstrip()}  # no effect, but it keeps the other columns out\n")
        return "".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """What `dmgpy learn --json` prints, but for what it says of files."""
        summary = {
            "command": "learn",
            "kind": self.kind,
            "seed": self.seed,
            "n": self.n,
            "variables": self.variables,
            "skipped": self.skipped,
            "options": self.options,
            "converged": self.converged,
            "edges": self.edges["probability"].to_dict(),
            "edges_mcse": self.edges["mcse"].to_dict(),
            "graph": list(self.chosen.index),
            "graph_edges": self.chosen.drop(columns="chosen").to_dict("records"),
            **self.details,
        }
        for key, matrix in {"covariance": self.covariance, "covariance_mcse": self.covariance_mcse}.items():
            summary |= {} if matrix is None else {key: matrix.to_dict("index")}
        return summary | {"warnings": self.warnings}


def _standing(edge: dict) -> str:
    if "alike" not in edge:
        return "required" if edge["required"] else f"probability {edge['probability']:.2f}"
    standing = "required" if edge["required"] else f"support {edge['adjacency']:.2f}"
    return standing + (f"; scores alike as {' or '.join(edge['alike'])}" if edge["alike"] else "")
