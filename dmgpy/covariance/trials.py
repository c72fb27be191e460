"""One sample size of a risk study: simulated data sets, their estimates and their losses."""

from dataclasses import dataclass

import numpy as np

from dmgpy.covariance import estimators
from dmgpy.covariance.districts import District, join
from dmgpy.covariance.matrices import bartlett
from dmgpy.covariance.maxima import maximize
from dmgpy.covariance.normalizer import shape_shortfall
from dmgpy.covariance.recipes import GRID_SIZE, Recipe
from dmgpy.covariance.sampler import DistrictSampler

SAMPLE, ML = "sample covariance", "maximum likelihood"


@dataclass
class Trials:
    """Data sets from N(0, `truth`), and each estimator's loss on them."""

    truth: np.ndarray
    districts: list[District]
    recipes: list[Recipe]
    loss: str
    sweeps: int

    @property
    def labels(self) -> list[str]:
        return [SAMPLE, ML, *(recipe.label for recipe in self.recipes)]

    def cost(self, n: int) -> float:
        """The work for one estimate, in about nanoseconds, but counted: the same seed must give the same study."""
        total = 30.0 * len(self.truth) ** 2 + len(self.truth) ** 3 / 10
        tries = (200 if one.is_empirical else GRID_SIZE for one in self.recipes if one.searches(self.districts, n))
        families = [len(below) + len(twins) for one in self.districts for below, twins in one.twin_classes]
        total += max(tries, default=0) * sum(3e4 + 10 * size**2 for size in families)
        for one in self.districts:
            size, sweeps = len(one), self.sweeps + 250 if one.is_elimination else 100
            if one.is_hasse:
                total += sum(1000 + (len(below) + len(twins)) ** 3 / 3 for below, twins in one.twin_classes)
            else:
                total += 3e5 + sweeps * size * (200 + (size + one.n_later.sum() if one.is_elimination else size**2))
        return total

    def losses(self, n: int, count: int, seed: tuple[int, ...]) -> np.ndarray:
        """A row for each estimator and a column for each data set; NaN where there is no estimate."""
        rng, size = np.random.default_rng(seed), len(self.truth)
        root = np.linalg.cholesky(self.truth) @ bartlett(rng, rng, n, size, count)
        scatters = root @ root.mT

        def score(estimates: np.ndarray | None) -> np.ndarray:
            return np.full(count, np.nan) if estimates is None else estimators.loss(self.loss, estimates, self.truth)

        return np.array(
            [
                score(scatters / n if n >= size or self.loss == "squared" else None),
                score(self._maximum_likelihood(scatters / n) if n >= max(map(len, self.districts)) else None),
                *(score(self._bayes(recipe, scatters, n, rng)) for recipe in self.recipes),
            ]
        )

    def _maximum_likelihood(self, samples: np.ndarray) -> np.ndarray:
        def solve(district: District) -> np.ndarray:
            ones, blocks = np.ones(len(district)), district.block(samples)
            if district.is_hasse:
                return maximize(district, blocks, ones)[0]
            return np.array([maximize(district, block, ones, restarts=0)[0] for block in blocks])

        return join(self.districts, [solve(district) for district in self.districts])

    def _bayes(self, recipe: Recipe, scatters: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray | None:
        if (searches := recipe.searches(self.districts, n)) and len(scatters) > 1:
            each = [self._bayes(recipe, scatter[None], n, rng) for scatter in scatters]
            found = [estimate for estimate in each if estimate is not None]
            return np.concatenate(found) if len(found) == len(each) else None
        estimator, blocks = estimators.BAYES_ESTIMATOR[self.loss], []
        chosen = recipe.hyperparameters(self.districts, scatters[0] if searches else scatters, n)
        for district in self.districts:
            scales, alpha = district.block(chosen.scale + scatters), chosen.alpha[district.places] + n
            too_few = recipe.scale == "zero" and n < len(district)
            if too_few or shape_shortfall(district, alpha, estimator == "mean").max() >= 0:
                return None
            if district.is_hasse:
                blocks.append(estimators.exact_average(district, scales, alpha, estimator))
            else:
                chains = (DistrictSampler(district, scale, alpha).sample(self.sweeps, rng) for scale in scales)
                blocks.append(np.array([estimators.sampled_average(district, chain, estimator) for chain in chains]))
        return join(self.districts, blocks)

    @property
    def inverted_size(self) -> int:
        """The most parents that a vertex has which are not all joined, over homogeneous districts.

        Maximum likelihood then involves the inverse of a Wishart matrix of that size k, so its squared error has a mean
        only for n > k + 3, and a variance only for n > k + 7.
        """
        counts = (one.n_earlier[twins[0]] for one in self.districts if one.is_hasse for _, twins in one.twin_classes)
        return int(max(counts, default=0))
