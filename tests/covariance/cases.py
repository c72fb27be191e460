"""Reference values, each with its origin, and graphs that several tests use."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.covariance import CovarianceWishart

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
EXAMPLES = Path(__file__).parents[2] / "examples"
YEAST = np.array(REFERENCE["yeast"]["R"])


def graph_of(size, edges):
    graph = nx.empty_graph(size)
    graph.add_edges_from(edges)
    return graph


def distribution_of(case):
    return CovarianceWishart(graph_of(case["m"], case["edges"]), case["U"], case["alpha"], order=range(case["m"]))


def fifty():
    """The 50-vertex example's graph, and its Sigma before rounding."""
    adjacent = (pd.read_csv(EXAMPLES / "fifty.cov", index_col=0).to_numpy() != 0) & ~np.eye(50, dtype=bool)
    degrees = adjacent.sum(axis=1)
    return nx.from_numpy_array(adjacent), np.eye(50) + 0.9 * adjacent / np.sqrt(np.outer(degrees, degrees))


def random_scale(size, seed):
    rows = np.random.default_rng(seed).standard_normal((2 * size, size))
    return rows.T @ rows / size


NESTED = graph_of(9, [(0, 3), (0, 5), (0, 7), (0, 8), (3, 5), (3, 7), (3, 8), (5, 8), (1, 0), (1, 3), (1, 5), (2, 6)])
"""Homogeneous, in no useful order: three levels with twins at the top, a separate pair, and an isolated vertex."""
BRANCHED = graph_of(8, [(4, 1), (4, 6), (1, 6), (1, 0), (6, 0), (0, 3), (3, 7), (6, 2), (2, 5)])
"""Decomposable but not homogeneous."""
