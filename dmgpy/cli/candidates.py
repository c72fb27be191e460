"""The run that goes with a domain: read back if it is still good, and else sampled."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dmgpy.errors import InputError, listing
from dmgpy.files import models, runs
from dmgpy.files.domain import Domain
from dmgpy.files.mcmc import read_summary
from dmgpy.files.output import changed_inputs, with_suffix
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem


@dataclass(frozen=True)
class Candidate:
    """A model to analyse. Without a `posterior`, `why` says what became of its run, and `may_save` whether a new one
    can take that one's place: not if it is a good run of something else."""

    files: Domain
    options: models.ModelOptions
    inputs: dict
    problem: Problem
    posterior: Posterior | None = None
    why: str = "it has no finished run"
    may_save: bool = True


def find_candidate(
    domain: Path,
    data: Path | None,
    graph: Path | None,
    priors: Path | None,
    n: int | None,
    options: models.ModelOptions,
) -> Candidate:
    """A finished run stands for the files and options that it was given, except where others are given now."""
    files = Domain.find(domain, data=data, graph=graph, priors=priors, n=n)

    def unsampled(why: str, may_save: bool = True) -> Candidate:
        return Candidate(files, options, files.inputs(), models.read_problem(files, options), None, why, may_save)

    try:
        summary = read_summary(files.prefix)
    except InputError as error:
        return unsampled(error.cause)
    if summary.get("command") != "gibbs":
        return unsampled("the run there is not of `gibbs`", may_save=False)

    recorded = runs.posterior_inputs(summary)
    paths = {role: files.prefix.parent / entry["file"] for role, entry in recorded.items()}
    earlier = dict(summary["options"])
    if graph is None:
        for role, given in {"data": data, "graph": graph, "priors": priors}.items():
            named = given or getattr(files, f"{role}_path") == domain or (role == "data" and n and not earlier["n"])
            if not named and role in paths and paths[role].is_file():
                files = replace(files, **{f"{role}_path": paths[role]})
    if n is None and files.data_path and files.data_path.resolve() == paths["data"].resolve():
        files = replace(files, n=earlier["n"])
    options = models.ModelOptions(**{key: value or earlier[key] for key, value in asdict(options).items()})

    if changed := changed_inputs(files.prefix, recorded):
        return unsampled(f"{listing(changed)} changed since its run")
    inputs = files.inputs()
    roles = ("data", "graph", "priors")
    other = [role for role in roles if inputs.get(role, {}).get("sha256") != recorded.get(role, {}).get("sha256")]
    if other == ["priors"] and "priors" not in recorded and priors is None:
        return unsampled(f"{files.priors_path} is new since its run")
    other += [
        f"--{key.replace('_', '-')}"
        for key, value in (asdict(options) | {"n": files.n}).items()
        if value != earlier[key]
    ]
    if other:
        return unsampled(f"its run, which is kept, differs in {listing(other)}", may_save=False)
    if not with_suffix(files.prefix, ".mcmc").is_file():
        return unsampled("its draws are gone")
    posterior = runs.restore_posterior(files.prefix, summary)
    return Candidate(files, options, inputs, posterior.problem, posterior)
