"""Estimates of the products' auxiliary equations, from rows that lack factors.

The equations give a product its moments, for standardised figures, and have no bearing on the model's parameters.
"""

from dataclasses import replace

import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.gaussian.likelihood import moments_of
from dmgpy.mixed.observation.products.equations import forms_without_auxiliary
from dmgpy.syntax.statements import INTERCEPT

BURN_IN, AVERAGED = 60, 60
RIDGE = 1e-6
"""Added to the variances, in standard units, so that few rows or collinear ones still give a covariance."""


def with_fixed_auxiliary(
    specification: Specification, block: Block, rows: np.ndarray, weights: np.ndarray
) -> Specification:
    """The table with a block's auxiliary equations fixed at the regressions in its completed rows."""
    (mean, covariance), index = _completed_moments(block, rows, weights), block.graph.index
    values: dict[Parameter, float] = {}
    for name in block.products:
        parents, k = block.graph.parents(name), index[name]
        at = [index[parent] for parent in parents]
        slopes = np.linalg.solve(covariance[np.ix_(at, at)], covariance[at, k])
        by_source = dict(zip(parents, slopes, strict=True))
        by_source[INTERCEPT] = mean[k] - slopes @ mean[at]
        by_source[name] = covariance[k, k] - slopes @ covariance[at, k]
        values |= {p: float(by_source[p.source]) for p in block.parameters if p.target == name}
    parameters = [replace(p, value=values[p]) if p in values else p for p in specification.parameters]
    return replace(specification, parameters=parameters)


def _completed_moments(block: Block, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' mean and covariance by stochastic EM, with a fixed seed.

    Its model is saturated: a product's parents are Gaussian, and so is the rest given those and the product. To take
    the product itself as Gaussian would shrink its variance, where the rows that lack it have extreme outcomes.
    """
    centre, scale, index = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0), block.graph.index
    products = {index[name]: [index[factor] for factor in factors] for name, factors in block.products.items()}
    factors, is_missing = set().union(*products.values()), np.isnan(rows)

    def with_products(table: np.ndarray) -> np.ndarray:
        for j, columns in products.items():
            product = (centre[columns] + scale[columns] * table[:, 1:][:, columns]).prod(axis=1)
            table[:, j + 1] = (product - centre[j]) / scale[j]
        return table

    table = with_products(np.column_stack([np.ones(len(rows)), np.nan_to_num((rows - centre) / scale)]))
    lacking = {j: np.flatnonzero(is_missing[:, j]) for j in np.flatnonzero(is_missing.any(axis=0)) if j not in products}
    rng, ridge = np.random.default_rng(0), RIDGE * np.eye(len(centre))
    total = np.zeros((table.shape[1], table.shape[1]))
    for step in range(BURN_IN + AVERAGED):
        scatter = table.T * weights @ table
        if step >= BURN_IN:
            total += scatter
        mean, covariance = moments_of(scatter)
        (form,) = forms_without_auxiliary(block, mean[None], (covariance + ridge)[None])
        for j, members in lacking.items():
            present, noise = table[members], rng.standard_normal(len(members))
            if j in factors:  # a Metropolis step
                proposed = present.copy()
                proposed[:, j + 1] += noise
                rise = np.sum((with_products(proposed) - present) @ form * (proposed + present), axis=1) / 2
                is_accepted = rise < rng.standard_exponential(len(members))
                table[members[is_accepted]] = proposed[is_accepted]
            else:
                precision = form[j + 1, j + 1]
                table[members, j + 1] += noise / np.sqrt(precision) - present @ form[j + 1] / precision
    mean, covariance = moments_of(total)
    return centre + scale * mean, (covariance + ridge) * scale * scale[:, None]
