"""Non-centred coordinates for a regression that has about as many parents as rows, or more.

The data then say little of the error variance v, and hold the coefficients within sqrt(v) of least squares: a funnel,
whose neck has no mode. So the coefficients are turned to the axes on which both their prior and the data's information
are diagonal. Where the data say more than the prior, a coordinate is the distance from least squares over sqrt(v).
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.coefficients import Regression
from dmgpy.mixed.model.prior.joint import Prior
from dmgpy.mixed.target.density import Target

LEAST_PARENTS = 10


class _Axes(NamedTuple):
    """A prior on the new axes, the `estimates` by least squares on those that are `determined`, and the error's
    `variance`."""

    regression: Regression
    determined: list[Parameter]
    estimates: np.ndarray
    variance: Parameter


def noncentred_target(prior: Prior, moments: Sequence[Moments], given: Collection[str]) -> Target:
    """The target, with such coordinates for any wide regression. It is for sampling: its `points` do not know them."""
    found = list(_wide_regressions(prior, moments))
    if not found:
        return Target(prior, moments, given=given)
    turned = {parameter for axes in found for parameter in axes.regression.parameters}
    regressions = [factor for factor in prior.regressions if turned.isdisjoint(factor.parameters)]
    prior = replace(
        prior,
        regressions=[*regressions, *(axes.regression for axes in found)],
        gaussians={parameter: factor for parameter, factor in prior.gaussians.items() if parameter not in turned},
    )
    target = Target(prior, moments, given=given)
    coordinates, gaussians, shift = target.coordinates, target.terms.scaled.gaussians, np.zeros(target.size)
    for axes in found:
        at = [target.leaders[parameter] for parameter in axes.determined]
        shift[at] = axes.estimates
        coordinates.times[at] = coordinates.over_root[at] = target.leaders[axes.variance]
    np.add.at(coordinates.base, coordinates.slot, coordinates.weight * shift[coordinates.coordinate])
    is_coordinate = gaussians.coordinate < target.size
    gaussians.mean[is_coordinate] -= shift[gaussians.coordinate[is_coordinate]]
    return target


def _wide_regressions(prior: Prior, moments: Sequence[Moments]) -> Iterator[_Axes]:
    """Those of complete columns, with no tied parameter and an error that is joined to no other."""
    specification = prior.basis.specification
    for block, sample in zip(specification.blocks, moments, strict=True):
        for name in block.observed if sample.sufficient else []:
            parents, variance = block.graph.directed.pred[name], specification.variance(name)
            if len(parents) < max(LEAST_PARENTS, sample.n / 2) or not set(block.observed).issuperset(parents):
                continue
            if block.graph.spouses(name) or variance not in specification.untied:
                continue
            if regression := _as_regression(prior, name, len(parents)):
                names = [*(parameter.source for parameter in regression.parameters), name]
                scales = np.array([prior.units.scales[name] for name in names])
                covariance = sample.of([block.graph.index[name] for name in names]).covariance
                yield _axes(regression, sample.scatter_weight * covariance / scales / scales[:, None], variance)


def _as_regression(prior: Prior, name: str, n_parents: int) -> Regression | None:
    """The prior of all a variable's coefficients, if it is the default one, or a proper Gaussian for each."""
    for factor in prior.regressions:
        if sum(parameter.target == name for parameter in factor.parameters) == len(factor.parameters) == n_parents:
            return factor if np.isfinite(factor.variance) else None
    untied = prior.basis.specification.untied
    edges = [p for p in prior.gaussians if p.kind == "coefficient" and p.target == name and p in untied]
    factors, units = [prior.gaussians[edge] for edge in edges], np.array([prior.units.of(edge) for edge in edges])
    if len(edges) < n_parents or any(f.child or f.parent or not np.isfinite(f.variance) for f in factors):
        return None
    means, variances = np.array([(factor.mean, factor.variance) for factor in factors]).T
    return Regression(edges, means / units, np.diag(np.sqrt(variances) / units), 1.0)


def _axes(regression: Regression, scatter: np.ndarray, variance: Parameter) -> _Axes:
    """From the scatter of the parents and then the child, in standard units."""
    of_parents, with_child = scatter[:-1, :-1], scatter[:-1, -1]
    information, vectors = np.linalg.eigh(regression.root.T @ of_parents @ regression.root)
    root, is_determined = regression.root @ vectors, information * regression.variance > 1
    estimates = ((with_child - of_parents @ regression.centre) @ root)[is_determined] / information[is_determined]
    determined = [parameter for parameter, flag in zip(regression.parameters, is_determined, strict=True) if flag]
    return _Axes(replace(regression, root=root), determined, estimates, variance)
