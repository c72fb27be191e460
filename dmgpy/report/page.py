"""The report: one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from importlib.resources import files
from typing import Any

from dmgpy.errors import InputError, import_extra
from dmgpy.report.chain import chain_chapter
from dmgpy.report.chapter import Chapter, Figure
from dmgpy.report.covariance import covariance_chapter
from dmgpy.report.learned import learn_chapter
from dmgpy.report.svg import Svg
from dmgpy.sampling.diagnostics import check_level


@dataclass(repr=False)
class Report:
    """`html` is the page, and `figures` its diagram and plots by name. A notebook shows the page."""

    title: str
    chapters: Sequence[Chapter]
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def html(self) -> str:
        jinja = import_extra("jinja2", "report")
        environment = jinja.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja.StrictUndefined
        )
        template = environment.from_string(files("dmgpy.report").joinpath("page.html").read_text(encoding="utf-8"))
        return template.render(title=self.title, chapters=self.chapters, warnings=self.warnings)

    @property
    def figures(self) -> dict[str, Svg]:
        """Such as "diagram", "intervals", "residuals" and "traces". Those of later chapters start with their kind."""
        return {
            f"{chapter.kind}-" * bool(k) + block.name: block.svg
            for k, chapter in enumerate(self.chapters)
            for blocks in chapter.sections.values()
            for block in blocks
            if isinstance(block, Figure)
        }

    def __repr__(self) -> str:
        return f"<dmgpy.Report of {self.title}, with the figures {', '.join(self.figures)}>"

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width: 100%; height: 50em; border: 0"></iframe>'


def make_report(result: Any, *, title: str = "Report", level: float = 0.95, raw: bool = False) -> Report:
    """The page for what `gibbs`, `covariance.fit`, `chain.fit` or `learn` returned.

    The diagram has standardised estimates, unless `raw`. A covariance graph keeps the `level` that it was fitted at.
    """
    from dmgpy import chain, covariance
    from dmgpy.files.chain import fit_json
    from dmgpy.files.runs import run_summary
    from dmgpy.learning.results import LearnedGraph
    from dmgpy.mixed.posterior import Posterior
    from dmgpy.report.mixed import mixed_chapter

    check_level(level)
    match result:
        case Posterior():
            own = mixed_chapter(result, run_summary(result, level), None, raw)
        case covariance.CovarianceFit():
            own = covariance_chapter(result.to_dict(), result.run.draws if result.run else None, None, raw)
        case chain.Fit():
            summary = fit_json(result, result.summary(level) if result.run else None) | {"options": {"level": level}}
            own = chain_chapter(summary, result.run.draws if result.run else None, None)
        case LearnedGraph():
            own = learn_chapter(result.to_dict(), None)
        case _:
            cause = f"there is no report for a {type(result).__name__}"
            raise InputError(cause, "Give what gibbs, covariance.fit, chain.fit or learn returned")
    return Report(title, [own])
