"""The element types, and the one rule for operands of other types."""

import functools
from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np

FLOAT16, BFLOAT16 = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)
INT8, INT32 = np.dtype(np.int8), np.dtype(np.int32)

HALF: tuple[np.dtype, ...] = (FLOAT16, BFLOAT16)
REAL: tuple[np.dtype, ...] = (FLOAT32, FLOAT64)
LAPACK: tuple[np.dtype, ...] = (*REAL, COMPLEX64, COMPLEX128)
FLOATING: tuple[np.dtype, ...] = (*LAPACK, *HALF)
ALL: tuple[np.dtype, ...] = (*FLOATING, INT8)


def parse(dtype: Any) -> np.dtype:
    try:
        parsed = np.dtype(dtype)
    except (TypeError, ValueError):
        parsed = None
    if dtype is None or parsed is None or parsed not in ALL:
        raise TypeError(f"unknown dtype {dtype!r}: choose from {names(ALL)}")
    return parsed


def names(dtypes: Iterable[np.dtype]) -> str:
    return ", ".join(dtype.name for dtype in dtypes)


def is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "biu"


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c"


@functools.cache
def real_of(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if is_complex(dtype) else dtype


def complex_of(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtype, COMPLEX64)


def arithmetic(dtype: np.dtype) -> np.dtype:
    """The type of α, β and sums."""
    return FLOAT32 if dtype in HALF else INT32 if dtype == INT8 else dtype


def lifted(dtype: np.dtype) -> np.dtype:
    """The type that reference gradients are computed in."""
    return dtype if is_integer(dtype) else COMPLEX128 if is_complex(dtype) else FLOAT64


@functools.cache
def eps(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


@functools.cache
def smallest_normal(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).smallest_normal)


def largest(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).max)


def common(dtypes: Iterable[np.dtype]) -> np.dtype:
    """Integers and booleans count as float64; then the operands are promoted as in NumPy."""
    distinct = {FLOAT64 if is_integer(dtype) else dtype.newbyteorder("=") for dtype in dtypes}
    if len(distinct) == 1:
        return distinct.pop()
    return np.result_type(*map(arithmetic, distinct))
