"""How often `wb.check` is right, beside `torch.testing.assert_close`: `python -m benchmarks.forward_verdicts`.

It exits with status 1 for a false alarm, too few right verdicts, or too many calls of a reference.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import pandas
import torch

import workbench as wb
from benchmarks.forward_problems import PROBLEMS, SPOILED, Function, Problem, in_single
from workbench.frameworks.jax import JaxLibrary
from workbench.frameworks.libraries import as_numpy
from workbench.frameworks.torch import TorchLibrary

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
INPUTS = ((67, 1.0), (1000, 1.0), (131, 4.0), (259, 0.01))
"""The length of a row, and the standard deviation of the entries."""
VISIBLE = 4
"""A fault counts if it changes some entry by this many ε of the largest in its row. Less is what rounding may do."""
LEAST_PASSED, LEAST_FAILED, MOST_CALLS = 0.95, 0.97, 15
PEERS = {"assert_close": {}, "assert_close at 1e-2 (1e-4 in float32)": {torch.float32: 1e-4, None: 1e-2}}


def through_jax(function: Function) -> Function:
    def f(*inputs: torch.Tensor) -> torch.Tensor:
        arrays = (JaxLibrary().array(as_numpy(x)) for x in inputs)
        return TorchLibrary(inputs[0]).array(as_numpy(jitted(*arrays)))

    jitted = jax.jit(function)
    return f


def implementations(problem: Problem) -> Iterator[tuple[str, bool, Function]]:
    """Each with its name, and whether it is right."""
    right = {"float32 inside": in_single(problem.formula), "rounded at every step": problem.formula}
    for name, f in (right | problem.torch | {"JAX's": through_jax(problem.jax)}).items():
        yield name, True, f
    for fault in problem.faults:
        yield fault, False, in_single(problem.formula, fault=fault)
    for fault, spoil in SPOILED.items():
        yield fault, False, in_single(lambda *inputs, spoil=spoil: spoil(problem.formula(*inputs)))


def size_of_change(got: torch.Tensor, healthy: torch.Tensor) -> float:
    """In ε of the largest entry of the row."""
    changes = (got.double() - healthy.double()).abs().nan_to_num(torch.inf) / healthy.double().abs().amax(-1, True)
    return float(changes.nan_to_num(0).max()) / torch.finfo(got.dtype).eps


def peer(got: torch.Tensor, right: torch.Tensor, tolerances: dict) -> str:
    tolerance = tolerances.get(got.dtype, tolerances.get(None))
    try:
        torch.testing.assert_close(got, right.to(got.dtype), rtol=tolerance, atol=tolerance)
    except AssertionError:
        return "fail"
    return "pass"


def trials(names: Sequence[str], seed: int, inputs: Sequence[tuple[int, float]] = INPUTS) -> Iterator[dict[str, Any]]:
    generator = torch.Generator().manual_seed(seed)
    for name in names:
        problem = PROBLEMS[name]
        candidates = list(implementations(problem))
        for dtype, (n, scale) in itertools.product(DTYPES, inputs):
            arrays = [(scale * torch.randn(shape, generator=generator)).to(dtype) for shape in problem.shapes(n)]
            right, healthy = problem.formula(*(x.double() for x in arrays)), in_single(problem.formula)(*arrays)
            for label, is_right, f in candidates:
                got = f(*arrays)
                if not is_right and torch.equal(got, healthy):
                    continue
                [result] = (report := wb.check(f, problem.formula, *arrays, seed=seed)).results
                kind = "right" if is_right else "wrong" if size_of_change(got, healthy) > VISIBLE else "slight"
                row = {"op": name, "dtype": str(dtype)[6:], "n": n, "scale": scale, "what": label, "kind": kind}
                row |= {"wb.check": result.status, "ratio": result.ratio, "cause": result.cause}
                row |= {
                    "calls": int(report.provenance["reference calls"]),
                    "why": f"{result.message} {result.evidence}",
                }
                yield row | {checker: peer(got, right, tolerances) for checker, tolerances in PEERS.items()}


def objections(frame: pandas.DataFrame) -> list[str]:
    right, wrong = (frame[frame.kind == kind]["wb.check"] for kind in ("right", "wrong"))
    claims = {
        "there is a false alarm": (right == "fail").any(),
        "too few right ones pass": (right == "pass").mean() < LEAST_PASSED,
        "too few wrong ones fail": (wrong == "fail").mean() < LEAST_FAILED,
        "a reference was called too often": frame.calls.max() > MOST_CALLS,
    }
    return [claim for claim, holds in claims.items() if holds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=list(PROBLEMS), help=f"any of: {', '.join(PROBLEMS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", help="where to write a row for each check")
    parsed = parser.parse_args()
    torch.set_num_threads(1)
    frame = pandas.DataFrame(trials(parsed.ops, parsed.seed))
    if parsed.csv:
        frame.to_csv(parsed.csv, index=False)

    print(f"PyTorch {torch.__version__}, JAX {jax.__version__}, seed {parsed.seed}")
    verdicts = frame.melt("kind", ["wb.check", *PEERS], "checker", "status")
    print(pandas.crosstab([verdicts.kind, verdicts.checker], verdicts.status).to_string())
    print(pandas.crosstab([frame.kind, frame.dtype], frame["wb.check"]).to_string())
    print(
        f"the worst right one scores {frame[frame.kind == 'right'].ratio.max():.2g}; at most {frame.calls.max()} calls"
    )
    missed = frame[(frame.kind != "slight") & (frame["wb.check"] != frame.kind.map({"right": "pass", "wrong": "fail"}))]
    print(missed[["op", "dtype", "n", "scale", "what", "wb.check", "ratio"]].to_string(index=False))
    print(*(found := objections(frame)), sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
