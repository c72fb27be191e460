"""The log of latent values that `gibbs --latents` writes: a line for each chosen draw and training row."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from dmgpy.errors import InputError
from dmgpy.files.mcmc import streaming_mcmc
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.chains import RunLength
from dmgpy.sampling.diagnostics import Diagnostics

MOST_VALUES = 2_000_000_000
USUAL_DRAWS, LEAST_USUAL_DRAWS, USUAL_VALUES = 200, 20, 2_000_000
"""A run of automatic length gets USUAL_DRAWS draws, or fewer if they would be over USUAL_VALUES numbers."""
BYTES_PER_VALUE = 20


@dataclass(frozen=True)
class LatentLog:
    """The size of the log, which is known before sampling."""

    draws: int
    rows: int
    latents: int

    @classmethod
    def plan(cls, problem: Problem, length: RunLength, draws: int | None) -> Self:
        """`draws` is the number asked for. By default, a run of fixed length has latents at every kept draw."""
        if not problem.specification.latent:
            raise InputError("the model has no latent variable", "Leave out --latents")
        if draws is not None and draws < 1:
            raise InputError(f"the number of draws of the latents is {draws}", "Give 1 or more")
        for block in problem.observations:
            block.check_latent_draws()
        rows, latents = len(_row_numbers(problem)), len(problem.specification.written_latents())
        if length.n_samples is not None:
            kept = length.n_chains * len(range(length.burn_in, length.n_samples, length.step))
            draws = min(draws or kept, kept)
        elif draws is None:
            draws = int(np.clip(USUAL_VALUES // (rows * latents), LEAST_USUAL_DRAWS, USUAL_DRAWS))
        if (size := draws * rows * latents) > MOST_VALUES:
            cause = f"the latents would be {size:,} numbers, and the limit is {MOST_VALUES:,}"
            raise InputError(cause, "Ask for fewer with --latent-draws, or get each row's scores from `dmgpy predict`")
        return cls(draws, rows, latents)

    @property
    def megabytes(self) -> float:
        labels = len(f"1 {self.draws} {self.rows}")
        return self.draws * self.rows * (labels + BYTES_PER_VALUE * self.latents) / 1e6

    def write(self, path: Path, posterior: Posterior) -> None:
        """Spread the draws evenly over the chains. `chain`, `draw` and `row` count from 1, as in the log and table."""
        run, rows = posterior.run, _row_numbers(posterior.problem)
        n_chains, n_draws, _ = run.draws.shape
        count = min(self.draws, n_chains * n_draws)
        chosen = np.arange(count) * (n_chains * n_draws) // count
        thinned = Posterior(posterior.problem, replace(run, diagnostics=Diagnostics(posterior.values[None, chosen])))
        columns = ["chain", "draw", "row", *posterior.problem.specification.written_latents()]
        first_column, done = 0 if n_chains > 1 else 1, 0
        with streaming_mcmc(path, columns[first_column:]) as write:
            for block in thinned.latent_draws():
                chain, draw = np.divmod(np.repeat(chosen[done : done + len(block)], len(rows)), n_draws)
                labels = [chain + 1, draw + 1, np.tile(rows, len(block))]
                write(np.column_stack([*labels[first_column:], block.reshape(-1, self.latents)]))
                done += len(block)


def _row_numbers(problem: Problem) -> np.ndarray:
    return np.sort(np.concatenate([block.row_positions("latent values") for block in problem.samples])) + 1
