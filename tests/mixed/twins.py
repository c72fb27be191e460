"""Slow, obvious versions of what the mixed graph engine does: dense matrices, and the default prior's formulas."""

import numpy as np
import pandas as pd
from scipy import stats

from dmgpy.mixed.model.prior.districts import InverseWishart, StatedCorrelations
from dmgpy.mixed.model.prior.variances import StatedVariance


def matrices(specification, values):
    """B, mu and V, from one draw or from a row for each."""
    index, m, stack = specification.graph.index, len(specification.variables), np.shape(values)[:-1]
    b, mu, v = np.zeros((*stack, m, m)), np.zeros((*stack, m)), np.zeros((*stack, m, m))
    for parameter, value in zip(specification.parameters, np.transpose(values), strict=False):
        i, j = index[parameter.target], index.get(parameter.source)
        if parameter.kind == "coefficient":
            b[..., i, j] = value
        elif parameter.kind == "intercept":
            mu[..., i] = value
        elif parameter.kind != "threshold":
            v[..., i, j] = v[..., j, i] = value
    return b, mu, v


def moments(specification, values):
    b, mu, v = matrices(specification, values)
    f = np.linalg.inv(np.eye(b.shape[-1]) - b)
    return (f @ mu[..., None])[..., 0], f @ v @ f.mT


def simulate(specification, values, n, rng):
    """Rows of the observed variables; for an ordinal one, its underlying values."""
    b, mu, v = matrices(specification, values)
    *stack, m = mu.shape
    errors = mu[..., None, :] + rng.standard_normal((*stack, n, m)) @ np.linalg.cholesky(v).mT
    return np.linalg.solve(np.eye(m) - b, errors.mT).mT[..., : len(specification.observed)]


def noise(columns, n, seed=0):
    """Correlated columns with unlike means and scales."""
    rng, p = np.random.default_rng(seed), len(columns)
    rows = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * rng.uniform(0.5, 2, p) + rng.normal(size=p)
    return pd.DataFrame(rows, columns=list(columns))


def log_posterior(problem, values):
    """At a draw of the model that the prior is stated for, with the untied free intercepts integrated out."""
    prior, rows = problem.prior, problem.observations[0].values
    specification = prior.basis.specification
    index, (n, p) = specification.graph.index, rows.shape
    b, mu, v = matrices(specification, values)
    a, centres = np.eye(len(b)) - b, np.array([prior.units.centres[name] for name in specification.variables])
    spread = np.zeros(len(b))
    for intercept in specification.untied.intersection(specification.of_kind("intercept")):
        i, gaussian = index[intercept.target], prior.gaussians[intercept]
        mu[i], spread[i] = gaussian.mean + gaussian.centred * a[i] @ centres, gaussian.variance
    for name in specification.latent:  # 0 by default is on the centred data, unless a child's intercept is given
        children = [loading.target for loading in specification.loadings(name)]
        gaussians = [prior.gaussians.get(specification.intercept(c)) for c in children if c not in specification.latent]
        if specification.intercept(name).by_default and all(gaussian and gaussian.centred for gaussian in gaussians):
            mu[index[name]] = a[index[name]] @ centres
    f = np.linalg.inv(a)[:p]
    covariance = np.kron(np.eye(n), f @ v @ f.T) + np.kron(np.ones((n, n)), f * spread @ f.T)
    loglik = stats.multivariate_normal.logpdf(rows.ravel(), np.tile(f @ mu, n), covariance)
    return loglik + log_prior(prior, values)


