"""`dmgpy chain simulate`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from dmgpy.cli import options, screen
from dmgpy.errors import InputError


def simulate(
    models: Annotated[str, Option(metavar="A,B", help="Also block1.")] = "ar1,ar2,block,star,circle,full",
    designs: Annotated[
        str, Option(metavar="A,B", help="Compared with no experiment. Also optimal.")
    ] = "random,specific",
    priors: Annotated[str, Option(metavar="A,B")] = "wishart-certain,wishart-vague,mgig-certain,mgig-vague",
    responses: Annotated[int, Option(metavar="K", help="Responses, and as many predictors.")] = 50,
    sizes: Annotated[str | None, Option(metavar="N,N|FIRST:LAST:STEP", help="Rows; 4K:44K:K by default.")] = None,
    repetitions: Annotated[int, Option(metavar="N")] = 100,
    effect_error: Annotated[float, Option(metavar="SD", help="Errors to add to the priors' guess of B.")] = 0.0,
    plots: Annotated[bool, Option(help="Whether to draw PREFIX.study.MEASURE-DESIGN.png.")] = True,
    level: options.Level = 0.95,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Run the simulation study of Shen and Solis-Lemus, or a part of it.

    Writes a tidy table to PREFIX.study.csv, and plots if the `report` extra is installed. PREFIX is "chain" by default.
    """

    from dmgpy import chain
    from dmgpy.files.ledger import replacing
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_csv
    from dmgpy.report.study import study_figures

    settings = chain.Settings(
        models=_names(models),
        designs=_names(designs),
        priors=_names(priors),
        responses=responses,
        sizes=options.sample_sizes(sizes),
        repetitions=repetitions,
        effect_error=effect_error,
    )
    prefix = out or Path("chain")
    check_writable(prefix)
    with screen.progress_bar(quiet) as show:
        study = chain.simulate(
            settings,
            level=level,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=lambda done, total: show(f"repetition {done:,} of {total:,}", done, total),
        )
    written, warnings = [with_suffix(prefix, ".study.csv")], list(study.warnings)
    write_csv(written[0], study.table)
    try:
        figures = study_figures(study) if plots else {}
    except InputError as error:
        figures = {}
        warnings.append(f"There are no plots: {error}")
    for name, figure in figures.items():
        written.append(with_suffix(prefix, f".study.{name}.png"))
        with replacing(written[-1]) as file:
            figure.savefig(file, format="png", dpi=120)
    if json:
        print(to_json(study.to_dict() | {"files": written, "warnings": warnings}))
    else:
        print(f"{study.to_text()}\n\nWrote {', '.join(map(str, written))}.")
    screen.warn(warnings)


def _names(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)
