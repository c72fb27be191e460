"""The elements that diagrams and plots are drawn with. Lengths are in points, and y runs downwards."""

import math
import re
import unicodedata
from collections.abc import Iterable
from html import escape

from dmgpy.arguments import checked
from dmgpy.errors import InputError, import_extra

INK, GREY, PALE = "#1a1a1a", "#666666", "#d9d9d9"
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")  # Okabe and Ito's
FONT_SIZE = 11.0
MOST_PIXELS = 50_000_000

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_WIDTHS = dict.fromkeys("ijlftI.,:;'|![]()r- ", 0.34) | dict.fromkeys("mwMW@%→↔", 1.0)


class Svg(str):
    """The text of an SVG file. A notebook shows it as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)

    def to_pdf(self) -> bytes:
        """The picture as a PDF file of one page, with its fonts embedded."""
        return import_extra("vl_convert", "report").svg_to_pdf(self._without_units())

    @checked
    def to_png(self, dpi: float = 300) -> bytes:
        """The picture as a PNG file.

        Parameters
        ----------
        dpi : float
            Dots per inch. A picture that would have over 50 million pixels gets fewer.

        Returns
        -------
        bytes
        """
        if not dpi >= 10:
            raise InputError(f"dpi is {dpi}", "Give 10 or more")
        width, height = (float(points) / 72 for points in re.findall(r' (?:width|height)="(\d+)pt"', self)[:2])
        dpi = min(dpi, math.sqrt(MOST_PIXELS / (width * height)))
        return import_extra("vl_convert", "report").svg_to_png(self._without_units(), ppi=dpi)

    def _without_units(self) -> str:
        """The converter takes a bare number for points, but makes 4/3 of a point of each `pt`."""
        return self.replace('pt"', '"', 2)


def text_width(words: str, size: float = FONT_SIZE) -> float:
    """A little more than the width of some text in Helvetica."""

    def width(letter: str) -> float:
        wide = unicodedata.east_asian_width(letter) in "WF"
        return 1.05 if wide else _WIDTHS.get(letter, 0.76 if letter.isupper() else 0.59)

    return size * sum(map(width, words))


def shorten(words: str, most: int) -> str:
    """Cut out the middle, as names that begin alike differ at their ends."""
    return words if len(words) <= most else f"{words[: most // 2]}…{words[-((most - 1) // 2) :]}"


def element(tag: str, *children: str, **attributes: object) -> str:
    """`children` are elements. An underscore in an attribute's name becomes a hyphen."""
    pairs = "".join(
        f' {_attribute(key)}="{_safe(round(value, 1) if isinstance(value, float) else value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{pairs}>{''.join(children)}</{tag}>" if children else f"<{tag}{pairs}/>"


def text(words: str, x: float, y: float, anchor: str = "middle", size: float = FONT_SIZE, **attributes: object) -> str:
    """Text whose letters are centred on the height y."""
    return element("text", _safe(words), x=x, y=y + 0.35 * size, text_anchor=anchor, font_size=size, **attributes)


def line(x1: float, y1: float, x2: float, y2: float, stroke: str = PALE, width: float = 0.8) -> str:
    return element("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, stroke_width=width)


def tooltip(words: str) -> str:
    return element("title", _safe(words))


def picture(title: str, parts: Iterable[str], width: float, height: float, left: float = 0, top: float = 0) -> Svg:
    return Svg(
        element(
            "svg",
            element("rect", x=left, y=top, width=width, height=height, fill="white"),
            *(f"\n{part}" for part in parts),
            xmlns="http://www.w3.org/2000/svg",
            width=f"{width:.0f}pt",
            height=f"{height:.0f}pt",
            viewBox=f"{left:.1f} {top:.1f} {width:.1f} {height:.1f}",
            font_family="Helvetica, Arial, Liberation Sans, sans-serif",
            fill=INK,
            role="img",
            aria_label=title,
        )
    )


def _safe(words: object) -> str:
    return escape(_NOT_XML.sub(" ", str(words)))


def _attribute(key: str) -> str:
    return key.rstrip("_").replace("_", "-")
