"""The report: one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from importlib.resources import files
from typing import Any

from dmgpy.arguments import checked
from dmgpy.errors import InputError, import_extra, listing
from dmgpy.report.chain import chain_chapter, design_chapter
from dmgpy.report.chapter import Block, Chapter, Figure
from dmgpy.report.covariance import covariance_chapter
from dmgpy.report.diagram import PathDiagram, Positions
from dmgpy.report.learned import learn_chapter
from dmgpy.report.svg import Svg
from dmgpy.results import Result
from dmgpy.sampling.diagnostics import check_level
from dmgpy.tables import Table


@dataclass(repr=False)
class Report(Result):
    """One HTML page that needs no other file. A notebook shows the page.

    Attributes
    ----------
    html : str
        The page.
    figures : dict
        Its diagrams and plots by name, as SVG.
    title : str
        Its heading.
    warnings : list of str
        Those of all its chapters, after `page_warnings`, which belong to none.
    """

    title: str
    chapters: Sequence[Chapter]
    page_warnings: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.warnings = [*self.page_warnings, *(warning for chapter in self.chapters for warning in chapter.warnings)]

    @cached_property
    def html(self) -> str:
        jinja = import_extra("jinja2", "report")
        environment = jinja.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja.StrictUndefined
        )
        template = environment.from_string(files("dmgpy.report").joinpath("page.html").read_text(encoding="utf-8"))
        return template.render(title=self.title, chapters=self.chapters, warnings=self.page_warnings)

    @property
    def figures(self) -> dict[str, Svg]:
        """Such as "diagram", "intervals", "residuals" and "traces". Those of later chapters start with their kind."""
        return {
            (f"{chapter.kind}-{block.name}" if k else block.name): block.svg
            for k, chapter in enumerate(self.chapters)
            for blocks in chapter.sections.values()
            for block in blocks
            if isinstance(block, Figure)
        }

    def with_positions(self, positions: Positions) -> "Report":
        """The page with its diagrams' variables moved. A name that no diagram has gets a warning."""
        unused = dict(positions)

        def moved(block: Block) -> Block:
            if not (isinstance(block, Figure) and isinstance(block.svg, PathDiagram)):
                return block
            used = {name: point for name, point in positions.items() if name in block.svg.positions}
            for name in used:
                unused.pop(name, None)
            return replace(block, svg=block.svg.with_positions(used)) if used else block

        chapters = [
            replace(chapter, sections={title: list(map(moved, blocks)) for title, blocks in chapter.sections.items()})
            for chapter in self.chapters
        ]
        warnings = [f"There are positions for names that no diagram has: {listing(unused)}."] if unused else []
        return Report(self.title, chapters, [*self.page_warnings, *warnings])

    def facts(self) -> dict[str, str]:
        return {"Report": self.title, "Chapters": ", ".join(chapter.title for chapter in self.chapters)}

    def tables(self, in_full: bool = False) -> list[Table]:
        sections = (blocks for chapter in self.chapters for blocks in chapter.sections.values())
        return [block for blocks in sections for block in blocks if isinstance(block, Table)]

    def to_dict(self) -> dict[str, Any]:
        runs = [chapter.kind for chapter in self.chapters]
        return {"command": "report", "runs": runs, "warnings": list(self.warnings)}

    def __repr__(self) -> str:
        return f"<dmgpy.Report of {self.title}, with the figures {', '.join(self.figures)}>"

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width: 100%; height: 50em; border: 0"></iframe>'


@checked
def make_report(
    result: Any,
    *,
    title: str = "Report",
    level: float | None = None,
    raw: bool = False,
    positions: Positions | None = None,
) -> Report:
    """Make a page of diagrams, estimates, plots and checks for one result.

    Parameters
    ----------
    result : Posterior, CovarianceFit, chain.Fit, chain.Design or LearnedGraph
        What `gibbs`, `covariance.fit`, `chain.fit`, `chain.design` or `learn` returned.
    title : str
        The page's heading.
    level : float, optional
        The probability of the credible intervals: by default the result's, or 0.95. A covariance graph keeps the level
        that it was fitted at.
    raw : bool
        Label the diagram in the data's units, and not with standardised estimates.
    positions : dict, optional
        An (x, y) for some or all of the diagram's variables, as for `path_diagram`.

    Returns
    -------
    Report
    """
    from dmgpy import chain, covariance
    from dmgpy.learning.results import LearnedGraph
    from dmgpy.mixed.posterior import Posterior
    from dmgpy.report.mixed import mixed_chapter

    if level is not None:
        check_level(level)
    match result:
        case Posterior():
            chapter = mixed_chapter(result, replace(result, level=level or result.level).to_dict(), None, raw)
        case covariance.CovarianceFit():
            chapter = covariance_chapter(result.to_dict(), result.run.draws if result.run else None, None, raw)
        case chain.Fit():
            summary = replace(result, level=level or result.level).to_dict()
            chapter = chain_chapter(summary, result.run.draws if result.run else None, None)
        case chain.Design():
            chapter = design_chapter(result.to_dict())
        case LearnedGraph():
            chapter = learn_chapter(result.to_dict(), None)
        case _:
            cause = f"there is no report for a {type(result).__name__}"
            raise InputError(cause, "Give what gibbs, covariance.fit, chain.fit, chain.design or learn returned")
    return Report(title, [chapter]).with_positions(positions or {})
