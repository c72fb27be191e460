"""Random linear models, and what their implied covariance says by brute force."""

from itertools import combinations

import numpy as np

from dmgpy.syntax.statements import Edge, Latents, Variables

ZERO = 1e-10


def subsets(names):
    return [list(subset) for size in range(len(names) + 1) for subset in combinations(names, size)]


def minimal(sets):
    return sorted(sorted(one) for one in sets if not any(set(other) < set(one) for other in sets))


class Linear:
    """Three to seven variables, of which the first two are observed and up to two are latent."""

    def __init__(self, seed, cyclic=False, bidirected=0.15, most_latent=2):
        rng = np.random.default_rng(seed)
        size = rng.integers(3, 8)
        self.names = list("abcdefg"[:size])
        self.latent = self.names[2:][: rng.integers(most_latent + 1)]
        self.observed = [name for name in self.names if name not in self.latent]
        rank = rng.permutation(size)
        chance = np.where(rank[:, None] > rank, rng.uniform(0.2, 0.6), 0.12 if cyclic else 0) * (1 - np.eye(size))
        self.coefficients = (rng.random((size, size)) < chance) * rng.uniform(0.4, 0.9, (size, size))
        self.coefficients *= rng.choice([-1, 1], (size, size))
        loadings = np.triu(rng.random((size, size)) < bidirected, 1) * rng.uniform(0.4, 0.9, (size, size))
        self.errors = loadings + loadings.T
        self.errors += np.diag(self.errors.sum(axis=0) + rng.uniform(0.5, 1, size))
        self.covariance = implied(self.coefficients, self.errors)

    @property
    def statements(self):
        arrows = [Edge(self.names[j], "->", self.names[i]) for i, j in np.argwhere(self.coefficients)]
        arcs = [Edge(self.names[i], "<->", self.names[j]) for i, j in np.argwhere(np.triu(self.errors, 1))]
        return [Variables(tuple(self.observed)), Latents(tuple(self.latent)), *arrows, *arcs]

    def partial(self, a, b, given):
        i, j, *rest = map(self.names.index, [a, b, *given])
        sigma = self.covariance
        return sigma[i, j] - sigma[i, rest] @ np.linalg.solve(sigma[np.ix_(rest, rest)], sigma[rest, j])

    def independent(self, a, b, given):
        return abs(self.partial(a, b, given)) < ZERO

    def effect(self, x, y, coefficients=None):
        """With x set from outside."""
        cut = np.array(self.coefficients if coefficients is None else coefficients)
        cut[self.names.index(x)] = 0
        return np.linalg.inv(np.eye(len(cut)) - cut)[self.names.index(y), self.names.index(x)]

    def is_instrument(self, z, x, y, given):
        """An adjustment set is one that makes x its own instrument."""
        strength = self.partial(z, x, given)
        return abs(strength) > ZERO and abs(self.partial(z, y, given) - self.effect(x, y) * strength) < ZERO


def implied(coefficients, errors):
    effects = np.linalg.inv(np.eye(len(errors)) - coefficients)
    return effects @ errors @ effects.T
