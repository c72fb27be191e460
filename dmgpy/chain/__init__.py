"""Gaussian chain graphs: the network among responses under treatments, and the design of experiments to learn it."""

from dmgpy.chain.experiments.bound import Bound, bound
from dmgpy.chain.experiments.design import design
from dmgpy.chain.experiments.results import Design
from dmgpy.chain.fitting import fit
from dmgpy.chain.guess import Guess
from dmgpy.chain.priors import Prior
from dmgpy.chain.results import Fit, Mode
from dmgpy.chain.simulation.study import Settings, Study, simulate

__all__ = [
    "Bound",
    "Design",
    "Fit",
    "Guess",
    "Mode",
    "Prior",
    "Settings",
    "Study",
    "bound",
    "design",
    "fit",
    "simulate",
]
