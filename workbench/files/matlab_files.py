"""MATLAB's .mat files, up to version 7, through SciPy."""

import io
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from workbench.files.numpy_files import check_matrix, choose, densify, in_double_precision
from workbench.files.reading import FormatError, check_size, too_large

HEADER_BYTES, PREFIX_BYTES, CHUNK = 128, 1024, 1 << 16
UINT32, MATRIX, COMPRESSED, COMPLEX_FLAG = 6, 14, 15, 0x800
DATA_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18)
PARTS = {4: 4, 5: 6} | dict.fromkeys(range(6, 16), 4)
"""How many elements make a real array of each class: characters, sparse, and the numeric ones."""
DEEPEST_NESTING = 20
NUMERIC = {"double", "single", "sparse", "logical"} | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
OVERHEAD = 4096
"""Bytes of a variable beside its entries: tags, its name, and a struct's other fields."""


def read_mat(stream: IO[bytes], max_bytes: int, name: str | None, batch: str | None) -> np.ndarray:
    import scipy.io
    import scipy.sparse

    header = stream.read(HEADER_BYTES)
    if header.startswith(b"MATLAB 7"):
        raise FormatError("a version 7.3 .mat file is HDF5, which is not read. In MATLAB: save(file, 'A', '-v7')")
    order = "<" if header.endswith(b"IM") else ">"
    # Version 4 has no header, and is never compressed.
    variables = list(_variables(stream, order)) if header.startswith(b"MATLAB") else []
    listing = _through_scipy(scipy.io.whosmat, _outline(header, variables, order) if variables else stream)
    kinds = {each: kind for each, _, kind in listing}
    shapes = {each: shape if kind in NUMERIC else None for each, shape, kind in listing}
    chosen = choose(shapes, name)
    # The SuiteSparse collection keeps its matrix in Problem.A.
    is_suitesparse = (chosen, kinds[chosen]) == ("Problem", "struct")
    if kinds[chosen] not in NUMERIC and not is_suitesparse:
        raise FormatError(f"{chosen!r} is a {kinds[chosen]}, not an array of numbers")
    check_size(shapes[chosen] or (), False, max_bytes)
    for (each, shape, _), variable in zip(listing, variables, strict=False):
        if each == chosen:
            (flags,) = struct.unpack_from(f"{order}I", variable.prefix, 8)
            check_size(shape, bool(flags & COMPLEX_FLAG), max_bytes)
            stream = _file_of_one_variable(stream, header, variable, order, max_bytes)
            break

    values = _through_scipy(scipy.io.loadmat, stream, variable_names=[chosen], spmatrix=False).get(chosen)
    if is_suitesparse and "A" in (values.dtype.names or ()) and values.size == 1:
        values = values["A"].item()
    if scipy.sparse.issparse(values):
        return densify(values, max_bytes)
    values = np.asarray(values)
    check_matrix(values.shape, values.dtype, max_bytes)
    if values.ndim > 2 and (batch or _batch_end(values.shape, header)) == "last":
        values = np.moveaxis(values, (0, 1), (-2, -1))
    return in_double_precision(values)


def _through_scipy(read: Callable[..., Any], stream: IO[bytes], **options: Any) -> Any:
    stream.seek(0)
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):  # it only warns of an unreadable variable
            return read(stream, **options)
    except Exception as error:  # on a damaged file it raises a dozen kinds
        raise FormatError(f"the .mat file is damaged or cut short ({error})") from None


class _Variable(NamedTuple):
    start: int
    """Where its bytes begin, after their tag."""
    stored: int
    compressed: bool
    prefix: bytes
    """Its first bytes, unpacked, which hold its flags, shape and name."""


