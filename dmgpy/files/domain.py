"""A domain: the files that share a path but for their extensions."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from dmgpy.data import Data, as_data, missing_codes
from dmgpy.errors import InputError, Place, listing
from dmgpy.files.options import Options
from dmgpy.files.output import input_record, recorded_path, with_suffix
from dmgpy.files.tables import TABLE_SUFFIXES, check_labels, read_covariance, read_covariances, read_matrix, read_table
from dmgpy.files.text import read_text
from dmgpy.mixed.model.multiblock.groups import Samples, column_line
from dmgpy.mixed.model.statements import Model, parse_model
from dmgpy.spelling import suggestion
from dmgpy.syntax.statements import Cluster, Group, Statement
from dmgpy.syntax.texts import parse_priors_text

_TABLES = (".train", *TABLE_SUFFIXES)
_PREFERRED_TABLES = ((".train",), (".csv", ".tsv", ".xlsx"), _TABLES)  # An export wins over the file it came from.
_OTHER_TABLES = (".txt", ".dat", ".tab")  # These count only when DOMAIN names the file.
_MODELS = (".graph", ".lav", ".dagitty")
_ROLES = {"data": (*_TABLES, *_OTHER_TABLES, ".cov"), "graph": _MODELS, "priors": (".priors",)}
_OUTPUTS = (".latents.mcmc", ".mcmc.partial", ".mcmc", ".summary.json", ".html")
_SUFFIXES = (*_ROLES["data"], *_MODELS, ".priors", ".test", *_OUTPUTS)

Name = str | Path


def _existing(stem: Path, *suffixes: str) -> list[Path]:
    # Unlike Path.is_file, this answers False for a name that is too long or a folder that cannot be entered.
    return [with_suffix(stem, suffix) for suffix in suffixes if os.path.isfile(f"{stem}{suffix}")]  # noqa: PTH113


def domain_stem(path: Name) -> Path:
    """A domain's path without the extension, from that or from the path of one of its files."""
    path = Path(path)
    if _existing(path, "") or not _existing(path, *_SUFFIXES):
        for suffix in _SUFFIXES:
            if path.name.lower().endswith(suffix.lower()) and len(path.name) > len(suffix):
                return path.with_name(path.name[: -len(suffix)])
    return path


def data_files(stem: Path) -> list[Path]:
    """A domain's tables and its covariance matrix."""
    return _existing(stem, *_TABLES, ".cov")


def output_prefix(path: Path, options: Options) -> Path:
    """Where outputs go without --out: they take the name of --graph, or else of DOMAIN."""
    return domain_stem(path) if options.graph is None else Path(options.graph).with_suffix("")


def named_files(path: Path, options: Options) -> dict[str, Path]:
    """By role, the inputs that DOMAIN and the options single out. An option wins over DOMAIN."""
    stem, named = domain_stem(path), {}
    for role, suffixes in _ROLES.items():
        if path != stem and path.suffix.lower() in map(str.lower, suffixes):
            named[role] = path
    if options.n is not None and "data" not in named and (matrices := _existing(stem, ".cov")):
        named["data"] = matrices[0]
    files = {role: Path(file) for role, file in options.about("file").items() if file is not None}
    for file in [*named.values(), *files.values()]:
        if not os.path.exists(file):  # noqa: PTH110
            raise InputError("there is no such file", nearest(file, "Check its name"), Place(str(file)))
    if options.names is not None and _existing(Path(options.names), ""):
        files["names"] = Path(options.names)
    return named | files


def nearest(path: Path, otherwise: str) -> str:
    """A remedy: the file or domain whose name is nearest to this one's, if it is misspelt."""
    files = sorted(file.name for file in path.parent.glob("*"))
    names = [*files, *(Path(name).stem for name in files if name.endswith(_SUFFIXES))]
    near = None if path.name in names else suggestion(path.name, names)
    return f"The nearest is {path.with_name(near)}" if near else otherwise


def _usual_files(stem: Path, needs_data: bool) -> dict[str, Path]:
    """By role, the files that a domain's name stands for."""
    found = {"graph": _existing(stem, *_MODELS), "priors": _existing(stem, ".priors"), "test": _existing(stem, ".test")}
    if needs_data:
        choices = (_existing(stem, *suffixes) for suffixes in _PREFERRED_TABLES)
        tables = next((files for files in choices if files), [])
        if len(tables) > 1:
            raise InputError(f"{listing(tables)} could each be the data", "Name one with --data", Place(str(stem)))
        found["data"] = tables or _existing(stem, ".cov")
    return {role: files[0] for role, files in found.items() if files}


