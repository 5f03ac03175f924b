"""NumPy's .npy and .npz files, and SciPy's sparse .npz. Headers are checked first, and nothing is unpickled."""

import math
import zipfile
from collections.abc import Mapping
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from workbench.core.arrays import Shape
from workbench.files.reading import SPREADSHEET, FormatError, check_size, in_units, quoted, result_dtype, too_large

SPARSE_MEMBERS = {"format", "shape", "data"}
NUMERIC_KINDS = "biufc"


class _Header(NamedTuple):
    shape: Shape
    dtype: np.dtype


def read_npy(stream: IO[bytes], max_bytes: int) -> np.ndarray:
    shape, dtype = _header(stream)
    if dtype.hasobject:
        raise FormatError("it holds pickled Python objects, which are never loaded. Save an array of numbers")
    check_matrix(shape, dtype, max_bytes)
    stream.seek(0)
    try:
        values = npy.read_array(stream, allow_pickle=False)
    except ValueError:
        raise FormatError(
            f"the file ends before the {math.prod(shape):,} entries of its header; it is cut short"
        ) from None
    # Reading to the end also makes gzip and zip check their sums.
    if stream.read(1):
        raise FormatError("more data follows the array, as when several are saved to one file. Use numpy.savez")
    return in_double_precision(values)


def _header(stream: IO[bytes]) -> _Header:
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read(stream)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise FormatError(f"the .npy header is damaged or cut short ({error})") from None
    return _Header(shape, dtype)


def check_matrix(shape: Shape, dtype: np.dtype, max_bytes: int) -> None:
    """Refuses an array that is not a matrix of numbers, or a batch of them, or that is too large."""
    if dtype.kind not in NUMERIC_KINDS:
        hint = " (bfloat16 is saved so: convert it to float32 first)" if dtype.str.endswith("V2") else ""
        raise FormatError(f"the array holds {dtype}, not numbers{hint}")
    if len(shape) < 2 or min(shape) < 0:
        raise FormatError(f"the array has shape {shape}, but a matrix has two axes, and a batch of them more")
    check_size(shape, dtype.kind == "c", max_bytes)


def in_double_precision(values: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(over="raise", invalid="ignore"):
            return np.require(values, result_dtype(values.dtype.kind == "c"), ["C", "W", "E"])
    except FloatingPointError:
        raise FormatError("an entry is too large for float64") from None


def choose(shapes: Mapping[str, Shape | None], name: str | None) -> str:
    """The name of the array that was asked for, or else of the only matrix. An array of no numbers has no shape."""
    contents = ", ".join(f"{quoted(each)} {shape or ''}".rstrip() for each, shape in list(shapes.items())[:12])
    if name is not None:
        if name not in shapes:
            raise FormatError(f"it has no array named {quoted(name)}; it holds {contents or 'nothing'}")
        return name
    if len(shapes) == 1:
        return next(iter(shapes))
    # Scalars and vectors, such as a right-hand side, often come with a matrix.
    matrices = [each for each, shape in shapes.items() if shape and sum(extent > 1 for extent in shape) > 1]
    if len(matrices) != 1:
        advice = ". Name one, as FILE:NAME or with load_matrix's name=" if shapes else ""
        raise FormatError(f"it holds {contents or 'nothing'}, and not just one matrix{advice}")
    return matrices[0]


def read_npz(stream: IO[bytes], max_bytes: int, name: str | None) -> np.ndarray:
    try:
        with zipfile.ZipFile(stream) as archive:
            return _from_archive(stream, archive, max_bytes, name)
    except FormatError:
        raise
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise FormatError(f"the archive is damaged, cut short or encrypted ({error})") from None


def _from_archive(stream: IO[bytes], archive: zipfile.ZipFile, max_bytes: int, name: str | None) -> np.ndarray:
    members = archive.namelist()
    if "xl/workbook.xml" in members or "content.xml" in members:
        raise FormatError(SPREADSHEET)
    if any(member.endswith(".pkl") for member in members):
        raise FormatError("this is a PyTorch pickle, which is never loaded. Use numpy.save(path, tensor.numpy())")
    headers = {}
    for member in members:
        if not member.endswith(".npy"):
            raise FormatError("this is an archive but no .npz; unpack it and name the matrix's own file")
        with archive.open(member) as array:
            headers[member.removesuffix(".npy")] = _header(array)
    if name is None and set(headers) > SPARSE_MEMBERS and headers["format"].dtype.kind in "SU":
        return _read_sparse(stream, headers, max_bytes)
    shapes = {each: shape if dtype.kind in NUMERIC_KINDS else None for each, (shape, dtype) in headers.items()}
    with archive.open(f"{choose(shapes, name)}.npy") as array:
        return read_npy(array, max_bytes)


def _read_sparse(stream: IO[bytes], headers: Mapping[str, _Header], max_bytes: int) -> np.ndarray:
    import scipy.sparse

    largest = max(math.prod(shape) * dtype.itemsize for shape, dtype in headers.values())
    # Index arrays may be a little longer than a tiny matrix.
    if largest > max(2 * max_bytes, 1024):
        raise too_large(f"one of its arrays unpacks to {in_units(largest)},", max_bytes)
    stream.seek(0)
    try:
        matrix = scipy.sparse.load_npz(stream)
    except (ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise FormatError(f"the sparse matrix is damaged ({error})") from None
    return densify(matrix, max_bytes)


def densify(sparse: Any, max_bytes: int) -> np.ndarray:
    check_matrix(sparse.shape, sparse.dtype, max_bytes)
    try:
        if hasattr(sparse, "check_format"):  # `toarray` trusts the indices, and would write out of bounds
            sparse.check_format(full_check=True)
    except ValueError as error:
        raise FormatError(f"the sparse matrix is damaged ({error})") from None
    return in_double_precision(sparse.toarray())
