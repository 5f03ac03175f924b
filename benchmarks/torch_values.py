"""`wb.check` on each operation of PyTorch's `op_db`, against itself in float64: `python -m benchmarks.torch_values`.

Nobody here wrote these functions, so each failure is either a false alarm or a fault of PyTorch's. It exits with status
1 for an exception, a failure that is not in KNOWN, a planted fault that passes, or too few passes.
"""

import argparse
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from numbers import Number
from typing import Any

import pandas
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import set_rng_seed
from torch.utils import _pytree as pytree

import workbench as wb

DTYPES = (torch.float32, torch.bfloat16, torch.complex64)
LEAST_SHARE_PASSED = 0.95
MOST_ENTRIES = 20_000
"""Larger samples only take longer."""
NO_TWIN = {
    "gives memory that was never written": ("*empty*", "resize_*"),
    "draws other random numbers": (
        "*rand*",
        "normal*",
        "*_normal",
        "bernoulli",
        "cauchy",
        "exponential",
        "geometric",
        "uniform",
    ),
    "casts to a type of its own": ("bfloat16", "half", "chalf"),
}
"""Operations that are another function in float64, as globs."""
KNOWN = {
    "matrix_exp bfloat16": "every entry is NaN",
    "nn.functional.grid_sample bfloat16": "the coordinates are rounded to bfloat16, and entries err by a tenth",
    "grid_sampler_2d bfloat16": "the same function",
}
"""Each passes when it is run in float32 and its result is rounded, which the sweep confirms."""