def log_prior(prior, values):
    """Up to a constant, and without the intercepts that are not tied."""
    specification, total = prior.basis.specification, 0.0
    index, v = specification.graph.index, matrices(specification, values)[2]
    value = dict(zip(specification.parameters, values, strict=False))
    t = {None: 1.0} | {p: value[p] / prior.units.of(p) for p in value}
    for regression in prior.regressions:
        whitened = np.linalg.solve(regression.root, [t[p] for p in regression.parameters] - regression.centre)
        t |= dict(zip(regression.parameters, whitened, strict=True))

    scale = {None: 1.0}
    for direction in prior.directions:
        units = np.sqrt(direction.weights) / [scale[child] for child in direction.children]
        length = np.linalg.norm(units * [t[p] for p in direction.parameters])
        scale[direction] = length**-direction.sign
        total += np.log(units).sum() - len(units) * np.log(length)
    for regression in (regression for regression in prior.regressions if regression.variance < np.inf):
        sd = np.sqrt(regression.variance) * scale[regression.child]
        total += stats.norm.logpdf([t[p] for p in regression.parameters], 0, sd).sum()
    for first, *others in specification.free_ties():
        if (gaussian := prior.gaussians.get(first)) and (others or first.kind != "intercept"):
            sd = np.sqrt(gaussian.variance) * scale[gaussian.child] / scale[gaussian.parent]
            total += stats.norm.logpdf(value[first], gaussian.mean, sd)
    for variance, factor in prior.variances.items():
        if isinstance(factor, StatedVariance):
            total += log_stated_variance(variance.prior, value[variance])
        else:
            total += stats.f.logpdf(t[variance], 2, factor.nu, scale=scale[factor.direction] ** 2 / factor.rate)

    leaders = {tie[0] for tie in specification.free_ties()}
    for district in prior.districts:
        block = v[np.ix_(*[[index[name] for name in district.vertices]] * 2)]
        if not isinstance(district, InverseWishart):
            total -= district.degrees @ np.log(block.diagonal()) / 2
            total += log_stated_correlations(district, block / np.sqrt(np.outer(block.diagonal(), block.diagonal())))
            continue
        omega = np.linalg.inv(block)
        total += log_conditional_variances(district, block) - np.trace(omega @ np.nan_to_num(district.u)) / 2
        for k, (name, nu) in enumerate(zip(district.vertices, district.nu, strict=True)):
            if np.isnan(district.u[k, k]) and specification.variance(name) in leaders:
                total -= (nu / 2 + 1) * np.log(
                    omega[k, k] / 2 + 1 / (district.u_mean[k] * prior.units.scales[name] ** 2)
                )
            elif np.isnan(district.u[k, k]):
                total += np.log(block[k, k]) - nu / 2 * np.log(omega[k, k])
    return total


STATED = {
    "normal": lambda mean, sd: stats.truncnorm(-mean / sd, np.inf, mean, sd),
    "cauchy": lambda zero, scale: stats.halfcauchy(zero, scale),
    "half_normal": lambda sd: stats.halfnorm(scale=sd),
    "half_cauchy": lambda scale: stats.halfcauchy(scale=scale),
    "exponential": lambda rate: stats.expon(scale=1 / rate),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "inv_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "lognormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
}
POWERS = {"sd": 0.5, "var": 1.0, "prec": -1.0}


def log_stated_variance(stated, v):
    """The normalised density of V."""
    power = POWERS[stated.on]
    jacobian = np.log(abs(power)) + (power - 1) * np.log(v)
    if stated.family == "half_t":
        return np.log(2) + stats.t.logpdf(v**power, stated.arguments[0], scale=stated.arguments[1]) + jacobian
    return STATED[stated.family](*stated.arguments).logpdf(v**power) + jacobian


def log_stated_correlations(district, r):
    """Up to a constant, for one matrix or a stack."""
    if not isinstance(district, StatedCorrelations):
        return np.zeros(r.shape[:-2])
    total = (district.eta - 1) * np.linalg.slogdet(r)[1]
    for p in district.pairs:
        entry = r[..., district.vertices.index(p.source), district.vertices.index(p.target)]
        if p.prior.family == "beta":
            total = total + stats.beta.logpdf((1 + entry) / 2, *p.prior.arguments)
        else:
            total = total + stats.norm.logpdf(entry, *p.prior.arguments)
    return total


def log_conditional_variances(district, v):
    """The log of prod D_i^(-a_i / 2), from the determinants of ever larger sets of vertices."""
    total, before = 0.0, 0.0
    for a in np.unique(district.a):
        inside = np.flatnonzero(district.a <= a)
        log_determinant = np.linalg.slogdet(v[..., inside[:, None], inside])[1]
        total, before = total - a / 2 * (log_determinant - before), log_determinant
    return total


