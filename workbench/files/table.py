"""A matrix from CSV, TSV or whitespace-separated text.

`pandas.read_csv` and `numpy.genfromtxt` must be told the header, index and decimal mark, and pad a short row with
NaN. Those are the mistakes to be caught here, so the cells are read one by one, with their lines.
"""

import itertools
import re
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from workbench.files import table_labels as labels
from workbench.files.notation import Notation, is_number
from workbench.files.reading import FormatError, check_size, quoted
from workbench.files.table_rows import Row, Rows, is_entries

MOST_TITLE_LINES = 50
_TOTAL = re.compile(r"(?:grand )?totals?|sum|mean|average", re.IGNORECASE)


def read_table(
    lines: Iterable[tuple[int, str]], max_bytes: int, header: bool | None, index: bool | None, decimal: str | None
) -> np.ndarray:
    rows = Rows(lines)
    heading, body = _find_heading(iter(rows), header, index)
    first = next(body)
    commented = rows.commented_header(first)
    if heading is None and len(commented) == len(first.cells) and commented[0]:
        named: Row | None = Row(first.line - 1, commented)
    else:
        named = heading
    if named and header is None:
        labels.refuse_triplets(named)
    span = _span(first, heading)
    if index is None:
        if named and len(named.cells) == len(first.cells):
            labels.refuse_inner_index(Row(named.line, named.cells[span]))
        index = _has_index(first, named, span)

    notation = Notation(decimal, usual="," if rows.delimiter == ";" else ".")
    entries = _Entries(first, span, bool(index), notation, max_bytes)
    for row in itertools.chain([first], body):
        entries.add(row)
    notation.check_settled()

    matrix = entries.matrix()
    square_without_first_column = matrix.shape[1] == len(matrix) + 1
    if index is None and heading and square_without_first_column and entries.only_first_column_is_whole():
        raise FormatError(
            f"the column {quoted(heading.cells[0])} may be labels or part of the matrix. Delete it if it is labels; "
            "or give load_matrix index=True or index=False",
            heading.line,
        )
    if header is None and heading is None:
        top = first.cells[span][bool(index) :]
        if labels.counting_is_labels(top, len(matrix), entries.spelling(below=True), "row", first.line):
            return matrix[1:].copy()
    if index is None and labels.counting_is_labels(
        entries.first_column, matrix.shape[1], entries.spelling(below=False), "column", first.line
    ):
        return matrix[:, 1:].copy()
    if index is None and heading and square_without_first_column and entries.whole_on_left == len(matrix):
        labels.refuse_rising_column(matrix[:, 0].real, heading)
    return matrix


def _find_heading(rows: Iterator[Row], header: bool | None, index: bool | None) -> tuple[Row | None, Iterator[Row]]:
    """The row of column names if there is one, and the rows of entries. Titles are passed over."""
    opening = list(itertools.islice(rows, MOST_TITLE_LINES))
    if not opening:
        raise FormatError("the file is empty, or holds only comments")
    model = next((row for row in reversed(opening) if is_entries(row.cells)), opening[-1])
    start = next((place for place, row in enumerate(opening) if not _is_title(row, model, index)), None)
    # Alone, "Matrix 3" is a title and not a named row.
    if start is None or (len(opening) == 1 and not index and labels.is_label(model.filled[0])):
        raise FormatError(
            f"found no row of numbers; the file opens with {quoted(*opening[0].cells)}. "
            "It can be Matrix Market, .npy, .npz, .mat, or a table as CSV, TSV or plain text",
            opening[0].line,
        )
    above = opening[start - 1] if start else None
    # A title fills one cell, however many empty ones a spreadsheet has put after it.
    named = above and len(model.cells) - len(above.cells) in (0, 1) and any(above.cells[1:])
    heading = above if named else None
    if heading and header is None:
        labels.refuse_damaged_row(heading)
    if heading is None and (header or (header is None and _is_numbered_header(opening[start:]))):
        heading, start = opening[start], start + 1
        if start == len(opening):
            raise FormatError("no row of numbers follows the header", heading.line)
    return heading, itertools.chain(opening[start:], rows)


def _is_title(row: Row, model: Row, index: bool | None) -> bool:
    """Whether the row is a title, or a header in words. `model` is a row that is known to hold entries."""
    if is_entries(row.cells) and (index or labels.is_label(model.filled[0])):
        return False
    return labels.is_words(row) or (labels.is_label(row.filled[0]) and len(row.cells) != len(model.cells))


def _is_numbered_header(rows: list[Row]) -> bool:
    """Whether the first row is a header of numbers over an index, as pandas writes: `,0,1,2`."""
    if len(rows) < 2:
        return False
    top, column = rows[0].cells, [row.cells[0] for row in rows[1:]]
    indexed = labels.counts_from(column) is not None or all(map(labels.is_label, column))
    if len(top) == len(rows[1].cells) - 1:
        return indexed and labels.counts_from(top) is not None
    if not top[0] or labels.names_an_index(top[0]):
        return (
            indexed or top[1:] == column or (all(column) and labels.counts_from(top[1:]) is not None and len(top) > 2)
        )
    numbered = labels.counts_from(column) is not None and labels.counts_from(top[1:]) is not None
    return labels.is_label(top[0]) and numbered and len(top) > 2


