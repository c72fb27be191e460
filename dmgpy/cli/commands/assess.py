"""`dmgpy assess`: the fit of a finished run."""

import typer

from dmgpy.cli import finished, options, screen


def register(app: typer.Typer) -> None:
    app.command()(assess)


@options.with_options
def assess(
    domain: options.Domain,
    *,
    given: options.ForModel,
    from_fit: finished.FromFit = False,
    level: options.Level = 0.95,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Judge how well a model fits, and give its reliability and modification indices.

    Reads the finished `gibbs` run or, if there is none, the `fit`.
    Writes DOMAIN.assess.json, which has every residual correlation.
    """
    from dmgpy.files.output import with_suffix, write_json
    from dmgpy.mixed import analysis

    saved = finished.open_estimates(domain, given, out, from_fit)
    result = analysis.assess(saved.result, level=level)
    result.warnings += saved.warnings
    write_json(path := with_suffix(saved.prefix, ".assess.json"), content := result.to_dict())
    screen.show(result, json, summary=content)
    screen.wrote([path], quiet, saved.origin)
