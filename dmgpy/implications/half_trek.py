"""The half-trek criterion (Foygel, Draisma and Drton, 2012), which identifies one equation at a time.

In Y = B Y + e, the coefficients into v solve Cov(z, Y_v - B_v Y) = 0 for instruments z that are uncorrelated with e_v:
variables that descend neither from v nor from a spouse of it, and the errors of solved equations that are no spouses.
They are identified if the instruments' covariances with v's parents have full rank, which is tested at random values.
"""

import networkx as nx
import numpy as np

from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.model.identification.modular import PRIME, echelon, product


def solved_equations(graph: MixedGraph) -> set[str]:
    """Variables whose incoming coefficients are identified, if all are observed and no parameter is fixed or tied."""
    size, rng = len(graph.vertices), np.random.default_rng(0)
    identity = np.eye(size, dtype=np.int64)
    is_parent = nx.to_numpy_array(graph.directed, graph.vertices, dtype=bool).T
    covaries = nx.to_numpy_array(graph.bidirected, graph.vertices, dtype=bool) | (identity > 0)
    weights, halves = rng.integers(1, PRIME, (2, size, size))
    rows, pivots = echelon(np.hstack([np.where(is_parent, weights, identity), identity]))
    effects = rows[np.argsort(pivots), size:]
    of_errors = product(np.where(covaries, (halves + halves.T) % PRIME, 0), effects.T)
    of_variables = product(effects, of_errors)

    solved, progress = ~is_parent.any(axis=1), True
    while progress:
        progress = False
        for v in np.flatnonzero(~solved):
            parents = np.flatnonzero(is_parent[v])
            errors, variables = solved & ~covaries[v], ~solved & (of_errors[v] == 0)
            covariances = np.vstack([of_errors[:, parents][errors], of_variables[:, parents][variables]])
            if len(covariances) >= len(parents) and len(echelon(covariances.T)[1]) == len(parents):
                solved[v] = progress = True
    return {graph.vertices[v] for v in np.flatnonzero(solved)}
