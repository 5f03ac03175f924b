"""The Matrix Market format, read strictly.

`scipy.io.mmread` (1.17) reads as much of a number as it understands and drops the rest of the line, so that
`1.5D+02` and `1,5` become 1.5 and 1. It pads a truncated symmetric array with zeros, doubles a symmetric
matrix that lists both triangles, and kills the process if a last line without a newline ends in a space.
Guarding it means parsing every number, so that is done here, and the tests hold the result against it.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from workbench.files.reading import FormatError, check_size, quoted, real_number, result_dtype, too_large

NUMBERS_PER_VALUE = {"real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2, "pattern": 0}
SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
BANNER_EXAMPLE = "%%MatrixMarket matrix coordinate real general"

Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Header:
    coordinate: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    line: int
    """The number of the line that gives the size."""

    @property
    def dtype(self) -> np.dtype:
        return result_dtype(self.field == "complex")


def read_matrix_market(text: Iterable[tuple[int, str]], max_bytes: int) -> np.ndarray:
    lines = _lines(text)
    header = _read_header(lines)
    check_size(header.shape, header.field == "complex", max_bytes, header.line)
    return _assemble(header, *_read_entries(lines, header, max_bytes))


def is_banner(line: str) -> bool:
    return line.strip().lower().lstrip("% ").startswith("matrixmarket")


def _lines(text: Iterable[tuple[int, str]]) -> Lines:
    """The number and the words of each line that has any: the banner, then all but comments."""
    before_banner = True
    for number, line in text:
        if before_banner and is_banner(line):
            before_banner = False
            yield number, line.strip().lstrip("% ").partition("%")[0].split()
        elif words := line.partition("%")[0].split():
            yield number, words


def _read_header(lines: Lines) -> Header:
    coordinate, field, symmetry = _read_banner(lines)
    line, words = next(lines, (None, []))
    if line is None:
        raise FormatError("the file ends before the line that gives the matrix's size")
    names = ["rows", "columns", "entries"] if coordinate else ["rows", "columns"]
    if len(words) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,18}", word) for word in words):
        raise FormatError(f"expected the size, as '{' '.join(names)}', but found {quoted(*words)}", line)
    rows, columns, *declared = map(int, words)
    if symmetry != "general" and rows != columns:
        raise FormatError(f"a {symmetry} matrix must be square, but this is {rows} x {columns}", line)

    if coordinate:
        entries = declared[0]
    elif symmetry == "general":
        entries = rows * columns
    else:
        entries = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    return Header(coordinate, field, symmetry, (rows, columns), entries, line)


def _read_banner(lines: Lines) -> tuple[bool, str, str]:
    line, words = next(lines, (None, []))
    if line is None:
        raise FormatError(f"the file is empty, or holds only comments; it should open '{BANNER_EXAMPLE}'")
    if words[0].lower() != "matrixmarket":
        raise FormatError(
            f"not a Matrix Market file, which opens with a line like '{BANNER_EXAMPLE}'. "
            "If it is a plain table, name it .txt",
            line,
        )
    if len(words) != 5:
        raise FormatError(f"the banner must have five words, like '{BANNER_EXAMPLE}'", line)
    kind, layout, field, symmetry = (word.lower() for word in words[1:])
    for name, word, choices in (
        ("object", kind, ["matrix"]),
        ("format", layout, ["coordinate", "array"]),
        ("field", field, NUMBERS_PER_VALUE),
        ("symmetry", symmetry, SYMMETRIES),
    ):
        if word not in choices:
            raise FormatError(f"unknown {name} {quoted(word)}; expected {' or '.join(choices)}", line)
    if field == "pattern" and layout == "array":
        raise FormatError("a pattern matrix must be in coordinate format, not array", line)
    return layout == "coordinate", field, symmetry


def _read_entries(lines: Lines, header: Header, max_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """A row of numbers for each entry, and the line that each came from."""
    names = ["row", "column"] if header.coordinate else []
    names += [[], ["value"], ["real", "imaginary"]][NUMBERS_PER_VALUE[header.field]]
    numbers, entry_lines = array("d"), array("q")
    line, most = header.line, max_bytes // header.dtype.itemsize
    for line, words in lines:
        if len(entry_lines) == header.entries:
            raise FormatError(
                f"expected the end of the file after the {header.entries:,} entries that line {header.line} "
                f"calls for, but found {quoted(*words)}",
                line,
            )
        if len(entry_lines) == most:  # entries may repeat, so the shape does not bound them
            raise too_large("the entries so far are", max_bytes, line)
        if len(words) != len(names):
            raise FormatError(
                f"expected '{' '.join(names)}', separated by spaces, for an entry of this {header.field} "
                f"matrix, but found {quoted(*words)}",
                line,
            )
        numbers.extend([_number(word, line) for word in words])
        entry_lines.append(line)
    if len(entry_lines) < header.entries:
        raise FormatError(
            f"the file ends after {len(entry_lines):,} of the {header.entries:,} entries that line {header.line} "
            "calls for; it may have been cut short",
            line,
        )
    return np.asarray(numbers).reshape(-1, len(names)), np.asarray(entry_lines)


def _number(word: str, line: int) -> float:
    value = real_number(word, line)
    if value is None:
        hint = ". Write a decimal point, not a comma, and no thousands separator" if "," in word else ""
        raise FormatError(f"{quoted(word)} is not a number{hint}", line)
    return value


def _assemble(header: Header, numbers: np.ndarray, entry_lines: np.ndarray) -> np.ndarray:
    values = _values(header, numbers, entry_lines)
    if not header.coordinate and header.symmetry == "general":
        return values.reshape(header.shape, order="F").copy(order="C")
    rows, columns = _positions(header, numbers, entry_lines)
    matrix = np.zeros(header.shape, header.dtype)
    if header.field == "pattern":
        matrix[rows, columns] = 1
    else:
        # Repeated entries add up, as in SciPy and as finite-element assembly intends.
        np.add.at(matrix, (rows, columns), values)
    if header.symmetry != "general":
        _mirror(matrix, header.symmetry, rows, columns, entry_lines)
    return matrix


def _values(header: Header, numbers: np.ndarray, entry_lines: np.ndarray) -> np.ndarray:
    if header.field == "pattern":
        return np.ones(len(numbers))
    if header.field == "complex":
        return numbers[:, -2:].copy().view(np.complex128)[:, 0]
    values = numbers[:, -1]
    if header.field.endswith("integer") and (at := _first(values != np.floor(values))) is not None:
        raise FormatError(f"{values[at]} is not an integer, as the banner says; make that 'real'", entry_lines[at])
    return values


def _positions(header: Header, numbers: np.ndarray, entry_lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not header.coordinate:
        # The lower triangle by columns is the upper triangle by rows, transposed.
        columns, rows = np.triu_indices(header.shape[0], k=int(header.symmetry == "skew-symmetric"))
        return rows, columns
    indices = numbers[:, :2]
    valid = (indices >= 1) & (indices <= header.shape) & (indices == np.floor(indices))
    if (at := _first(~valid.all(axis=1))) is not None:
        row, column = indices[at]
        raise FormatError(
            f"({row:.15g}, {column:.15g}) is no position in a {header.shape[0]} x {header.shape[1]} matrix; "
            "indices are whole numbers that start at 1",
            entry_lines[at],
        )
    rows, columns = indices.astype(np.intp).T - 1
    return rows, columns


def _mirror(matrix: np.ndarray, symmetry: str, rows: np.ndarray, columns: np.ndarray, entry_lines: np.ndarray) -> None:
    """Fill in the triangle that the file leaves out. Where it gives both, they must agree."""
    given = matrix[rows, columns]
    mirrored = {"symmetric": given, "skew-symmetric": -given, "hermitian": given.conj()}[symmetry]
    # An entry on the diagonal is its own mirror image, so this also checks the diagonal.
    has_mirror_entry = np.isin(columns * len(matrix) + rows, rows * len(matrix) + columns)
    opposite = matrix[columns, rows]
    clashes = has_mirror_entry & (opposite != mirrored) & ~(np.isnan(opposite) & np.isnan(mirrored))
    if (at := _first(clashes)) is not None:
        row, column = rows[at] + 1, columns[at] + 1
        if row == column:
            fault = f"its diagonal must be {'real' if symmetry == 'hermitian' else 'zero'}"
        else:
            fault = f"entry ({column}, {row}) is {opposite[at]}"
        raise FormatError(
            f"entry ({row}, {column}) is {given[at]}, but the banner says {symmetry} and {fault}", entry_lines[at]
        )
    matrix[columns[~has_mirror_entry], rows[~has_mirror_entry]] = mirrored[~has_mirror_entry]


def _first(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None