@dataclass(frozen=True)
class Domain:
    """The files of one analysis, and how to read them."""

    stem: Path
    paths: dict[str, Path]
    """The files that there are, by role: data, names, graph, priors and test."""
    prefix: Path
    """Where outputs go, without the extension."""
    options: Options

    @classmethod
    def find(cls, path: Name, options: Options | None = None, out: Name | None = None) -> Self:
        """Resolve DOMAIN and the options that stand in for its files."""
        path, stem, options = Path(path), domain_stem(path), options or Options()
        named = named_files(path, options)
        if "data" not in named and not _existing(stem, *_SUFFIXES):
            remedy = f"Name a domain that has a {stem.name}.train, .csv or .xlsx file, or name the table with --data"
            raise InputError("there is no such domain", nearest(stem, remedy), Place(str(path)))
        paths = _usual_files(stem, "data" not in named) | named
        return cls(stem, paths, output_prefix(path, options) if out is None else Path(out), options)

    @property
    def has_matrix(self) -> bool:
        """Whether the data file is a `.cov`."""
        return "data" in self.paths and self.paths["data"].suffix.lower() == ".cov"

    def read_data(self) -> Data:
        options = self.options
        if "data" not in self.paths:
            expected = with_suffix(self.stem, ".train" if options.n is None else ".cov")
            remedy = f"Put the table there or in {with_suffix(self.stem, '.csv').name}"
            if options.n is not None:
                remedy = "--n goes with a covariance matrix: put it there"
            raise InputError("there is no data file", f"{remedy}, or name it with --data", Place(str(expected)))
        path = self.paths["data"]
        if isinstance(options.n, list):
            remedy = "Give one number, with no comma. Several are for a structural equation model with --group"
            raise InputError(f"--n gives the sizes of {len(options.n)} groups", remedy, Place(str(path)))
        if options.n is not None:
            return read_covariance(path, options.n, names=options.names)
        if self.has_matrix:
            cause = "a covariance matrix needs the number of rows behind it"
            raise InputError(cause, "Give it with --n", Place(str(path)))
        return as_data(read_table(path, names=options.names, missing=options.missing))

    def read_samples(self, model: Model) -> Samples:
        """A model's data, which may be a matrix for each of its groups."""
        line, sizes = column_line(model.statements, Group), self.options.n
        if line and isinstance(sizes, list) and "data" in self.paths:
            return read_covariances(self.paths["data"], line.column, sizes, names=self.options.names)
        data = self.read_data()
        for labelling in (line, column_line(model.statements, Cluster)):
            if labelling and isinstance(data, pd.DataFrame) and labelling.column in data:
                check_labels(data, labelling.column, self.paths["data"], self.options.names)
        return data

    def read_any_data(self) -> Data | None:
        """For a command that can do without: None if there is no file, and a matrix's header if there is no --n."""
        if self.options.n is None and "data" not in self.paths:
            return None
        if self.options.n is None and self.has_matrix:
            return read_matrix(self.paths["data"], names=self.options.names).iloc[:0]
        return self.read_data()

    def read_test(self, training: Samples) -> pd.DataFrame | None:
        """The held-out rows, read as the training rows were."""
        if "test" not in self.paths:
            return None
        codes = None if isinstance(training, dict) else missing_codes(training)
        return read_table(self.paths["test"], names=self.options.names, missing=codes)

    def read_model(self, legacy: bool = False) -> Model:
        """The graph and its priors. `legacy` reads them as they were read for runs of format 1."""
        if "graph" not in self.paths:
            remedy = f"Write its edges there, or lavaan syntax in {self.stem.name}.lav, or name a file with --graph"
            raise InputError("there is no model file", remedy, Place(f"{self.stem}.graph"))
        graph, priors = self.paths["graph"], self.paths.get("priors")
        statements = [] if priors is None else parse_priors_text(read_text(priors), str(priors))
        return parse_model(read_text(graph), str(graph), statements, legacy=legacy, **self.options.about("model"))

    def read_statements(self) -> list[Statement]:
        return self.read_model().statements

    def provenance(self, *roles: str) -> dict[str, Any]:
        """A summary's `domain` and `inputs`: each file's hash and path. `roles` picks some. Take it before reading."""
        paths = {role: path for role, path in sorted(self.paths.items()) if role in roles or not roles}
        inputs = {role: input_record(path, self.prefix) for role, path in paths.items()}
        return {"domain": recorded_path(self.stem, self.prefix), "inputs": inputs}
