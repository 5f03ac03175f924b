"""From the lines of a CSV, TSV or whitespace table to rows of cells."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.files.notation import is_number
from workbench.files.reading import FormatError, quoted, real_number

WHITESPACE = " "
DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
"""In order of preference, where several would do."""
LINES_SNIFFED, CELLS_SNIFFED = 60, 40

# A spreadsheet's #N/A and #DIV/0! are cells, and so is a lone # that heads the row numbers.
_NOT_A_CELL = r"(?!N/A|NV\b|[A-Z/0]+[!?]|#+\s*(?:[,;\t]|$)|[,;\t])"
_COMMENT = re.compile(rf'\s*"?(?:#{_NOT_A_CELL}|%|//|!)|\s*#+\s*$')
_TRAILING_COMMENT = re.compile(rf"\s(?:#{_NOT_A_CELL}|%(?=\s*[^\W\d])|//|!).*")
_OCTAVE_UNREADABLE = re.compile(r"# (?:ndims:|type: .*(?:sparse|diagonal|permutation|range|struct|cell))")
_PAIR = re.compile(r"\(\s*([+-]?[\w.+-]+)\s*,\s*([+-]?[\w.+-]+)\s*\)")
_SPACED_COMPLEX = re.compile(r"(?<=[\w.])\s+([+-])\s+(?=[\w.+-]*(?:[ij]|im)\b)")
_NUMBER_LIKE = re.compile(
    r"[\[({'$€£<>~ ]*[+−-]?[.,]?\d|(?:N[./]?A\.?|null|none|-+|\*+|\?|#[\w/#]+[!?]?)$", re.IGNORECASE
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def is_number_like(cell: str) -> bool:
    """Whether the cell is a number, a damaged one or a missing one, and so must not be passed over as a label."""
    return bool(_NUMBER_LIKE.match(cell)) or is_number(cell)


def is_entries(cells: Sequence[str]) -> bool:
    """Whether the filled cells hold numbers and nothing else, after a label if there is one."""
    filled = [cell for cell in cells if cell]
    has_label = len(filled) > 1 and not is_number_like(filled[0])
    return bool(filled) and all(map(is_number, filled[has_label:]))


class Rows:
    """The rows that hold anything, split at the delimiter that makes numbers of the most lines."""

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        self._comment_above: dict[int, str] = {}
        self._doubtful_comments: list[tuple[int, str]] = []
        content = self._content(lines)
        opening = list(itertools.islice(content, LINES_SNIFFED))
        self.delimiter = _find_delimiter([text for _, text in opening])
        self._lines = itertools.chain(opening, content)

    def __iter__(self) -> Iterator[Row]:
        width = 0
        for line, text in self._lines:
            if any(cells := _split(text, self.delimiter)):
                yield Row(line, cells)
                width = len(cells)
        for line, text in self._doubtful_comments:
            cells = _split(text, self.delimiter)
            if len(cells) == width > 1 and not is_number(cells[0][1:].strip()) and all(map(is_number, cells[1:])):
                raise FormatError(
                    f"{quoted(*cells)} may be a comment or a row. Delete it, or mend its first cell", line
                )

    def commented_header(self, row: Row) -> list[str]:
        """The cells of a comment just above this row: `numpy.savetxt` writes its header so."""
        return _split(self._comment_above.get(row.line, ""), self.delimiter)

    def _content(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        started = False
        for line, text in lines:
            if _OCTAVE_UNREADABLE.match(text) or (started and text.startswith("# name: ")):
                raise FormatError("Octave's text is read only for one full 2-D matrix; use `save -v7` there", line)
            if comment := _COMMENT.match(text):
                # An error in a spreadsheet's own language, such as #N/D, or a label such as "% growth".
                if re.match(r"#[^\s\d]|%[^%,;]*[,;]", text) and len(self._doubtful_comments) < LINES_SNIFFED:
                    self._doubtful_comments.append((line, text))
                if not started:
                    self._comment_above = {line + 1: text[comment.end() :]}
            elif text.strip():
                started = True
                text = text if '"' in text else _TRAILING_COMMENT.sub("", text)
                yield line, _PAIR.sub(_joined, text) if "(" in text else text


def _joined(pair: re.Match[str]) -> str:
    """Fortran, C++ and Octave write a complex number as (re,im)."""
    real, imaginary = pair.groups()
    if real_number(real) is None or real_number(imaginary) is None:
        return pair[0]
    return f"{real}{'' if imaginary[0] in '+-' else '+'}{imaginary}j"


def _split(text: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        text = " ".join(_SPACED_COMPLEX.sub(r"\1", text).split())
    cells = text.split(delimiter)
    if '"' in text:
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:  # a quote is left open or followed by spaces; a cell that keeps one is no number
            cells = [re.sub(r'^\s*"([^"]*)"\s*$', r"\1", cell) for cell in cells]
    return [cell.strip() for cell in cells]


def _find_delimiter(lines: Sequence[str]) -> str:
    def score(delimiter: str) -> tuple[int, int]:
        rows = [_split(text, delimiter)[:CELLS_SNIFFED] for text in lines]
        if widths := [len(cells) for cells in rows if len(cells) > 1 and is_entries(cells)]:
            # A stray tab or semicolon makes one filled cell of a whole row.
            return widths.count(widths[-1]), any(sum(map(bool, cells)) > 1 for cells in rows)
        # Where no line is all numbers, the likeliest delimiter still gives the most useful error.
        return 0, sum(is_number(cell) for cells in rows[-2:] for cell in cells)

    return max(DELIMITERS, key=score)
