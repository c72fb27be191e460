"""The report of a domain's finished runs, read back from their files."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dmgpy.errors import InputError, Place, listing
from dmgpy.files.mcmc import FORMAT_VERSION, read_draws, read_summary
from dmgpy.files.output import changed_inputs, with_suffix
from dmgpy.files.text import read_bytes, read_text
from dmgpy.report.chain import chain_chapter
from dmgpy.report.chapter import Chapter, Source
from dmgpy.report.covariance import covariance_chapter
from dmgpy.report.learned import learn_chapter
from dmgpy.report.page import Report

_COMMANDS = {"gibbs": "gibbs", "covariance": "covariance fit", "chain": "chain fit", "learn": "learn"}
_FILES = {
    "gibbs": [".summary.json"],
    "covariance": [".covariance.summary.json", ".covariance.estimate.json", ".covariance.ml.json"],
    "chain": [".chain.summary.json", ".chain.mode.json"],
    "learn": [".learn.json"],
}


def find_runs(stem: Path) -> tuple[Path, str | None]:
    """The prefix that a name stands for and, for one such as DOMAIN.chain, the kind of run."""
    for kind, suffixes in _FILES.items():
        for suffix in [f".{kind}", *suffixes]:
            prefix = Path(str(stem).removesuffix(suffix))
            if prefix != stem and any(_finished(prefix, [kind])) and not _is_gibbs_run(stem):
                return prefix, kind
    return stem, None


def _is_gibbs_run(prefix: Path) -> bool:
    """`gibbs --graph DOMAIN.learn.graph` writes at the prefix DOMAIN.learn too."""
    try:
        return read_summary(prefix).get("command") == "gibbs"
    except InputError:
        return False


def report_saved(prefix: Path, only: str | None = None, raw: bool = False) -> Report:
    """A chapter for each run at this prefix, or for those of `only` one kind.

    A run that cannot be read back is left out with a warning, unless no other is left.
    """
    if only is not None and only not in _FILES:
        raise InputError(f"there is no kind of run called {only}", f"Choose one of {listing(_FILES)}")
    chapters, errors = [], []
    for kind, path in _finished(prefix, [only] if only else list(_FILES)):
        try:
            own, variant = _chapter(prefix, kind, path, raw), path.name.split(".")[-2]
            chapters.append(own if variant in ("summary", kind) else replace(own, kind=f"{kind}-{variant}"))
        except InputError as error:
            errors.append(error)
    if not chapters:
        remedy = f"Run `dmgpy {_COMMANDS[only or 'gibbs']}` first"
        raise errors[0] if errors else InputError("there is no finished run", remedy, Place(str(prefix)))
    return Report(prefix.name, chapters, [f"A run is left out. {error}" for error in errors])


def _finished(prefix: Path, kinds: list[str]) -> Iterator[tuple[str, Path]]:
    for kind in kinds:
        yield from ((kind, path) for suffix in _FILES[kind] if (path := with_suffix(prefix, suffix)).is_file())


def _chapter(prefix: Path, kind: str, path: Path, raw: bool) -> Chapter:
    if kind == "gibbs":
        from dmgpy.files.runs import restore_posterior
        from dmgpy.report.mixed import mixed_chapter

        summary = read_summary(prefix)
        return mixed_chapter(restore_posterior(prefix, summary), summary, _source(prefix, summary), raw)
    again, where = f"Run `dmgpy {_COMMANDS[kind]}` again", Place(str(path))
    try:
        summary, draws = _read(with_suffix(prefix, f".{kind}"), path)
        changed = changed_inputs(prefix, summary["inputs"])
    except InputError as error:
        raise InputError(error.cause, again, error.place) from error
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError("the file is damaged, or is no summary of a run", again, where) from error
    if changed:
        raise InputError(f"{listing(changed)} changed since this run", again, where)
    source = _source(prefix, summary)
    if kind == "covariance":
        return covariance_chapter(summary, draws, source, raw)
    return chain_chapter(summary, draws, source) if kind == "chain" else learn_chapter(summary, source)


def _read(prefix: Path, path: Path) -> tuple[dict[str, Any], np.ndarray | None]:
    if not path.name.endswith(".summary.json"):
        summary = json.loads(read_bytes(path))
        if summary.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"the summary has format {summary['format_version']}", "", Place(str(path)))
        return summary, None
    summary = read_summary(prefix)
    width = len(summary["parameters"])
    return summary, read_draws(prefix, width).reshape(summary["chains"], -1, width)


def _source(prefix: Path, summary: dict[str, Any]) -> Source:
    names = [entry["file"] for role, entry in summary["inputs"].items() if role in ("graph", "priors", "knowledge")]
    return Source(prefix.name, {name: read_text(prefix.parent / name) for name in names})
