"""Interval plots, trace plots, power curves and the map of residual correlations, as SVG."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dmgpy.arguments import check_choice, checked
from dmgpy.covariance.matrices import as_floats
from dmgpy.errors import InputError
from dmgpy.mixed.power.results import PowerStudy, SampleSize
from dmgpy.report import svg
from dmgpy.tables import fixed

_SMALL, _ROW, _LONGEST = 9.0, 13.0, 48
_TRACE_POINTS, _MOST_CHAINS = 300, 8


@checked
def interval_plot(table: pd.DataFrame, title: str = "") -> svg.Svg:
    """Plot estimates with their intervals. A point is hollow where its interval holds 0.

    Parameters
    ----------
    table : DataFrame
        A row for each quantity, and three columns: a centre, a lower bound and an upper bound.
    title : str
        The label of the axis.

    Returns
    -------
    Svg
        The text of an SVG file, which a notebook shows as a picture.
    """
    if table.shape[1] != 3:
        raise InputError(f"the table has {table.shape[1]} columns", "Give three: a centre, a lower and an upper bound")
    table = table[np.isfinite(as_floats(table, "the table")).all(axis=1)]
    names = [svg.shorten(str(name), _LONGEST) for name in table.index]
    values = table.to_numpy(dtype=float)
    left, width, bottom = 14 + max((svg.text_width(n, _SMALL) for n in names), default=0), 300, 8 + _ROW * len(names)
    ticks = round_ticks(values.min(initial=0), values.max(initial=0), 6, cover=True)
    low, high = min(ticks), max(ticks)

    def x(value: float) -> float:
        return float(left + width * (value - low) / (high - low))

    parts = []
    for tick, label in ticks.items():
        parts.append(svg.line(x(tick), 4, x(tick), bottom, svg.PALE if tick else svg.GREY))
        parts.append(svg.text(label, x(tick), bottom + 9, size=_SMALL))
    for k, (name, (centre, lower, upper)) in enumerate(zip(names, values, strict=True)):
        y, colour = 6 + _ROW * (k + 0.5), svg.COLOURS[0]
        parts += [svg.text(name, left - 8, y, "end", _SMALL), svg.line(x(lower), y, x(upper), y, colour, 1.4)]
        fill = "white" if lower < 0 < upper else colour
        parts.append(svg.element("circle", cx=x(centre), cy=y, r=2.6, fill=fill, stroke=colour))
    parts.append(svg.text(title, left + width / 2, bottom + 25, size=_SMALL + 1))
    return svg.picture(title or "Intervals", parts, left + width + 24, bottom + 36)


@checked
def trace_plot(draws: Mapping[str, object]) -> svg.Svg:
    """Plot the course of Markov chains, with a panel for each quantity and a colour for each chain.

    Parameters
    ----------
    draws : dict
        For each quantity's name, its draws in the shape (chain, draw), or one chain's.

    Returns
    -------
    Svg
        The text of an SVG file, which a notebook shows as a picture.
    """
    traces = {name: np.atleast_2d(as_floats(chains, f"the trace of {name}")) for name, chains in draws.items()}
    for name, chains in traces.items():
        if chains.ndim > 2 or not chains.size or not np.isfinite(chains).all():
            raise InputError(f"the draws of {name} cannot be plotted", "Give finite numbers, with a row for each chain")
    columns, width, height = min(3, max(1, len(draws))), 150, 56
    scales = [round_ticks(chains.min(), chains.max(), 3, cover=False) for chains in traces.values()]
    margin = 12 + max((svg.text_width(label, _SMALL - 1) for ticks in scales for label in ticks.values()), default=0)
    parts = []
    for k, ((name, chains), ticks) in enumerate(zip(traces.items(), scales, strict=True)):
        left, top = margin + (k % columns) * (width + margin), 20.0 + (k // columns) * (height + 36)
        low, span, length = chains.min(), np.ptp(chains) or 1.0, chains.shape[1]
        parts.append(svg.text(svg.shorten(name, 28), left, top - 8, "start", _SMALL))
        for tick, label in ticks.items():
            y = float(top + height * (1 - (tick - low) / span))
            parts += [
                svg.line(left, y, left + width, y),
                svg.text(label, left - 3, y, "end", _SMALL - 1, fill=svg.GREY),
            ]
        steps = np.linspace(0, length - 1, min(length, _TRACE_POINTS)).astype(int)
        xs = (left + width * steps / max(1, length - 1)).tolist()
        for c, chain in enumerate(chains[:_MOST_CHAINS]):
            ys = (top + height * (1 - (chain[steps] - low) / span)).tolist()
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
            style = {"fill": "none", "stroke": svg.COLOURS[c % len(svg.COLOURS)], "stroke_width": 0.4, "opacity": 0.8}
            parts.append(svg.element("polyline", points=points, **style))
        parts.append(svg.text("1", left, top + height + 8, "start", _SMALL - 1, fill=svg.GREY))
        parts.append(svg.text(f"{length:,}", left + width, top + height + 8, "end", _SMALL - 1, fill=svg.GREY))
    return svg.picture("Traces", parts, columns * (width + margin) + 8, math.ceil(len(draws) / columns) * (height + 36))


@checked
def residual_plot(matrix: pd.DataFrame) -> svg.Svg:
    """Plot the lower triangle of a matrix of residual correlations: blue above 0 and red below.

    Parameters
    ----------
    matrix : DataFrame
        A square matrix, such as the `residual_correlations` of `assess`.

    Returns
    -------
    Svg
        The text of an SVG file, which a notebook shows as a picture.
    """
    if matrix.empty or len(matrix) != matrix.shape[1]:
        raise InputError(f"the matrix has the shape {matrix.shape}", "Give a square matrix")
    names, values = [svg.shorten(str(name), 24) for name in matrix.index], as_floats(matrix, "the matrix")
    cell = 27.0 if len(names) <= 16 else 10.0
    margin = 8 + max(svg.text_width(name, _SMALL - 1) for name in names)
    size, limit = cell * (len(names) - 1), max(0.2, np.nanmax(np.abs(values)))

    def square(value: float, x: float, y: float, *children: str) -> str:
        paint = {"fill": svg.COLOURS[0 if value > 0 else 5], "fill_opacity": f"{0.75 * abs(value) / limit:.2f}"}
        return svg.element("rect", *children, x=x, y=y, width=cell - 1, height=cell - 1, **paint)

    parts = []
    for i in range(1, len(names)):
        y, x = 4 + cell * (i - 0.5), margin + cell * (i - 0.5)
        parts.append(svg.text(names[i], margin - 4, y, "end", _SMALL - 1))
        turn = f"rotate(-90 {x:.1f} {size + 8:.1f})"
        parts.append(svg.text(names[i - 1], x, size + 8, "end", _SMALL - 1, transform=turn))
        for j in np.flatnonzero(np.isfinite(values[i, :i])).tolist():
            value = fixed(values[i, j], 2)
            parts.append(
                square(values[i, j], margin + cell * j, y - cell / 2, svg.tooltip(f"{names[j]}, {names[i]}: {value}"))
            )
            if cell > 20:
                parts.append(svg.text(value, margin + cell * (j + 0.5), y, size=_SMALL - 1))
    for k, value in enumerate(limit * np.array([1, 0.5, -0.5, -1]) if cell < 20 else []):
        x, y = margin + size - 50, 8 + 12.0 * k
        parts += [square(value, x, y), svg.text(fixed(value, 2), x + 38, y + 4.5, "end", _SMALL - 1)]
    return svg.picture("Residual correlations", parts, margin + size + 6, size + margin + 8)


@checked
def power_plot(study: PowerStudy, names: list[str] | None = None) -> svg.Svg:
    """Plot power against the sample size, or against the clusters with a curve for each of their sizes,
    with bars of two Monte Carlo errors.

    Parameters
    ----------
    study : PowerStudy
        What `power` returns.
    names : list of str, optional
        The quantities to show. By default the one that n was sought for, or else the six coefficients, covariances
        and definitions that are not 0 and have the least power.

    Returns
    -------
    Svg
    """
    series: dict[str, list[SampleSize]] = {}
    for size in study.sizes:
        series.setdefault(f", size {size.design.cluster_size}" if size.design.sizes else "", []).append(size)
    if names is None:
        names = (
            [study.reach.parameter]
            if study.reach
            else study.hardest_to_detect()[: max(len(svg.COLOURS) // len(series), 1)]
        )
    for name in names:
        check_choice(name, study.names, "estimated quantity")
    left, top, width, height = 44.0, 10.0, 300.0, 200.0
    ticks = round_ticks(0, max(size.design.count for size in study.sizes), 6, cover=True)

    def x(n: float) -> float:
        return left + width * n / max(ticks)

    def y(share: float) -> float:
        return float(top + height * (1 - min(max(share, 0), 1)))

    parts = [svg.text(next(iter(study.sizes[0].design.labels)), left + width / 2, y(0) + 25, size=_SMALL + 1)]
    parts.append(svg.text("power", 10, y(0.5), size=_SMALL + 1, transform=f"rotate(-90 10 {y(0.5)})"))
    for tick, label in ticks.items():
        parts += [svg.line(x(tick), y(0), x(tick), y(1)), svg.text(label, x(tick), y(0) + 9, size=_SMALL)]
    for share in (0, 0.2, 0.4, 0.6, 0.8, 1):
        parts.append(svg.line(left, y(share), left + width, y(share)))
        parts.append(svg.text(f"{share:g}", left - 5, y(share), "end", _SMALL))
    if study.reach and study.reach.n:
        goal, n = y(study.reach.power), x(min(study.reach.n, max(ticks)))
        parts += [svg.line(left, goal, n, goal, svg.GREY), svg.line(n, goal, n, y(0), svg.GREY)]
    curves = [(svg.shorten(name, _LONGEST) + ending, name, runs) for name in names for ending, runs in series.items()]
    for k, (label, name, runs) in enumerate(curves):
        colour, sizes = svg.COLOURS[k % len(svg.COLOURS)], [run.design.count for run in runs]
        curve = pd.DataFrame([run.summary.loc[name] for run in runs])
        points = " ".join(f"{x(n):.1f},{y(share):.1f}" for n, share in zip(sizes, curve["power"], strict=True))
        parts.append(svg.element("polyline", points=points, fill="none", stroke=colour, stroke_width=1.4))
        for n, share, error in zip(sizes, curve["power"], curve["power_mcse"], strict=True):
            parts.append(svg.line(x(n), y(share - 2 * error), x(n), y(share + 2 * error), colour))
            parts.append(svg.element("circle", cx=x(n), cy=y(share), r=2.6, fill=colour))
        parts.append(svg.element("circle", cx=left + width + 16, cy=top + _ROW * (k + 0.5), r=2.6, fill=colour))
        parts.append(svg.text(label, left + width + 24, top + _ROW * (k + 0.5), "start", _SMALL))
    legend = max((svg.text_width(label, _SMALL) for label, _, _ in curves), default=0)
    return svg.picture("Power", parts, left + width + 32 + legend, max(y(0) + 36, top + _ROW * (len(curves) + 1)))


def round_ticks(low: float, high: float, most: int, cover: bool) -> dict[float, str]:
    """Round numbers with their labels, which reach past both ends if they `cover` them, and else stay between."""
    if not high > low:
        return {low: f"{low:g}", low + 1: f"{low + 1:g}"} if cover else {low: f"{low:g}"}
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    most_steps = most if cover else most + 1
    step = next(power * k for k in (1, 2, 5, 10) if (high - low) / (power * k) <= most_steps)
    first, last = (math.floor(low / step), math.ceil(high / step)) if cover else (math.ceil(low / step), high // step)
    return {k * step: f"{k * step:.12g}" for k in range(first, int(last) + 1)}