def homogeneous_draws(district, joined, size, rng):
    """In standard units, on a homogeneous graph: each vertex is a regression on its spouses of lower degree."""
    v, u = np.zeros((size, *joined.shape)), rng.exponential(district.u_mean, (size, len(joined)))
    order = np.argsort(district.a, kind="stable").tolist()
    for place, i in enumerate(order):
        before = np.array([j for j in order[:place] if joined[i, j]], dtype=int)
        later = district.degrees[i] - len(before)
        residual = u[:, i] / rng.chisquare(district.a[i] - 2 * later - len(before) - 2, size)
        slopes = rng.standard_normal((size, len(before))) * np.sqrt(residual[:, None] / u[:, before])
        v[:, i, before] = v[:, before, i] = np.einsum("dij,dj->di", v[:, before[:, None], before], slopes)
        v[:, i, i] = residual + (v[:, i, before] * slopes).sum(axis=1)
    return v


def prior_draws(problem, size, rng):
    """Draws of a log's columns from a prior with a diagonal U and no tied covariance. The errors' are by rejection.

    An inverse Wishart's correlations R have the density prod D_i^(-a_i/2) (R^-1)_ii^(-nu_i/2). Given them, V_ii is
    inverse gamma with the shape nu_i / 2 and the scale u_i (R^-1)_ii / 2.
    """
    prior, specification = problem.prior, problem.prior.basis.specification
    graph, correlations = specification.graph, {}
    draws, precisions = prior.draw_coefficients(size, rng)
    for district in prior.districts:
        names, is_wishart = district.vertices, isinstance(district, InverseWishart)
        joined = np.array([[graph.bidirected.has_edge(i, j) for j in names] for i in names])
        kept = np.zeros((0, *joined.shape))
        if is_wishart and np.ptp(district.a):
            v = homogeneous_draws(district, joined, size, rng)
            draws |= {specification.variance(name): v[:, k, k] for k, name in enumerate(names)}
            r = v / np.sqrt(v.diagonal(0, 1, 2)[:, None] * v.diagonal(0, 1, 2)[:, :, None])
            correlations |= {(names[i], names[j]): r[:, i, j] for i, j in np.argwhere(joined)}
            continue
        while len(kept) < size:
            upper = np.triu(rng.uniform(-1, 1, (4 * size, *joined.shape)) * joined)
            r = upper + upper.mT + np.eye(len(names))
            r = r[np.linalg.eigvalsh(r)[:, 0] > 1e-9]
            if is_wishart:
                powers = np.linalg.inv(r).diagonal(0, 1, 2) ** (-district.nu / 2)
                density = np.exp(log_conditional_variances(district, r)) * powers.prod(axis=1)
                assert density.max() < 1 + 1e-6
                r = r[rng.random(len(r)) < density]
            elif isinstance(district, StatedCorrelations):
                logs = log_stated_correlations(district, r)
                r = r[rng.random(len(r)) < np.exp(logs - logs.max())]
            kept = np.concatenate([kept, r])
        inverse = np.linalg.inv(kept[:size])
        for k, variance in enumerate(map(specification.variance, names)):
            if is_wishart:
                u = district.u[k, k] / prior.units.of(variance)
                u = rng.exponential(district.u_mean[k], size) if np.isnan(u) else u
                draws[variance] = u * inverse[:, k, k] / rng.chisquare(district.nu[k], size)
            elif variance.prior:
                stated = STATED[variance.prior.family](*variance.prior.arguments).rvs(size, random_state=rng)
                draws[variance] = stated ** (1 / POWERS[variance.prior.on]) / prior.units.of(variance)
            elif variance in prior.variances:
                draws[variance] = rng.f(2, prior.variances[variance].nu, size) / prior.variances[variance].rate
            correlations |= {(names[k], other): kept[:size, k, j] for j, other in enumerate(names)}
    for first, *others in (tie for tie in specification.ties() if tie[0].kind == "variance"):
        value = draws[first] * prior.units.of(first) if first.value is None else first.value
        draws |= {p: value / prior.units.of(p) for p in (first, *others)}
    for p in specification.of_kind("covariance"):
        variances = draws[specification.variance(p.source)] * draws[specification.variance(p.target)]
        draws[p] = correlations[p.source, p.target] * np.sqrt(variances)
    return prior.assemble(draws, precisions, size, rng)