def problems(op: Any, dtype: torch.dtype, count: int, seed: int) -> Iterator[tuple[int, Callable[..., Any], list]]:
    """Up to `count` of its samples, evenly spread: the index, the function, and its floating inputs."""
    set_rng_seed(seed)
    usable = []
    for index, sample in enumerate(op.sample_inputs("cpu", dtype)):
        leaves, nesting = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        given = [k for k, x in enumerate(leaves) if torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())]
        names_a_type = any(isinstance(x, torch.dtype) for x in leaves)
        if given and not names_a_type and all(0 < leaves[k].numel() <= MOST_ENTRIES for k in given):
            usable.append((index, leaves, nesting, given))
    chosen = sorted({(2 * k + 1) * len(usable) // (2 * count) for k in range(count)}) if usable else []
    for index, leaves, nesting, given in (usable[k] for k in chosen):

        def f(*inputs: torch.Tensor, leaves: list = leaves, nesting: Any = nesting, given: list = given) -> Any:
            values = dict(zip(given, inputs, strict=True))
            first, arguments, keywords = pytree.tree_unflatten(
                [values.get(k, x) for k, x in enumerate(leaves)], nesting
            )
            return op.op(first, *arguments, **keywords)

        inputs = [leaves[k] for k in given]
        copies = [x.clone() for x in inputs]
        try:
            f(*(x.to(torch.promote_types(x.dtype, torch.float64), copy=True) for x in inputs))
            y = f(*copies)
        except (RuntimeError, AssertionError):  # it needs a GPU, or does not take this sample in float64
            continue
        if any(torch.is_tensor(part) and part.numel() for part in pytree.tree_leaves(y)) or isinstance(y, Number):
            # To change an input is a failure, so one that is meant to, as a batch norm's running mean is, gets a copy.
            in_place = any(x.layout == torch.strided and (x != z).any() for x, z in zip(inputs, copies, strict=True))
            yield index, (lambda *inputs, f=f: f(*(x.clone() for x in inputs))) if in_place else f, inputs


def check(f: Callable[..., Any], reference: Callable[..., Any], inputs: list, seed: int) -> dict[str, Any]:
    try:
        report = wb.check(f, reference, *inputs, seed=seed)
    except Exception as error:
        return {"status": "exception", "why": f"{type(error).__name__}: {error}"}
    worst = next((result for result in report.results if result.status == report.status), report.results[0])
    why = "" if report else " ".join(f"{worst.operand or ''} {worst.cause or ''} {worst.message}".split())
    return {"status": report.status, "ratio": worst.ratio, "why": why}


def spoiled(f: Callable[..., Any]) -> Callable[..., Any]:
    """f with the largest entry of its result halved."""

    def wrong(*inputs: torch.Tensor) -> torch.Tensor:
        y = f(*inputs).clone(memory_format=torch.contiguous_format)
        y.view(-1)[y.abs().argmax()] /= 2
        return y

    return wrong


def in_single(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: f(*(x.float() for x in inputs)).to(inputs[0].dtype)


def can_be_spoiled(y: Any) -> bool:
    is_floating = torch.is_tensor(y) and y.layout == torch.strided and (y.is_floating_point() or y.is_complex())
    return is_floating and bool(y.isfinite().all() and y.any())


def trials(ops: Sequence[Any], dtypes: Sequence[torch.dtype], samples: int, seed: int) -> Iterator[dict[str, Any]]:
    for op, dtype in itertools.product(ops, dtypes):
        has_twin = not any(fnmatchcase(op.full_name, glob) for globs in NO_TWIN.values() for glob in globs)
        if not has_twin or not {dtype, torch.promote_types(dtype, torch.float64)} <= op.supported_dtypes("cpu"):
            continue
        for index, f, inputs in problems(op, dtype, samples, seed):
            row = {"op": op.full_name, "dtype": str(dtype)[6:], "sample": index}
            yield row | {"what": "as it is"} | (result := check(f, f, inputs, seed))
            if result["status"] == "fail" and dtype.itemsize == 2:
                yield row | {"what": "float32 inside"} | check(in_single(f), f, inputs, seed)
            if result["status"] == "pass" and can_be_spoiled(f(*inputs)):
                yield row | {"what": "planted"} | check(spoiled(f), f, inputs, seed)


def objections(frame: pandas.DataFrame, is_whole: bool) -> list[str]:
    """What keeps the sweep from passing. The share of passes is a claim about the whole database."""
    right, wrong = frame[frame.what == "as it is"], frame[frame.what == "planted"]
    unconfirmed = frame[(frame.what == "float32 inside") & (frame.status != "pass")]
    alarms = right[(right.status == "fail") & ~(right.op + " " + right.dtype).isin(KNOWN)]
    bad = pandas.concat([frame[frame.status == "exception"], alarms, unconfirmed, wrong[wrong.status == "pass"]])
    found = [
        f"{row.op} {row.dtype} sample {row.sample}, {row.what}: {row.status} {row.why}" for row in bad.itertuples()
    ]
    share = (right.status == "pass").mean()
    return found + [f"only {share:.1%} pass"] * int(is_whole and share < LEAST_SHARE_PASSED)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=["*"], help="globs over the operations' names")
    parser.add_argument("--dtype", action="append", choices=["float16", *(str(dtype)[6:] for dtype in DTYPES)])
    parser.add_argument("--samples", type=int, default=3, help="for each operation and dtype")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", help="where to write a row for each check")
    parsed = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    ops = [op for op in op_db if any(fnmatchcase(op.full_name, glob) for glob in parsed.ops)]
    dtypes = [getattr(torch, name) for name in parsed.dtype] if parsed.dtype else DTYPES
    frame = pandas.DataFrame(trials(ops, dtypes, parsed.samples, parsed.seed))
    if parsed.csv:
        frame.to_csv(parsed.csv, index=False)

    print(f"PyTorch {torch.__version__}: {frame.op.nunique()} operations")
    print(pandas.crosstab([frame.what, frame.dtype], frame.status, margins=True).to_string())
    failed = frame[(frame.status == "fail") & (frame.what != "planted")]
    for name in sorted(set(failed.op + " " + failed.dtype) & set(KNOWN)):
        print(f"known: {name}: {KNOWN[name]}")
    print(*(found := objections(frame, len(ops) == len(op_db))), sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
