"""The plot of conditional effects."""

import math

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.errors import InputError
from dmgpy.mixed.analysis import Effects
from dmgpy.report import svg
from dmgpy.report.plots import round_ticks

MOST_PANELS, IN_A_ROW = 12, 3
_WIDTH, _HEIGHT, _MARGIN, _SMALL = 170.0, 120.0, 50.0, 9.0


@checked
def moderation_plot(effects: Effects) -> svg.Svg:
    """Plot each moderated effect against its moderator, with its interval. The band is darker where that excludes 0.

    Parameters
    ----------
    effects : Effects
        What `effects` returns for a model with a product. The first 12 effects are shown.

    Returns
    -------
    Svg
    """
    if effects.moderation is None or effects.moderation.curves.empty:
        raise InputError("none of these effects has a moderator", "Give the effects of a model with a product, as x:z")
    keys, regions = ["source", "target", "effect", "moderator"], effects.moderation.regions
    curves, parts = list(effects.moderation.curves.groupby(keys, sort=False))[:MOST_PANELS], []
    for k, (key, curve) in enumerate(curves):
        left, top = _MARGIN + k % IN_A_ROW * (_WIDTH + _MARGIN), 34 + k // IN_A_ROW * (_HEIGHT + 68)
        panel = _panel(curve, regions[(regions[keys] == list(key)).all(axis=1)], effects.level)
        parts.append(svg.element("g", *panel, transform=f"translate({left} {top})"))
    width = min(len(curves), IN_A_ROW) * (_WIDTH + _MARGIN) + 16
    return svg.picture("Conditional effects", parts, width, math.ceil(len(curves) / IN_A_ROW) * (_HEIGHT + 68) + 2)


def _panel(curve: pd.DataFrame, regions: pd.DataFrame, level: float) -> list[str]:
    """A moderator with levels has no `regions`."""
    first, colour = curve.iloc[0], svg.COLOURS[0]
    ticks = round_ticks(min(curve["lower"].min(), 0), max(curve["upper"].max(), 0), 5, cover=True)

    def y(effect: float) -> float:
        return float(_HEIGHT * (max(ticks) - effect) / (max(ticks) - min(ticks)))

    parts = [
        svg.text(svg.shorten(f"{first['source']} on {first['target']}", 38), 0, -22, "start", _SMALL + 1),
        svg.text(svg.shorten(f"{first['effect']}, with {100 * level:g}% interval", 42), 0, -10, "start", _SMALL),
        svg.text(svg.shorten(first["moderator"], 36), _WIDTH / 2, _HEIGHT + 23, size=_SMALL + 1),
    ]
    for tick, label in ticks.items():
        parts.append(svg.line(0, y(tick), _WIDTH, y(tick), svg.PALE if tick else svg.GREY))
        parts.append(svg.text(label, -4, y(tick), "end", _SMALL))
    if regions.empty:
        for k, (label, mean, lower, upper) in enumerate(curve[["value", "mean", "lower", "upper"]].to_numpy()):
            at, fill = _WIDTH * (k + 0.5) / len(curve), "white" if lower < 0 < upper else colour
            parts.append(svg.line(at, y(lower), at, y(upper), colour, 1.4))
            parts.append(svg.element("circle", cx=at, cy=y(mean), r=2.6, fill=fill, stroke=colour))
            parts.append(svg.text(svg.shorten(label, max(3, 34 // len(curve))), at, _HEIGHT + 9, size=_SMALL))
        return parts

    values = curve["value"].to_numpy(float)

    def x(value: float) -> float:
        return float(_WIDTH * (value - values[0]) / np.ptp(values))

    def points(column: str, along: np.ndarray) -> str:
        heights = np.interp(along, values, curve[column])
        return " ".join(f"{x(value):.1f},{y(height):.1f}" for value, height in zip(along, heights, strict=True))

    for tick, label in round_ticks(values[0], values[-1], 5, cover=False).items():
        parts += [svg.line(x(tick), _HEIGHT, x(tick), _HEIGHT + 3), svg.text(label, x(tick), _HEIGHT + 9, size=_SMALL)]
    for interval, start, end in regions[["interval", "start", "end"]].to_numpy():
        along = np.array([start, *values[(start < values) & (values < end)], end])
        outline, opacity = f"{points('lower', along)} {points('upper', along[::-1])}", "0.35"
        if interval == "holds 0":
            opacity = "0.12"
        parts.append(svg.element("polygon", points=outline, fill=colour, fill_opacity=opacity))
    return [
        *parts,
        svg.element("polyline", points=points("mean", values), fill="none", stroke=colour, stroke_width=1.4),
    ]
