"""Sequential Monte Carlo over the rows of V, for the integral over one district's positive definite matrices of

    exp(-tr(V^-1 U) / 2) prod gamma_i^(-e_i / 2),

where gamma_i is the variance of vertex i given the earlier ones. Row i is the regression of `spouses.py`, with S = U
and k earlier spouses. Its factor is gamma^(-e_i / 2) exp(-q / (2 gamma)), where q = res + (beta - b)' M (beta - b).

Each of the c_i later spouses will bring a factor of about gamma, and some a factor of about q^(-1/2) too. So the row
is drawn from its factor times gamma^c_i q^(-lambda_i / 2), and those spouses take this advance back in equal
shares. With d = e_i - 2 c_i - 2 and nu = d - k + lambda_i,

    beta = b + sqrt(res / chisq(nu)) N(0, M^-1),        gamma = q / chisq(d),
    weight = 2^(d/2) Gamma(d/2) pi^(k/2) Gamma(nu/2) / Gamma((nu + k)/2) |M|^(-1/2) res^(-nu/2).

The mean weight is unbiased for any lambda. Particles are resampled whenever half of their effective number is lost.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from dmgpy.compiled import outer_kernel
from dmgpy.covariance.districts import District, sparse_rows
from dmgpy.covariance.spouses import add_to_both, regress, residual_row
from dmgpy.dense import solve_upper


class _Plan(NamedTuple):
    """A particle keeps a vertex's row of V^-1 in a slot, until its last spouse is drawn."""

    starts: np.ndarray
    spouse_slots: np.ndarray
    holders: np.ndarray
    """holders[i, slot] is the vertex in that slot once row i is drawn, or -1."""
    nu: np.ndarray
    share: np.ndarray


class RowSampler:
    """The sampler for a district in its order, with exponents e and a scale U whose diagonal is about 1."""

    def __init__(self, district: District, scale: np.ndarray, exponents: np.ndarray) -> None:
        self.scale, self.n_earlier = scale, district.n_earlier
        self.degrees = exponents - 2 * district.n_later - 2.0
        untilted = self.degrees - district.n_earlier
        tilt = np.minimum(_unshared(district), untilted / 3)  # the weights keep their fourth moment
        nu, (starts, spouses) = untilted + tilt, sparse_rows(np.tril(district.adjacent))
        slots, holders = _assign_slots(district)
        self.plan = _Plan(starts, slots[spouses], holders, nu, tilt / np.maximum(district.n_later, 1))
        gammas = gammaln(self.degrees / 2) + gammaln(nu / 2) - gammaln((nu + self.n_earlier) / 2)
        self.constant = float(np.sum(gammas + self.degrees / 2 * math.log(2) + self.n_earlier / 2 * math.log(math.pi)))

    @property
    def footprint(self) -> int:
        """The numbers that a particle holds."""
        return 2 * self.plan.holders.size + len(self.plan.spouse_slots) + 2 * len(self.scale)

    @property
    def cost(self) -> float:
        """The work for a particle, in about nanoseconds, but counted: the same seed must make the same choices."""
        rows, size = self.n_earlier, len(self.scale)
        passes = rows * (rows + 5) / 2 + 2 * (self.plan.holders >= 0).sum(axis=1)
        return float(np.sum(150 + passes * (4 + size / 8) + rows**3 / 10))

    def run(self, n_particles: int, rng: np.random.Generator) -> float:
        """The log of an unbiased estimate of the integral."""
        size, n_slots = self.plan.holders.shape
        normals = rng.standard_normal((n_particles, len(self.plan.spouse_slots)))
        squares = rng.chisquare(np.stack([self.plan.nu, self.degrees], axis=1), (n_particles, size, 2))
        rows, advances = np.zeros((n_particles, 2, n_slots, size)), np.zeros((n_particles, n_slots))
        work = np.zeros((self.n_earlier.max() + 1,) * 2), np.zeros((3, size))
        total, log_weights = self.constant, np.zeros(n_particles)
        for vertex in range(size):
            _draw_row(vertex, self.scale, *self.plan, normals, squares, rows, advances, log_weights, *work)
            if not np.isfinite(top := log_weights.max()):
                return -math.inf
            weights = np.exp(log_weights - top)
            if weights.sum() ** 2 / (weights @ weights) < n_particles / 2 and vertex < size - 1:
                total += top + math.log(weights.mean())
                _resample(weights, rng, rows, advances)
                log_weights[:] = 0.0
        return total + top + math.log(weights.mean())


