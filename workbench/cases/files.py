"""Users' matrix files: finding, unpacking and decoding them."""

import bz2
import codecs
import gzip
import io
import os
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from workbench.cases.matrix_market import FormatError, read_matrix_market

MAX_BYTES = 2 * 1024**3


def load_matrix(path: str | os.PathLike[str], *, max_bytes: int = MAX_BYTES) -> np.ndarray:
    """The dense 2-D float64 or complex128 array in a Matrix Market file, which may be compressed.

    A file that is broken or ambiguous raises ValueError, naming the line and the cause. So does one whose
    dense form would take more than `max_bytes`, before that memory is taken.
    """
    file = Path(os.path.expanduser(path))
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder, not a matrix file")
    if not file.exists():
        raise FileNotFoundError(f"{file}: no such matrix file")
    with ExitStack() as stack:
        raw = stack.enter_context(open(file, "rb"))
        try:
            return read_matrix_market(stack.enter_context(_as_text(raw)), max_bytes)
        except FormatError as error:
            place = f"{file}, line {error.line}" if error.line else file
            raise ValueError(f"{place}: {error}") from None
        except (EOFError, zlib.error, OSError) as error:
            # gzip and bz2 report bad data as an OSError with no errno; one with an errno is the disk's.
            if getattr(error, "errno", None) is not None:
                raise
            raise ValueError(f"{file}: the compressed data is damaged or cut short ({error})") from None


def _as_text(raw: io.BufferedReader) -> io.TextIOWrapper:
    """Goes by content, not by name: a browser may unpack a download and leave its suffix."""
    stream: Any = raw
    if raw.peek(2).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=raw)
    elif raw.peek(3).startswith(b"BZh"):
        stream = bz2.BZ2File(raw)
    start = stream.peek(512)
    if start[257:262] == b"ustar" or start.startswith(b"PK\x03\x04"):
        raise FormatError(
            "this is an archive, and only Matrix Market files can be read for now. "
            "If it holds a .mtx file, unpack it and name that file"
        )
    # Windows PowerShell writes UTF-16. Comments come in any encoding, and a bad byte in a number still fails.
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(stream, encoding="utf-16" if wide else "utf-8-sig", errors="replace")
