"""Telling a table's title, header and index from its entries. Where that cannot be told, it is an error."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from workbench.files.notation import is_number
from workbench.files.reading import FormatError, quoted
from workbench.files.table_rows import Row, is_number_like

WHOLE = re.compile(r"[+-]?\d+")
_INDEX_NAME = re.compile(r"|#|unnamed: 0|(?:row[ _.]?)?(?:index|idx|id|no\.?|nr\.?|number|names?|labels?)|rows?")
_ROW_NAMES, _COLUMN_NAMES = {"i", "row", "rows"}, {"j", "col", "cols", "column"}


class Spelling(NamedTuple):
    """How the other entries are written, in a table whose first row or column counts up and so may be labels."""

    some_whole: bool
    """Whether some are written as bare integers, as labels are."""
    all_whole: bool


def counts_from(cells: Sequence[str]) -> int | None:
    """0 or 1, if the cells count up from there as bare integers."""
    for start in (0, 1):
        if cells and all(cell == str(start + place) for place, cell in enumerate(cells)):
            return start
    return None


def is_words(row: Row) -> bool:
    """Whether most of the row is words, so that it cannot be a damaged row of the matrix."""
    return 2 * sum(map(is_number_like, row.filled)) < len(row.filled)


def is_label(cell: str) -> bool:
    return bool(cell) and not is_number_like(cell)


def names_an_index(cell: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(cell.lower()))


def refuse_damaged_row(header: Row) -> None:
    """Refuses a header that holds a fraction, or numbers and a repeated name: it is more likely a row with gaps."""
    names = header.filled
    numbers = [cell for cell in names if is_number(cell)]
    if numbers and (len(set(names)) < len(names) or not all(map(WHOLE.fullmatch, numbers))):
        raise FormatError(
            f"{quoted(*header.cells)} may be a header or a damaged row. Mend it, or give load_matrix header=True",
            header.line,
        )


def refuse_triplets(header: Row) -> None:
    names = [cell.lower() for cell in header.cells]
    if len(names) in (3, 4, 5) and set(names) & _ROW_NAMES and set(names) & _COLUMN_NAMES and "k" not in names:
        raise FormatError(
            f"{quoted(*header.cells)} heads a list of positions and values, not a matrix. Save it as Matrix Market",
            header.line,
        )


def refuse_inner_index(header: Row) -> None:
    for name in header.cells[1:]:
        if name and names_an_index(name):
            raise FormatError(
                f"the column {quoted(name)} looks like an index, which must come first. Move, delete or rename it",
                header.line,
            )


def refuse_rising_column(column: np.ndarray, header: Row) -> None:
    """Refuses a first column of bare integers that rise. It is called where the rest of the table is square."""
    if len(column) > 1 and (np.diff(column) > 0).all():
        raise FormatError(
            "the first column rises in whole numbers and the rest is square, so it may be labels. Head it 'id' if it "
            "is, and write its first entry with .0 if not; or give load_matrix index=True or index=False",
            header.line,
        )


def counting_is_labels(
    cells: Sequence[str], across: int, others: Spelling, what: Literal["row", "column"], line: int
) -> bool:
    """Whether a first row or column of numbers is labels. The table has `across` such rows or columns in all.

    pandas numbers its rows and columns from 0, and people number theirs from 1; but so may a matrix begin.
    """
    start = counts_from(cells)
    if start is None or len(cells) < 2 or across < 2:
        return False
    square_with, square_without = across == len(cells), across - 1 == len(cells)
    if not others.some_whole:
        if square_without:
            return True
    elif square_with or (start == 1 and (others.all_whole or not square_without)):
        return False
    option = "header" if what == "row" else "index"
    raise FormatError(
        f"the first {what} counts {start} to {cells[-1]}, so it may be labels or part of the matrix. Delete it if it "
        f"is labels, and write {start}.0 for its {start} if not; or give load_matrix {option}=True or {option}=False",
        line,
    )
