"""Path diagrams, plots and pages made from results. Each name is imported on first use."""

from typing import TYPE_CHECKING, Any

from dmgpy.lazy import import_public

if TYPE_CHECKING:
    from dmgpy.report.diagram import diagram_panels as diagram_panels
    from dmgpy.report.diagram import path_diagram as path_diagram
    from dmgpy.report.moderation import moderation_plot as moderation_plot
    from dmgpy.report.page import Report as Report
    from dmgpy.report.page import make_report as make_report
    from dmgpy.report.plots import interval_plot as interval_plot
    from dmgpy.report.plots import power_plot as power_plot
    from dmgpy.report.plots import residual_plot as residual_plot
    from dmgpy.report.plots import trace_plot as trace_plot

_MODULES = {
    "Report": "page",
    "diagram_panels": "diagram",
    "interval_plot": "plots",
    "make_report": "page",
    "moderation_plot": "moderation",
    "path_diagram": "diagram",
    "power_plot": "plots",
    "residual_plot": "plots",
    "trace_plot": "plots",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    return import_public(__name__, name, _MODULES)


def __dir__() -> list[str]:
    return __all__
