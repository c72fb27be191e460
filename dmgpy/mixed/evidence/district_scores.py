"""One district's factor in the marginal likelihood of a bi-directed graph, by the most exact method that it allows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, logsumexp

from dmgpy.covariance import homogeneous
from dmgpy.covariance.districts import split
from dmgpy.covariance.normalizer import Effort, log_normalizer
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.graphs.classes import hasse_order
from dmgpy.mixed.evidence.multimodal import log_volume
from dmgpy.mixed.evidence.prior_normalizer import Errors
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.model.prior.districts import InverseWishart
from dmgpy.mixed.model.prior.variances import VariancePrior
from dmgpy.sampling.bridge import StudentT, log_integral_near
from dmgpy.sampling.estimates import Estimate
from dmgpy.syntax import statements as syntax

CLOSED_FORM, QUADRATURE = "closed form", "quadrature"
IMPORTANCE, BRIDGE = "importance sampling", "bridge sampling"
SAMPLED = (IMPORTANCE, BRIDGE)
METHODS = (CLOSED_FORM, QUADRATURE, *SAMPLED)
"""From the most exact to the least."""


@dataclass(frozen=True)
class DistrictScore:
    """The factor of one district, or of several that labels tie together."""

    variables: list[str]
    log_marginal_likelihood: float
    standard_error: float
    method: str


def choose_method(part: Errors) -> str:
    if not part.is_plain or any(isinstance(p.prior, syntax.Distribution) for p in part.parameters):
        return BRIDGE
    if not hasse_order(part.graph):
        return BRIDGE
    (district,) = part.districts
    if not isinstance(district, InverseWishart):
        return QUADRATURE
    return CLOSED_FORM if np.isfinite(district.u).all() else IMPORTANCE


def score_district(
    sample: Moments, part: Errors, method: str, rng: np.random.Generator, effort: Effort
) -> DistrictScore:
    vertices, (district, *_), n = part.vertices, part.districts, sample.n
    sample = sample.of([part.prior.basis.specification.graph.index[name] for name in vertices])
    scales = np.array([part.prior.units.scales[name] for name in vertices])
    scatter = (n - 1) * sample.covariance / scales / scales[:, None]
    units = Estimate(n * float(np.sum(LOG_2PI / 2 + np.log(scales))))
    try:
        if method == QUADRATURE and isinstance(variance := part.prior.variances[part.parameters[0]], VariancePrior):
            found = Estimate(_log_isolated(n, scatter[0, 0], variance)) - units
        elif method == CLOSED_FORM and isinstance(district, InverseWishart):
            after = log_normalizer(part.graph, district.a + n, district.standard_u(part.prior.units.scales) + scatter)
            found = Estimate(after.value) - part.log_normalizer(effort, rng) - units
        else:
            before = part.log_normalizer(effort, rng)
            spare = math.sqrt(max(2 - (before.standard_error / effort.target_error) ** 2, 1))
            effort = replace(effort, target_error=spare * effort.target_error)
            volume = _log_over_scales(part, n, scatter, effort, rng) if method == IMPORTANCE else None
            if volume:
                found = volume - units - before
            else:
                centred = part.target([replace(sample, mean=np.zeros(len(vertices)))])
                found, method = log_volume(centred, effort, rng) - before, BRIDGE
    except Unavailable as reason:
        cause = f"the district of {listing(vertices)} cannot be scored: {reason}"
        raise InputError(cause, "Use a sparser graph, or a homogeneous one under a `df` prior") from None
    return DistrictScore(vertices, found.value, found.standard_error, method)


def _log_over_scales(
    part: Errors, n: int, scatter: np.ndarray, effort: Effort, rng: np.random.Generator
) -> Estimate | None:
    """On a homogeneous district V integrates out, which leaves an integral over the learnt u_i, or None if it fails:

        I_G(a + n, U + scatter) prod u_i^(nu_i / 2) exp(-u_i / u_mean_i) / Gamma(nu_i / 2 + 1).

    In log u its gradient is nu / 2 + 1 - u (E[Omega_ii] / 2 + 1 / u_mean), which gives the mode and the curvature.
    """
    (prior,), (district,) = part.districts, split(part.graph)
    assert isinstance(prior, InverseWishart)
    given = district.block(prior.standard_u(part.prior.units.scales))
    learnt, alpha = np.flatnonzero(np.isnan(given.diagonal())), prior.a[district.places] + n - 2.0 * district.n_later
    base, nu = np.nan_to_num(given) + district.block(scatter), prior.nu[district.places][learnt]
    shape, rate = nu / 2 + 1, 1 / prior.u_mean[district.places][learnt]

    def each(function: Callable, points: np.ndarray) -> np.ndarray:
        found = []
        for batch in np.array_split(points, min(len(points), 1 + len(points) * base.size // BATCH_CELLS)):
            scales = np.repeat(base[None], len(batch), axis=0)
            scales[:, learnt, learnt] += np.exp(batch)
            found.append(function(scales))
        return np.concatenate(found)

    def rates(points: np.ndarray) -> np.ndarray:
        return each(lambda u: homogeneous.mean_precision(district, u, alpha)[:, learnt, learnt], points) / 2 + rate

    def log_density(points: np.ndarray) -> np.ndarray:
        constants = each(lambda u: homogeneous.log_normalizer(district, u, alpha), points)
        return constants + points @ shape - np.exp(points) @ rate - gammaln(shape).sum()

    try:
        mode = -np.log(rate)[None]
        for _ in range(100):
            mode = np.log(shape / rates(mode))
        near = mode + 1e-4 * np.eye(len(nu) + 1, len(nu), -1)
        slopes = np.exp(near) * rates(near)
        root = np.linalg.inv(np.linalg.cholesky((slopes[1:] - slopes[0]) / 1e-4))
        proposal = StudentT(mode[0], root, 5.0 + 2 * len(nu))
        return log_integral_near(log_density, proposal, effort.n_samples, effort.target_error, rng)
    except (Unavailable, np.linalg.LinAlgError):
        return None


def _log_isolated(n: int, scatter: float, prior: VariancePrior) -> float:
    """The log of the integral of v^(-n/2) exp(-scatter / 2v) p(v), by the trapezoid rule in log v.

    The integrand is smooth and its tails fall at least exponentially, so the rule is exact to rounding.
    """
    step = math.sqrt(2 / (n + 4)) / 4
    logs = math.log(scatter / n) + step * np.arange(-300, 301)
    terms = (1 - n / 2) * logs - scatter / 2 * np.exp(-logs)
    terms -= (prior.nu / 2 + 1) * np.logaddexp(0, logs + math.log(2 * prior.rate / prior.nu))
    return float(logsumexp(terms)) + math.log(step) + prior.log_constant
