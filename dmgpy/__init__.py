"""Bayesian inference in Gaussian mixed graph models, covariance graphs and chain graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dmgpy import chain, covariance
    from dmgpy.data import CovarianceData
    from dmgpy.errors import InputError
    from dmgpy.files.mcmc import read_mcmc
    from dmgpy.files.tables import read_table
    from dmgpy.mixed.model import Model
    from dmgpy.mixed.posterior import Posterior, gibbs

__all__ = [
    "CovarianceData",
    "InputError",
    "Model",
    "Posterior",
    "chain",
    "covariance",
    "gibbs",
    "read_mcmc",
    "read_table",
]

# Each name is imported on first use, so that `dmgpy --help` does not wait for the numeric stack.
_HOMES = {
    "CovarianceData": "data",
    "InputError": "errors",
    "Model": "mixed.model",
    "Posterior": "mixed.posterior",
    "gibbs": "mixed.posterior",
    "read_mcmc": "files.mcmc",
    "read_table": "files.tables",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dmgpy' has no attribute {name!r}")
    return getattr(import_module(f"dmgpy.{_HOMES[name]}"), name) if name in _HOMES else import_module(f"dmgpy.{name}")


def __dir__() -> list[str]:
    return __all__
