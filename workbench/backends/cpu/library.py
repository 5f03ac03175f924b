"""The addresses of SciPy's LAPACK and BLAS routines, for kernels/cpu/library.cpp."""

import ctypes
import functools

import numpy as np

from workbench.core import dtypes

ROUTINES = ("getrf", "getri", "potrf", "geev", "trsm", "trsv")
LEFT_TO_REFERENCE = -2
"""The `info` of a matrix that the library was not trusted with."""

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def routines(dtype: np.dtype) -> np.ndarray | None:
    """Returns the addresses that SciPy offers to Cython, or None for a build whose integers are not C's `int`."""
    from scipy.linalg import cython_blas, cython_lapack

    exported, prefix = {**cython_blas.__pyx_capi__, **cython_lapack.__pyx_capi__}, "sdcz"[dtypes.LAPACK.index(dtype)]
    capsules = [exported[prefix + name] for name in ROUTINES]
    if not _capsule_name(capsules[0]).startswith(b"void (int *, int *,"):
        return None
    return np.array([_capsule_pointer(capsule, _capsule_name(capsule)) for capsule in capsules], np.uintp)
