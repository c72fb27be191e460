"""The standardised solution, with dummies and products in the units in which they are read."""

import math
from itertools import combinations

import numpy as np

from dmgpy.mixed.model.specification import Specification
from dmgpy.syntax.statements import DIRECTED


def standardize(specification: Specification, values: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Draws with every variable scaled to unit variance, given each draw's standard deviations.

    A dummy is not scaled: its coefficient is the difference between its levels, in the outcome's deviations.
    A product is that of its factors so scaled and centred, so their slopes are those at each other's means.
    """
    index, dummies, products = specification.graph.index, specification.dummies, specification.products
    values = values[:, : len(specification.parameters)]
    if products:
        values, sd = _with_centred_factors(specification, values), sd.copy()
        sd[:, [index[name] for name in products]] = 1.0
    standardized = specification.equations.standardize(values, sd)
    for name in {*dummies, *products}:
        units = (dummies.get(factor, sd[:, [index[factor]]]) for factor in products.get(name, [name]))
        columns = [specification.position[coefficient] for coefficient in specification.loadings(name)]
        standardized[:, columns] *= math.prod(units) / sd[:, [index[name]]]
    return specification.with_definitions(standardized)


def _with_centred_factors(specification: Specification, values: np.ndarray) -> np.ndarray:
    """The slopes if products were of centred factors: b x z adds b E(z) to that of x, and b E(x) to that of z."""
    index, position, products = specification.graph.index, specification.position, specification.products
    means, centred = specification.equations.mean(values), values.copy()
    by_factors = {tuple(sorted(factors)): name for name, factors in products.items()}
    terms = by_factors | {(factor,): factor for factors in by_factors for factor in factors}
    for factors, name in by_factors.items():
        edges = [edge for edge in specification.loadings(name) if edge.target not in products]
        places = range(len(factors))
        for kept in (kept for size in range(1, len(factors)) for kept in combinations(places, size)):
            lower_term = terms.get(tuple(factors[k] for k in kept))
            weight = means[:, [index[factors[k]] for k in places if k not in kept]].prod(axis=1)
            for edge in edges:
                if lower_term and (slope := specification.find(lower_term, DIRECTED, edge.target)):
                    centred[:, position[slope]] += weight * values[:, position[edge]]
    return centred
