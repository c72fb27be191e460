"""The files of `dmgpy chain`: priors and guesses to read, and fits and designs to write."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dmgpy.chain import Design, Fit, Guess, Prior
from dmgpy.chain.coding import Coding
from dmgpy.errors import InputError, Place
from dmgpy.files.domain import Domain, domain_stem
from dmgpy.files.mcmc import read_mcmc, read_summary
from dmgpy.files.output import input_record, matrix_json, with_suffix, write_csv, write_json
from dmgpy.files.tables import read_matrix, read_table

Given = Mapping[str, str | Path | None]
"""Options by the name of their field in `Prior`. A Path is a file, and text is a number or else a file."""


def effect_options(*values: str | Path | None) -> dict[str, str | Path | None]:
    names = "direct_effects", "effect_scale", "effect_sd", "effect_covariance", "psi"
    return dict(zip(names, values, strict=True))


def _resolved(given: Given) -> dict[str, float | Path]:
    def number_or_path(value: str | Path) -> float | Path:
        try:
            return value if isinstance(value, Path) else float(value)
        except ValueError:
            return Path(value)

    return {name: number_or_path(value) for name, value in given.items() if value is not None}


def read_prior(kind: str | None, given: Given, zeros: list[str] | None, df: float | None) -> Prior:
    fields: dict[str, Any] = {
        name: read_matrix(value) if isinstance(value, Path) else value for name, value in _resolved(given).items()
    }
    return Prior(**{"kind": kind and str(kind), **fields}, zeros=zeros or None, df=df)


def hashes(given: Given, prefix: Path) -> dict[str, dict[str, str]]:
    return {name: input_record(path, prefix) for name, path in _resolved(given).items() if isinstance(path, Path)}


def read_rows(domain: Domain) -> pd.DataFrame:
    if domain.data_path is not None and domain.data_path.suffix.lower() == ".cov":
        cause = "a chain graph is fitted to rows, and this is a covariance matrix"
        raise InputError(cause, "Name the table of rows with --data", Place(str(domain.data_path)))
    return domain.read_data()


def read_runs(path: Path | None) -> pd.DataFrame | None:
    return None if path is None else read_table(path)


def fit_prefix(domain: Path) -> Path:
    """DOMAIN.chain, from the domain or from any of its files."""
    stem = domain_stem(domain)
    return stem if stem.suffix == ".chain" else with_suffix(stem, ".chain")


def read_guess(from_fit: Path | None, precision: Path | None, prior: Prior, intercept: bool | None) -> Guess:
    """A guess from a saved fit or from files. Where both give a part, the file wins."""
    if from_fit is None:
        if precision is None:
            raise InputError("there is no guess of the network", "Give --precision or --from-fit")
        return Guess(read_matrix(precision), prior, bool(intercept))
    prefix = fit_prefix(from_fit)
    try:
        summary = read_summary(prefix)
        coding, responses, fitted = Coding(**summary["coding"]), summary["responses"], summary["options"]["intercept"]
        draws = read_mcmc(with_suffix(prefix, ".mcmc"))
    except InputError as error:
        raise InputError(error.cause, "Run `dmgpy chain fit` to write it", error.place) from error
    except (KeyError, TypeError) as error:
        where = Place(f"{prefix}.summary.json")
        raise InputError("this is no summary of a chain graph", "Run `dmgpy chain fit`", where) from error
    guess = Guess.from_draws(draws, coding, responses, fitted if intercept is None else intercept, prior)
    return guess if precision is None else replace(guess, precision=read_matrix(precision))


def fit_json(fit: Fit, table: pd.DataFrame | None) -> dict[str, Any]:
    """A fit as JSON, with the summary `table` of its draws if it has any."""
    content: dict[str, Any] = {
        "n": fit.n,
        "prior": {"kind": fit.prior.kind, "df": None if fit.prior.kind == "flat" else fit.prior.df},
        "variables": fit.parameters.variables,
        "predictors": fit.parameters.predictors,
        "responses": fit.parameters.responses,
        "coding": asdict(fit.coding),
        "map": {name: matrix_json(matrix) for name, matrix in vars(fit.map).items()},
        "marginal_mode": None if fit.marginal_mode is None else matrix_json(fit.marginal_mode),
        "laplace": {"criteria": fit.criteria(), "sd": matrix_json(fit.laplace_sd())},
    }
    if fit.run is not None and table is not None:
        content |= {
            "seed": fit.run.seed,
            "chains": len(fit.run.draws),
            "independent_draws": fit.independent_draws,
            "converged": fit.converged,
            "sampling_cpu_seconds": fit.run.cpu_seconds,
            "parameters": table.assign(column=fit.parameters.columns).to_dict("index"),
        }
    return content | {"warnings": fit.warnings}


def save_design(prefix: Path, design: Design, from_pilot: bool, given: Given) -> dict[str, Any]:
    """Write PREFIX.design.csv and .json and, if it came from a pilot, the prior that the next fit should use."""
    inputs, tables = hashes(given, prefix), {"sheet": design.sheet}
    if from_pilot and design.prior is not None:
        tables |= {name: value for name, value in vars(design.prior).items() if isinstance(value, pd.DataFrame)}
    files = {
        name: with_suffix(prefix, f".design.{name.replace('_', '-')}.csv".replace(".sheet", "")) for name in tables
    }
    for name, path in _resolved(given).items():
        if isinstance(path, Path) and path.resolve() in [file.resolve() for file in files.values()]:
            cause = f"the design would replace its own --{name.replace('_', '-')} file"
            raise InputError(cause, "Choose another prefix with --out", Place(str(path)))
    summary = {
        "prior": design.kind,
        "criterion": design.criterion,
        "runs": len(design.sheet),
        "n": design.n,
        "intercept": design.intercept,
        "seed": design.seed,
        "criteria": matrix_json(design.criteria),
        "verdict": design.verdict,
        "comparison": matrix_json(design.comparison),
        "gap": design.gap,
        "repetitions": design.repetitions,
        "if_wrong": None if design.if_wrong is None else matrix_json(design.if_wrong),
        "inputs": inputs,
        "files": files,
        "warnings": design.warnings,
    }
    for name, table in tables.items():
        write_csv(files[name], table)
    write_json(with_suffix(prefix, ".design.json"), summary)
    return summary
