"""The report of a domain's finished runs, read back from their files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dmgpy.errors import InputError, Place, listing
from dmgpy.files.chain import read_design
from dmgpy.files.domain import domain_stem, output_prefix
from dmgpy.files.mcmc import read_chains
from dmgpy.files.options import Options
from dmgpy.files.output import file_hash, with_suffix
from dmgpy.files.saved import DESIGN, GIBBS, KINDS, NoRun, RunKind, SavedRun, find_run, names_an_output
from dmgpy.files.text import read_text
from dmgpy.report.chain import chain_chapter, design_chapter
from dmgpy.report.chapter import Chapter, Source
from dmgpy.report.covariance import covariance_chapter
from dmgpy.report.learned import learn_chapter
from dmgpy.report.page import Report


def _family(kind: RunKind) -> str:
    """gibbs, covariance, chain or learn."""
    return kind.command.split()[0]


def report_saved(path: Path, options: Options, only: str | None = None, raw: bool = False) -> tuple[Report, Path]:
    """A chapter for each run that answers for DOMAIN, or for those of `only` one family; and the first run's prefix.

    A run that does not answer is left out with a warning, unless no other is left.
    """
    families = dict.fromkeys(map(_family, KINDS))
    if only is not None and only not in families:
        raise InputError(f"there is no kind of run called {only}", f"Choose one of {listing(families)}")
    if options.graph is None:
        path, named = _split_family(path)
        only = only or named
    kinds = [kind for kind in KINDS if only in (None, _family(kind))]
    chapters, prefixes, errors = [], [], []
    for kind in kinds:
        try:
            run = (
                read_design(output_prefix(path, options))
                if kind is DESIGN
                else find_run(path, _bearing_on(kind, options), kind)
            )
            chapters.append(replace(_chapter(run, raw), kind=kind.name))
            prefixes.append(run.prefix)
        except NoRun:
            continue
        except InputError as error:
            errors.append(error)
    if not chapters:
        where = Place(str(output_prefix(path, options)))
        raise errors[0] if errors else NoRun("there is no finished run", f"Run `dmgpy {kinds[0].command}` first", where)
    return Report(prefixes[0].name, chapters, [f"A run is left out. {error}" for error in errors]), prefixes[0]


def _bearing_on(kind: RunKind, options: Options) -> Options:
    """Only `gibbs` takes the options of a model."""
    return options if kind is GIBBS else Options(**options.about("file", "data"))


def _split_family(path: Path) -> tuple[Path, str | None]:
    """For a name such as DOMAIN.chain or DOMAIN.learn.json, the domain and the family of runs."""
    stem = domain_stem(path)
    for kind in KINDS[1:]:
        for suffix in (f".{_family(kind)}", kind.summary):
            prefix = Path(str(stem).removesuffix(suffix))
            if prefix == stem or not with_suffix(prefix, kind.summary).is_file():
                continue
            # `gibbs --graph DOMAIN.learn.graph` writes at the prefix DOMAIN.learn too.
            if kind.name != "learn" or not with_suffix(stem, GIBBS.summary).is_file():
                return with_suffix(prefix, ".mcmc" if names_an_output(path) else ""), _family(kind)
    return path, None


def _chapter(run: SavedRun, raw: bool) -> Chapter:
    if "inputs" not in run.summary:
        remedy = f"Run `dmgpy {run.kind.command}` again"
        raise InputError("the file is damaged, or is no summary of a run", remedy, run.place)
    if run.kind is DESIGN:
        return design_chapter(run.summary)
    summary = _summary_to_show(run)
    if run.kind is GIBBS:
        from dmgpy.files.runs import restore_posterior
        from dmgpy.report.mixed import mixed_chapter

        return mixed_chapter(restore_posterior(run), summary, _source(run), raw)
    draws = read_chains(run) if run.kind.log else None
    match _family(run.kind):
        case "covariance":
            return covariance_chapter(summary, draws, _source(run), raw)
        case "chain":
            return chain_chapter(summary, draws, _source(run))
    return learn_chapter(summary, _source(run))


def _summary_to_show(run: SavedRun) -> dict[str, Any]:
    """Without the score of held-out rows that have changed."""
    summary = dict(run.summary)
    if summary.get("predictive_loglik") and (test := summary["inputs"].get("test")):
        path = run.prefix.parent / test["file"]
        if path.is_file() and file_hash(path) != test["sha256"]:
            summary["predictive_loglik"] = None
            summary["warnings"] = [*summary["warnings"], f"{path} changed since this run, so its score is left out."]
    return summary


def _source(run: SavedRun) -> Source:
    roles = [role for role in ("graph", "priors", "knowledge") if role in run.paths]
    texts = {run.summary["inputs"][role]["file"]: read_text(run.paths[role]) for role in roles}
    return Source(run.prefix.name, texts, run.options)
