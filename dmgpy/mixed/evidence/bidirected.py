"""The marginal likelihood of a bi-directed graph on centred data, as a product over its districts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp

from dmgpy.arguments import checked
from dmgpy.covariance import homogeneous
from dmgpy.covariance.districts import split
from dmgpy.covariance.normalizer import Effort, log_normalizer
from dmgpy.data import Data, Missing, as_data
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.graphs.classes import hasse_order
from dmgpy.mixed.evidence.multimodal import log_volume
from dmgpy.mixed.evidence.prior_normalizer import Errors, independent_errors
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.model.prior.districts import InverseWishart
from dmgpy.mixed.model.prior.variances import VariancePrior
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.results import Result, plain
from dmgpy.sampling.bridge import StudentT, log_integral_near
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.estimates import Estimate
from dmgpy.sampling.workers import workers
from dmgpy.syntax import statements as syntax
from dmgpy.tables import Table

EXACT = CLOSED_FORM, QUADRATURE = "closed form", "quadrature"
SAMPLED = IMPORTANCE, BRIDGE = "importance sampling", "bridge sampling"
TARGET_ERROR = 0.02
MOST_SAMPLES = 2_000_000
MOST_BRIDGED = 2000
"""The variances and covariances of a district that needs bridge sampling."""
MOST_KEPT = 400_000_000
"""Those, over all the samples asked for."""
MOST_DISTRICTS_SHOWN = 30


@dataclass(frozen=True)
class DistrictScore:
    """The factor of one district, or of several that labels tie together."""

    variables: list[str]
    log_marginal_likelihood: float
    standard_error: float
    method: str


@dataclass(frozen=True, repr=False)
class Score(Result):
    """`method` is the least exact of the districts': closed form, quadrature, importance or bridge sampling."""

    log_marginal_likelihood: float
    standard_error: float
    method: str
    districts: list[DistrictScore]
    n: int
    variables: list[str]
    skipped: list[str]
    prior: str
    seed: int
    warnings: list[str]

    def facts(self) -> dict[str, str]:
        return {
            "Rows": f"{self.n:,}, centred",
            "Columns": listing(self.variables, 100),
            "Skipped": listing(self.skipped, 100),
            "Prior": self.prior,
            "Method": f"{self.method}, seed {self.seed}" if self.method in SAMPLED else self.method,
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        figure = f"{self.log_marginal_likelihood:.3f} (standard error {self.standard_error:.2g})"
        total = Table(f"Log marginal likelihood {figure}", [], [])
        if len(self.districts) == 1 or (len(self.districts) > MOST_DISTRICTS_SHOWN and not in_full):
            return [total]
        rows = [
            [
                listing(part.variables, 6),
                f"{part.log_marginal_likelihood:.3f}",
                f"{part.standard_error:.2g}",
                part.method,
            ]
            for part in self.districts
        ]
        return [Table("", ["District", "log factor", "standard error", "method"], rows), total]

    def to_dict(self) -> dict[str, Any]:
        return plain({"command": "score-bidirected", **asdict(self)})


@checked
def score_bidirected(
    model: Any,
    data: object,
    n_samples: int | None = None,
    *,
    monte_carlo: bool = False,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Score:
    """The marginal likelihood of a bi-directed graph, on centred data.

    With S the scatter, log p(data) = -(n m / 2) log(2 pi) + log I_G(a + n, U + S) - log I_G(a, U). Under the default
    prior U is integrated out too.

    Parameters
    ----------
    model : Model, str, list of str or networkx graph
        A `Model`, or whatever it takes as its graph.
    data : DataFrame or CovarianceData
        Complete rows, or their covariance matrix.
    n_samples : int, optional
        The least draws for each integral with no closed form. By default, enough for a standard error under 0.02.
    monte_carlo : bool, default False
        Sample even where a formula is exact.
    seed : int, optional
        The result depends on it alone, whatever the `jobs` or the `scheduler`.
    ignore : str or list of str, optional
        Columns to leave out.
    missing : str, number, list or dict, optional
        Codes for missing values, for all columns or by column.
    jobs : int, optional
        Threads to use; by default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to run on.

    Returns
    -------
    Score
    """
    if n_samples is not None and not 1 <= n_samples <= MOST_SAMPLES:
        raise InputError(f"the number of samples is {n_samples}", f"Give from 1 to {MOST_SAMPLES:,}, or leave it out")
    seed = choose_seed(seed)
    problem = _bidirected_problem(model if isinstance(model, Model) else Model(model), as_data(data, missing), ignore)
    (sample,) = problem.moments
    parts = independent_errors(problem.prior)
    methods = [BRIDGE if monte_carlo else _method(part) for part in parts]
    for part in (part for part, method in zip(parts, methods, strict=True) if method == BRIDGE):
        if (size := len(part.parameters)) > MOST_BRIDGED:
            raise InputError(
                f"the district of {listing(part.vertices)} has {size:,} variances and covariances, and the limit for "
                f"one that needs bridge sampling is {MOST_BRIDGED}",
                "Remove edges to split it into smaller districts",
            )
        if (n_samples or 0) * size > MOST_KEPT:
            cause = f"{n_samples:,} samples of the district of {listing(part.vertices)} would not fit in memory"
            raise InputError(cause, f"Give at most {MOST_KEPT // size:,}")
    effort = Effort(
        n_samples, TARGET_ERROR / math.sqrt(2 * max(sum(method in SAMPLED for method in methods), 1)), monte_carlo
    )
    tasks = list(zip(parts, methods, np.random.default_rng(seed).spawn(len(parts)), strict=True))
    with workers(jobs, scheduler) as executor:
        sampled = {
            k: executor.submit(_score, sample, *task, effort) for k, task in enumerate(tasks) if methods[k] in SAMPLED
        }
        districts = [
            sampled[k].result() if k in sampled else _score(sample, *task, effort) for k, task in enumerate(tasks)
        ]

    total = sum(
        (Estimate(district.log_marginal_likelihood, district.standard_error) for district in districts), Estimate(0.0)
    )
    specification = problem.specification
    warnings = [*specification.warnings, *problem.observations[0].warnings]
    if n_samples is None and total.standard_error > TARGET_ERROR:
        warnings.append(f"Sampling stopped at a standard error of {total.standard_error:.2g}. Give N_SAMPLES for more.")
    if any(p.prior or p.value is not None or p.label for p in specification.of_kind("intercept")):
        warnings.append("The data is centred, so what the model says of intercepts is not used.")
    return Score(
        total.value,
        total.standard_error,
        max((district.method for district in districts), key=[*EXACT, *SAMPLED].index),
        districts,
        problem.n,
        specification.observed,
        specification.skipped,
        problem.prior.description,
        seed,
        warnings,
    )


def _bidirected_problem(model: Model, data: Data, ignore: str | Sequence[str] | None) -> Problem:
    remedy = "or use `dmgpy compare`, which takes any continuous model"
    for line in model.statements:
        if isinstance(line, syntax.Edge) and line.arrow == syntax.DIRECTED and line.source != syntax.INTERCEPT:
            cause = f"{line.source} -> {line.target} is a directed edge, and only bi-directed graphs are scored"
            raise InputError(cause, f"Write <->, {remedy}", line.place)
        if isinstance(line, syntax.Latents) and line.names:
            cause = f"{listing(line.names)} is latent, and a scored graph has only observed variables"
            raise InputError(cause, f"Remove it, {remedy}", line.place)
    problem = build_problem(model, data, ignore)
    specification = problem.specification
    if specification.group:
        raise InputError("the model has groups, and a scored graph has one", f"Score each group alone, {remedy}")
    if specification.cluster:
        raise InputError("the model has clusters, and a score takes the rows as independent", "Leave out the clusters")
    if specification.latent:
        name, edges = specification.latent[0], specification.of_kind("covariance", "variance")
        where = next((p.place for p in edges if name in (p.source, p.target) and p.place), None)
        cause = f"{name} is not a column of the data, and a scored graph can have no latent"
        raise InputError(cause, f"Check its spelling, {remedy}", where)
    for observations in problem.observations:
        observations.complete_moments("a bi-directed graph's score", remedy)
    return problem


def _method(part: Errors) -> str:
    if not part.is_plain or any(isinstance(p.prior, syntax.Distribution) for p in part.parameters):
        return BRIDGE
    if not hasse_order(part.graph):
        return BRIDGE
    (district,) = part.districts
    if not isinstance(district, InverseWishart):
        return QUADRATURE
    return CLOSED_FORM if np.isfinite(district.u).all() else IMPORTANCE


def _score(sample: Moments, part: Errors, method: str, rng: np.random.Generator, effort: Effort) -> DistrictScore:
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
