"""A domain: the files that share a path but for their extensions."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from dmgpy.data import CovarianceData, Data
from dmgpy.errors import InputError, Place, listing
from dmgpy.files.output import input_record, with_suffix
from dmgpy.files.tables import read_matrix, read_table
from dmgpy.files.text import read_text
from dmgpy.spelling import suggestion
from dmgpy.syntax.defaults import DefaultsOptions
from dmgpy.syntax.graph import parse_graph
from dmgpy.syntax.lavaan import parse_lavaan
from dmgpy.syntax.priors import parse_priors
from dmgpy.syntax.statements import Statement
from dmgpy.syntax.tetrad import is_tetrad, parse_tetrad

_TABLES = (".train", ".csv", ".tsv", ".xlsx")
_OTHER_TABLES = (".txt", ".dat", ".tab")  # These count only when DOMAIN names the file.
_MODELS = (".graph", ".lav")
_INPUTS = (*_TABLES, *_OTHER_TABLES, ".cov", ".test", *_MODELS, ".priors")
_SUFFIXES = (*_INPUTS, ".latents.mcmc", ".mcmc.partial", ".mcmc", ".summary.json", ".html")

Name = str | Path


def _existing(stem: Path, *suffixes: str) -> list[Path]:
    # Unlike Path.is_file, this answers False for a name that is too long or a folder that cannot be entered.
    return [with_suffix(stem, suffix) for suffix in suffixes if os.path.isfile(f"{stem}{suffix}")]  # noqa: PTH113


def domain_stem(path: Name) -> Path:
    """A domain's path without the extension, from that or from the path of one of its files."""
    path = Path(path)
    if _existing(path, "") or not _existing(path, *_SUFFIXES):
        for suffix in _SUFFIXES:
            if path.name.lower().endswith(suffix) and len(path.name) > len(suffix):
                return path.with_name(path.name[: -len(suffix)])
    return path


def _given(path: Name | None) -> Path | None:
    if path is not None and not os.path.exists(path):  # noqa: PTH110
        raise InputError("there is no such file", _nearest(Path(path), "Check its name"), Place(str(path)))
    return None if path is None else Path(path)


def _nearest(path: Path, otherwise: str) -> str:
    files = sorted(file.name for file in path.parent.glob("*"))
    near = suggestion(path.name, [*files, *(Path(name).stem for name in files if name.endswith(_SUFFIXES))])
    return f"The nearest is {path.with_name(near)}" if near and near != path.name else otherwise


@dataclass(frozen=True)
class Domain:
    """The files of one analysis. A path is None when there is no such file; reading data or a graph then fails."""

    stem: Path
    data_path: Path | None
    graph_path: Path | None
    priors_path: Path | None
    test_path: Path | None
    prefix: Path
    """Where outputs go, without the extension."""
    n: int | None = None
    """When given, the data is a covariance matrix of this many rows."""

    @classmethod
    def find(
        cls,
        path: Name,
        *,
        data: Name | None = None,
        graph: Name | None = None,
        priors: Name | None = None,
        n: int | None = None,
        out: Name | None = None,
    ) -> Self:
        """Resolve DOMAIN and the options that stand in for its files."""
        path, stem = Path(path), domain_stem(path)
        named = path.suffix.lower() if path != stem else ""
        if named in _INPUTS:
            _given(path)
        elif data is None and not _existing(stem, *_SUFFIXES):
            remedy = f"Name a domain that has a {stem.name}.train, .csv or .xlsx file, or name the table with --data"
            raise InputError("there is no such domain", _nearest(stem, remedy), Place(str(path)))

        def choose(option: Name | None, *suffixes: str) -> Path | None:
            """The option's file; else the file that DOMAIN itself names; else the first there is."""
            if option is not None or named in suffixes:
                return _given(path if option is None else option)
            found = _existing(stem, *suffixes)
            if len(found) > 1 and found[0].suffix in _TABLES[1:]:
                raise InputError(f"{listing(found)} could each be the data", "Name one with --data", Place(str(path)))
            return next(iter(found), None)

        if data is None and named in (*_TABLES[1:], *_OTHER_TABLES, ".cov"):
            data = path
        data_path = (choose(data, *_TABLES) if n is None else None) or choose(data, ".cov")
        graph_path = choose(graph, *_MODELS)
        prefix = Path(out) if out is not None else stem if graph is None else Path(graph).with_suffix("")
        return cls(stem, data_path, graph_path, choose(priors, ".priors"), choose(None, ".test"), prefix, n)

    def read_data(self) -> Data:
        if self.data_path is None:
            expected = with_suffix(self.stem, ".train" if self.n is None else ".cov")
            remedy = "Put the table there" if self.n is None else "--n goes with a covariance matrix: put it there"
            raise InputError("there is no data file", f"{remedy}, or name it with --data", Place(str(expected)))
        if self.n is not None:
            return CovarianceData(read_matrix(self.data_path), self.n)
        if self.data_path.suffix.lower() == ".cov":
            cause = "a covariance matrix needs the number of rows behind it"
            raise InputError(cause, "Give it with --n", Place(str(self.data_path)))
        return read_table(self.data_path)

    def read_test(self) -> pd.DataFrame | None:
        return None if self.test_path is None else read_table(self.test_path)

    def read_statements(self, std_lv: bool = False) -> list[Statement]:
        """The graph's statements, then the priors'. `std_lv` bears only on the defaults of lavaan syntax."""
        if self.graph_path is None:
            remedy = f"Write its edges there, or lavaan syntax in {self.stem.name}.lav, or name a file with --graph"
            raise InputError("there is no model file", remedy, Place(f"{self.stem}.graph"))
        text, source = read_text(self.graph_path), str(self.graph_path)
        if self.graph_path.suffix.lower() == ".lav":
            return parse_lavaan(text, source, DefaultsOptions(std_lv=std_lv)) + self.read_priors()
        return (parse_tetrad if is_tetrad(text) else parse_graph)(text, source) + self.read_priors()

    def read_priors(self) -> list[Statement]:
        return [] if self.priors_path is None else parse_priors(read_text(self.priors_path), str(self.priors_path))

    def inputs(self) -> dict[str, dict[str, str]]:
        """Each input's hash, and its path from the folder of the outputs."""
        paths = {"data": self.data_path, "graph": self.graph_path, "priors": self.priors_path, "test": self.test_path}
        return {role: input_record(path, self.prefix) for role, path in paths.items() if path is not None}
