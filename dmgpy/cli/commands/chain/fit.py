"""`dmgpy chain fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from dmgpy.cli import options, screen
from dmgpy.cli.commands.chain import options as stated


@options.with_options
def fit(
    domain: options.Domain,
    responses: Annotated[str, Option(metavar="Y1:Y9", help="The responses; Y1:Y9 is a range of columns.")],
    predictors: Annotated[
        str | None, Option(metavar="A,B", help="The treatments and covariates, if any. Text columns are factors.")
    ] = None,
    existing: stated.Existing = None,
    *,
    given: options.ForRows,
    factors: Annotated[str | None, Option(metavar="A,B", help="Numeric predictors to code as factors.")] = None,
    intercept: Annotated[bool, Option(help="Whether to estimate the responses' means.")] = True,
    log_ratio: Annotated[str | None, Option(metavar="REFERENCE", help="Take log-ratios to this column.")] = None,
    pseudocount: Annotated[float | None, Option(metavar="X", help="Added before logs; 0.5 for counts.")] = None,
    fdr: Annotated[float, Option(metavar="Q", help="The false discovery rate of links and of effects.")] = 0.05,
    prior: Annotated[stated.Kind | None, Option(help="wishart, or the one that the other options call for.")] = None,
    direct_effects: stated.DirectEffects = None,
    marginal_effects: Annotated[Path | None, Option(metavar="FILE", help="The wishart prior's guess.")] = None,
    effect_scale: stated.EffectScale = None,
    effect_sd: stated.EffectSd = None,
    effect_covariance: stated.EffectCovariance = None,
    zero: stated.Zeros = None,
    df: stated.Df = None,
    phi: Annotated[str | None, Option(metavar="X|FILE", help="Phi, the inverse scale of Omega's prior.")] = None,
    psi: stated.Psi = None,
    mode_only: Annotated[bool, Option("--mode-only", help="Skip the draws; write DOMAIN.chain.mode.json.")] = False,
    laplace: Annotated[
        bool, Option("--laplace", help="Write the Laplace precision to DOMAIN.chain.laplace.csv.")
    ] = False,
    ess: options.Ess = 1000,
    chains: Annotated[int | None, Option(metavar="N", help="Chains to run; 4 by default.")] = None,
    level: options.Level = 0.95,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Fit the network among the responses, and the predictors' effects on them.

    Writes the draws to DOMAIN.chain.mcmc and their summary to DOMAIN.chain.summary.json.
    """
    from dmgpy import chain
    from dmgpy.cli.interruption import keeping_partial
    from dmgpy.files.chain import hashes, read_prior, read_rows, read_runs
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_csv
    from dmgpy.files.saved import CHAIN, CHAIN_MODE
    from dmgpy.files.saving import save_run, save_summary

    files = Domain.find(domain, given, out)
    provenance = files.provenance("data", "names")
    prefix, frame = with_suffix(files.prefix, ".chain"), read_rows(files)
    check_writable(prefix)
    prior_parts: dict[str, Any] = {
        "direct_effects": direct_effects,
        "marginal_effects": marginal_effects,
        "effect_scale": effect_scale,
        "effect_sd": effect_sd,
        "effect_covariance": effect_covariance,
        "phi": phi,
        "psi": psi,
    }
    chosen: dict[str, Any] = {"intercept": intercept, "factors": factors, "log_ratio": log_ratio, "ess": ess}
    beliefs = read_prior(prior, prior_parts, zero, df)
    provenance["inputs"] |= hashes(prior_parts | {"existing": existing}, prefix)
    with keeping_partial(prefix), screen.chain_progress(quiet, verbose) as progress:
        result = chain.fit(
            frame,
            predictors,
            responses,
            beliefs,
            **chosen,
            existing=read_runs(existing, given),
            pseudocount=pseudocount,
            fdr=fdr,
            draws=not mode_only,
            level=level,
            chains=chains,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )

    columns, draws = result.parameters.columns, [] if result.run is None else list(result.run.draws)
    recorded = prior_parts | chosen | {"zeros": zero}
    with keeping_partial(prefix, columns, draws):
        summary = result.to_dict()
        summary |= {"options": recorded | summary["options"] | given.about("data")} | provenance
        if result.run is None:
            written = [save_summary(files.prefix, CHAIN_MODE, summary)]
        else:
            written = [with_suffix(prefix, ".mcmc"), with_suffix(prefix, ".summary.json")]
            summary = save_run(files.prefix, CHAIN, columns, draws, summary)
    if laplace:
        written.append(with_suffix(prefix, ".laplace.csv"))
        write_csv(written[-1], result.laplace_precision())
    if json:
        print(to_json(summary))
    else:
        print(f"{result.to_text(verbose > 0)}\n\nWrote {', '.join(map(str, written))}.")
    screen.warn(result.warnings)
    if result.converged is False:
        raise typer.Exit(3)
