"""Normalising constants: exact on homogeneous districts, and by sequential Monte Carlo elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from dmgpy.arguments import checked
from dmgpy.covariance import homogeneous
from dmgpy.covariance.districts import District, split
from dmgpy.covariance.matrices import as_symmetric, is_positive_definite, standardized
from dmgpy.errors import InputError, listing
from dmgpy.graphs import classes
from dmgpy.results import Result, plain
from dmgpy.tables import Table, error_text, fixed

if TYPE_CHECKING:
    from dmgpy.covariance.particles import RowSampler

CLOSED_FORM, MONTE_CARLO = "closed form", "sequential Monte Carlo"
LEAST_REPLICATES, PILOT_REPLICATES = 40, 8
MOST_LOG_SD = 0.35
"""While the replicates' logs spread less than this, their mean is near normal and its standard error can be trusted."""
MOST_WORK = 3e10
"""For one district, in the units of `RowSampler.cost`: half a minute to a minute."""
MOST_NUMBERS = 30_000_000

Seed = int | np.random.SeedSequence | np.random.Generator | None


@dataclass(frozen=True, repr=False)
class LogConstant(Result):
    """The log of a normalising constant or of a marginal likelihood.

    Attributes
    ----------
    value : float
        The natural logarithm.
    standard_error : float
        Its Monte Carlo error, which is 0 for a closed form.
    method : str
        "closed form" or "sequential Monte Carlo".
    n_samples : int
        The particles drawn, over all districts.
    effective_size : float
        The least, over sampled districts, of n_samples / (1 + the relative variance of a weight).
    warnings : list of str
        Reasons to doubt the result.
    """

    value: float
    standard_error: float = 0.0
    method: str = CLOSED_FORM
    n_samples: int = 0
    effective_size: float = math.inf
    warnings: list[str] = field(default_factory=list)

    def facts(self) -> dict[str, str]:
        samples = f"{self.n_samples:,}, of which {self.effective_size:,.0f} effective" if self.n_samples else ""
        return {"Method": self.method, "Samples": samples}

    def tables(self, in_full: bool = False) -> list[Table]:
        row = ["log constant", fixed(self.value, 4), error_text(self.standard_error) or "exact"]
        return [Table("", ["", "value", "MC error"], [row])]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __add__(self, other: "LogConstant") -> "LogConstant":
        """The log of a product, whose factors were estimated independently."""
        return LogConstant(
            value=self.value + other.value,
            standard_error=math.hypot(self.standard_error, other.standard_error),
            method=other.method if self.method == CLOSED_FORM else self.method,
            n_samples=self.n_samples + other.n_samples,
            effective_size=min(self.effective_size, other.effective_size),
            warnings=self.warnings + other.warnings,
        )

    def __sub__(self, other: "LogConstant") -> "LogConstant":
        return self + replace(other, value=-other.value)


@dataclass(frozen=True)
class Effort:
    """How hard to sample: at least `n_samples` for each district or, without that, until the `target_error` is met."""

    n_samples: int | None = None
    target_error: float = 0.01
    monte_carlo: bool = False

    def __post_init__(self) -> None:
        if self.n_samples is not None and self.n_samples < 1:
            raise InputError(f"the number of samples is {self.n_samples}", "Give 1 or more")
        if not self.target_error > 0:
            raise InputError(f"the target standard error is {self.target_error:g}", "Give a positive number")


def generator(seed: Seed) -> np.random.Generator:
    if isinstance(seed, int) and seed < 0:
        raise InputError(f"the seed is {seed}", "Give 0 or more")
    return np.random.default_rng(seed)


