"""Finds the tensors that a PyTorch function reaches besides its arguments, and lends them other values for a call.

They are changed in place, as `torch.autograd.gradcheck` changes its inputs, since that works for any module or closure.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch

from workbench.frameworks.base import Captured, Surroundings

MOST_WATCHED_ENTRIES = 2**20
"""A larger tensor that is no module's is taken for data, which f does not change."""


class CapturedTensors(Captured):
    """A parameter is checked if the graph holds it, or if it should: its module is f, an argument, or has been run."""

    def __init__(self, call: Callable[[], tuple], surroundings: Surroundings) -> None:
        super().__init__()
        inner = getattr(surroundings.f, "func", surroundings.f)
        itself = getattr(inner, "__self__", inner)
        given = _of_kind(torch.nn.Module, [itself, *surroundings.arguments])
        around = [*surroundings.passed.values(), *surroundings.nearby.values()]
        trace = _Trace(call, given, _of_kind(torch.nn.Module, around), _of_kind(torch.Tensor, around))
        self._buffers, self._scratch = trace.buffers, trace.changed

        names: dict[torch.Tensor, str] = {}
        for module in trace.modules:
            prefix = "" if module is itself else type(module).__name__
            for name, tensor in (*module.named_parameters(prefix), *module.named_buffers(prefix)):
                names.setdefault(tensor, name)
        inputs = set(_of_kind(torch.Tensor, surroundings.arguments))
        passed = [x for x in _of_kind(torch.Tensor, surroundings.passed.values()) if x.requires_grad and x.is_leaf]
        paths = {id(x): path for path, x in {**surroundings.nearby, **surroundings.passed}.items()}
        for tensor in (*trace.used, *(x for x in passed if x not in inputs)):
            names.setdefault(tensor, paths.get(id(tensor), "a captured tensor"))

        own = {parameter for module in given for parameter in module.parameters()}
        expected = {*trace.used, *own, *trace.run, *passed}
        for tensor, name in names.items():
            if tensor in inputs and tensor in trace.used:
                self.unreachable[f"{name} (through a closure)"] = "f reaches this input other than through its argument"
            name = _unique(name, [*self.parameters, *self.constants, *self.unreachable])
            takes_gradient = tensor.requires_grad and tensor in expected and tensor not in inputs
            if tensor.layout != torch.strided or tensor.is_nested:
                self.unreachable |= {name: "it is not a dense tensor; pass it as an input"} if takes_gradient else {}
            elif takes_gradient and tensor not in trace.stale:
                self.parameters[name] = tensor
            elif not torch.nn.parameter.is_lazy(tensor) and _has_plain_type(tensor):
                self.constants[name] = tensor
                self.frozen += [name] * (tensor in own and not tensor.requires_grad)
        if trace.stale:
            self.unreachable["a captured tensor"] = (
                "it has a gradient and was computed before the call; pass it as an input, or detach it"
            )
        self._scratch = [x for x in self._scratch if x not in names]

    def preserved(self) -> AbstractContextManager[None]:
        return self.holding([x.detach().clone() for x in (*self.parameters.values(), *self.constants.values())])

    @contextmanager
    def holding(self, values: Sequence[torch.Tensor]) -> Iterator[None]:
        tensors = [*self.parameters.values(), *self.constants.values()]
        if not tensors and not self._scratch:
            yield
            return
        originals, scratch = [x.data for x in tensors], {x: x.detach().clone() for x in self._scratch}
        with _versions_kept(tensors):
            try:
                for tensor, value in zip(tensors, values, strict=True):
                    tensor.data = value.to(tensor.device)
                yield
            finally:
                for tensor, original in zip(tensors, originals, strict=True):
                    tensor.data = original
                _restore(self._buffers, scratch)


Buffers = dict[tuple[torch.nn.Module, str], torch.Tensor]