def peeling_order(district: District) -> list[int]:
    """Take the vertex with the fewest spouses left, again and again. It is a Hasse order if there is one.

    Few later spouses mean small advances, and so even weights: the reverse order can need 1,000 times the particles.
    """
    priority, order = district.degrees * (len(district) + 1.0), []
    for _ in range(len(district)):
        order.append(vertex := int(priority.argmin()))
        priority[vertex] = math.inf
        priority -= district.adjacent[vertex] * len(district)
    return order


def _resample(weights: np.ndarray, rng: np.random.Generator, *states: np.ndarray) -> None:
    """Systematic resampling, in place: copies take the places of the particles that have none."""
    sums = np.cumsum(weights)
    ends = np.minimum(np.floor(sums / sums[-1] * len(weights) + rng.random()), len(weights))
    copies = np.diff(ends, prepend=0).astype(int)
    sources = np.repeat(np.arange(len(weights)), np.maximum(copies - 1, 0))
    for state in states:
        state[copies == 0] = state[sources]


def _unshared(district: District) -> np.ndarray:
    """lambda_i: the sum over later spouses j of the share of i's earlier spouses that j lacks."""
    earlier = np.tril(district.adjacent).astype(float)
    lacking = earlier @ ~district.adjacent
    return (lacking * earlier.T).sum(axis=1) / np.maximum(district.n_earlier, 1)


def _assign_slots(district: District) -> tuple[np.ndarray, np.ndarray]:
    size = len(district)
    last = size - 1 - np.argmax(district.closed[:, ::-1], axis=1)
    slots, holders, free = np.zeros(size, dtype=np.int64), np.full((size, size), -1), list(range(size))
    for vertex in range(size):
        for finished in np.flatnonzero(last[:vertex] == vertex):
            heapq.heappush(free, slots[finished])
        if last[vertex] > vertex:
            slots[vertex] = heapq.heappop(free)
            holders[vertex : last[vertex], slots[vertex]] = vertex
    return slots, holders[:, : slots.max() + 1].copy()


@outer_kernel
def _draw_row(
    vertex: int,
    scale: np.ndarray,
    starts: np.ndarray,
    spouse_slots: np.ndarray,
    holders: np.ndarray,
    nu: np.ndarray,
    share: np.ndarray,
    normals: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    advances: np.ndarray,
    log_weights: np.ndarray,
    chol: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """Extend every particle by one row. One that fails in floating point has a weight near zero, and gets zero."""
    first, spouses = starts[vertex], spouse_slots[starts[vertex] : starts[vertex + 1]]
    beta, row, row_product = vectors[0], vectors[1], vectors[2]
    for particle in range(len(rows)):
        inverse, product = rows[particle, 0], rows[particle, 1]
        residual = regress(inverse, product, scale, vertex, spouses, vertex, chol, beta)
        if not residual > 0.0:
            log_weights[particle] = -math.inf
            continue
        spread, q, ratio = math.sqrt(residual / squares[particle, vertex, 0]), residual, 1.0
        for a in range(len(spouses)):
            noise = spread * normals[particle, first + a]
            beta[a] += noise
            q += noise * noise
            ratio *= chol[a, a] * advances[particle, spouses[a]]
        log_weights[particle] -= math.log(ratio) + nu[vertex] / 2 * math.log(residual)
        gamma = q / squares[particle, vertex, 1]
        solve_upper(chol, beta, len(spouses))
        residual_row(inverse, product, scale, vertex, spouses, beta, row, row_product)
        for slot in range(len(inverse)):
            holder = holders[vertex, slot]
            if holder == vertex:
                advances[particle, slot] = gamma * q ** (-share[vertex] / 2)
                for j in range(len(row)):
                    inverse[slot, j] = product[slot, j] = 0.0
            if holder >= 0 and row[holder] != 0.0:
                add_to_both(inverse[slot], product[slot], row[holder] / gamma, row, row_product)