def _span(first: Row, heading: Row | None) -> slice:
    """The columns in use: a spreadsheet may leave empty ones on either side."""
    used = [place for place, cell in enumerate(first.cells) if cell]
    if heading and len(heading.cells) == len(first.cells):
        used += [place for place, cell in enumerate(heading.cells) if cell]
    return slice(min(used), max(used) + 1)


def _has_index(first: Row, heading: Row | None, span: slice) -> bool | None:
    """Whether the first column holds the rows' labels, or None if only the whole column can tell."""
    if span.stop - span.start < 2:
        return False
    if labels.is_label(first.cells[span.start]):
        return True
    if heading is None:
        return None
    # R and pandas leave out the index's own name, when spaces part the columns.
    if len(heading.cells) == len(first.cells) - 1 and all(first.cells):
        return True if labels.WHOLE.fullmatch(first.cells[0]) and all(heading.cells) else None
    corner = heading.cells[span.start] if span.start < len(heading.cells) else ""
    if not corner and span.stop - span.start > 2 and not heading.cells[span][1]:
        raise FormatError("the index has several columns; keep one, or none", heading.line)
    numbered = labels.is_label(corner) and labels.counts_from(heading.cells[span][1:]) is not None
    return True if labels.names_an_index(corner) or numbered else None


class _Entries:
    """The numbers so far, and what is needed to tell afterwards whether some were labels."""

    def __init__(self, first: Row, span: slice, index: bool, notation: Notation, max_bytes: int) -> None:
        self.first, self.span, self.index, self.notation, self.max_bytes = first, span, index, notation, max_bytes
        self.width = span.stop - span.start - index
        self.has_word_labels = labels.is_label(first.cells[span.start])
        self.real, self.imaginary = array("d"), array("d")
        self.height = 0
        # The counts of bare integers: in all, in the first row and in the first column.
        self.whole = self.whole_on_top = self.whole_on_left = 0
        self.first_column: list[str] = []
        """The first column's cells, which are kept only for as long as they count up."""

    def add(self, row: Row) -> None:
        cells = self._cells(row)
        values = [self._value(cell, place, row) for place, cell in enumerate(cells, self.span.start + self.index + 1)]
        is_complex = bool(self.imaginary) or any(isinstance(value, complex) for value in values)
        check_size((self.height + 1, self.width), is_complex, self.max_bytes, row.line)
        if is_complex:
            self.imaginary.frombytes(bytes(8 * (len(self.real) - len(self.imaginary))))
            self.imaginary.extend(value.imag for value in values)
        self.real.extend(value.real for value in values)

        whole = [bool(labels.WHOLE.fullmatch(cell)) for cell in cells]
        self.whole += sum(whole)
        self.whole_on_left += whole[0]
        self.whole_on_top += 0 if self.height else sum(whole)
        if len(self.first_column) == self.height and cells[0] in (str(self.height), str(self.height + 1)):
            self.first_column.append(cells[0])
        else:
            self.first_column.clear()
        self.height += 1

    def _cells(self, row: Row) -> list[str]:
        cells, span = row.cells, self.span
        if len(cells) < span.stop or any(cells[: span.start]) or any(cells[span.stop :]):
            found, expected = sum(map(bool, cells)), span.stop - span.start
            raise FormatError(
                f"this row has {found} {'cell' if found == 1 else 'cells'}, but the row on line {self.first.line} has "
                f"{expected}: {quoted(*cells)}. The table is ragged or cut short; a remark must start with #",
                row.line,
            )
        label = cells[span.start]
        if self.index and self.has_word_labels and is_number(label):
            raise FormatError(
                f"{quoted(self.first.cells[span.start])} is not a number, and no row's label either, "
                f"since line {row.line} has {quoted(label)} in its place",
                self.first.line,
            )
        if self.index and _TOTAL.fullmatch(label):
            raise FormatError(f"the row {quoted(label)} is no part of a matrix; delete it", row.line)
        if self.width < 1:
            raise FormatError("the table has an index and no other column", row.line)
        return cells[span][self.index :]

    def _value(self, cell: str, column: int, row: Row) -> float | complex:
        if not cell:
            raise FormatError(f"column {column} is empty; write 0 or nan, whichever is meant", row.line)
        value = self.notation.read(cell, row.line)
        if value is None:
            raise FormatError(f"{quoted(cell)} in column {column} is not a number", row.line)
        return value

    def only_first_column_is_whole(self) -> bool:
        return self.whole == self.whole_on_left == self.height > 1 and len(self.first_column) < self.height

    def spelling(self, *, below: bool) -> labels.Spelling:
        """How the entries are written that lie below the first row, or else right of the first column."""
        whole = self.whole - (self.whole_on_top if below else self.whole_on_left)
        return labels.Spelling(whole > 0, whole == len(self.real) - (self.width if below else self.height))

    def matrix(self) -> np.ndarray:
        matrix = np.array(self.real, np.complex128 if self.imaginary else np.float64)
        if self.imaginary:
            matrix.imag = self.imaginary
        return matrix.reshape(self.height, self.width)
