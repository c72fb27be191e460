"""Slow, obvious versions of what the mixed graph engine does: dense matrices, and the formulas of docs/priors.md."""

import numpy as np
import pandas as pd
from scipy import stats


def matrices(specification, values):
    """B, mu and V, from one draw."""
    index, m = specification.graph.index, len(specification.variables)
    b, mu, v = np.zeros((m, m)), np.zeros(m), np.zeros((m, m))
    for parameter, value in zip(specification.parameters, values, strict=False):
        i, j = index[parameter.target], index.get(parameter.source)
        if parameter.kind == "coefficient":
            b[i, j] = value
        elif parameter.kind == "intercept":
            mu[i] = value
        elif parameter.kind != "threshold":
            v[i, j] = v[j, i] = value
    return b, mu, v


def moments(specification, values):
    b, mu, v = matrices(specification, values)
    f = np.linalg.inv(np.eye(len(b)) - b)
    return f @ mu, f @ v @ f.T


def simulate(specification, values, n, rng):
    """Rows of the observed variables; for an ordinal one, its underlying values."""
    b, mu, v = matrices(specification, values)
    errors = mu + rng.standard_normal((n, len(b))) @ np.linalg.cholesky(v).T
    return np.linalg.solve(np.eye(len(b)) - b, errors.T).T[:, : len(specification.observed)]


def noise(columns, n, seed=0):
    """Correlated columns with unlike means and scales."""
    rng, p = np.random.default_rng(seed), len(columns)
    rows = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * rng.uniform(0.5, 2, p) + rng.normal(size=p)
    return pd.DataFrame(rows, columns=list(columns))


def log_posterior(problem, values):
    """At a draw's coefficients, tied intercepts and V, with the other free intercepts integrated out."""
    specification, prior, rows = problem.specification, problem.prior, problem.observations[0].values
    index, (n, p) = specification.graph.index, rows.shape
    b, mu, v = matrices(specification, values)
    a, centres = np.eye(len(b)) - b, np.array([prior.centres[name] for name in specification.variables])
    total, spread = 0.0, np.zeros(len(b))
    for first, *others in specification.free_ties():
        if gaussian := prior.gaussians.get(first):
            i = index[first.target]
            if first.kind == "intercept" and not others:
                mu[i], spread[i] = gaussian.mean + gaussian.centred * a[i] @ centres, gaussian.variance
            else:
                value = values[specification.parameters.index(first)]
                total += stats.norm.logpdf(value, gaussian.mean, np.sqrt(gaussian.variance))
    for name in specification.latent:  # 0 by default is on the centred data, unless a child's intercept is given
        children = [prior.gaussians.get(specification.intercept(own.target)) for own in specification.loadings(name)]
        latent = [own.target in specification.latent for own in specification.loadings(name)]
        absorbed = all(
            is_latent or (child and child.centred) for child, is_latent in zip(children, latent, strict=True)
        )
        if specification.intercept(name).by_default and absorbed:
            mu[index[name]] = a[index[name]] @ centres
    f = np.linalg.inv(a)[:p]
    covariance = np.kron(np.eye(n), f @ v @ f.T) + np.kron(np.ones((n, n)), f * spread @ f.T)
    total += stats.multivariate_normal.logpdf(rows.ravel(), np.tile(f @ mu, n), covariance)

    leaders = {tie[0] for tie in specification.free_ties()}
    for district in prior.districts:
        own = v[np.ix_(*[[index[name] for name in district.vertices]] * 2)]
        omega = np.linalg.inv(own)
        total -= district.a / 2 * np.linalg.slogdet(own)[1] + np.trace(omega @ np.nan_to_num(district.u)) / 2
        for k, name in enumerate(district.vertices):
            nu = district.a - 2 - len(specification.graph.spouses(name))
            if np.isnan(district.u[k, k]) and specification.variance(name) in leaders:
                total -= (nu / 2 + 1) * np.log(omega[k, k] / 2 + 1 / (nu * prior.scales[name] ** 2))
            elif np.isnan(district.u[k, k]):
                total += np.log(own[k, k]) - nu / 2 * np.log(omega[k, k])
    return total


def prior_draws(problem, size, rng):
    """Draws of a log's columns from a prior with centres of 0, a diagonal U and no tied covariance.

    A district's correlations R have the density |R|^(-a/2) prod (R^-1)_ii^(-nu_i/2), and are drawn by rejection.
    Given them, V_ii is inverse gamma with the shape nu_i / 2 and the scale u_i (R^-1)_ii / 2.
    """
    specification, prior, graph = problem.specification, problem.prior, problem.specification.graph
    draws, correlations = {}, {}
    for district in prior.districts:
        names = district.vertices
        nu = np.array([district.a - 2 - len(graph.spouses(name)) for name in names])
        joined = np.array([[graph.bidirected.has_edge(i, j) for j in names] for i in names])
        kept = np.zeros((0, *joined.shape))
        while len(kept) < size:
            upper = np.triu(rng.uniform(-1, 1, (4 * size, *joined.shape)) * joined)
            r = upper + upper.mT + np.eye(len(names))
            r = r[np.linalg.eigvalsh(r)[:, 0] > 1e-9]
            density = np.linalg.det(r) ** (-district.a / 2) * (np.linalg.inv(r).diagonal(0, 1, 2) ** (-nu / 2)).prod(1)
            assert density.max() < 1 + 1e-6
            kept = np.concatenate([kept, r[rng.random(len(r)) < density]])
        inverse = np.linalg.inv(kept[:size])
        for k, name in enumerate(names):
            u = district.u[k, k]
            u = rng.exponential(nu[k] * prior.scales[name] ** 2, size) if np.isnan(u) else u
            draws[specification.variance(name)] = u * inverse[:, k, k] / rng.chisquare(nu[k], size)
            correlations |= {(name, other): kept[:size, k, j] for j, other in enumerate(names)}
    for first, *others in specification.ties():
        if first.value is not None:
            draws[first] = np.full(size, first.value)
        elif gaussian := prior.gaussians.get(first):
            draws[first] = rng.normal(gaussian.mean, np.sqrt(gaussian.variance), size)
        if others:
            draws |= dict.fromkeys(others, draws[first])
    for p in specification.of_kind("covariance"):
        variances = draws[specification.variance(p.source)] * draws[specification.variance(p.target)]
        draws[p] = correlations[p.source, p.target] * np.sqrt(variances)
    thresholds = [np.sort(rng.normal(0, 5, (size, len(levels) - 1))) for levels in specification.ordinal.values()]
    return np.column_stack([*(draws[p] for p in specification.parameters if p.kind != "threshold"), *thresholds])
