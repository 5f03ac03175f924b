"""`gradcheck` on each operation of PyTorch's `op_db` that PyTorch holds right: `python -m benchmarks.torch_operations`.

Nobody here wrote these gradients, so each failure is either a false alarm or a fault of PyTorch's. It exits with status
1 for an exception, a failure that is not in KNOWN_FAULTS, a planted fault that passes, or too few passes.
"""

import argparse
import itertools
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import pandas
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import set_rng_seed
from torch.utils import _pytree as pytree

import workbench as wb

DTYPES = (torch.float64, torch.float32, torch.complex128, torch.complex64)
LEAST_SHARE_PASSED = 0.93
MOST_ENTRIES = 5000
"""Larger samples only take longer."""
KNOWN_FAULTS = {
    "nn.functional.hardsigmoid float64": "the slope 1/6 is rounded to float32",
    "digamma float64": "the slope comes from a series that is cut off at about 1e-9",
    "renorm complex64": "with p=inf the gradient is NaN",
}
"""`tools/torch_faults.py` confirms each in higher precision, without this package."""

PLANTED: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "factor of 1.01": lambda g: 1.01 * g,
    "wrong sign": lambda g: -g,
    "last entry dropped": lambda g: g * (torch.arange(g.numel()) < g.numel() - 1).reshape(g.shape),
    "conjugated": lambda g: g.conj().resolve_conj(),
}


class Problem(NamedTuple):
    op: Any
    dtype: torch.dtype
    sample: int
    f: Callable[..., Any]
    inputs: list[torch.Tensor]


def is_held_right(op: Any, dtype: torch.dtype, test: str) -> bool:
    """Whether PyTorch's own suite runs this test of it on the CPU, and expects a pass."""
    if not op.supports_autograd or dtype not in op.supported_backward_dtypes("cpu") & op.supported_dtypes("cpu"):
        return False
    suite, tested = (
        "TestFwdGradients" if "forward" in test or "fwgrad" in test else "TestBwdGradients",
        torch.promote_types(dtype, torch.float64),
    )
    applied = op.get_decorators(suite, test, "cpu", tested, {})
    return not any(
        "skip" in repr(each).lower() or "expectedFailure" in repr(each)
        for each in applied
        if "unittest" in getattr(each, "__module__", "")
    )


