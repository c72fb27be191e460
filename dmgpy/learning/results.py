"""What `learn` returns, as tables, as a graph's text and as JSON."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from dmgpy.covariance.held_out import describe_held_out
from dmgpy.errors import listing
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.results import Result, Summary, column_facts, matrix_dict, plain
from dmgpy.syntax.graph import format_graph
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, Edge, Latents, Ranks, Variables, as_written
from dmgpy.tables import VERDICTS, Table, counted, fixed, with_mcse

MOST_ROWS_SHOWN, MOST_RUNNERS_UP, MOST_LOADINGS = 100, 10, 5
PLAUSIBLE = 0.2
"""An edge that is not chosen is shown from this probability or support."""
_CAUSAL_NOTE = (
    "An edge with anything under `scores alike as` is an arbitrary pick: do not read it as causal. "
    "One that holds is causal only if the model is right: linear, acyclic and without bows."
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LearnedGraph(Result):
    """A chosen graph, and how sure each edge is.

    Attributes
    ----------
    edges : DataFrame
        A row for each edge that could be there, surest first, with the columns `source`, `arrow`, `target`,
        `probability`, `mcse`, `chosen` and `required`. The searches add `adjacency`, the support for any edge on the
        pair, and `alike`: what else the pair is in graphs that score alike. Their probabilities are shares of the best
        scores found, and have no Monte Carlo error.
    chosen : DataFrame
        The rows of the chosen edges.
    graph : MixedGraph
        The chosen graph, as the networkx graphs `directed` and `bidirected`, without any factors.
    text : str
        The same as a `.graph` file, with the factors as latents.
    kind : str
        "bidirected", "homogeneous" or "mixed".
    variables, skipped : list of str
        The columns that were used, and the others.
    n, seed : int
        The number of rows, and the seed that repeats the run.
    options, details : dict
        The options with their defaults, and the figures that are particular to the kind.
    converged : bool or None
        Whether the probabilities met the target error. None for a search or one chain.
    covariance : DataFrame
        The estimate: for "bidirected" the mean over graphs, with the factors' part, and otherwise the chosen graph's.
    covariance_mcse : DataFrame or None
        For "bidirected", its Monte Carlo error.
    loadings : DataFrame or None
        If there are common factors, their standardised loadings, on principal axes. The edges are then those of what
        the factors leave.
    predictive_loglik : dict or None
        With `test`, the `sum` and `mean` of its `rows`' Gaussian log densities under `covariance`.
    anchor : Edge or None
        A coefficient fixed at 0 that `text` needs, if any, so that `gibbs` reads only the variables that it lists.
    warnings : list of str
        Reasons to doubt the result.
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
    covariance: pd.DataFrame
    covariance_mcse: pd.DataFrame | None = None
    loadings: pd.DataFrame | None = None
    predictive_loglik: dict[str, float] | None = None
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
        ranked = self.details["ranks"]
        lines += [format_graph([Ranks(tuple(ranked[k : k + 20]))]) for k in range(0, len(ranked), 20)]
        if self.loadings is not None:
            lines.append(format_graph(_factor_statements(self.loadings)))
        rows = self.chosen.to_dict("records")
        edges = [Edge(row["source"], row["arrow"], row["target"]) for row in rows]
        for edge, row in zip(edges, rows, strict=True):
            line = format_graph([edge]).rstrip("\n")
            lines.append(f"{line}  # {_standing(row)}\n")
        lines.append(format_graph(as_written(edges)[len(edges) :]))
        if self.anchor:
            lines.append(f"{format_graph([self.anchor]).rstrip()}  # no effect, but it keeps the other columns out\n")
        return "".join(lines)

    def facts(self) -> dict[str, str]:
        return learned_facts(self._overview())

    def tables(self, in_full: bool = False) -> list[Table]:
        return edge_tables(self._overview() | self._probabilities(), None if in_full else MOST_ROWS_SHOWN)

    def to_dict(self) -> dict[str, Any]:
        summary = self._overview() | self._probabilities()
        summary["covariance"] = matrix_dict(self.covariance)
        if self.covariance_mcse is not None:
            summary["covariance_mcse"] = matrix_dict(self.covariance_mcse)
        return summary | {"warnings": list(self.warnings)}

    def _overview(self) -> dict[str, Any]:
        """The summary without what it has for every pair of variables."""
        overview = {
            "command": "learn",
            "kind": self.kind,
            "seed": self.seed,
            "n": self.n,
            "variables": self.variables,
            "skipped": self.skipped,
            "options": self.options,
            "converged": self.converged,
            "graph": list(self.chosen.index),
            "graph_edges": self.chosen.drop(columns="chosen").to_dict("records"),
            "loadings": None if self.loadings is None else matrix_dict(self.loadings.T),
            "predictive_loglik": self.predictive_loglik,
        }
        return plain(overview | self.details)

    def _probabilities(self) -> dict[str, Any]:
        columns = matrix_dict(self.edges[["probability", "mcse"]].T)
        return {"edges": columns["probability"], "edges_mcse": columns["mcse"]}


