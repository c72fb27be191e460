"""A finished run of a mixed graph model: saved and read back."""

from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from dmgpy.errors import InputError, Place, listing
from dmgpy.files.domain import Domain, domain_stem
from dmgpy.files.mcmc import read_draws, read_summary, save_run, streaming_mcmc
from dmgpy.files.models import ModelOptions, read_problem
from dmgpy.files.output import changed_inputs, matrix_json, with_suffix
from dmgpy.mixed.observation.row_densities import PredictiveLoglik
from dmgpy.mixed.posterior import Posterior
from dmgpy.sampling.chains import Run, RunLength
from dmgpy.sampling.diagnostics import Diagnostics

MOST_LATENT_VALUES = 2_000_000_000


def run_summary(posterior: Posterior, level: float, predictive: PredictiveLoglik | None = None) -> dict[str, Any]:
    """What `gibbs --json` prints, but for what it says of files."""
    problem, run = posterior.problem, posterior.run
    specification, parameters = problem.specification, posterior.summary(level).to_dict("index")
    return {
        "command": "gibbs",
        "version": metadata.version("dmgpy"),
        "seed": run.seed,
        "length": asdict(run.length),
        "chains": run.length.n_chains,
        "steps": run.steps,
        "draws": len(posterior.values),
        "converged": run.converged,
        "doubts": run.mode_warnings,
        "sampling_cpu_seconds": run.cpu_seconds,
        "n": problem.sample.n,
        "missing_cells": problem.sample.n_missing,
        "variables": specification.numbering,
        "observed": specification.observed,
        "latent": specification.latent,
        "skipped": specification.skipped,
        "levels": problem.sample.levels,
        "markers": specification.markers,
        "prior": problem.prior.description,
        "unidentified": problem.unidentified,
        "level": level,
        "parameters": {name: {"column": column, **parameters[name]} for name, column in problem.columns.items()},
        "implied_covariance": matrix_json(posterior.implied_covariance),
        "implied_covariance_mcse": matrix_json(posterior.implied_covariance_mcse),
        "predictive_loglik": predictive
        and {"sum": predictive.sum, "mean": predictive.mean, "mcse": predictive.mcse, "rows": len(predictive.rows)},
        "warnings": list(posterior.warnings),
    }


def save_posterior(
    domain: Domain, inputs: dict, options: ModelOptions, posterior: Posterior, summary: dict[str, Any]
) -> tuple[dict[str, Any], Path | None]:
    """Write the log and its summary; `inputs` are the domain's, as they were when read. Returns as `save_run` does."""
    summary = summary | {"inputs": inputs, "options": asdict(options) | {"n": domain.n}}
    return save_run(domain.prefix, list(posterior.problem.columns.values()), list(posterior.run.draws), summary)


def load_posterior(path: str | Path) -> Posterior:
    """A finished run, from its log and the inputs that it names, which must not have changed."""
    prefix = domain_stem(path)
    return restore_posterior(prefix, read_summary(prefix))


def restore_posterior(prefix: Path, summary: dict[str, Any]) -> Posterior:
    """`load_posterior`, for a caller that holds what `read_summary` gave, which is slow on a large run."""
    where = Place(str(with_suffix(prefix, ".summary.json")))
    if summary.get("command") != "gibbs":
        raise InputError("this is not the summary of a `gibbs` run", "Run `dmgpy gibbs`", where)
    inputs = posterior_inputs(summary)
    paths = {role: prefix.parent / entry["file"] for role, entry in inputs.items()}
    if changed := changed_inputs(prefix, inputs):
        raise InputError(f"{listing(changed)} changed since this run", "Run `dmgpy gibbs` again", where)
    options = dict(summary["options"])
    domain = Domain(prefix, paths["data"], paths["graph"], paths.get("priors"), None, prefix, options.pop("n"))
    problem = read_problem(domain, ModelOptions(**options))
    names = list(problem.columns)
    diagnostics = Diagnostics(read_draws(prefix, len(names)).reshape(summary["chains"], -1, len(names)), jobs=None)
    record = [summary[key] for key in ("seed", "steps", "sampling_cpu_seconds", "doubts")]
    return Posterior(problem, Run(names, diagnostics, [], RunLength(**summary["length"]), *record))


def posterior_inputs(summary: dict[str, Any]) -> dict[str, Any]:
    """The inputs that the draws depend on."""
    return {role: entry for role, entry in summary["inputs"].items() if role != "test"}


def save_latents(prefix: Path, posterior: Posterior) -> Path:
    """Stream PREFIX.latents.mcmc: a line for each kept draw and training row, numbered from 1."""
    path, latent = with_suffix(prefix, ".latents.mcmc"), posterior.problem.specification.latent
    (n_chains, n_draws, _), rows = posterior.run.draws.shape, posterior.problem.sample.kept + 1
    if (size := n_chains * n_draws * len(rows) * len(latent)) > MOST_LATENT_VALUES:
        cause = f"the run is saved, but its latents would be {size:,} numbers, and the limit is {MOST_LATENT_VALUES:,}"
        raise InputError(
            cause, "Keep fewer draws with N_SAMPLES BURN_IN STEP, or use `dmgpy predict`", Place(str(path))
        )
    several, done = n_chains > 1, 0
    with streaming_mcmc(path, ["chain"] * several + ["draw", "row", *latent]) as write:
        for block in posterior.latent_draws():
            chain, draw = np.divmod(np.repeat(np.arange(done, done + len(block)), len(rows)), n_draws)
            labels = [chain + 1] * several + [draw + 1, np.tile(rows, len(block))]
            write(np.column_stack([*labels, block.reshape(-1, len(latent))]))
            done += len(block)
    return path