def problems(op: Any, dtype: torch.dtype, count: int, seed: int) -> Iterator[Problem]:
    """Up to `count` of its samples, evenly spread, called as PyTorch's own gradient tests call them."""
    set_rng_seed(seed)
    usable = []
    for index, sample in enumerate(op.sample_inputs("cpu", dtype, requires_grad=True)):
        leaves, nesting = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        moving = [k for k, x in enumerate(leaves) if isinstance(x, torch.Tensor) and x.requires_grad]
        if moving and all(0 < leaves[k].numel() <= MOST_ENTRIES for k in moving):
            usable.append((index, sample, leaves, nesting, moving))
    chosen = sorted({(2 * k + 1) * len(usable) // (2 * count) for k in range(count)}) if usable else []
    for index, sample, leaves, nesting, moving in (usable[k] for k in chosen):
        # The other floating tensors are inputs too, as a user would pass them, and do not require a gradient.
        given = [k for k, x in enumerate(leaves) if k in moving or (isinstance(x, torch.Tensor) and x.dtype == dtype)]

        def f(
            *inputs: torch.Tensor,
            sample: Any = sample,
            leaves: list = leaves,
            nesting: Any = nesting,
            given: list = given,
        ) -> Any:
            values = dict(zip(given, inputs, strict=True))
            first, arguments, keywords = pytree.tree_unflatten(
                [values.get(k, x) for k, x in enumerate(leaves)], nesting
            )
            return sample.output_process_fn_grad(op.gradcheck_wrapper(op.op, first, *arguments, **keywords))

        yield Problem(op, dtype, index, f, [leaves[k] for k in given])


class Spoiled(torch.autograd.Function):
    """The identity, whose gradient has a fault. It records whether the fault changed anything."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, fault: Callable, changes: list[float]) -> torch.Tensor:
        context.fault, context.changes = fault, changes
        return x.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple:
        spoiled = context.fault(gradient)
        context.changes.append(float((spoiled - gradient).norm() / gradient.norm()))
        return spoiled, None, None


def check(problem: Problem, what: str, f: Callable[..., Any] | None = None, **settings: Any) -> dict[str, Any]:
    row = {"op": problem.op.full_name, "dtype": str(problem.dtype)[6:], "sample": problem.sample, "what": what}
    started = time.process_time()
    try:
        report = wb.gradcheck(f or problem.f, None, *problem.inputs, **settings)
    except Exception as error:
        return row | {"status": "exception", "why": f"{type(error).__name__}: {error}"}
    worst = next((result for result in report.results if result.status == report.status), report.results[0])
    why = "" if report else f"{worst.operand}: {worst.cause or ''} {worst.message}"
    return row | {
        "status": report.status,
        "why": why,
        "resolution": worst.resolution,
        "seconds": time.process_time() - started,
    }


def planted(problem: Problem, name: str, seed: int) -> Iterator[dict[str, Any]]:
    """The fault goes into the first input's gradient, and counts only if it changes that."""
    first, changes = next(k for k, x in enumerate(problem.inputs) if x.requires_grad), list[float]()

    def f(*inputs: torch.Tensor) -> Any:
        return problem.f(*inputs[:first], Spoiled.apply(inputs[first], PLANTED[name], changes), *inputs[first + 1 :])

    row = check(problem, "planted", f, seed=seed, wrt=first)
    if any(change > 1e-3 for change in changes):
        yield row | {"fault": name}


def trials(
    ops: Sequence[Any], dtypes: Sequence[torch.dtype], samples: int, plant_every: int, seed: int
) -> Iterator[dict[str, Any]]:
    turns, faults = itertools.count(), itertools.cycle(PLANTED)
    for op, dtype in itertools.product(ops, dtypes):
        if not is_held_right(op, dtype, "test_fn_grad"):
            continue
        for problem in problems(op, dtype, samples, seed):
            yield check(problem, "reverse", seed=seed)
            if next(turns) % plant_every == 0 and problem.inputs[0].layout == torch.strided:
                yield from planted(problem, next(faults), seed)
            if (
                op.name.startswith("linalg.")
                and op.supports_forward_ad
                and is_held_right(op, dtype, "test_forward_mode_AD")
            ):
                yield check(problem, "forward", seed=seed, modes="forward")
            if op.name.startswith("linalg.") and op.supports_gradgrad and is_held_right(op, dtype, "test_fn_gradgrad"):
                yield check(problem, "second order", seed=seed, order=2)


def objections(frame: pandas.DataFrame, is_whole: bool) -> list[str]:
    """What keeps the sweep from passing. The share of passes is a claim about the whole database."""
    right, wrong = frame[frame.what != "planted"], frame[frame.what == "planted"]
    alarms = right[(right.status == "fail") & ~(right.op + " " + right.dtype).isin(KNOWN_FAULTS)]
    bad = pandas.concat([frame[frame.status == "exception"], alarms, wrong[wrong.status == "pass"]])
    found = [
        f"{row.op} {row.dtype} sample {row.sample}, {row.what}: {row.status} {row.why}" for row in bad.itertuples()
    ]
    share = (right[right.what == "reverse"].status == "pass").mean()
    return found + [f"only {share:.1%} pass"] * int(is_whole and share < LEAST_SHARE_PASSED)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=["*"], help="globs over the operations' names")
    parser.add_argument("--dtype", action="append", choices=[str(dtype)[6:] for dtype in DTYPES])
    parser.add_argument("--samples", type=int, default=2, help="for each operation and dtype")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth operation")
    parser.add_argument("--plant-every", type=int, default=7, metavar="N", help="plant a fault in every Nth problem")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", help="where to write a row for each check")
    parsed = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    ops = [op for op in op_db if any(fnmatchcase(op.full_name, glob) for glob in parsed.ops)][:: parsed.every]
    dtypes = [getattr(torch, name) for name in parsed.dtype] if parsed.dtype else DTYPES
    frame = pandas.DataFrame(trials(ops, dtypes, parsed.samples, parsed.plant_every, parsed.seed))
    if parsed.csv:
        frame.to_csv(parsed.csv, index=False)

    print(f"PyTorch {torch.__version__}: {frame.op.nunique()} operations")
    print(pandas.crosstab([frame.what, frame.dtype], frame.status, margins=True).to_string())
    reverse = frame[frame.what == "reverse"]
    passed = reverse.status == "pass"
    whole = passed.groupby([reverse.op, reverse.dtype]).all().mean()
    print(f"reverse mode: {passed.mean():.1%} of the checks pass, and all those of {whole:.1%} of the operations")
    failed = frame[(frame.status == "fail") & (frame.what != "planted")]
    for name in sorted(set(failed.op + " " + failed.dtype) & set(KNOWN_FAULTS)):
        print(f"a known fault of PyTorch's: {name}: {KNOWN_FAULTS[name]}")
    print(*(found := objections(frame, len(ops) == len(op_db))), sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
