"""The extra header rows of survey exports: the questions' texts and Qualtrics' import ids."""

import csv
import io
from itertools import dropwhile

from dmgpy.files.cells import is_missing, is_number
from dmgpy.files.layout import Row, filled_rows

_SURVEYMONKEY = "Respondent ID"
_ANSWER_KINDS = ("Response", "Open-Ended Response")


def without_questions(text: str) -> str:
    """The text with a header of one row. Empty lines take the others' place, so that line numbers hold."""
    for separator in filter(text[:100_000].__contains__, "\t,;"):
        rows = _under_titles(filled_rows(text, separator, most=0))
        if len(rows) < 3 or not len(rows[0].cells) == len(rows[1].cells) > 1:
            continue
        for position, row in enumerate(rows[1:], 1):
            if any(cell.startswith('{"ImportId"') for cell in row.cells):
                header = rows[max(position - 2, 0)]
                return _with_header(text, separator, header.cells, header.line, row.last_line)
        if rows[0].cells[0] == _SURVEYMONKEY and not rows[1].cells[0]:
            pairs = zip(rows[0].cells, rows[1].cells, strict=True)
            names = [question if item in ("", *_ANSWER_KINDS) else item for question, item in pairs]
            return _with_header(text, separator, names, rows[0].line, rows[1].last_line)
        if _are_questions(rows[0], rows[1], rows[2:]):
            return _with_header(text, separator, rows[0].cells, rows[0].line, rows[1].last_line)
    return text


def _under_titles(rows: list[Row]) -> list[Row]:
    """The rows from the first that is as wide as any and mostly filled, or is SurveyMonkey's header."""
    width = max((len(row.cells) for row in rows), default=0)

    def is_title(row: Row) -> bool:
        return row.cells[0] != _SURVEYMONKEY and (len(row.cells) < width or 2 * sum(map(bool, row.cells)) <= width)

    return list(dropwhile(is_title, rows))


def _are_questions(names: Row, texts: Row, body: list[Row]) -> bool:
    """Whether short names stand above sentences, in the columns that hold numbers."""
    numeric = {k for row in body for k, cell in enumerate(row.cells[: len(names.cells)]) if is_number(cell)}
    if not numeric or any(is_number(texts.cells[k]) or is_missing(texts.cells[k]) for k in numeric):
        return False
    if not all(names.cells) or any(map(is_number, names.cells)):
        return False
    is_qualtrics = names.cells[0] == "StartDate" or texts.cells[0] == "ResponseID"
    asked = sum(" " not in names.cells[k] and len(texts.cells[k].split()) >= 3 for k in numeric)
    return is_qualtrics or (asked > 1 and 2 * asked > len(numeric))


def _with_header(text: str, separator: str, names: list[str], first_line: int, last_line: int) -> str:
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="").writerow(" ".join(name.split("\n")) for name in names)
    body = text.split("\n", last_line)[last_line:]
    return "\n".join([*[""] * (first_line - 1), header.getvalue(), *[""] * (last_line - first_line), *body])
