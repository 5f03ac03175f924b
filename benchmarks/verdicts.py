"""How often `gradcheck` is right, beside PyTorch's and JAX's checkers: `python -m benchmarks.verdicts [--peers]`.

Each problem's right VJP is checked, then the same with each planted fault that changes it by more than rounding does.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas
from threadpoolctl import threadpool_limits

import workbench as wb
from benchmarks.gradient_peers import jax_accepts, torch_accepts
from benchmarks.gradient_problems import Problem, catalogue_problems, other_problems
from workbench.cases.draw import Draw
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.diagnosis.planted import FAULTS

MILD = 1e2
RIGHT = "(right)"
SMALLEST_CHANGE = 2e-5


def variants(problem: Problem) -> Iterator[tuple[str, Callable[..., Any]]]:
    yield RIGHT, problem.vjp
    outputs, rng = problem.f(*problem.inputs), np.random.default_rng(0)
    cotangents = tuple(
        None if y.dtype.kind == "i" else cast(Draw(rng, y.dtype).normal(y.shape), y.dtype) for y in outputs
    )
    right = problem.vjp(problem.inputs, outputs, cotangents)
    for name, fault in FAULTS.items():
        vjp = fault.plant(problem.vjp)
        pairs = zip(right, vjp(problem.inputs, outputs, cotangents), strict=True)
        if not all(g is None or abs(lift(g) - lift(h)).max() <= SMALLEST_CHANGE * abs(g).max() for g, h in pairs):
            yield name, vjp


def trials(problems: Iterator[Problem], seed: int, peers: bool, every: int) -> pandas.DataFrame:
    rows = []
    for index, problem in enumerate(problems):
        if not all(np.isfinite(y).all() for y in problem.f(*problem.inputs)):
            continue  # rounded to float32, this matrix has no factorisation
        for fault, vjp in itertools.islice(variants(problem), 1 if index % every else None):
            report = wb.gradcheck(problem.f, vjp, *problem.inputs, structure=problem.structure, seed=seed)
            row = {
                "function": problem.name,
                "bits": 8 * dtypes.real_of(problem.inputs[0].dtype).itemsize,
                "dtype": problem.inputs[0].dtype.name,
                "condition": problem.condition,
                "scale": problem.scale,
                "fault": fault,
                "status": report.status,
                "causes": " ".join(sorted(report.causes)),
            }
            if peers and index % every == 0:
                row |= {"torch": torch_accepts(problem, vjp), "jax": jax_accepts(problem, vjp)}
            rows.append(row)
    return pandas.DataFrame(rows)


def summarise(frame: pandas.DataFrame) -> None:
    keys = ["function", "dtype", "condition", "scale"]
    right, wrong = frame[frame.fault == RIGHT], frame[frame.fault != RIGHT].copy()
    must_pass = right[(right.condition == 10) | ((right.condition <= 1e4) & (right.bits == 64))]
    print(f"{len(right)} right gradients: {right.status.value_counts().to_dict()}")
    print(f"  at condition 1e1, and to 1e4 in float64: {(must_pass.status == 'pass').sum()} of {len(must_pass)} pass")
    wrong["ours"] = wrong.status == "fail"
    checkers = ["ours", *(name for name in ("torch", "jax") if name in frame)]
    for name in checkers[1:]:
        accepted = right[name].dropna().astype(bool)
        print(f"  {name} rejects {(~accepted).sum()} of the {len(accepted)} that it was given")
        # Rejecting the wrong gradient is of use only where the right one is accepted.
        wrong[name] = ~wrong[name].astype(bool) & wrong[keys].merge(right[[*keys, name]], how="left")[name].to_numpy(
            bool
        )
    print(f"{len(wrong)} wrong gradients; of them, passed: {(wrong.status == 'pass').sum()}")

    expected = wrong.fault.map(lambda name: FAULTS[name].cause or "unknown")
    wrong["cause"] = (wrong.causes == expected).where(wrong.condition <= MILD).astype(float)
    for by in ("fault", "function", "condition"):
        table = wrong.pivot_table(index=by, columns="bits", values=checkers, margins=True, sort=False)
        causes = pandas.concat([wrong.groupby(by).cause.mean(), pandas.Series({"All": wrong.cause.mean()})])
        table["right cause", ""] = causes
        print((100 * table.drop(columns="All", level=1)).round(1).to_string(), "\n")


def race() -> None:
    """A verdict on a complex128 Cholesky of shape 4×32×32, from each checker."""
    import torch

    a = torch.tensor(Draw(np.random.default_rng(0), dtypes.COMPLEX128).conditioned((4, 32, 32), 10, positive=True))

    def cholesky(a: torch.Tensor) -> torch.Tensor:
        return torch.linalg.cholesky((a + a.mH) / 2)

    ours = []
    for _ in range(5):
        started = time.perf_counter()
        status = wb.gradcheck(cholesky, None, a).status
        ours.append(time.perf_counter() - started)
    started = time.perf_counter()
    accepted = torch.autograd.gradcheck(cholesky, a.requires_grad_())
    theirs = time.perf_counter() - started
    print(f"ours: {status} in {np.median(ours):.3f} s (the first call, {ours[0]:.3f} s)")
    print(f"torch.autograd.gradcheck: {accepted} in {theirs:.1f} s, {theirs / np.median(ours):.0f} times as long")


def memory() -> None:
    import tracemalloc

    for n in (128, 256, 512):
        a = Draw(np.random.default_rng(0), dtypes.FLOAT64).conditioned((4, n, n), 10)
        tracemalloc.start()
        report = wb.gradcheck(np.linalg.inv, lambda i, o, c: (-o[0].mT @ c[0] @ o[0].mT,), a)
        peak = tracemalloc.get_traced_memory()[1]
        print(f"inv of 4×{n}×{n}: {report.status}, peak memory {peak / a.nbytes:.0f} times the input")
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="also PyTorch's and JAX's checkers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=8, metavar="N", help="plant the faults in every Nth problem")
    parser.add_argument("--csv", help="where to write a row for each trial")
    parser.add_argument("--race", action="store_true", help="only time one verdict against PyTorch's")
    parsed, frames = parser.parse_args(), []
    if parsed.race:
        return race()
    with np.errstate(all="ignore"), threadpool_limits(1):
        for title, problems in (("The catalogue's rules", catalogue_problems), ("Other functions", other_problems)):
            print(f"== {title}")
            frames.append(trials(problems(parsed.seed), parsed.seed, parsed.peers, parsed.every))
            summarise(frames[-1])
    if parsed.csv:
        pandas.concat(frames).to_csv(parsed.csv, index=False)
    memory()


if __name__ == "__main__":
    main()
