"""Quick estimates of a mixed graph model: maximum likelihood, the posterior mode and a variational fit."""

from dmgpy.mixed.fitting.methods import fit, fit_problem
from dmgpy.mixed.fitting.result import Fit
from dmgpy.mixed.fitting.variational import Trust

__all__ = ["Fit", "Trust", "fit", "fit_problem"]
