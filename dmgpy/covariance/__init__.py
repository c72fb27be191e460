"""Distributions on covariance matrices with zeros: draws, constants, closed forms and estimators.

Each name is imported on first use, so that one submodule does not bring in pandas or numba for the others.
"""

from typing import TYPE_CHECKING, Any

from dmgpy.lazy import import_public

if TYPE_CHECKING:
    from dmgpy.covariance.estimators import loss as loss
    from dmgpy.covariance.fitting import fit as fit
    from dmgpy.covariance.homogeneous import vertex_score as vertex_score
    from dmgpy.covariance.maxima import MaximumLikelihood as MaximumLikelihood
    from dmgpy.covariance.maxima import maximum_likelihood as maximum_likelihood
    from dmgpy.covariance.normalizer import LogConstant as LogConstant
    from dmgpy.covariance.normalizer import log_normalizer as log_normalizer
    from dmgpy.covariance.results import CovarianceFit as CovarianceFit
    from dmgpy.covariance.risk import RiskStudy as RiskStudy
    from dmgpy.covariance.risk import simulate as simulate
    from dmgpy.covariance.wishart import CovarianceWishart as CovarianceWishart

_MODULES = {
    "CovarianceFit": "results",
    "CovarianceWishart": "wishart",
    "LogConstant": "normalizer",
    "MaximumLikelihood": "maxima",
    "RiskStudy": "risk",
    "fit": "fitting",
    "log_normalizer": "normalizer",
    "loss": "estimators",
    "maximum_likelihood": "maxima",
    "simulate": "risk",
    "vertex_score": "homogeneous",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    return import_public(__name__, name, _MODULES)


def __dir__() -> list[str]:
    return __all__
