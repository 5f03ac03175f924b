"""Users' matrix files: finding and unpacking them, and choosing a reader."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workbench.files.matlab_files import read_mat
from workbench.files.matrix_market import is_banner, read_matrix_market
from workbench.files.numpy_files import read_npy, read_npz
from workbench.files.reading import SPREADSHEET, FormatError, numbered_lines
from workbench.files.table import read_table

MAX_BYTES = 2 * 1024**3
DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
REFUSED = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "this is a pickle, which is never loaded. Use numpy.save",
    (b"\x89HDF",): "this is HDF5, which is not read. Save the matrix as .npy",
    (b"\xd0\xcf\x11\xe0",): SPREADSHEET,
}
LINES_BEFORE_BANNER = 20


@dataclass(frozen=True)
class Hints:
    """What the caller has said about the file."""

    max_bytes: int = MAX_BYTES
    name: str | None = None
    batch: str | None = None
    header: bool | None = None
    index: bool | None = None
    decimal: str | None = None


def load_matrix(
    path: str | os.PathLike[str],
    *,
    max_bytes: int = MAX_BYTES,
    name: str | None = None,
    batch: Literal["first", "last"] | None = None,
    header: bool | None = None,
    index: bool | None = None,
    decimal: Literal[".", ","] | None = None,
) -> np.ndarray:
    """The dense float64 or complex128 matrix, or batch of matrices, in a file.

    It may be Matrix Market, .npy, .npz, .mat, CSV, TSV or whitespace text, and may be compressed. One that is broken
    or ambiguous raises ValueError, naming the line and the cause. So does one whose dense form would take more than
    `max_bytes`, before that memory is taken. The other options settle what a file leaves open:

    name: which array of a .npz or .mat file; the path may also be written "data.mat:A".
    batch: whether a .mat array has its batch axes first or last. The result has them first.
    header, index: whether a table's first row, or first column, of numbers is labels.
    decimal: a table's decimal mark.
    """
    for option, value, choices in (
        ("batch", batch, ("first", "last")),
        ("header", header, (True, False)),
        ("index", index, (True, False)),
        ("decimal", decimal, (".", ",")),
    ):
        if value is not None and not (value in choices and type(value) is type(choices[0])):
            raise ValueError(f"{option} must be {choices[0]!r} or {choices[1]!r}, not {value!r}")
    file = Path(os.path.expanduser(path))
    stem, _, suffix = str(file).rpartition(":")
    if name is None and not file.exists() and Path(stem).is_file():
        file, name = Path(stem), suffix
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder, not a matrix file")
    if not file.exists():
        raise FileNotFoundError(f"{file}: no such matrix file")
    with open(file, "rb") as raw:
        return _unpack_and_read(raw, str(file), Hints(max_bytes, name, batch, header, index, decimal))


def _unpack_and_read(raw: io.BufferedReader, label: str, hints: Hints) -> np.ndarray:
    try:
        # By content, not by name: a browser may unpack a download and leave its suffix.
        unpack = next((opener for magic, opener in DECOMPRESSORS.items() if raw.peek(8).startswith(magic)), None)
        with unpack(raw) if unpack else raw as stream:
            return _read(stream, Path(label.lower()).suffixes, hints)
    except FormatError as error:
        raise ValueError(f"{label}, line {error.line}: {error}" if error.line else f"{label}: {error}") from None
    except io.UnsupportedOperation:
        raise ValueError(f"{label}: a binary file cannot be read from a pipe; save it first") from None
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        # gzip and bz2 report bad data as an OSError with no errno; one with an errno is the disk's.
        if getattr(error, "errno", None) is not None:
            raise
        raise ValueError(f"{label}: the compressed data is damaged or cut short ({error})") from None


def _read(stream: Any, suffixes: list[str], hints: Hints) -> np.ndarray:
    start = stream.peek(512)[:512]
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_npz(stream, hints.max_bytes, hints.name)
    # Version 4 has no signature. "MATLAB" could also open a title.
    if re.match(rb"MATLAB \d\.\d MAT-file", start) or (".mat" in suffixes and b"\0" in start[:4]):
        return read_mat(stream, hints.max_bytes, hints.name, hints.batch)
    if hints.name is not None:
        raise FormatError(f"only a .npz or .mat file holds named arrays, so there is no {hints.name!r} in this one")
    if start.startswith(b"\x93NUMPY"):
        return read_npy(stream, hints.max_bytes)
    if start[257:262] == b"ustar":
        raise FormatError("this is an archive; unpack it and name the matrix's own file")
    for signatures, refusal in REFUSED.items():
        if start.startswith(signatures):
            raise FormatError(refusal)

    # Windows PowerShell writes UTF-16. Comments come in any encoding, and a bad byte in a number still fails.
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with io.TextIOWrapper(stream, encoding="utf-16" if is_utf16 else "utf-8-sig", errors="replace") as text:
        lines = numbered_lines(text)
        opening = list(itertools.islice(lines, LINES_BEFORE_BANNER))
        whole = itertools.chain(opening, lines)
        # Without its banner, a .mtx file would pass for a table of three columns.
        if {".mtx", ".mm"} & set(suffixes) or any(is_banner(line) for _, line in opening):
            return read_matrix_market(whole, hints.max_bytes)
        return read_table(whole, hints.max_bytes, hints.header, hints.index, hints.decimal)
