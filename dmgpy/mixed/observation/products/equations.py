"""Rows of a model with products: those that lack a factor, and densities that leave the auxiliary equations out."""

import networkx as nx
import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.model.products import causal_graph
from dmgpy.mixed.observation.gaussian.likelihood import quadratic_forms


def _affected(block: Block, product: str) -> list[int]:
    """The columns that a product affects."""
    names = nx.descendants(causal_graph(block.graph.directed, block.products), product)
    return [block.graph.index[name] for name in names.difference(block.latent)]


def shows_outcome(block: Block, product: str, rows: np.ndarray) -> np.ndarray:
    """Whether each row has a value of anything that a product affects."""
    return ~np.isnan(rows[:, _affected(block, product)]).all(axis=1)


def lacks_factor(block: Block, rows: np.ndarray, least: int = 1) -> np.ndarray:
    """Whether each row lacks at `least` so many factors of one product, and shows an outcome of that product. With
    two, the row is not linear in its missing values."""
    found = np.zeros(len(rows), dtype=bool)
    for name, factors in block.products.items():
        n_missing = np.isnan(rows[:, [block.graph.index[factor] for factor in factors]]).sum(axis=1)
        found |= (n_missing >= least) & shows_outcome(block, name, rows)
    return found


def without_outcomes(block: Block, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Held-out rows with all that a missing product affects missing too, and a warning if that loses a value."""
    if not (lacking := lacks_factor(block, rows)).any():
        return rows, []
    kept = rows.copy()
    for name in block.products:
        kept[np.ix_(np.isnan(rows[:, block.graph.index[name]]), _affected(block, name))] = np.nan
    where = f" of the group {block.name}" if block.name else ""
    return kept, [
        f"A factor of a product is missing in {lacking.sum():,} of the {len(rows):,} held-out rows{where}, so their "
        "values of what it affects are not scored."
    ]


def forms_without_auxiliary(block: Block, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The `quadratic_forms`, less each product's equation: the density of it and its parents, over that of those."""
    graph, forms = block.graph, quadratic_forms(means, covariances)
    for name in block.products:
        for sign, names in ((-1, [name, *graph.parents(name)]), (1, graph.parents(name))):
            at = np.array([graph.index[other] for other in names])
            cells = np.append(0, at + 1)
            forms[:, cells[:, None], cells] += sign * quadratic_forms(means[:, at], covariances[:, at[:, None], at])
    return forms


def detached(block: Block, moments: Moments, draws: np.ndarray) -> np.ndarray:
    """The draws with each product independent of its parents, with its sample mean and variance. A row's density is
    then the model's, times one that `detached_log_densities` gives."""
    for name in block.products:
        k = block.graph.index[name]
        draws = block.with_equation(draws, name, {}, moments.mean[k], moments.sd[k] ** 2)
    return draws


def detached_log_densities(block: Block, moments: Moments, rows: np.ndarray) -> np.ndarray:
    at = [block.graph.index[name] for name in block.products]
    scores = (rows[:, at] - moments.mean[at]) / moments.sd[at]
    return -np.nansum((scores**2 + LOG_2PI) / 2 + np.log(moments.sd[at]), axis=1)
