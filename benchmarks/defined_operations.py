"""`define` and `verify` on PyTorch's and JAX's own operations: `python -m benchmarks.defined_operations`.

Nobody here wrote these functions or their gradients, so a failure is a false alarm or a fault of the framework's.
Faults are then planted in PyTorch's. It exits with status 1 for a failure that is not known, or a fault that passes.
"""

import argparse
import collections
import math
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import torch
import torch.nn.functional as F
from torch import Tensor

import workbench as wb
from workbench.reports.report import Report

EPSILON = 1e-5
WARP = 32
KNOWN = {("gather", "jax", "bfloat16")}
"""Real faults. JAX adds the gradients of a repeated index in their own type, where a sum of ones stalls at 256."""


class Problem(NamedTuple):
    op: Any
    torch: Callable
    jax: Callable
    faults: dict[str, Callable]
    """Wrong versions of PyTorch's, by name. One whose name begins with "gradient" has the right values."""


def with_gradient(values: Tensor, wrong: Tensor) -> Tensor:
    """`values`, with the gradient of `wrong`."""
    return values.detach() + (wrong - wrong.detach())


def layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + EPSILON) * weight + bias


def torch_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, epsilon: float = EPSILON) -> Tensor:
    if weight.ndim == bias.ndim == 1:
        return F.layer_norm(x, x.shape[-1:], weight, bias, epsilon)
    return F.layer_norm(x, x.shape[-1:], eps=epsilon) * weight + bias


def normalised(x: Tensor, weight: Tensor, bias: Tensor, variance: Callable) -> Tensor:
    wide = x.float()
    return ((wide - wide.mean(-1, keepdim=True)) * (variance(wide) + EPSILON).rsqrt() * weight + bias).to(x.dtype)


def jax_layer_norm(x: jax.Array, weight: jax.Array, bias: jax.Array) -> jax.Array:
    normal = jax.nn.standardize(x.astype(jnp.float32), epsilon=EPSILON, algorithm="stable")
    return (normal * weight + bias).astype(x.dtype)


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool) -> np.ndarray:
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    return scipy.special.softmax(np.where(np.tri(*scores.shape[-2:]) + (not causal), scores, -np.inf), -1) @ v


def torch_attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, **how: Any) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal, **how)


def one_key_ahead(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    mask = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(1)
    return torch_attention(q, k, v, False, attn_mask=mask if causal else None)


def jax_attention(q: jax.Array, k: jax.Array, v: jax.Array, causal: bool) -> jax.Array:
    batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in (q, k, v)))
    flat = (jnp.broadcast_to(x, batch + x.shape[-2:]).reshape(math.prod(batch), *x.shape[-2:]) for x in (q, k, v))
    heads = (x[:, :, None] for x in flat)
    return jax.nn.dot_product_attention(*heads, is_causal=causal).reshape(batch + q.shape[-2:])


def indices(rng: np.random.Generator, shapes: tuple) -> tuple:
    return None, rng.integers(shapes[0][-1], size=shapes[1])


