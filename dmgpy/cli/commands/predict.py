"""`dmgpy predict`: factor scores and missing values from a finished run."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dmgpy.cli import finished, options, screen
from dmgpy.errors import InputError, Place


def register(app: typer.Typer) -> None:
    app.command()(predict)


@options.with_options
def predict(
    domain: options.Domain,
    file: Annotated[Path | None, typer.Argument(help="A table of new rows; by default, the training rows.")] = None,
    keep: Annotated[str | None, typer.Option(metavar="A,B", help="Columns to copy out too, such as an id.")] = None,
    do: Annotated[
        list[str] | None, typer.Option(metavar="X=1", help="Predict each row as it would be, had X been set to 1.")
    ] = None,
    plausible: Annotated[int, typer.Option(metavar="N", help="Add N plausible values of each variable.")] = 0,
    *,
    given: options.ForModel,
    level: options.Level = 0.95,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Predict each row's factor scores and missing values, with credible intervals.

    Reads the finished `gibbs` run. Writes DOMAIN.predict.csv, with a row for each of the input's, in the same order.
    A two-level model also writes DOMAIN.clusters.csv, with each cluster's latents and random intercepts.
    """
    import pandas as pd

    from dmgpy.data import expand_columns, select_columns
    from dmgpy.files.output import to_json, with_suffix, write_csv
    from dmgpy.files.runs import read_rows
    from dmgpy.files.tables import read_table
    from dmgpy.mixed import analysis

    # With a table of new rows, --names and --missing are about that table.
    saved = finished.open_run(domain, replace(given, names=None, missing=None) if file else given, out)
    if file is None:
        for observations in saved.posterior.problem.observations:
            observations.row_positions("predictions for the training rows")
    source, specification = file or saved.run.paths["data"], saved.posterior.problem.specification
    path, of_clusters = (with_suffix(saved.prefix, suffix) for suffix in (".predict.csv", ".clusters.csv"))
    written = [path, of_clusters] if specification.has_levels else [path]
    if source.resolve() in map(Path.resolve, written):
        raise InputError(
            "the predictions would replace their own input", "Choose another prefix with --out", Place(str(source))
        )
    frame, kept = read_rows(saved.run, file, given), []
    if keep:
        cells = read_table(source, names=given.names or saved.run.options.names, as_text=keep)
        kept = select_columns(cells, expand_columns(keep, cells.columns))
    result = analysis.predict(saved.posterior, frame, level=level, do=do, plausible=plausible)
    result.warnings += saved.warnings
    numbers = pd.DataFrame({"row": range(1, len(frame) + 1), "line": frame.index}, frame.index)
    if frame.index[-1] - frame.index[0] >= len(frame):
        result.warnings.append(f"Some lines of {source} hold no row of data: match rows by the column `line`.")
    copied = [column.reindex(frame.index) for column in kept if column.name not in result.predicted]
    table = pd.concat([numbers, *copied, result.table], axis=1)
    write_csv(path, table)
    if result.clusters is not None:
        write_csv(of_clusters, result.clusters.reset_index())
    if json:
        content = replace(result, table=table).to_dict()
        if content["rows"] is None:
            result.warnings.append(f"The rows are too many for JSON, and are only in {path}.")
        print(to_json(content | {"file": path, "warnings": result.warnings}))
    else:
        print(result.to_text())
    screen.warn(result.warnings)
    screen.wrote(written, quiet, saved.origin)
