"""`dmgpy chain fit`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from dmgpy.cli import options, screen
from dmgpy.cli.commands.chain import options as stated
from dmgpy.tables import aligned, number

if TYPE_CHECKING:
    import pandas as pd

    from dmgpy.chain import Fit

MOST_ROWS_SHOWN = 40
_SECTIONS = {"R": "Partial correlations", "D": "Direct effects", "M": "Marginal effects", "P": "Precision matrix"}


@options.with_options
def fit(
    domain: options.Domain,
    predictors: Annotated[str, Option(metavar="A,B", help="The treatments. Text columns are factors.")],
    responses: Annotated[str, Option(metavar="Y1:Y9", help="The responses; Y1:Y9 is a range of columns.")],
    *,
    given: options.ForRows,
    factors: Annotated[str | None, Option(metavar="A,B", help="Numeric predictors to code as factors.")] = None,
    intercept: Annotated[bool, Option(help="Whether to estimate the responses' means.")] = True,
    log_ratio: Annotated[str | None, Option(metavar="REFERENCE", help="Take log-ratios to this column.")] = None,
    pseudocount: Annotated[float | None, Option(metavar="X", help="Added before logs; 0.5 for counts.")] = None,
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
    from dmgpy.files.chain import fit_json, hashes, read_prior, read_rows
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_csv, write_json
    from dmgpy.files.saved import CHAIN
    from dmgpy.files.saving import save_run
    from dmgpy.sampling.diagnostics import check_level

    check_level(level)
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
    provenance["inputs"] |= hashes(prior_parts, prefix)
    with keeping_partial(prefix), screen.chain_progress(quiet, verbose) as progress:
        result = chain.fit(
            frame,
            predictors,
            responses,
            beliefs,
            **chosen,
            pseudocount=pseudocount,
            sample=not mode_only,
            chains=chains,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )

    columns, draws = result.parameters.columns, [] if result.run is None else list(result.run.draws)
    recorded = prior_parts | chosen | {"zeros": zero, "df": df, "pseudocount": result.pseudocount, "level": level}
    with keeping_partial(prefix, columns, draws):
        table = None if mode_only else result.summary(level)
        summary = fit_json(result, table) | {"options": recorded | given.about("data")} | provenance
        if result.run is None:
            written = [with_suffix(prefix, ".mode.json")]
            write_json(written[0], summary)
        else:
            written = [with_suffix(prefix, ".mcmc"), with_suffix(prefix, ".summary.json")]
            summary = save_run(files.prefix, CHAIN, columns, draws, summary)
    if laplace:
        written.append(with_suffix(prefix, ".laplace.csv"))
        write_csv(written[-1], result.laplace_precision())
    if json:
        print(to_json(summary))
    else:
        print(f"{_render(result, table, level, log_ratio, verbose > 0)}\n\nWrote {', '.join(map(str, written))}.")
    screen.warn(result.warnings)
    if result.run is not None and result.converged is False:
        raise typer.Exit(3)


def _render(result: "Fit", table: "pd.DataFrame | None", level: float, reference: str | None, whole: bool) -> str:
    parameters = result.parameters
    lines = [
        f"Chain graph of {result.n:,} rows under the {result.prior.kind} prior.",
        f"Predictors: {', '.join(parameters.predictors)}",
        *(f"  {name} is a factor, against {levels[0]}" for name, levels in result.coding.factors.items()),
        f"Responses: {', '.join(parameters.responses)}",
    ]
    if reference is not None:
        lines.append(f"  as log-ratios to {reference}, with the pseudocount {result.pseudocount:g}")
    if result.run is None or table is None:
        mode = result.map
        matrices = mode.partial_correlations, mode.direct_effects, mode.marginal_effects, mode.precision
        for title, matrix in zip(_SECTIONS.values(), matrices, strict=True):
            rows = ([str(name), *map(number, row)] for name, row in zip(matrix.index, matrix.values, strict=True))
            lines += ["", f"{title} at the joint mode", aligned(["", *matrix.columns], rows)]
        return "\n".join(lines)
    n_chains, n_draws, _ = result.run.draws.shape
    if result.independent_draws:
        lines.append(f"{n_chains * n_draws:,} independent draws, seed {result.run.seed}.")
    else:
        checks = [("largest R-hat {:.3f}", table["rhat"].max())] * (n_chains > 1)
        checks += [("least ESS {:,.0f}", table["ess_bulk"].min())]
        worst = ", ".join(form.format(value) for form, value in checks if not math.isnan(value))
        lines.append(f"{n_chains * n_draws:,} draws, seed {result.run.seed}; {worst or 'none differs from the rest'}.")
    letters = [letter for _, letter, _ in parameters.terms.values()]
    for letter, title in _SECTIONS.items():
        if len(part := table[[letter == other for other in letters]]):
            lines += ["", _section(title, part, level, whole)]
    return "\n".join([*lines, "", "* The interval excludes 0."])


def _section(title: str, part: "pd.DataFrame", level: float, whole: bool) -> str:
    if len(part) > MOST_ROWS_SHOWN and not whole:
        title += f": the {MOST_ROWS_SHOWN} of {len(part):,} that lie most clearly apart from 0 (-v shows all)"
        clarity = (part["mean"] / part["sd"]).abs().where((part["sd"] > 0) & ~part.index.str.startswith("_INT "), 0)
        part = part.loc[clarity.nlargest(MOST_ROWS_SHOWN).index]
    header = ["", "mean", "mcse", "sd", f"{50 - 50 * level:.3g}%", f"{50 + 50 * level:.4g}%", ""]
    rows = [
        [
            str(name).removesuffix(" (partial)").removesuffix(" (marginal)"),
            *(number(row[column], row["sd"]) for column in ("mean", "mcse", "sd", "lower", "upper")),
            "fixed" if row["sd"] == 0 else "*" * bool(row["lower"] > 0 or row["upper"] < 0),
        ]
        for name, row in part.iterrows()
    ]
    return f"{title}\n{aligned(header, rows)}"
