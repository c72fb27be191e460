"""From a mixed graph model's draws to conclusions: its fit, its effects and predictions for rows."""

from dmgpy.mixed.analysis.assessment import Assessment, assess
from dmgpy.mixed.analysis.difference_tests import Differences, anova
from dmgpy.mixed.analysis.prediction import Prediction, predict
from dmgpy.mixed.analysis.total_effects import Effects, effects

__all__ = ["Assessment", "Differences", "Effects", "Prediction", "anova", "assess", "effects", "predict"]