def _variables(stream: IO[bytes], order: str) -> Iterator[_Variable]:
    stream.seek(HEADER_BYTES)
    while tag := stream.read(8):
        if len(tag) < 8:
            raise FormatError("the .mat file is cut short")
        (kind, stored), start = struct.unpack(f"{order}II", tag), stream.tell()
        prefix = stream.read(min(stored, CHUNK))
        if kind == COMPRESSED:
            prefix = zlib.decompressobj().decompress(prefix, PREFIX_BYTES)[8:]
        yield _Variable(start, stored, kind == COMPRESSED, prefix[:PREFIX_BYTES])
        stream.seek(start + stored)


def _outline(header: bytes, variables: Sequence[_Variable], order: str) -> IO[bytes]:
    """A file of the variables' prefixes alone. To list the real one, SciPy would unpack up to 130 MB of each."""
    parts = (struct.pack(f"{order}II", MATRIX, len(each.prefix)) + each.prefix for each in variables)
    return io.BytesIO(header + b"".join(parts))


def _file_of_one_variable(
    stream: IO[bytes], header: bytes, variable: _Variable, order: str, max_bytes: int
) -> IO[bytes]:
    """A file of this variable alone, unpacked. Its bytes are counted first: a struct's shape says nothing of them."""
    most, size = 2 * max_bytes + OVERHEAD, 0  # a sparse matrix has indices too
    for piece in _pieces(stream, variable):
        if (size := size + len(piece)) > most:
            raise too_large("the variable's data is", max_bytes)
    content = b"".join([header, *_pieces(stream, variable)])
    _check_elements(memoryview(content)[HEADER_BYTES:], order)
    return io.BytesIO(content)


def _pieces(stream: IO[bytes], variable: _Variable) -> Iterator[bytes]:
    if not variable.compressed:
        stream.seek(variable.start - 8)
        for left in range(variable.stored + 8, 0, -CHUNK):
            yield stream.read(min(left, CHUNK))
        return
    stream.seek(variable.start)
    unpacker = zlib.decompressobj()
    while not unpacker.eof:
        data = unpacker.unconsumed_tail or stream.read(CHUNK)
        if not (piece := unpacker.decompress(data, CHUNK)) and not data:
            raise FormatError("the .mat file is cut short")
        yield piece


def _check_elements(data: memoryview, order: str, depth: int = 0) -> list[int]:
    """The types of the elements. SciPy (1.17) looks these up unchecked, and a wrong one kills the process."""
    damaged = FormatError("the .mat file is damaged or cut short")
    types = []
    while len(data) >= 8:
        kind, size = struct.unpack_from(f"{order}II", data)
        if kind >> 16:  # up to four bytes lie in the tag itself
            kind, size = kind & 0xFFFF, 0
        if kind not in (*DATA_TYPES, MATRIX) or 8 + size > len(data) or depth > DEEPEST_NESTING:
            raise damaged
        if kind == MATRIX and size:
            inner = _check_elements(data[8 : 8 + size], order, depth + 1)
            if len(inner) < 3 or struct.unpack_from(f"{order}II", data, 8) != (UINT32, 8):
                raise damaged
            flags = struct.unpack_from(f"{order}I", data, 16)[0]
            parts = PARTS.get(flags & 0xFF)
            if parts and (MATRIX in inner or len(inner) < parts + bool(flags & COMPLEX_FLAG)):
                raise damaged
        types.append(kind)
        data = data[8 + size + -size % 8 :]
    return types


def _batch_end(shape: tuple[int, ...], header: bytes) -> str:
    """Whether the batch axes come "first" or "last", going by which program wrote the file.

    MATLAB stacks its pages along the last axes. SciPy, whose header lacks a comma, saves NumPy's order as it is.
    """
    usual = "first" if header.startswith(b"MATLAB 5.0 MAT-file Platform") else "last"
    square = {"first": shape[-1] == shape[-2], "last": shape[0] == shape[1]}
    if any(square.values()) and not square[usual]:
        raise FormatError(
            f"an array of shape {shape} may have its batch first, as in NumPy, or last, as in MATLAB. "
            "Give load_matrix batch='first' or batch='last', or save it as .npy"
        )
    return usual
