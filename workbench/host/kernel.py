"""Naming one instantiation of a kernel template."""

from typing import NamedTuple

import numpy as np

from workbench.core import dtypes

C_TYPES: dict[np.dtype, str] = {
    dtypes.FLOAT16: "__half",
    dtypes.BFLOAT16: "__nv_bfloat16",
    dtypes.FLOAT32: "float",
    dtypes.FLOAT64: "double",
    dtypes.COMPLEX64: "wb::Complex<float>",
    dtypes.COMPLEX128: "wb::Complex<double>",
    dtypes.INT8: "signed char",
    dtypes.INT32: "int",
}


class Kernel(NamedTuple):
    file: str
    expression: str
    """In C++, such as `wb::copy<float>`."""

    @classmethod
    def of(cls, file: str, name: str, *arguments: np.dtype | int | str) -> "Kernel":
        return cls(file, instantiate(name, *arguments))

    @property
    def includes(self) -> tuple[str, ...]:
        """NVIDIA's half-precision headers are slow to parse, so only the kernels that need them get them."""
        uses_half = any(C_TYPES[dtype] in self.expression for dtype in dtypes.HALF)
        return ("half.cuh", self.file) if uses_half else (self.file,)


def instantiate(name: str, *arguments: np.dtype | int | str) -> str:
    spelled = [C_TYPES[argument] if isinstance(argument, np.dtype) else str(argument) for argument in arguments]
    return f"wb::{name}<{', '.join(spelled)}>" if spelled else f"wb::{name}"