class _Trace:
    """What a call of f touches. It is left as it was."""

    def __init__(
        self,
        call: Callable[[], tuple],
        given: list[torch.nn.Module],
        nearby: list[torch.nn.Module],
        tensors: list[torch.Tensor],
    ) -> None:
        self.modules: dict[torch.nn.Module, None] = dict.fromkeys(given)
        self.run: set[torch.Tensor] = set()
        """The parameters of the modules that were run with autograd on."""
        self.buffers: Buffers = {}
        self._last_seen: Buffers = {}
        self._values: dict[torch.Tensor, torch.Tensor] = {}
        self._save(
            x for x in tensors if x.is_leaf and not torch.nn.parameter.is_lazy(x) and x.numel() <= MOST_WATCHED_ENTRIES
        )
        for module in (*given, *nearby):
            self._save_state(module, module.parameters() if module in given else ())
        hooks = torch.nn.modules.module
        with ExitStack() as stack:
            if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
                stack.enter_context(torch.compiler.set_stance("force_eager"))  # or it would compile the hooks too
            stack.callback(self._put_back)
            stack.enter_context(torch.enable_grad())
            stack.enter_context(hooks.register_module_forward_pre_hook(self._before))
            stack.enter_context(hooks.register_module_forward_hook(self._after))
            nodes = _graph(_roots(call()))
            again = _graph(_roots(call())) if nodes else {}

        # Each call builds new nodes. Those in both graphs are older, and a leaf in only one was made by f itself.
        shared = [node for node in nodes if node in again]
        self.used = {node.variable: None for node in shared if hasattr(node, "variable")}
        """The leaves of the graph."""
        behind = _graph(node for node in shared if not hasattr(node, "variable"))
        self.stale = {node.variable for node in behind if hasattr(node, "variable")}
        """The leaves behind a part of the graph that was built before the call."""
        # Calling `forward` itself passes by the hooks.
        touched = {*self.used, *self.changed}
        self.modules |= {module: None for module in nearby if touched & {*module.parameters(), *module.buffers()}}

    def _save(self, tensors: Iterable[torch.Tensor]) -> None:
        for x in tensors:
            is_dense = not torch.nn.parameter.is_lazy(x) and x.layout == torch.strided and not x.is_nested
            if is_dense and _has_plain_type(x) and x not in self._values:
                self._values[x] = x.detach().clone()

    def _save_state(self, module: torch.nn.Module, parameters: Iterable[torch.Tensor]) -> None:
        self._save([*module.buffers(), *parameters])
        self.buffers = _buffers_of(module) | self.buffers

    def _before(self, module: torch.nn.Module, *_: Any) -> None:
        self.modules[module] = None
        self._save_state(module, module.parameters(recurse=False))
        self.run.update(module.parameters(recurse=False) if torch.is_grad_enabled() else ())

    def _after(self, module: torch.nn.Module, *_: Any) -> None:
        self._last_seen |= _buffers_of(module)

    def _put_back(self) -> None:
        # A buffer that changed after its module had run was only lent to it, as `functional_call` lends them.
        lent = {key for key, buffer in self._last_seen.items() if getattr(*key) is not buffer}
        self.buffers = {key: buffer for key, buffer in self.buffers.items() if key not in lent}
        self.changed = [x for x, value in self._values.items() if not torch.equal(x, value)]
        _restore(self.buffers, {x: self._values[x] for x in self.changed})


def _of_kind(kind: type, objects: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(x for x in objects if isinstance(x, kind)))


def _buffers_of(module: torch.nn.Module) -> Buffers:
    return {(part, name): x for part in module.modules() for name, x in part.named_buffers(recurse=False)}


def _restore(buffers: Buffers, values: dict[torch.Tensor, torch.Tensor]) -> None:
    """A module may replace a buffer, where most update theirs in place."""
    for (module, name), buffer in buffers.items():
        if getattr(module, name) is not buffer:
            setattr(module, name, buffer)
    for x, value in values.items():
        (x.data if x.shape == value.shape else x.resize_as_(value)).copy_(value)


@contextmanager
def _versions_kept(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """Only lent values are written to, so a graph that the user built earlier need not be told of any change."""
    with ExitStack() as stack:
        for x in tensors:
            if not x.is_inference():
                stack.enter_context(torch.autograd._unsafe_preserve_version_counter(x))
        yield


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
