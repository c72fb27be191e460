"""Draws of Sigma: exact on homogeneous districts, and by the block Gibbs sampler on the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dmgpy.covariance.districts import District, join
from dmgpy.covariance.matrices import standardized

if TYPE_CHECKING:
    from dmgpy.covariance.sweeps import Sweeps

WARM_UP_STAGES, STAGE_SWEEPS = 10, 25
BATCH_NUMBERS = 500_000


@dataclass
class DistrictState:
    """Normals and chi-squares have a stream each, so that the draws do not depend on how they are batched."""

    normal_stream: np.random.Generator
    square_stream: np.random.Generator
    factor: np.ndarray


class DistrictSampler:
    """One district's chain, in standard units. `gibbs` asks for sweeps even where there are exact draws."""

    def __init__(self, district: District, scale: np.ndarray, alpha: np.ndarray, gibbs: bool = False) -> None:
        self.district, self.alpha, self.exact = district, alpha, district.is_hasse and not gibbs
        self.scale, units = standardized(scale)
        self.units = units[district.entries]
        self.degrees = alpha - 2.0 - district.n_earlier if self.exact else alpha - 2.0

    @cached_property
    def sweeps(self) -> "Sweeps":
        from dmgpy.covariance.sweeps import Sweeps  # loads numba

        return Sweeps(self.district)

    def start(self, rng: np.random.Generator) -> DistrictState:
        """Each row of L sums to under 1 in size beside its diagonal, so that L^-1 stays moderate on long paths."""
        rows, columns = self.district.entries
        spread = rng.uniform(-1, 1, len(rows))
        factor = np.where(
            rows == columns, np.exp(spread) / self.alpha[rows], spread / (self.district.n_earlier + 1)[columns]
        )
        normal_stream, square_stream = rng.spawn(2)
        return DistrictState(normal_stream, square_stream, factor)

    def advance(self, state: DistrictState, n_draws: int, step: int = 1) -> np.ndarray:
        """Every `step`-th draw of the free entries. Exact draws are independent, and so are never thinned."""
        size, n_edges = len(self.district), len(self.units) - len(self.district)
        n_steps, batch = n_draws * (1 if self.exact else step), max(16, BATCH_NUMBERS // len(self.units))
        blocks = [np.empty((0, len(self.units)))]
        for done in range(0, n_steps, batch):
            count = min(batch, n_steps - done)
            normals = state.normal_stream.standard_normal((count, n_edges))
            squares = state.square_stream.chisquare(self.degrees, (count, size))
            if self.exact:
                from dmgpy.covariance.exact import draw  # loads numba

                blocks.append(draw(self.district, self.scale, normals, squares))
            else:
                kept = np.arange(done + 1, done + count + 1) % step == 0
                blocks.append(self.sweeps.run(self.scale, state.factor, normals, squares, kept))
        return np.concatenate(blocks) * self.units

    def sample(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """One chain's draws, after its warm-up."""
        state = self.start(rng)
        if not self.exact:
            self.advance(state, 1, WARM_UP_STAGES * STAGE_SWEEPS)
        return self.advance(state, n_draws)


@dataclass
class _State:
    districts: list[DistrictState]
    stages: int = 0


class Entries:
    """Sigma's free entries on a whole graph: the upper triangle, row by row, in the order of its vertices."""

    def __init__(self, districts: Sequence[District]) -> None:
        self.rows, self.columns = np.nonzero(np.triu(join(districts, [district.closed for district in districts])))
        vertices = {place: name for one in districts for place, name in zip(one.places, one.names, strict=True)}
        pairs = list(zip(self.rows.tolist(), self.columns.tolist(), strict=True))
        self.names = [f"{vertices[row]} <-> {vertices[column]}" for row, column in pairs]
        self.log_columns = [f"{row + 1}.B.{column + 1}" for row, column in pairs]
        keys, self.of_district = self.rows * len(vertices) + self.columns, []
        for district in districts:
            ends = district.places[np.array(district.entries)]
            self.of_district.append(np.searchsorted(keys, ends.min(axis=0) * len(vertices) + ends.max(axis=0)))


class WishartSampler:
    """The districts' chains as one `sampling.chains.Sampler`, whose draws are the `entries`."""

    def __init__(self, districts: Sequence[DistrictSampler]) -> None:
        self.districts = districts
        self.entries = Entries([sampler.district for sampler in districts])
        self.names = self.entries.names
        self.swept = [number for number, sampler in enumerate(districts) if not sampler.exact]

    def compile(self) -> None:
        point = District([0], np.zeros(1, dtype=int), np.zeros((1, 1), dtype=bool))
        for exact in {sampler.exact for sampler in self.districts}:
            sampler = DistrictSampler(point, np.eye(1), np.full(1, 5.0), gibbs=not exact)
            sampler.advance(sampler.start(np.random.default_rng(0)), 1)

    def start(self, rng: np.random.Generator) -> _State:
        return _State([sampler.start(rng) for sampler in self.districts])

    def warm_up(self, state: _State, rng: np.random.Generator) -> bool:
        for number in self.swept:
            self.districts[number].advance(state.districts[number], 1, STAGE_SWEEPS)
        state.stages += 1
        return state.stages >= WARM_UP_STAGES

    def advance(self, state: _State, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        draws = np.empty((n_draws, len(self.names)))
        for sampler, district_state, places in zip(
            self.districts, state.districts, self.entries.of_district, strict=True
        ):
            draws[:, places] = sampler.advance(district_state, n_draws, step)
        return draws
