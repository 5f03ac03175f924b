"""The adapter for PyTorch's tensors and autograd."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Array
from workbench.core.errors import BackendUnavailable
from workbench.frameworks.base import Backward, DeviceKind, Function, Gradients, Library, in_places


class TorchLibrary(Library):
    name = "torch"
    has_autodiff = True
    layouts = ("contiguous", "fortran", "column-major", "batch-swapped", "sliced", "zero-stride", "offset")

    def __init__(self, like: Array = None, device: DeviceKind | None = None) -> None:
        import torch

        if device == "gpu" and not torch.cuda.is_available():
            raise BackendUnavailable("this build of PyTorch sees no GPU")
        self.module = torch
        if like is not None:
            self.place = like.device
        else:
            self.place = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")

    @property
    def device(self) -> str:
        return self.module.cuda.get_device_name(self.place) if self.place.type == "cuda" else "the CPU"

    def array(self, x: np.ndarray) -> Array:
        torch = self.module
        if min(x.strides, default=0) < 0 or not x.flags.writeable:  # a tensor can be neither
            x = x.copy()
        is_bfloat16 = x.dtype == dtypes.BFLOAT16
        tensor = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if is_bfloat16 else torch.from_numpy(x)
        if self.place.type == "cpu" or x.size == 0:
            return tensor.to(self.place)
        # Moving a slice would pack it, so all the memory that it spans is moved.
        span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        return tensor.as_strided((span,), (1,)).to(self.place).as_strided(tensor.shape, tensor.stride())

    def numpy(self, x: Array) -> np.ndarray:
        if x.dtype == self.module.bfloat16:
            return x.detach().view(self.module.int16).numpy(force=True).view(dtypes.BFLOAT16)
        return x.numpy(force=True)

    def in_double(self, function: Callable[..., Any]) -> Callable[..., Any] | None:
        if not isinstance(function, self.module.nn.Module):
            return None
        try:
            return copy.deepcopy(function).double()
        except (RuntimeError, TypeError):  # not every module can be copied
            return None

    def differentiate(
        self,
        function: Function,
        inputs: Sequence[Array],
        cotangents: Sequence[Array],
        needs: Sequence[bool],
    ) -> Gradients:
        leaves, outputs = self._forward(function, inputs, needs)
        backward = self._backward(leaves, outputs, cotangents, needs, allow_unused=True)
        return backward() if backward else (None,) * len(inputs)

    def record(self, function: Function, inputs: Sequence[Array], needs: Sequence[bool]) -> tuple[tuple, Backward]:
        leaves, outputs = self._forward(function, inputs, needs)

        def prepare(cotangents: Sequence[Array]) -> Callable[[], Gradients]:
            if backward := self._backward(leaves, outputs, cotangents, needs, retain_graph=True):
                return backward
            raise NotImplementedError("the result does not depend on the input")

        return outputs, prepare

    def _forward(self, function: Function, inputs: Sequence[Array], needs: Sequence[bool]) -> tuple[list[Array], tuple]:
        """Returns the leaves of the graph, one for each input that needs a gradient, and the outputs."""
        torch = self.module
        given = [x.detach().requires_grad_() if needed else x for x, needed in zip(inputs, needs, strict=True)]
        with torch.enable_grad():
            copies = [x.clone() if isinstance(x, torch.Tensor) else x for x in given]
            try:
                outputs = function(*given)  # with their own layout
            except RuntimeError:  # a leaf may not be written in place
                outputs = function(*copies)
        return list(itertools.compress(given, needs)), outputs

    def _backward(
        self, leaves: list[Array], outputs: tuple, cotangents: Sequence[Array], needs: Sequence[bool], **flags: bool
    ) -> Callable[[], Gradients] | None:
        """Returns the backward pass, or None if no output with a cotangent depends on the leaves."""
        pairs = [
            (y, y_bar) for y, y_bar in zip(outputs, cotangents, strict=True) if y_bar is not None and y.requires_grad
        ]
        if not pairs:
            return None
        ends, seeds = zip(*pairs, strict=True)
        return lambda: in_places(self.module.autograd.grad(ends, leaves, seeds, **flags), needs)
