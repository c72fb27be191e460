"""The plots of the chain-graph study: a figure for each measure and design, with a panel for each model."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from dmgpy.chain.simulation.study import MEASURES, Study
from dmgpy.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness; the dashes tell lines apart where they coincide.
_STYLES = {
    "wishart-certain": ("Normal-Wishart, certain", "#0072B2", "-"),
    "wishart-vague": ("Normal-Wishart, vague", "#E69F00", "-"),
    "mgig-certain": ("Normal-MGIG, certain", "#009E73", "-"),
    "mgig-vague": ("Normal-MGIG, vague", "#CC79A7", "--"),
}
_MEASURES = {"kl": ("KL divergence", "above"), "stein": ("Stein loss", "below")}


def study_figures(study: Study) -> dict[str, "Figure"]:
    """Figures by name, such as "stein-random". Lines are means, and bands the central interval of the repetitions."""
    groups = study.table.groupby(["measure", "design"])
    return {
        f"{measure}-{design}": _figure(study, measure, design, groups.get_group((measure, design)))
        for measure in MEASURES
        for design in study.settings.designs
    }


def _figure(study: Study, measure: str, design: str, table: pd.DataFrame) -> "Figure":
    models, (quantity, side) = study.settings.models, _MEASURES[measure]
    columns = min(3, len(models))
    rows = math.ceil(len(models) / columns)
    figure = import_extra("matplotlib.figure", "report").Figure(
        (max(7, 3.4 * columns), 1.6 + 2.6 * rows), layout="constrained"
    )
    for number, model in enumerate(models, 1):
        panel = figure.add_subplot(rows, columns, number, title=model, xlabel="rows")
        panel.axhline(0, color="0.3", linewidth=0.6)
        panel.spines[["top", "right"]].set_visible(False)
        for prior, line in table[table["model"] == model].groupby("prior", sort=False):
            label, colour, dashes = _STYLES[str(prior)]
            panel.plot(line["n"], line["mean"], dashes, color=colour, label=label, marker="o" if len(line) < 6 else "")
            if len(line) > 1:
                panel.fill_between(line["n"], line["lower"], line["upper"], color=colour, alpha=0.18, linewidth=0)
            else:
                panel.vlines(line["n"], line["lower"], line["upper"], color=colour)
    figure.suptitle(
        f"{quantity} under the {design} design: {side} 0 it gains over no experiment\n"
        f"mean and central {study.level:.0%} of {study.settings.repetitions} repetitions"
    )
    figure.supylabel("log(design / no experiment)")
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside lower center", ncols=2 if columns < 3 else 4, frameon=False
    )
    return figure
