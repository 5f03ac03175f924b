"""What the readers of matrix files share: their error, the size limit, lines and real numbers."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

LONGEST_LINE = 1 << 20
SPREADSHEET = "this is a spreadsheet; save its sheet as CSV"

# Fortran writes D or Q for the exponent, and drops the letter when the exponent has three digits.
_FORTRAN = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))[dDqQ]([+-]?\d+)|([+-]?\d*\.\d+)([+-]\d{3})", re.ASCII)


class FormatError(ValueError):
    """What is wrong with a file, and on which line if one is to blame."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def result_dtype(is_complex: bool) -> np.dtype:
    return np.dtype(np.complex128 if is_complex else np.float64)


def check_size(shape: Sequence[int], is_complex: bool, max_bytes: int, line: int | None = None) -> None:
    dtype = result_dtype(is_complex)
    # An empty axis counts as 1, or the others could be more than NumPy can index.
    needed = math.prod(max(int(extent), 1) for extent in shape) * dtype.itemsize
    if needed > max_bytes:
        extents = " x ".join(f"{extent:,}" for extent in shape)
        raise too_large(f"a dense {extents} {dtype} matrix takes {in_units(needed)},", max_bytes, line)


def too_large(what: str, max_bytes: int, line: int | None = None) -> FormatError:
    advice = "Use a smaller matrix, or give load_matrix a larger max_bytes"
    return FormatError(f"{what} over the limit of {in_units(max_bytes)}. {advice}", line)


def in_units(size: int) -> str:
    for unit, factor in (("GiB", 2**30), ("MiB", 2**20)):
        if size >= factor:
            return f"{size / factor:,.2f} {unit}"
    return f"{size:,} bytes"


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), start=1):
        if "\0" in line:
            raise FormatError(
                "this is not text, and not a .npy, .npz or .mat file. If it is UTF-16, save it as UTF-8", number
            )
        if len(line) == LONGEST_LINE:
            raise FormatError("the line is over a million characters long", number)
        # Ctrl-Z ends a file that has been through DOS tools.
        yield number, line.rstrip("\r\n\x1a")


def real_number(word: str, line: int | None = None) -> float | None:
    """The word's value, or None if it is no number. Decimal commas and thousands separators are not read here."""
    word = word.replace("−", "-")
    try:
        # `float` alone would also take "1_0", and digits of other scripts.
        value = float(word) if word.isascii() and "_" not in word else None
    except ValueError:
        fortran = _FORTRAN.fullmatch(word)
        value = float("e".join(filter(None, fortran.groups()))) if fortran else None
    if value is not None and math.isinf(value) and "inf" not in word.lower():
        raise FormatError(f"{quoted(word)} is too large for float64", line)
    return value


def quoted(*words: str) -> str:
    text = " ".join(words)
    return repr(text if len(text) <= 60 else text[:57] + "...")
