"""The adapter for PaddlePaddle's tensors and autograd."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Array
from workbench.frameworks.base import Captured, DeviceKind, Function, Generator, Gradients, Library, Surroundings


class PaddleLibrary(Library):
    name = "paddle"
    has_autodiff = True
    layouts = ("contiguous", "fortran", "column-major", "batch-swapped")

    def __init__(self, like: Array = None, device: DeviceKind | None = None) -> None:
        with warnings.catch_warnings(action="ignore"):  # it warns of a missing ccache
            import paddle

        self.module, self.place = paddle, None if like is None else like.place

    @property
    def device(self) -> str:
        return "the CPU" if self.module.get_device() == "cpu" else self.module.device.cuda.get_device_name()

    def array(self, x: np.ndarray) -> Array:
        order = np.argsort([-abs(step) for step in x.strides], kind="stable") if x.size else np.arange(x.ndim)
        packed = x.transpose(order).copy()
        # To Paddle, NumPy's uint16 is bfloat16.
        tensor = self.module.to_tensor(
            packed.view(np.uint16) if x.dtype == dtypes.BFLOAT16 else packed, place=self.place
        )
        return tensor if x.flags.c_contiguous else tensor.transpose(np.argsort(order).tolist())

    def numpy(self, x: Array) -> np.ndarray:
        values = x.numpy()
        return values.view(dtypes.BFLOAT16) if x.dtype == self.module.bfloat16 else values

    def shares_memory(self, x: Array, y: Any) -> bool:
        if not isinstance(y, self.module.Tensor) or not x.size or not y.size:
            return False
        return 0 <= y.data_ptr() - x.data_ptr() < x.size * x.element_size()

    def generators(self, arguments: Iterable[Any]) -> list[Generator]:
        return [*super().generators(arguments), Generator(self.module.get_rng_state, self.module.set_rng_state)]

    def capture(self, call: Callable[[], tuple], surroundings: Surroundings) -> Captured:
        around = [*surroundings.nearby.values(), *surroundings.passed.values()]
        return _CapturedLayers([x for x in around if isinstance(x, self.module.nn.Layer)])

    def differentiate(
        self,
        function: Function,
        inputs: Sequence[Array],
        cotangents: Sequence[Array],
        needs: Sequence[bool],
    ) -> Gradients:
        leaves = [x.detach() if needed else x for x, needed in zip(inputs, needs, strict=True)]
        for x in itertools.compress(leaves, needs):
            x.stop_gradient = False
        pairs = [
            (y, y_bar)
            for y, y_bar in zip(function(*leaves), cotangents, strict=True)
            if y_bar is not None and not y.stop_gradient
        ]
        if pairs:
            self.module.autograd.backward([y for y, _ in pairs], [y_bar for _, y_bar in pairs])
        return tuple(x.grad if needed else None for x, needed in zip(leaves, needs, strict=True))


class _CapturedLayers(Captured):
    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        named = {id(x): (name, x) for layer in reversed(layers) for name, x in layer.state_dict().items()}
        self._state = [x for _, x in named.values() if x.stop_gradient]
        reason = "a Paddle layer's parameters cannot be moved; pass them as inputs"
        self.unreachable = {name: reason for name, x in named.values() if not x.stop_gradient}

    @contextmanager
    def preserved(self) -> Iterator[None]:
        values = [x.clone() for x in self._state]
        try:
            yield
        finally:
            for x, value in zip(self._state, values, strict=True):
                x.set_value(value)