def learned_facts(summary: Summary, most_names: int = 12) -> dict[str, str]:
    """These and the tables are made from the summary, so that a saved run has them too."""
    facts, options = column_facts(summary, most_names), summary["options"]
    facts |= {"Ranks": _ranks(summary, most_names), "Set": _set_values(summary), "Tails": _tails(summary)}
    chosen = counted(len(summary["graph"]), "edge")
    test = {"Test": describe_held_out(summary.get("predictive_loglik"))}
    if summary["kind"] != "bidirected":
        near = (
            f"{summary['restarts_at_best']} of {summary.get('restarts_run', options['restarts'])} restarts came near it"
        )
        found = "of all" if summary["exact"] else f"found ({near})"
        if summary.get("ranks"):
            score = ""
        elif summary["kind"] == "mixed":
            score = f"log-likelihood {summary['loglik']:.2f}, BIC {summary['bic']:.2f}"
        else:
            score = f"log marginal likelihood {summary['log_marginal_likelihood']:.3f}"
        search = f"the best {summary['kind']} graph {found}, seed {summary['seed']}"
        return facts | {"Search": search, "Chosen": chosen, "Score": score} | test

    if summary["missing_cells"]:
        facts["Missing"] = counted(summary["missing_cells"], "value")
    chains = f"{counted(options['chains'], 'chain')} of {summary['sweeps']:,} sweeps over covariance graphs"
    facts["Run"] = f"{chains}, seed {summary['seed']}: {VERDICTS[summary['converged']]}"
    if (prior := summary["prior_edge_probability"]) is not None:
        facts["Prior"] = with_mcse(
            f"an edge has the probability {prior:.2g}", summary["prior_edge_probability_mcse"], ".1g"
        )
    if count := summary.get("factors"):
        facts["Factors"] = f"{counted(count, 'common factor')}; an edge is a correlation beyond what factors explain"
    rule = "probability over 0.5" if options["fdr"] is None else f"a false discovery rate of {options['fdr']:g}"
    errors = f"{summary['expected_false_edges']:.1f} false and {summary['expected_missed_edges']:.1f} missed"
    return facts | {"Chosen": f"{chosen}, by {rule}; expect {errors}"} | test


def _ranks(summary: Summary, most_names: int) -> str:
    if not (names := listing(summary.get("ranks", []), most_names)):
        return ""
    return f"{names}: only their order counts. The estimate is of the standard normal variables that underlie them"


def _tails(summary: Summary) -> str:
    """What was done about heavy tails or skew."""
    tails, steps = summary.get("tails"), []
    if not tails:
        return ""
    if tails["normal_scores"]:
        steps.append("on normal scores")
    if tails["rescaled_rows"]:
        steps.append("with each row rescaled")
    if tails["effective_n"] < summary["n"]:
        steps.append(f"as from {tails['effective_n']:,} rows")
    return f"not Gaussian, so edges are judged {', '.join(steps)}" if steps else ""


def _set_values(summary: Summary) -> str:
    counts = summary.get("interventions") or {}
    return ", ".join(f"{name} in {counted(count, 'row')}" for name, count in counts.items())


def _factor_statements(loadings: pd.DataFrame) -> list[Latents | Edge]:
    """Uncorrelated latents. Each bears on every variable but the markers of those before it, which fixes the axes."""
    markers = loadings.index[linalg.qr(loadings.T.to_numpy(), pivoting=True, mode="r")[1]]
    edges = [Edge(factor, DIRECTED, name) for k, factor in enumerate(loadings.columns) for name in markers[k:]]
    return [Latents(tuple(loadings.columns)), *edges]


def _factor_table(summary: Summary) -> Table:
    rows = []
    for factor, loadings in (summary.get("loadings") or {}).items():
        largest = sorted(loadings, key=lambda name: -abs(loadings[name]))[:MOST_LOADINGS]
        share = np.mean(np.square(list(loadings.values())))
        rows.append([factor, ", ".join(f"{name} {loadings[name]:.2f}" for name in largest), f"{share:.1%}"])
    return Table("Common factors", ["factor", "largest standardised loadings", "of variance"], rows, n_labels=2)


def edge_tables(summary: Summary, most: int | None) -> list[Table]:
    """Any factors, the chosen edges and the plausible others: all, or at `most` so many chosen and a few others."""
    is_sampled = summary["kind"] == "bidirected"
    header = ["edge", "probability", "MC error"] if is_sampled else ["edge", "support", "scores alike as"]
    chosen = []
    for name, edge in zip(summary["graph"], summary["graph_edges"], strict=True):
        sureness = "required" if edge["required"] else fixed(edge.get("adjacency", edge["probability"]))
        chosen.append([name, sureness, fixed(edge["mcse"], 4) if is_sampled else ", ".join(edge["alike"]) or "(holds)"])
    others = [[name, fixed(support)] for name, support in _runners_up(summary)]
    if is_sampled:
        others = [[name, support, fixed(summary["edges_mcse"][name], 4)] for name, support in others]
    tables = [
        Table("Chosen edges", header, chosen, _CAUSAL_NOTE if summary["kind"] == "mixed" else ""),
        Table("Not chosen, but plausible", header if is_sampled else header[:2], others),
    ]
    if most is not None:
        tables = [tables[0].head(most, "-v shows them all"), tables[1].head(MOST_RUNNERS_UP, "-v shows them all")]
    return [table for table in [_factor_table(summary), *tables] if table.rows]


def _runners_up(summary: Summary) -> list[tuple[str, float]]:
    """The likeliest edge of each plausible pair that the graph leaves unjoined, with the support for any edge on it."""
    shares, chosen, found = summary["edges"], set(summary["graph"]), []
    for a, b in combinations(summary["variables"], 2):
        names = [name for name in (f"{a} -> {b}", f"{b} -> {a}", f"{a} <-> {b}") if name in shares]
        if (support := sum(shares[name] for name in names)) >= PLAUSIBLE and chosen.isdisjoint(names):
            found.append((max(names, key=shares.__getitem__), support))
    return sorted(found, key=lambda edge: -edge[1])


def _standing(edge: dict) -> str:
    if "alike" not in edge:
        return "required" if edge["required"] else f"probability {edge['probability']:.2f}"
    standing = "required" if edge["required"] else f"support {edge['adjacency']:.2f}"
    return standing + (f"; scores alike as {' or '.join(edge['alike'])}" if edge["alike"] else "")
