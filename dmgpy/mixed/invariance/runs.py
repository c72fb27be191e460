"""Sampling the steps of the ladder, and climbing it while freeing what differs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.mixed.invariance.parameters import COLUMNS, Measurement
from dmgpy.mixed.invariance.result import NAMED
from dmgpy.mixed.invariance.steps import Step, Steps
from dmgpy.mixed.model.multiblock.equality import freed_parameters
from dmgpy.mixed.posterior import Posterior, sample_posterior
from dmgpy.sampling.chains import RunLength


@dataclass
class Runs:
    """Each step is sampled when it is first needed, with a seed that its name fixes."""

    steps: Steps
    length: RunLength
    seed: int
    level: float = 0.95
    jobs: int | None = None
    scheduler: str | None = None
    progress: Callable[[str], None] = lambda _: None
    _posteriors: dict[str, Posterior] = field(default_factory=dict, init=False)

    def posterior(self, step: Step) -> Posterior:
        if step.name not in self._posteriors:
            self.progress(f"sampling the {step.name} model")
            seed = int(np.random.default_rng([self.seed, *step.name.encode()]).integers(10**9))
            posterior = sample_posterior(self.steps.problem(step), self.length, seed, self.jobs, self.scheduler)
            posterior.level, self._posteriors[step.name] = self.level, posterior
        return self._posteriors[step.name]

    def measurement(self, step: Step) -> Measurement:
        posterior = self.posterior(step)
        return Measurement(posterior, freed_parameters(posterior.problem.specification, self.steps.free), self.level)

    def loosen(self) -> tuple[pd.DataFrame, list[Step]]:
        """A row for each parameter examined; and the steps up to the scalar one, less what is found to differ.

        What a step makes equal is examined under the one before, where it is still free.
        """
        first, *later = self.steps.ladder
        rows: dict[str, dict[str, Any]] = {}
        loosened = [first]
        for step in (step for step in later if step.adds != "residuals"):
            found = self.measurement(loosened[-1])
            examine = {"thresholds": found.thresholds, "loadings": found.loadings, "intercepts": found.intercepts}
            rows.update(examine[step.adds]())
            loosened.append(self.steps.freeing(step, [name for name in rows if rows[name]["probability"] > NAMED]))
        return pd.DataFrame.from_dict(rows, "index", columns=COLUMNS).rename_axis("parameter"), loosened
