"""Plausible values: whole draws of each row's latents and missing values, as in multiple imputation."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dmgpy.mixed.model.parameters import without_block
from dmgpy.mixed.observation.prediction.conditionals import CategoryImputer, hidden_draws
from dmgpy.mixed.observation.prediction.factor_scores import level_names, shown_variables
from dmgpy.mixed.observation.prediction.intervention import Intervention
from dmgpy.mixed.observation.prediction.replication import cut_into_levels
from dmgpy.mixed.observation.ranks.margins import Margins, in_column_units


def plausible_values(
    intervention: Intervention,
    levels: Mapping[str, Sequence[str]],
    draws: np.ndarray,
    rows: np.ndarray,
    rng: np.random.Generator,
    wanted: np.ndarray,
    mixture: CategoryImputer | None,
    margins: Margins,
) -> pd.DataFrame:
    """X_pv1, X_pv2 and so on for the `shown_variables`. Each number stands for one of the `draws` in every row."""
    block, shown, done = intervention.block, shown_variables(intervention, wanted), 0
    drawn = np.empty((len(shown), len(draws), len(rows)))
    for values in hidden_draws(block, draws, rows, rng, mixture, margins):
        batch, done = slice(done, done + len(values)), done + len(values)
        intervention.apply(draws[batch], values, margins)
        values = in_column_units(block, margins, draws[batch], values)
        drawn[:, batch] = np.moveaxis(cut_into_levels(block, draws[batch], values)[:, :, shown], 2, 0)
    parts = []
    for j, sets in zip(shown, drawn, strict=True):
        name = block.graph.vertices[j]
        if j < rows.shape[1] and j not in intervention.changed:
            sets = np.where(np.isnan(rows[:, j]), sets, rows[:, j])
        columns = [level_names(codes, levels[name]) for codes in sets] if name in levels else list(sets)
        stem = without_block(name, block.name)
        parts.append(pd.DataFrame({f"{stem}_pv{k}": column for k, column in enumerate(columns, 1)}, copy=False))
    return pd.concat(parts, axis=1)
