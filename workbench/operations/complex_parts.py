"""real, imag and complex."""

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Array, broadcast_shapes, namespace
from workbench.operations.algebra import Algebra
from workbench.operations.entrywise import Entrywise
from workbench.operations.operation import Operand


class Part(Entrywise):
    operands = (Operand("z", None),)
    dtypes = dtypes.LAPACK

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return np.finfo(dtype).dtype


class Real(Part):
    """The real part."""

    name = "real"

    def reference(self, z: Array) -> tuple[Array]:
        return (z.real.copy(),)

    def rule(self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple:
        (re_bar,) = cotangents
        if not dtypes.is_complex(inputs[0].dtype):
            return (on.copy(re_bar),)
        return (on.complex(re_bar, on.zeros((), re_bar.dtype)),)


class Imag(Part):
    """The imaginary part; zeros for a real array."""

    name = "imag"

    def reference(self, z: Array) -> tuple[Array]:
        return (z.imag.copy(),)

    def rule(self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple:
        (im_bar,) = cotangents
        zeros = on.zeros(im_bar.shape, im_bar.dtype)
        return (on.complex(zeros, im_bar) if dtypes.is_complex(inputs[0].dtype) else on.copy(zeros),)


class Complex(Entrywise):
    """re + i·im, broadcast along every axis."""

    name = "complex"
    operands = (Operand("re", None), Operand("im", None))
    dtypes = dtypes.REAL

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return np.promote_types(dtype, np.complex64)

    def reference(self, re: Array, im: Array) -> tuple[Array]:
        # re + 1j·im would turn an infinite imaginary part into a NaN real one.
        z = namespace(re).empty(broadcast_shapes(re.shape, im.shape), self.result_dtype(re.dtype))
        z.real[...], z.imag[...] = re, im
        return (z,)

    def rule(self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple:
        (z_bar,) = cotangents
        return on.real(z_bar) if needs[0] else None, on.imag(z_bar) if needs[1] else None


real, imag, complex_ = Real(), Imag(), Complex()
