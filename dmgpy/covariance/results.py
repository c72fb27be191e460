"""What `fit` returns."""

from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import pandas as pd

from dmgpy.covariance.normalizer import LogConstant
from dmgpy.covariance.wishart import CovarianceWishart
from dmgpy.sampling.chains import Run


@dataclass
class CovarianceFit:
    """An estimate of Sigma, in the data's units and column order.

    `parameters` has a row for each variance and edge: the `estimate` with its Monte Carlo error `estimate_mcse`, and
    the summary of the draws or, for maximum likelihood, the standard error `se`. `deviance` is always that of maximum
    likelihood, against the complete graph. What was not computed is None.
    """

    estimate: pd.DataFrame
    parameters: pd.DataFrame = field(repr=False)
    method: str
    graph: nx.Graph
    n: int
    skipped: list[str]
    options: dict[str, Any]
    warnings: list[str]
    deviance: float | None = None
    df: int | None = None
    prior: CovarianceWishart | None = field(default=None, repr=False)
    posterior: CovarianceWishart | None = field(default=None, repr=False)
    log_marginal_likelihood: LogConstant | None = None
    estimate_mcse: pd.DataFrame | None = field(default=None, repr=False)
    run: Run | None = field(default=None, repr=False)

    @property
    def converged(self) -> bool | None:
        return None if self.run is None else self.run.converged

    @property
    def draws(self) -> pd.DataFrame | None:
        """A row for each draw, indexed by chain (from 1) and draw."""
        if self.run is None:
            return None
        n_chains, n_draws, n_parameters = self.run.draws.shape
        index = pd.MultiIndex.from_product([range(1, n_chains + 1), range(n_draws)], names=["chain", "draw"])
        return pd.DataFrame(self.run.draws.reshape(-1, n_parameters), index, list(self.run.names))

    @property
    def p_value(self) -> float | None:
        """Of the deviance's chi-square test. None once the statistic's bias, about df m / 3n, is half its spread."""
        from scipy.special import chdtrc

        if not self.df or self.deviance is None or len(self.graph) * self.df**0.5 > 2 * self.n:
            return None
        return float(chdtrc(self.df, self.deviance))

    def to_dict(self) -> dict[str, Any]:
        """What `dmgpy covariance fit --json` prints, but for the inputs' hashes."""
        run, prior, evidence, names = self.run, self.prior, self.log_marginal_likelihood, list(self.graph)
        rows = zip(names, self.estimate.to_numpy().tolist(), strict=True)
        return {
            "command": "covariance fit",
            "n": self.n,
            "variables": names,
            "skipped": self.skipped,
            "edges": [list(edge) for edge in self.graph.edges],
            "options": self.options,
            "method": self.method,
            "order": prior and prior.order,
            "prior": prior
            and {
                "scale": dict(zip(names, prior.scale.diagonal().tolist(), strict=True)),
                "alpha": dict(zip(names, prior.alpha.tolist(), strict=True)),
            },
            "seed": run and run.seed,
            "chains": len(run.draws) if run else 0,
            "draws": run.draws.shape[1] if run else 0,
            "converged": self.converged,
            "sampling_cpu_seconds": run and run.cpu_seconds,
            "log_marginal_likelihood": evidence and evidence.value,
            "standard_error": evidence and evidence.standard_error,
            "deviance": self.deviance,
            "df": self.df,
            "p_value": self.p_value,
            "estimate": {name: dict(zip(names, row, strict=True)) for name, row in rows},
            "parameters": self.parameters.to_dict("index"),
            "warnings": self.warnings,
        }
