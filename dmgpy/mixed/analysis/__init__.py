"""From a mixed graph model's draws to conclusions: its fit, its effects and predictions for rows."""

from dmgpy.mixed.analysis.assessment import Assessment, assess
from dmgpy.mixed.analysis.paths import Effects, effects
from dmgpy.mixed.analysis.prediction import Prediction, predict

__all__ = ["Assessment", "Effects", "Prediction", "assess", "effects", "predict"]
