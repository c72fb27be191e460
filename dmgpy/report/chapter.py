"""What a page says of one run, and the parts that all kinds of run share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import PurePath

import numpy as np
import pandas as pd

from dmgpy.errors import listing
from dmgpy.files.options import command_line, option_value, option_words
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
    """Where a saved run came from: the name that its outputs share, and its model files' text by their names."""

    name: str
    texts: Mapping[str, str] = field(default_factory=dict)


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


def length_arguments(length: Summary) -> tuple[list[object], dict[str, object]]:
    """A `RunLength` as the command line gives it."""
    numbers = [length[key] for key in ("n_samples", "burn_in", "step")] if length.get("n_samples") else []
    return numbers, {"chains": length.get("chains"), "ess": None if length.get("ess") == 1000 else length.get("ess")}


def repeating(
    command: str, summary: Summary, source: Source | None, options: Summary, numbers: Sequence[object] = ()
) -> list[Block]:
    """What is needed to repeat a run. An option that is None or False is left out."""
    options = {**options, "seed": summary.get("seed")}
    options = {key: value for key, value in options.items() if value is not None and value is not False}
    options = {key: value for key, value in options.items() if (key, value) != ("level", 0.95)}
    version = f"Made with dmgpy {summary.get('version') or metadata.version('dmgpy')}."
    if source is None:
        given = {"n_samples, burn_in, step": listing(numbers)} if numbers else {}
        rows = [[key, option_value(value)] for key, value in (given | options).items()]
        return [Table("Settings", ["", "value"], rows, version, n_labels=2)]
    inputs = summary.get("inputs", {})
    rows = [[role.replace("_", " "), entry["file"], entry["sha256"]] for role, entry in inputs.items()]
    files, domain = _file_options(inputs, source.name)
    words = [domain, *map(str, numbers), *option_words(files | options | files)]  # a file's path from here wins
    return [
        Listing("In the folder of the outputs", f"dmgpy {command} {command_line(words)}"),
        Table("Inputs", ["", "file", "SHA-256"], rows, version, n_labels=3),
        *(Listing(name, text) for name, text in source.texts.items()),
    ]


def _file_options(inputs: Mapping[str, Mapping[str, str]], name: str) -> tuple[dict[str, str], str]:
    """The options that name the files which DOMAIN would not find by itself, and DOMAIN."""
    files = {role: entry["file"] for role, entry in inputs.items()}
    tables = [file for file in files.values() if file.endswith((".test", ".train", ".cov"))]
    domain = str(PurePath(files.pop("test", tables[0])).with_suffix("")) if tables else name
    usual = {"data": (".train", ".cov"), "graph": (".graph",), "priors": (".priors",), "knowledge": (".knowledge",)}
    files = {role: file for role, file in files.items() if file not in [domain + end for end in usual.get(role, ())]}
    if domain != name or "graph" in files:
        files["out"] = name
    return files, f"./{domain}" if domain.startswith("-") else domain