@checked
def log_normalizer(
    graph: nx.Graph,
    a: float | Sequence[float] | np.ndarray,
    scale: object = None,
    *,
    n_samples: int | None = None,
    target_error: float = 0.01,
    monte_carlo: bool = False,
    order: Sequence[Any] | None = None,
    seed: Seed = None,
) -> LogConstant:
    """The log normalising constant of the G-inverse-Wishart distribution, on any graph.

    I_G(a, U) is the integral of |V|^(-a/2) exp(-tr(V^-1 U) / 2) over positive definite V with the graph's zeros. It is
    exact on homogeneous districts, and elsewhere V is built row by row with sequential Monte Carlo. That sampler suits
    priors. Given a U that is far from the graph's zeros and a large a, as in the posterior of a wrong graph, it raises
    InputError once its replicates fail to agree.

    Parameters
    ----------
    graph : networkx.Graph
        The entries of V that may differ from zero.
    a : float or sequence of float
        The exponent, or each vertex's a_i. |V|^a is then prod D_i^a_i, with D_i the variance of i given the vertices
        before it in order of rising a_i.
    scale : array_like, optional
        U, with its rows in the order of the graph's vertices. By default the identity.
    n_samples : int, optional
        Draw at least so many particles for each district, in place of meeting `target_error`.
    target_error : float
        The Monte Carlo error to reach.
    monte_carlo : bool
        Sample even where there is a closed form.
    order : list, optional
        The order of the rows. By default a good one is found.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same result.

    Returns
    -------
    LogConstant

    References
    ----------
    Silva and Ghahramani (2009), "The hidden life of latent variables", Journal of Machine Learning Research.
    """
    if np.shape(a) not in ((), (len(graph),)) or not np.isfinite(a).all():
        raise InputError(f"the exponent a is {a}", "Give a finite number, or one for each vertex")
    exponents = np.broadcast_to(a, len(graph))
    effort = Effort(n_samples, target_error, monte_carlo)
    matrix = np.eye(len(graph)) if scale is None else as_symmetric(scale, list(graph), "the scale matrix U")
    if order is not None:
        classes.check_order(nx.empty_graph(graph), order)
    districts = split(graph, order)
    if order is None and (monte_carlo or not all(district.is_hasse for district in districts)):
        from dmgpy.covariance.particles import peeling_order  # loads numba

        districts = [district.reordered(peeling_order(district)) for district in districts]
    districts = [one.reordered(np.argsort(exponents[one.places], kind="stable").tolist()) for one in districts]
    parts = [(one, one.block(matrix), exponents[one.places] - 2.0 * one.n_later) for one in districts]
    return log_product(parts, effort, seed)


def log_product(parts: Sequence[tuple[District, np.ndarray, np.ndarray]], effort: Effort, seed: Seed) -> LogConstant:
    """log z(U, alpha) over districts, each with its U and alpha; gamma_i has the exponent alpha_i + 2 c_i."""
    for part in parts:
        check_proper(*part, "the distribution")
    sampled = [effort.monte_carlo or not district.is_hasse for district, _, _ in parts]
    each = Effort(effort.n_samples, effort.target_error / math.sqrt(max(sum(sampled), 1)))
    rng, total = generator(seed), LogConstant(0.0)
    for part, by_sampling in zip(parts, sampled, strict=True):
        total += _sampled(*part, each, rng) if by_sampling else LogConstant(float(homogeneous.log_normalizer(*part)))
    return total


def shape_shortfall(district: District, alpha: np.ndarray, mean: bool = False) -> np.ndarray:
    """n_i + 2 - alpha_i, negative throughout if the distribution is proper; or n_i + 4 - alpha_i, for a `mean`."""
    return district.n_earlier + (4 if mean else 2) - alpha


def check_proper(district: District, scale: np.ndarray, alpha: np.ndarray, what: str) -> None:
    """z is finite if U is positive definite and each alpha_i > n_i + 2; only under a Hasse order is that needed too."""
    if not is_positive_definite(scale):
        cause = f"{what} is improper: its scale matrix is not positive definite on {listing(district.names)}"
        raise InputError(cause, "Give a positive definite scale matrix")
    if (shortfall := shape_shortfall(district, alpha)).max() >= 0:
        verdict = "is improper" if district.is_hasse else "is not known to be proper"
        cause = f"{what} {verdict}: its shape is too small at {district.names[shortfall.argmax()]}"
        raise InputError(cause, f"Raise the shape, or the degrees of freedom, by more than {shortfall.max():g}")


