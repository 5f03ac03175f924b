"""What the operations that act entry by entry, on arrays of any rank, share."""

from collections.abc import Iterator, Sequence

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Shape, broadcast_shapes
from workbench.operations.operation import Operation, Options, Spec


class Entrywise(Operation):
    dtypes = dtypes.FLOATING
    portable = True

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return dtype

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        return (Spec(broadcast_shapes(*cores), self.result_dtype(dtype)),)

    def core_shapes(self, rows: int, columns: int, sides: int, options: Options) -> tuple[Shape, ...]:
        return ((rows, columns),) * len(self.operands)

    def special_cases(self, dtype: np.dtype) -> Iterator[tuple[tuple[Shape, ...], str, Options]]:
        groups: list[tuple[Shape, ...]] = [((),), ((1027,),)]
        if len(self.operands) == 2:
            groups = [
                ((), ()),
                ((1027,), ()),
                ((5, 1), (1, 7)),
                ((0, 3), (1, 3)),
                ((2, 1, 3, 1, 2, 1), (3, 1, 2, 1, 3)),
            ]
        return ((shapes, "random", {}) for shapes in groups)
