"""Rows of a model with products: those that lack a factor, and densities that leave the auxiliary equations out."""

import networkx as nx
import numpy as np

from dmgpy.errors import listing
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.model.products import causal_graph


def without_outcomes(block: Block, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The rows with all that a missing product affects missing too, and a warning if that loses a value.

    Those outcomes are not Gaussian given the rest of the row, but the rest has its exact likelihood. To impute the
    product as one more variable would be right only for values that are missing completely at random.
    """
    if not block.products:
        return rows, []
    graph, index, kept = causal_graph(block.graph.directed, block.products), block.graph.index, rows.copy()
    for name in block.products:
        affected = [index[other] for other in nx.descendants(graph, name).difference(block.latent)]
        kept[np.ix_(np.isnan(rows[:, index[name]]), np.array(affected, dtype=int))] = np.nan
    if not (lost := np.isnan(kept) & ~np.isnan(rows)).any():
        return rows, []
    lacking = [name for name in block.products if np.isnan(rows[:, index[name]]).any()]
    outcomes = [name for name in block.observed if lost[:, index[name]].any() and name not in block.products]
    lacking, outcomes = ([without_block(name, block.name) for name in names] for names in (lacking, outcomes))
    return kept, [
        f"A factor of {listing(lacking)} is missing in {lost.any(axis=1).sum():,} of {len(rows):,} rows"
        f"{f' of the group {block.name}' if block.name else ''}, so their values of {listing(outcomes)} are not used. "
        f"The estimates may be biased if the chance that a factor is missing depends on {listing(outcomes)}."
    ]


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
