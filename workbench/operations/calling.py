"""A public call: check everything, choose the backend, run, and hand back the caller's kind of array."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench import backends
from workbench.core import dtypes, limits
from workbench.core.arrays import Array, MatrixList, Shape, cast, each, is_cupy, stacked, to_numpy
from workbench.core.errors import FactorizationError
from workbench.core.lapack import NON_FINITE

if TYPE_CHECKING:
    from workbench.operations.operation import Operation, Spec


class Request(NamedTuple):
    """A call that has been found to make sense."""

    inputs: list[Array]
    input_dtypes: list[np.dtype]
    options: dict[str, Any]
    batch: Shape
    outputs: list["Spec"]
    backend: backends.Backend
    returns_cupy: bool

    def place(self, arrays: Sequence[Array], kinds: Sequence[np.dtype]) -> tuple[Array, ...]:
        return tuple(
            None if x is None else self.backend.place(cast(x, kind)) for x, kind in zip(arrays, kinds, strict=True)
        )

    def hand_back(self, x: Array) -> Array:
        return each(sys.modules["cupy"].asarray, x) if self.returns_cupy else to_numpy(x)

    def copies(self) -> list[tuple[Shape, np.dtype]]:
        """Of the inputs that must be converted or moved first."""
        pairs = zip(self.inputs, self.input_dtypes, strict=True)
        return [(x.shape, kind) for x, kind in pairs if x.dtype != kind or is_cupy(x) != self.backend.on_gpu]


MOST_FORMS = 1024
_KNOWN_FORMS: dict[tuple | None, Request] = {}
"""Checking a call takes many times as long as solving a small system, so a form that passed is not checked again."""
_PLAIN_TYPES = (bool, str, int, float, complex, type(None))


def call(
    op: "Operation",
    operands: Sequence[Any],
    backend: str | None,
    return_info: bool,
    options: Mapping[str, Any],
) -> Any:
    form = _form(op, operands, backend, options) if type(return_info) is bool else None
    if known := _KNOWN_FORMS.get(form):
        hand_back, inputs = None, operands[: len(known.input_dtypes)]
        outputs, info = op.forward(known.backend, inputs, known.options)
    else:
        with _naming(op.name):
            if not isinstance(return_info, (bool, np.bool_)):
                raise TypeError(f"return_info must be True or False, not {return_info!r}")
            request = _understand(op, operands, backend, options)
        limits.check_memory(op.name, [*request.outputs, *request.copies()], request.backend.memory_bytes)
        _remember(form, request, request.outputs)
        hand_back, inputs = request.hand_back, request.place(request.inputs, request.input_dtypes)
        outputs, info = op.forward(request.backend, inputs, request.options)
    if return_info:
        outputs = (*outputs, info)
    elif info is not None and (info.any() if info.ndim else info):
        raise FactorizationError(describe_failure(op, to_numpy(info)))
    results = tuple(map(hand_back, outputs)) if hand_back else outputs
    return results if len(results) > 1 else results[0]


def call_vjp(
    op: "Operation",
    operands: Sequence[Any],
    outputs: Sequence[Any],
    cotangents: Sequence[Any],
    needs: Sequence[bool] | None,
    backend: str | None,
    options: Mapping[str, Any],
) -> tuple[Array | None, ...]:
    form = None
    if needs is None and type(operands) is type(outputs) is type(cotangents) is tuple:
        form = _form((op, len(operands), len(outputs)), (*operands, *outputs, *cotangents), backend, options)
    if known := _KNOWN_FORMS.get(form):
        every = (True,) * len(operands)
        return op.backward(known.backend, tuple(operands), tuple(outputs), tuple(cotangents), every, known.options)

    with _naming(f"{op.name}.vjp"):
        for name, value in (("inputs", operands), ("outputs", outputs), ("cotangents", cotangents)):
            if not isinstance(value, (tuple, list)):
                raise TypeError(
                    f"{name} must be a tuple, as in vjp((a, b), (x,), (x_bar,)), not {type(value).__name__}"
                )
        request = _understand(op, operands, backend, options)
        outputs = _like_outputs("outputs", outputs, request)
        cotangents = _like_outputs("cotangents", cotangents, request)
        _check_pivots(
            x for x, spec in zip(outputs, request.outputs, strict=True) if op.can_fail and spec.dtype == dtypes.INT32
        )
        needs = (True,) * len(operands) if needs is None else needs
        if not isinstance(needs, (tuple, list)) or len(needs) != len(operands):
            raise ValueError(f"needs must hold True or False for each of the {len(operands)} inputs, not {needs!r}")

    inputs, kinds = request.inputs, [spec.dtype for spec in request.outputs]
    needs = tuple(bool(needed) and not dtypes.is_integer(x.dtype) for x, needed in zip(inputs, needs, strict=False))
    shapes = [x.shape for x in inputs]
    unsummed = [
        (request.batch + shape[len(batch) :], kind)
        for shape, batch, kind, needed in zip(
            shapes, op.batches(shapes, request.options), request.input_dtypes, needs, strict=True
        )
        if needed
    ]
    limits.check_memory(f"{op.name}.vjp", [*unsummed, *request.copies()], request.backend.memory_bytes)
    as_given = zip((*outputs, *cotangents), kinds * 2, strict=True)
    if all(needs) and len(inputs) == len(operands) and all(y is not None and y.dtype == kind for y, kind in as_given):
        _remember(form, request, unsummed)
    placed = (
        request.place(inputs, request.input_dtypes),
        request.place(outputs, kinds),
        request.place(cotangents, kinds),
    )
    gradients = op.backward(request.backend, *placed, needs, request.options)
    results = [
        None if gradient is None else cast(request.hand_back(gradient), x.dtype)
        for x, gradient in zip(inputs, gradients, strict=True)
    ]
    results = [
        list(result) if result is not None and isinstance(x, MatrixList) else result
        for x, result in zip(inputs, results, strict=True)
    ]
    return (*results, *[None] * (len(operands) - len(inputs)))


def describe_failure(op: "Operation", info: np.ndarray) -> str:
    failed = np.argwhere(info) if info.ndim else np.empty((1, 0), int)
    index = tuple(int(axis) for axis in failed[0])
    which = f"the matrix at batch index {index[0] if len(index) == 1 else index}" if index else "the matrix"
    what = "holds NaN or infinity" if info[index] == NON_FINITE else op.failure.format(pivot=info[index])
    others = f" ({len(failed)} of {info.size} matrices failed)" if len(failed) > 1 else ""
    return f"{op.name}: {which} {what}{others}"


def _form(what: object, arrays: Sequence[Any], backend: object, options: Mapping[str, Any]) -> tuple | None:
    """All that the checks look at in a call on plain NumPy arrays. None for any other call."""
    form = [what, backend]
    for x in arrays:
        if type(x) is np.ndarray:
            form += x.shape, x.dtype
        elif x is None:
            form.append(None)
        else:
            return None
    for name, value in options.items():
        if type(value) not in _PLAIN_TYPES:
            return None
        # True equals 1, and 0.0 equals −0.0.
        form += name, type(value), repr(value) if isinstance(value, (float, complex)) else value
    return tuple(form) if backend is None or type(backend) is str else None


def _remember(form: tuple | None, request: Request, results: Sequence[tuple[Shape, np.dtype]]) -> None:
    """If another call of this form would need nothing checked, converted or moved."""
    has_pivots = dtypes.INT32 in request.input_dtypes
    if form is None or has_pivots or request.backend.name not in ("cpu", "scipy") or request.copies():
        return
    if limits.total_bytes(results) <= limits.NOT_WORTH_ASKING_BYTES:
        if len(_KNOWN_FORMS) >= MOST_FORMS:
            _KNOWN_FORMS.clear()
        _KNOWN_FORMS[form] = request._replace(inputs=[])


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{name}: {error}") from None


def _understand(op: "Operation", operands: Sequence[Any], backend: str | None, options: Mapping[str, Any]) -> Request:
    required = sum(operand.role != "addend" for operand in op.operands)
    if not required <= len(operands) <= len(op.operands):
        expected = ", ".join(operand.name for operand in op.operands)
        raise ValueError(f"the inputs are ({expected}), but {len(operands)} were given")
    inputs = [
        _as_array(operand.name, x, op.takes_lists)
        for operand, x in zip(op.operands, operands, strict=False)
        if not (x is None and operand.role == "addend")
    ]
    on_gpu = {is_cupy(x) for x in inputs}
    if len(on_gpu) > 1:
        raise TypeError("the operands mix NumPy and CuPy arrays; move them all to one side")
    dtype = _working_dtype(op, inputs) if inputs else dtypes.parse(options.get("dtype"))
    if dtype not in op.dtypes:
        raise TypeError(f"{dtype} is not supported; use {dtypes.names(op.dtypes)}")

    parsed, shapes = op.parse_options(options, dtype), [x.shape for x in inputs]
    limits.check_dimensions(shapes)
    batch, outputs = op.contract(shapes, dtype, parsed)
    limits.check_dimensions(spec.shape for spec in outputs)
    _check_pivots(x for operand, x in zip(op.operands, inputs, strict=False) if operand.role == "pivots")
    if backend is None:
        chosen = backends.get("cuda") if True in on_gpu else backends.for_numpy()
    else:
        chosen = backends.get(backend)
    returns_cupy = True in on_gpu if inputs else chosen.on_gpu
    return Request(inputs, op.operand_dtypes(dtype)[: len(inputs)], parsed, batch, outputs, chosen, returns_cupy)


def _as_array(name: str, x: Any, takes_lists: bool = False) -> Array:
    if isinstance(x, (list, tuple)) and x and all(getattr(item, "ndim", None) == 2 for item in x):
        matrices = MatrixList(_as_array(name, item) for item in x)
        if len({(item.shape, item.dtype, is_cupy(item)) for item in matrices}) > 1:
            raise ValueError(f"the matrices in {name} must all have one shape, dtype and kind of array")
        return matrices if takes_lists else stacked(matrices)
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and its mask would be lost; pass {name}.filled(...)")
    if hasattr(x, "toarray"):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    try:
        array = x if is_cupy(x) else np.asarray(x)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    if not dtypes.is_integer(array.dtype) and array.dtype.newbyteorder("=") not in dtypes.FLOATING:
        what = f"has dtype {array.dtype}" if array is x or array.dtype != object else f"is a {type(x).__name__}"
        raise TypeError(f"{name} {what}; expected an array of {dtypes.names(dtypes.FLOATING)} or integers")
    return array


def _working_dtype(op: "Operation", inputs: Sequence[Array]) -> np.dtype:
    by_role: dict[str, list[np.dtype]] = {"data": [], "addend": [], "pivots": []}
    for operand, x in zip(op.operands, inputs, strict=False):
        by_role[operand.role].append(x.dtype)
    if any(dtype.kind not in "iu" for dtype in by_role["pivots"]):
        raise TypeError(f"pivots must be integers, not {by_role['pivots'][0]}")
    if dtypes.INT8 in op.dtypes and set(by_role["data"]) == {dtypes.INT8}:
        if any(dtype != dtypes.INT32 for dtype in by_role["addend"]):
            raise TypeError(f"with int8 operands the addend must be int32, not {by_role['addend'][0]}")
        return dtypes.INT8
    return dtypes.common(by_role["data"] + by_role["addend"])


def _check_pivots(arrays: Iterator[Array]) -> None:
    for pivots in arrays:
        if pivots.size and not 0 <= (low := int(pivots.min())) <= (high := int(pivots.max())) < pivots.shape[-1]:
            worst = low if low < 0 else high
            hint = " (LAPACK's are 1-based: subtract 1)" if low > 0 and worst == pivots.shape[-1] else ""
            raise ValueError(f"pivots are 0-based and must be below {pivots.shape[-1]}, but one is {worst}{hint}")


def _like_outputs(name: str, values: Sequence[Any], request: Request) -> list[Array | None]:
    if len(values) != len(request.outputs):
        raise ValueError(f"{name} must have {len(request.outputs)} entries, one for each output, not {len(values)}")
    arrays: list[Array | None] = []
    for place, (value, spec) in enumerate(zip(values, request.outputs, strict=True)):
        if name == "cotangents" and (value is None or dtypes.is_integer(spec.dtype)):
            arrays.append(None)
            continue
        array = _as_array(f"{name}[{place}]", value)
        if array.shape != spec.shape:
            raise ValueError(f"{name}[{place}] must have shape {spec.shape}, not {array.shape}")
        if dtypes.is_complex(array.dtype) and not dtypes.is_complex(spec.dtype):
            raise TypeError(f"{name}[{place}] is {array.dtype}, but that output is {spec.dtype}")
        if request.inputs and is_cupy(array) != request.returns_cupy:
            raise TypeError(f"the inputs and {name} mix NumPy and CuPy arrays; move them all to one side")
        arrays.append(array)
    return arrays
