"""What a page says of one run, and the parts that all kinds of run share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmgpy.files.options import Options
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report.diagram import MOST_EDGES, MOST_VERTICES, path_diagram
from dmgpy.report.plots import interval_plot, trace_plot
from dmgpy.report.svg import Svg
from dmgpy.results import Summary
from dmgpy.syntax.statements import INTERCEPT
from dmgpy.tables import Table, first_rows, fixed, run_text

MOST_INTERVALS, MOST_TRACES = 100, 12
MOST_NAMES = 100


@dataclass(frozen=True)
class Figure:
    name: str
    svg: Svg
    caption: str


@dataclass(frozen=True)
class Listing:
    """Text to be copied as it stands."""

    title: str
    text: str


Block = Table | Figure | Listing | str


@dataclass(frozen=True)
class Source:
    """Where a saved run came from: the name that its outputs share, its model files' text by their names, and the
    options with which it read them."""

    name: str
    texts: Mapping[str, str]
    options: Options


@dataclass(frozen=True)
class Chapter:
    """`kind` is gibbs, covariance, chain or learn; for a run with no draws, a word follows, as in covariance-ml."""

    kind: str
    title: str
    facts: Mapping[str, str]
    warnings: Sequence[str]
    sections: Mapping[str, Sequence[Block]]


def short(value: float | None) -> str:
    """An edge's label."""
    is_plain = not value or 0.005 <= abs(value) < 1000
    return (fixed(value, 2) if is_plain else f"{value:.2g}").replace("-", "−")


def holds_zero(row: Summary) -> bool:
    return row.get("lower") is not None and row["lower"] < 0 < row["upper"]


def diagram(
    graph: MixedGraph,
    caption: str,
    labels: Mapping[str, str],
    dashed: Collection[str],
    latent: Collection[str] = (),
    undirected: bool = False,
    weights: Mapping[str, float] | None = None,
) -> Block:
    if reason := too_large(graph):
        return reason
    return Figure("diagram", path_diagram(graph, latent, labels, dashed, undirected, weights=weights or {}), caption)


def too_large(graph: MixedGraph) -> str | None:
    """Why a graph is not drawn, if it is not."""
    if len(graph.vertices) > MOST_VERTICES or len(graph.directed.edges) + len(graph.bidirected.edges) > MOST_EDGES:
        return f"The graph is too large to draw: the limits are {MOST_VERTICES} variables and {MOST_EDGES:,} edges."
    return None


def intervals(
    rows: Mapping[str, Sequence[float | None]], what: str, level: float, name: str = "intervals"
) -> list[Block]:
    """From each quantity's centre and bounds."""
    if not rows:
        return []
    table = pd.DataFrame.from_dict(dict(rows), orient="index", dtype=float).head(MOST_INTERVALS)
    caption = f"Posterior means and central {100 * level:g}% intervals. A point is hollow where its interval holds 0. "
    return [Figure(name, interval_plot(table, what), caption + first_rows(len(rows), len(table), "see the tables"))]


def traces(parameters: Mapping[str, Summary], draws: np.ndarray | None) -> list[Block]:
    """Of the quantities that mix worst. `draws` has the shape (chain, draw, quantity), in the order of `parameters`."""
    if draws is None:
        return []
    names, varies = list(parameters), np.isfinite(draws).all(axis=(0, 1)) & (draws != draws[0, 0]).any(axis=(0, 1))
    ess = np.array([parameters[name].get("ess_bulk") for name in names], dtype=float)
    well_mixed_intercept = np.array([name.startswith(f"{INTERCEPT} ") for name in names]) & (ess > 1000)
    worst = [k for k in np.lexsort([ess, well_mixed_intercept]) if varies[k]][:MOST_TRACES]
    caption = "The quantities that mix worst, but for intercepts that mix well. Each chain has a colour."
    return [Figure("traces", trace_plot({names[k]: draws[:, :, k] for k in worst}), caption)] if worst else []


def run_facts(summary: Summary, draws: np.ndarray | None) -> str:
    if draws is None:
        return ""
    return run_text(len(draws), draws.shape[1], summary["seed"], summary["converged"])