def torch_gather(x: Tensor, index: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(x.shape[:-1], index.shape[:-1])
    return torch.gather(x.expand(*batch, -1), -1, index.expand(*batch, -1))


def jax_gather(x: jax.Array, index: jax.Array) -> jax.Array:
    batch = jnp.broadcast_shapes(x.shape[:-1], index.shape[:-1])
    return jnp.take_along_axis(*(jnp.broadcast_to(a, batch + a.shape[-1:]) for a in (x, index)), -1)


def gather_without_sums(x: Tensor, index: Tensor) -> Tensor:
    """Of the entries with one index, only the first has a gradient, as when a kernel stores in place of adding."""
    y = torch_gather(x, index)
    ordered, order = index.sort(stable=True)
    repeats = F.pad(ordered.diff() == 0, (1, 0))
    return torch.where(repeats.scatter(-1, order, repeats), y.detach(), y)


def whole_warps(x: Tensor) -> Tensor:
    return x[..., : max(x.shape[-1] // WARP, 1) * WARP]


PROBLEMS = [
    Problem(
        wb.define("softmax", lambda x: scipy.special.softmax(x, -1), "(n)->(n)"),
        lambda x: torch.softmax(x, -1),
        jax.nn.softmax,
        {
            "no maximum": lambda x: (x.float().exp() / x.float().exp().sum(-1, keepdim=True)).to(x.dtype),
            "tail not summed": lambda x: (y := x.softmax(-1)) / whole_warps(y).sum(-1, keepdim=True),
            "gradient with no sum": lambda x: with_gradient(y := x.softmax(-1), y.detach() * x),
        },
    ),
    Problem(
        wb.define("log_softmax", lambda x: scipy.special.log_softmax(x, -1), "(n)->(n)"),
        lambda x: torch.log_softmax(x, -1),
        jax.nn.log_softmax,
        {
            "log of softmax": lambda x: x.softmax(-1).log(),
            "gradient with no sum": lambda x: with_gradient(x.log_softmax(-1), x),
        },
    ),
    Problem(
        wb.define("layer_norm", layer_norm, "(n),(n),(n)->(n)"),
        torch_layer_norm,
        jax_layer_norm,
        {
            "another epsilon": lambda x, weight, bias: torch_layer_norm(x, weight, bias, 1e-6),
            "n - 1": lambda x, weight, bias: normalised(
                x, weight, bias, lambda x: x.var(-1, keepdim=True, correction=x.shape[-1] > 1)
            ),
            "gradient with a fixed variance": lambda x, weight, bias: normalised(
                x, weight, bias, lambda x: x.detach().var(-1, keepdim=True, correction=0)
            ),
        },
    ),
    Problem(
        wb.define("attention", attention, "(m,d),(n,d),(n,d)->(m,d)", options={"causal": [False, True]}),
        lambda q, k, v, causal: torch_attention(q, k, v, causal),
        jax_attention,
        {
            "one key ahead": one_key_ahead,
            "scaled by n": lambda q, k, v, causal: torch_attention(q, k, v, causal, scale=k.shape[-2] ** -0.5),
        },
    ),
    Problem(
        wb.define("gather", lambda x, index: np.take_along_axis(x, index, -1), "(n),(k)->(k)", inputs=indices),
        torch_gather,
        jax_gather,
        {"8-bit index": lambda x, index: torch_gather(x, index % 256), "gradient stored": gather_without_sums},
    ),
    Problem(
        wb.define("total", lambda x: x.sum(-1), "(n)->()"),
        lambda x: x.sum(-1),
        lambda x: x.sum(-1),
        {"tail not summed": lambda x: whole_warps(x).sum(-1)},
    ),
    Problem(
        wb.define("logsumexp", lambda x: scipy.special.logsumexp(x, -1), "(n)->()"),
        lambda x: torch.logsumexp(x, -1),
        lambda x: jax.nn.logsumexp(x, -1),
        {"no maximum": lambda x: x.float().exp().sum(-1).log().to(x.dtype)},
    ),
]


def common_faults(right: Callable) -> dict[str, Callable]:
    """Those that suit any function: a little too large, and a last entry forgotten, in the values or the gradient."""

    def larger(x: Tensor) -> Tensor:
        return x * (1 + max(1e-3, 16 * torch.finfo(x.dtype).eps))

    def without_last(x: Tensor) -> Tensor:
        return x * (torch.arange(x.shape[-1]) < x.shape[-1] - 1) if x.ndim and x.shape[-1] > WARP else x

    faults = {}
    for name, change in {"too large": larger, "last entry lost": without_last}.items():
        faults[name] = lambda *inputs, change=change, **options: change(right(*inputs, **options))
        faults[f"gradient {name}"] = lambda x, *others, change=change, **options: right(
            with_gradient(x, change(x)), *others, **options
        )
    return faults


def run(problem: Problem, label: str, forward: Callable, dtype: str, seed: int, **how: Any) -> Report:
    started = time.process_time()
    report = wb.verify(problem.op, forward=forward, dtypes=dtype, seed=seed, isolate=False, **how)
    counts = collections.Counter(result.status for result in report.results)
    words = ", ".join([*(f"{count} {status}" for status, count in sorted(counts.items())), *sorted(report.causes)])
    seconds = time.process_time() - started
    print(f"{problem.op.name:12}{dtype:9}{label:31}{report.status:13}{seconds:5.1f} s  {words}", flush=True)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP")
    parser.add_argument("--dtype", action="append", help="default: float32 and bfloat16")
    parser.add_argument("--only", choices=["torch", "jax", "faults"], action="append")
    parser.add_argument("--seed", type=int, default=0)
    parsed = parser.parse_args()
    warnings.simplefilter("ignore")
    parts, right, planted = parsed.only or ["torch", "jax", "faults"], collections.Counter(), collections.Counter()
    for problem in (each for each in PROBLEMS if not parsed.ops or each.op.name in parsed.ops):
        jitted = jax.jit(problem.jax, static_argnames=list(problem.op.options))
        for dtype in parsed.dtype or ["float32", "bfloat16"]:
            for arrays, forward in {"torch": problem.torch, "jax": jitted}.items():
                if arrays in parts:
                    report = run(problem, arrays, forward, dtype, parsed.seed, arrays=arrays)
                    is_known = report.status == "fail" and (problem.op.name, arrays, dtype) in KNOWN
                    right["known to fail" if is_known else report.status] += 1
                    if report.status != "pass":
                        print(report, flush=True)
            for name, wrong in (problem.faults | common_faults(problem.torch)).items() if "faults" in parts else ():
                check = "gradient" if name.startswith("gradient") else "forward"
                planted[run(problem, name, wrong, dtype, parsed.seed, arrays="torch", checks=check).status] += 1
    print(f"right: {dict(right)}\nplanted: {dict(planted)}")
    return int(bool(right["fail"] or planted["pass"]))


if __name__ == "__main__":
    sys.exit(main())
