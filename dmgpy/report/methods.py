"""What a paper says of a mixed graph model before its results: descriptives, and a paragraph on the methods."""

import platform
from collections.abc import Iterator
from importlib import metadata

from dmgpy.errors import listing
from dmgpy.mixed.estimates import covariate_moments
from dmgpy.mixed.model.multiblock.equality import describe_equality
from dmgpy.mixed.model.roles import loadings_of
from dmgpy.mixed.observation.descriptives import assumptions, descriptive_tables
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Summary
from dmgpy.tables import MOST_ROWS, Table, counted, sentences

MOST_BLOCKS = 6
LIBRARIES = ("numpy", "scipy", "numba")


def descriptives(problem: Problem) -> Iterator[Table | str]:
    for block in problem.observations[:MOST_BLOCKS]:
        yield from (table.head(MOST_ROWS, "the rest are not shown") for table in descriptive_tables(block))
    if len(problem.observations) > MOST_BLOCKS:
        yield f"These are the first {MOST_BLOCKS} groups of {len(problem.observations)}."


def methods(posterior: Posterior, summary: Summary) -> str:
    """The model, the prior, the run and the versions. `summary` is the run's, as `gibbs --json` prints it."""
    versions = listing(f"{name} {metadata.version(name)}" for name in LIBRARIES)
    return sentences(
        *_model(posterior.problem),
        f"The prior was {summary['prior']}.",
        *_run(posterior, summary),
        f"The draws are from dmgpy {summary['version']}, and this page from dmgpy {metadata.version('dmgpy')} on "
        f"Python {platform.python_version()} with {versions}.",
    )


def _model(problem: Problem) -> Iterator[str]:
    specification, facts = problem.specification, problem.facts()
    first, loadings, of_covariates = (
        specification.blocks[0],
        loadings_of(specification),
        covariate_moments(specification),
    )
    latent = specification.latent if specification.has_levels else first.latent
    columns = specification.written_columns if specification.has_levels else first.observed
    variables = counted(len(columns) - len(first.products), "observed variable")
    if latent:
        variables += f" and {counted(len(latent), 'latent variable')}"
    feedback = ", with feedback" if specification.graph.loops() else ""
    yield f"We fitted a linear structural equation model with Gaussian errors{feedback}. It has {variables}."
    if first.products:
        yield f"These products of observed variables were predictors too: {facts['Products']}."
    yield f"The sample size was {facts['Rows']}."
    if specification.has_levels:
        yield f"The model had random intercepts, and the levels {facts['Levels']}."
    if specification.group:
        yield f"The groups were {facts['Groups']}."
    if equal := describe_equality(specification):
        yield f"These were held equal: {equal}."
    left_out = problem.unobserved | of_covariates | specification.auxiliary
    free = [tie[0] for tie in specification.free_ties() if tie[0].name not in left_out]
    kinds = ["loading" if p in loadings else p.kind.replace("coefficient", "regression coefficient") for p in free]
    counts = listing(counted(kinds.count(kind), kind) for kind in dict.fromkeys(kinds))
    yield f"The free parameters were {counts}{', besides the moments of the covariates' if of_covariates else ''}."
    if latent:
        yield f"The latent variables, with what fixes their units, were {facts['Latents']}."
    yield from dict.fromkeys(sentence for block in problem.observations for sentence in assumptions(block))


def _run(posterior: Posterior, summary: Summary) -> Iterator[str]:
    n_chains, n_draws, _ = posterior.run.draws.shape
    yield (
        f"The posterior was sampled by Markov chain Monte Carlo with Hamiltonian moves: {counted(n_chains, 'chain')} "
        f"of {counted(n_draws, 'draw')} after tuning, from the seed {summary['seed']}."
    )
    rhat, ess = ([row[key] for row in summary["parameters"].values() if row[key]] for key in ("rhat", "ess_bulk"))
    if summary["converged"] is None:
        yield "One chain cannot show convergence."
    elif rhat and ess:
        verdict = "converged" if summary["converged"] else "DID NOT CONVERGE"
        yield (
            f"The chains {verdict}: R-hat was at most {max(rhat):.3f}, and the bulk effective sample size at least "
            f"{min(ess):,.0f}."
        )
    yield f"Estimates are posterior means, with central {100 * summary['level']:g}% credible intervals."
    if (problem := posterior.problem).specification.weights:
        yield "Each row's log-likelihood was multiplied by its sampling weight, with the weights scaled to a mean of 1."
    if problem.design:
        yield (
            f"The intervals were widened for {problem.design_columns}, "
            "by the infinitesimal jackknife (Giordano and Broderick, 2023)."
        )
