"""The files of `dmgpy chain`: priors and guesses to read, and fits and designs to write."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dmgpy.arguments import flag
from dmgpy.chain import Design, Guess, Prior
from dmgpy.chain.coding import Coding
from dmgpy.chain.experiments.plan import coding_of
from dmgpy.data import column_names
from dmgpy.errors import InputError, Place
from dmgpy.files.domain import Domain, domain_stem
from dmgpy.files.ledger import replace_together
from dmgpy.files.mcmc import named_draws
from dmgpy.files.options import Options, command_line, option_words
from dmgpy.files.output import csv_bytes, input_record, json_bytes, with_suffix
from dmgpy.files.saved import CHAIN, DESIGN, NoRun, SavedRun, find_run, names_an_output, read_run
from dmgpy.files.saving import retire_derived
from dmgpy.files.tables import read_matrix, read_table

Given = Mapping[str, str | Path | None]
"""Options by the name of their field in `Prior`. A Path is a file, and text is a number or else a file."""


def _resolved(given: Given) -> dict[str, float | Path]:
    def number_or_path(value: str | Path) -> float | Path:
        try:
            return value if isinstance(value, Path) else float(value)
        except ValueError:
            return Path(value)

    return {name: number_or_path(value) for name, value in given.items() if value is not None}


def read_prior(kind: str | None, given: Given, zeros: list[str] | None, df: float | None) -> Prior:
    parts: dict[str, Any] = {
        name: read_matrix(value) if isinstance(value, Path) else value for name, value in _resolved(given).items()
    }
    if kind:
        parts["kind"] = str(kind)
    return Prior(**parts, zeros=zeros or None, df=df)


def hashes(given: Given, prefix: Path) -> dict[str, dict[str, str]]:
    return {name: input_record(path, prefix) for name, path in _resolved(given).items() if isinstance(path, Path)}


def read_rows(domain: Domain) -> pd.DataFrame:
    if domain.has_matrix:
        cause = "a chain graph is fitted to rows, and this is a covariance matrix"
        raise InputError(cause, "Name the table of rows with --data", Place(str(domain.paths["data"])))
    return domain.read_data()


def read_runs(path: Path | None, options: Options) -> pd.DataFrame | None:
    return None if path is None else read_table(path, missing=options.missing)


def read_candidates(path: Path | None, options: Options, guess: Guess) -> pd.DataFrame | None:
    """The columns that are no predictors, such as ids, are kept as they are written."""
    if path is None:
        return None
    table = read_table(path, missing=options.missing)
    predictors = coding_of(guess, table).columns
    others = [name for name in column_names(table) if name not in predictors]
    return read_table(path, missing=options.missing, as_text=others) if others else table


def fit_domain(path: Path) -> Path:
    """The domain of a fit that may be named as DOMAIN.chain, or by one of its files."""
    stem = domain_stem(path)
    if stem.suffix == ".chain":
        return with_suffix(stem.with_suffix(""), ".mcmc" if names_an_output(path) else "")
    return path


def read_guess(
    from_fit: Path | None, precision: Path | None, prior: Prior, intercept: bool | None, with_rows: bool
) -> Guess:
    """A guess from a saved fit, `with_rows` if it has covariates, or from files. Of a part in both, the file's wins."""
    if from_fit is None:
        if precision is None:
            raise InputError("there is no guess of the network", "Give --precision or --from-fit")
        return Guess(read_matrix(precision), prior, bool(intercept))
    run = find_run(fit_domain(from_fit), Options(), CHAIN, needs_inputs=with_rows)
    try:
        coding, responses = Coding(**run.summary["coding"]), run.summary["responses"]
        fitted = run.summary["options"]["intercept"]
    except (KeyError, TypeError) as error:
        raise InputError("this is no summary of a chain graph", "Run `dmgpy chain fit`", run.place) from error
    draws = named_draws(run)
    guess = Guess.from_draws(draws, coding, responses, fitted if intercept is None else intercept, prior)
    guess = replace(guess, **{name: run.summary["options"].get(name) for name in ("log_ratio", "pseudocount")})
    if with_rows:
        rows = read_table(run.paths["data"], names=run.options.names, missing=run.options.missing)
        guess = replace(guess, settings=rows)
    return guess if precision is None else replace(guess, precision=read_matrix(precision))


def save_design(prefix: Path, design: Design, given: Given, options: Options) -> dict[str, Any]:
    """Write PREFIX.design.csv and .json, and the files of the prior that the next fit takes."""
    inputs, tables = hashes(given, prefix), {"sheet": design.worksheet}
    tables |= {name: value for name, value in vars(design.prior).items() if isinstance(value, pd.DataFrame)}
    files = {role: _design_file(prefix, role) for role in tables}
    in_use = {path.resolve(): role for role, path in _resolved(given).items() if isinstance(path, Path)}
    for file in files.values():
        if role := in_use.get(file.resolve()):
            cause = f"the design would replace its own {flag(role)} file"
            raise InputError(cause, "Choose another prefix with --out", Place(str(file)))
    summary = design.to_dict() | {"inputs": inputs, "files": files}
    summary["fit_command"] = _fit_command(design, files, given.get("existing"), options)
    contents = {files[name]: csv_bytes(table) for name, table in tables.items()}
    earlier_priors = {_design_file(prefix, option.name) for option in fields(Prior)} - contents.keys()
    unused = [path for path in sorted(earlier_priors) if path.resolve() not in in_use]
    replace_together(contents | {with_suffix(prefix, DESIGN.summary): json_bytes(summary)}, obsolete=unused)
    retire_derived(prefix, DESIGN)
    return summary


def read_design(prefix: Path) -> SavedRun:
    """The design at this prefix, or the one whose sheet has it. It records what was planned, whatever changed since."""
    run = read_run(prefix.with_suffix("") if prefix.suffix == ".design" else prefix, DESIGN)
    if "sheet" not in run.summary:
        raise NoRun("the design does not record its runs", "Run `dmgpy chain design` again", run.place)
    return run


def _fit_command(design: Design, files: Mapping[str, Path], existing: str | Path | None, options: Options) -> str:
    """The command for the fit that the design simulated."""
    arguments = design.fit_arguments | vars(design.prior) | dict(files)
    sheet, zeros, intercept = arguments.pop("sheet"), design.prior.zeros, arguments.pop("intercept")
    del arguments["zeros"]
    arguments |= {
        "prior": arguments.pop("kind"),
        "zero": tuple(zeros or ()),
        "no_intercept": None if intercept else True,
    }
    arguments |= {"existing": existing, "missing": tuple(options.missing or ())}
    words = option_words({name: value for name, value in arguments.items() if value is not None})
    return command_line(["dmgpy", "chain", "fit", f"./{sheet}" if str(sheet).startswith("-") else str(sheet), *words])


def _design_file(prefix: Path, role: str) -> Path:
    return with_suffix(prefix, ".design.csv" if role == "sheet" else f".design.{role.replace('_', '-')}.csv")
