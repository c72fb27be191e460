"""Bayesian inference in Gaussian mixed graph models, covariance graphs and chain graphs. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dmgpy.lazy import import_public

if TYPE_CHECKING:
    from dmgpy import chain as chain
    from dmgpy import covariance as covariance
    from dmgpy import report as report
    from dmgpy.data import CovarianceData as CovarianceData
    from dmgpy.errors import InputError as InputError
    from dmgpy.files.mcmc import read_mcmc as read_mcmc
    from dmgpy.files.runs import load_posterior as load_posterior
    from dmgpy.files.tables import read_table as read_table
    from dmgpy.implications.analysis import graph as graph
    from dmgpy.learning import learn as learn
    from dmgpy.mixed.analysis import anova as anova
    from dmgpy.mixed.analysis import assess as assess
    from dmgpy.mixed.analysis import effects as effects
    from dmgpy.mixed.analysis import predict as predict
    from dmgpy.mixed.checking import check as check
    from dmgpy.mixed.evidence.bidirected import score_bidirected as score_bidirected
    from dmgpy.mixed.evidence.comparison import compare as compare
    from dmgpy.mixed.evidence.crossvalidation import cross_validate as cross_validate
    from dmgpy.mixed.evidence.marginal import marginal_likelihood as marginal_likelihood
    from dmgpy.mixed.evidence.sensitivity import sensitivity as sensitivity
    from dmgpy.mixed.evidence.simulation import prior_predictive as prior_predictive
    from dmgpy.mixed.fitting import fit as fit
    from dmgpy.mixed.invariance.ladder import invariance as invariance
    from dmgpy.mixed.model.statements import Model as Model
    from dmgpy.mixed.posterior import Posterior as Posterior
    from dmgpy.mixed.posterior import gibbs as gibbs
    from dmgpy.mixed.power.study import power as power
    from dmgpy.report.estimates import table as table
    from dmgpy.report.page import make_report as make_report

# Each name is imported on first use, so that `dmgpy --help` does not wait for the numeric stack.
_SUBPACKAGES = ["chain", "covariance", "report"]
_HOMES = {
    "CovarianceData": "data",
    "InputError": "errors",
    "Model": "mixed.model.statements",
    "Posterior": "mixed.posterior",
    "anova": "mixed.analysis",
    "assess": "mixed.analysis",
    "check": "mixed.checking",
    "compare": "mixed.evidence.comparison",
    "cross_validate": "mixed.evidence.crossvalidation",
    "effects": "mixed.analysis",
    "fit": "mixed.fitting",
    "gibbs": "mixed.posterior",
    "graph": "implications.analysis",
    "invariance": "mixed.invariance.ladder",
    "learn": "learning",
    "load_posterior": "files.runs",
    "make_report": "report.page",
    "marginal_likelihood": "mixed.evidence.marginal",
    "power": "mixed.power.study",
    "predict": "mixed.analysis",
    "prior_predictive": "mixed.evidence.simulation",
    "read_mcmc": "files.mcmc",
    "read_table": "files.tables",
    "score_bidirected": "mixed.evidence.bidirected",
    "sensitivity": "mixed.evidence.sensitivity",
    "table": "report.estimates",
}
__all__ = [*_SUBPACKAGES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"dmgpy.{name}")
    return import_public(__name__, name, _HOMES)


def __dir__() -> list[str]:
    return __all__
