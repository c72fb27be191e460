"""The default prior of `covariance fit`: bias and coverage on plain truths, beside `--scale diagonal`."""

import networkx as nx
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import markdown
from dmgpy import covariance

DATA_SETS, DRAWS = 200, 400


def _cliques(size: int, cliques: list[tuple[range, float]]) -> np.ndarray:
    """A correlation matrix that has each of these groups equally correlated."""
    sigma = np.zeros((size, size))
    for members, correlation in cliques:
        sigma[np.ix_(members, members)] = correlation
    np.fill_diagonal(sigma, 1)
    return sigma


def _path(first: int, last: int) -> list[tuple[range, float]]:
    return [(range(k, k + 2), 0.3) for k in range(first, last)]


def _star(leaves: int) -> np.ndarray:
    """The leaves explain half of the hub's variance."""
    return _cliques(leaves + 1, [(range(0, k + 1, k), (0.5 / leaves) ** 0.5) for k in range(1, leaves + 1)])


TRUTHS = {
    "a pair at 0.999": (_cliques(2, [(range(2), 0.999)]), 100),
    "a pair at 0.999 in a 30-clique at 0.3": (_cliques(30, [(range(30), 0.3), (range(2), 0.999)]), 100),
    "a path of 8 at 0.3": (_cliques(8, _path(0, 7)), 50),
    "a star of 10": (_star(10), 50),
    "a tail of 3 on a 15-clique at 0.5": (_cliques(18, [(range(15), 0.5), *_path(14, 17)]), 40),
    "a path between two such cliques": (_cliques(31, [(range(15), 0.5), *_path(14, 16), (range(16, 31), 0.5)]), 40),
    "a star of 40": (_star(40), 40),
    "a path of 40 at 0.3": (_cliques(40, _path(0, 39)), 20),
    "a 30-clique at 0.5": (_cliques(30, [(range(30), 0.5)]), 15),
}


def _cells(sigma: np.ndarray, n: int, scale: str | None) -> list[str]:
    rng, free = np.random.default_rng(1), np.triu(sigma != 0)
    graph, estimates, covered = nx.from_numpy_array(np.triu(sigma, 1)), [], []
    for _ in range(DATA_SETS):
        rows = pd.DataFrame(rng.multivariate_normal(np.zeros(len(sigma)), sigma, n))
        posterior = covariance.fit(graph, rows, scale=scale, estimator="mode", restarts=0, draws=False).posterior
        draws = posterior.sample(DRAWS, rng)
        lower, upper = np.quantile(draws[:, free], [0.025, 0.975], axis=0, method="weibull")
        estimates.append(draws.mean(axis=0))
        covered.append((lower < sigma[free]) & (sigma[free] < upper))
    stack, shares = np.array(estimates), np.mean(covered, axis=1)
    bias = (stack.mean(axis=0) - sigma) / np.sqrt((1 + sigma**2) / n)
    losses = covariance.loss("entropy", stack, sigma)
    return [
        f"{np.mean(stack[:, 0, 1] / np.sqrt(stack[:, 0, 0] * stack[:, 1, 1])):.4f}",
        f"{np.abs(bias).max():.2f}",
        f"{shares.mean():.1%} ± {shares.std() / DATA_SETS**0.5:.1%}",
        f"{np.mean(covered, axis=0).min():.0%}",
        f"{losses.mean():.3g} ± {losses.std() / DATA_SETS**0.5:.2g}",
    ]


def tables() -> str:
    with threadpool_limits(1):
        rows = [
            [name, n, scale or "default", *_cells(sigma, n, scale)]
            for name, (sigma, n) in TRUTHS.items()
            for scale in (None, "diagonal")
        ]
    header = [
        "truth",
        "n",
        "`--scale`",
        "first correlation",
        "worst bias",
        "coverage",
        "least coverage",
        "entropy loss",
    ]
    return "\n\n".join(
        [
            "### The default prior of `covariance fit`",
            f"`python -m benchmarks covariance_prior`. {DATA_SETS} data sets each. Bias is that of the posterior"
            " mean, in standard errors of a sample covariance; its Monte Carlo error is 0.07 an entry, so the worst"
            " of a hundred unbiased entries shows about 0.2. Coverage is of 95% intervals, over all free entries"
            " and for the worst one (± 2 to 4 points).",
            markdown.table(header, rows),
        ]
    )
