"""Finds the tensors that a PyTorch function reaches besides its arguments, and lends them other values for a call.

They are changed in place, as `torch.autograd.gradcheck` changes its inputs, since that works for any module or closure.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from workbench.frameworks.base import Captured


class CapturedTensors(Captured):
    def __init__(self, call: Callable[[], tuple], f: Any, arguments: Sequence[Any]) -> None:
        """A module that is f, or an argument, has all its parameters checked. Any other has those that f uses."""
        super().__init__()
        inner = getattr(f, "func", f)
        candidates = (getattr(inner, "__self__", inner), *getattr(f, "args", ()), *arguments)
        given = list(dict.fromkeys(x for x in candidates if isinstance(x, torch.nn.Module)))
        self._buffers: dict[tuple[torch.nn.Module, str], torch.Tensor] = {}
        modules, used, stale = self._trace(call, given)

        names: dict[torch.Tensor, str] = {}
        for module in modules:
            prefix = "" if module is candidates[0] else type(module).__name__
            for name, tensor in (*module.named_parameters(prefix), *module.named_buffers(prefix)):
                names.setdefault(tensor, name)
        for tensor in used:
            names.setdefault(tensor, f"captured {'×'.join(map(str, tensor.shape)) or 'scalar'} tensor")

        own = {parameter for module in given for parameter in module.parameters()}
        inputs = {x for x in arguments if isinstance(x, torch.Tensor)}
        for tensor, name in names.items():
            name = _unique(name, [*self.parameters, *self.constants, *self.unreachable])
            takes_gradient = tensor.requires_grad and tensor not in inputs and (tensor in used or tensor in own)
            if tensor.layout != torch.strided:
                self.unreachable |= {name: "it is sparse; pass it as an input"} if takes_gradient else {}
            elif takes_gradient and tensor not in stale:
                self.parameters[name] = tensor
            elif not torch.nn.parameter.is_lazy(tensor) and _has_plain_type(tensor):
                self.constants[name] = tensor
                self.frozen += [name] * (tensor in own and not tensor.requires_grad)
        if stale:
            self.unreachable["a captured tensor"] = (
                "it has a gradient and was computed before the call; pass it as an input, or detach it"
            )

    def _trace(self, call: Callable[[], tuple], given: list[torch.nn.Module]) -> tuple[list, dict, set]:
        """Returns the modules that run, the leaves of the graph, and those behind a part that was built earlier."""
        modules: dict[torch.nn.Module, None] = {}
        values: dict[torch.Tensor, torch.Tensor] = {}
        last_seen: dict[tuple[torch.nn.Module, str], torch.Tensor] = {}

        def remember(module: torch.nn.Module, *_: Any) -> None:
            modules[module] = None
            for part in module.modules():
                for name, buffer in part.named_buffers(recurse=False):
                    if (part, name) not in self._buffers and not torch.nn.parameter.is_lazy(buffer):
                        self._buffers[part, name] = buffer
                        values.setdefault(buffer, buffer.detach().clone())

        def finished(module: torch.nn.Module, *_: Any) -> None:
            for part in module.modules():
                last_seen.update({(part, name): x for name, x in part.named_buffers(recurse=False)})

        for module in given:
            remember(module)
        hooks = torch.nn.modules.module
        try:
            with (
                torch.enable_grad(),
                hooks.register_module_forward_pre_hook(remember),
                hooks.register_module_forward_hook(finished),
            ):
                nodes = _graph(_roots(call()))
                again = _graph(_roots(call())) if nodes else {}
        finally:
            # A buffer that changed after its module had run was only lent to it, as `functional_call` lends them.
            lent = {key for key, buffer in last_seen.items() if getattr(*key) is not buffer}
            self._buffers = {key: buffer for key, buffer in self._buffers.items() if key not in lent}
            self._rebind_buffers()
            for buffer, value in values.items():
                buffer.data.resize_as_(value).copy_(value)
        # Each call builds new nodes. Those in both graphs are older, and a leaf in only one was made by f itself.
        shared = [node for node in nodes if node in again]
        used = {node.variable: None for node in shared if hasattr(node, "variable")}
        behind = _graph(node for node in shared if not hasattr(node, "variable"))
        return list(modules), used, {node.variable for node in behind if hasattr(node, "variable")}

    def _rebind_buffers(self) -> None:
        """A module may replace a buffer, where most update theirs in place."""
        for (module, name), buffer in self._buffers.items():
            if getattr(module, name) is not buffer:
                setattr(module, name, buffer)

    @contextmanager
    def holding(self, values: Sequence[torch.Tensor]) -> Iterator[None]:
        tensors = [*self.parameters.values(), *self.constants.values()]
        originals = [tensor.data for tensor in tensors]
        try:
            for tensor, value in zip(tensors, values, strict=True):
                tensor.data = value.to(tensor.device)
            yield
        finally:
            self._rebind_buffers()
            for tensor, original in zip(tensors, originals, strict=True):
                tensor.data = original


def _has_plain_type(x: torch.Tensor) -> bool:
    """A quantised or an 8-bit float tensor has no counterpart in NumPy, and is left as it is."""
    return not x.is_quantized and not (x.is_floating_point() and x.itemsize == 1)


def _roots(outputs: tuple) -> list[Any]:
    """A view gives a node even to an output that is itself a leaf."""
    return [y.view_as(y).grad_fn for y in outputs if isinstance(y, torch.Tensor) and y.requires_grad]


def _graph(roots: Iterable[Any]) -> dict[Any, None]:
    """Returns the nodes that a backward pass from these would visit, in a fixed order."""
    seen: dict[Any, None] = {}
    waiting = list(roots)
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen[node] = None
            waiting += [parent for parent, _ in node.next_functions]
    return seen


def _unique(name: str, taken: Sequence[str]) -> str:
    return next(each for each in (name, *(f"{name} #{k}" for k in range(2, len(taken) + 3))) if each not in taken)