def _sampled(
    district: District, scale: np.ndarray, alpha: np.ndarray, effort: Effort, rng: np.random.Generator
) -> LogConstant:
    """The mean of independent replicates, whose spread gives the standard error."""
    from dmgpy.covariance.particles import RowSampler  # loads numba

    exponents = alpha + 2 * district.n_later
    log_units = (district.degrees + 2 - exponents) @ np.log(np.diag(scale)) / 2
    sampler = RowSampler(district, standardized(scale)[0], exponents)
    n_particles = _enough_particles(sampler, district, effort, rng)
    most = max(LEAST_REPLICATES, int(MOST_WORK / (sampler.cost * n_particles)))
    goal, logs = max(LEAST_REPLICATES, math.ceil((effort.n_samples or 0) / n_particles)), np.empty(0)
    while len(logs) < goal:
        logs = np.append(logs, [sampler.run(n_particles, rng) for _ in range(goal - len(logs))])
        if not _log_sd(logs) < 3 * MOST_LOG_SD:
            raise _disagreement(district)
        weights = np.exp(logs - logs.max())
        variance = float(weights.var(ddof=1) / weights.mean() ** 2)
        if effort.n_samples is None and variance / len(logs) > effort.target_error**2:
            goal = min(most, math.ceil(1.1 * variance / effort.target_error**2))
    error, n_samples = math.sqrt(variance / len(logs)), n_particles * len(logs)
    value = float(log_units + logs.max() + math.log(weights.mean()))
    warnings = []
    if effort.n_samples is None and error > effort.target_error:
        warnings.append(
            f"The normalising constant of {listing(district.names)} stopped at a standard error of {error:.2g}, "
            f"after {n_samples:,} samples. Ask for more samples to lower it."
        )
    rounding = 1e-12 * (abs(value) + abs(sampler.constant))
    return LogConstant(
        value=value,
        standard_error=max(error, rounding),
        method=MONTE_CARLO,
        n_samples=n_samples,
        effective_size=n_samples / (1 + n_particles * variance),
        warnings=warnings,
    )


def _enough_particles(sampler: "RowSampler", district: District, effort: Effort, rng: np.random.Generator) -> int:
    """Grow pilot runs, which are then thrown away, until they agree."""
    most = int(min(MOST_WORK / (LEAST_REPLICATES * sampler.cost), MOST_NUMBERS / sampler.footprint, 2**14))
    if most < 16:
        cause = f"a district of {len(district)} variables and {district.n_later.sum():,} edges is too large"
        raise InputError(cause + " for a Monte Carlo normalising constant", "Use a sparser or a homogeneous graph")
    wanted = 2e7 / sampler.cost if effort.n_samples is None else effort.n_samples / LEAST_REPLICATES
    n_particles = int(np.clip(wanted, 16, min(most, 256)))
    while (spread := _log_sd(np.array([sampler.run(n_particles, rng) for _ in range(PILOT_REPLICATES)]))) > MOST_LOG_SD:
        if n_particles == most:
            if spread > 2 * MOST_LOG_SD:
                raise _disagreement(district)
            break
        n_particles = min(4 * n_particles, most)
    return n_particles


def _log_sd(logs: np.ndarray) -> float:
    return float(logs.std(ddof=1)) if np.isfinite(logs).all() else math.inf


def _disagreement(district: District) -> InputError:
    cause = f"Monte Carlo estimates of the normalising constant of {listing(district.names)} do not agree"
    return InputError(cause, "Use a scale matrix that is nearer to diagonal, or a smaller or homogeneous graph")
