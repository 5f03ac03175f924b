"""Right and wrong implementations of the kernels that people most often write, for `benchmarks/forward_verdicts.py`.

The right ones are PyTorch's and JAX's own, and formulas written here: with float32 inside, or rounded at every step.
Each wrong one is the formula with float32 inside and one fault.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import torch
from torch import Tensor
from torch.nn import functional

Function = Callable[..., Any]
TILE, EPS = 32, 1e-5


class Problem(NamedTuple):
    formula: Function
    """Takes `fault=`. Without one it is the reference, in whichever type it is given."""
    faults: tuple[str, ...]
    torch: dict[str, Function]
    jax: Function
    shapes: Callable[[int], list[tuple[int, ...]]]
    """Those of the inputs, for a length of row."""


def whole_tiles(x: Tensor, fault: str | None) -> Tensor:
    return x[..., : x.shape[-1] // TILE * TILE] if fault == "tail left out of the sum" else x


def total(x: Tensor, fault: str | None) -> Tensor:
    if fault == "last term twice":
        x = torch.cat([x, x[..., -1:]], -1)
    if fault == "sum in the next narrower type":
        return sequential(x, torch.float16 if x.dtype == torch.float32 else torch.bfloat16)[..., -1:]
    return whole_tiles(x, fault).sum(-1, keepdim=True)


def sequential(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """The running sum, as one thread would keep it."""
    sums = [x[..., 0].to(dtype or x.dtype)]
    for column in x.unbind(-1)[1:]:
        sums.append((sums[-1] + column).to(sums[0].dtype))
    return torch.stack(sums, -1).to(x.dtype)


def softmax(x: Tensor, fault: str | None = None) -> Tensor:
    shifted = x - x.amax(-1, keepdim=True)
    weights = torch.exp2(shifted) if fault == "base 2" else shifted.exp()
    return weights / (weights.sum(-2, keepdim=True) if fault == "wrong axis" else total(weights, fault))


def online_logsumexp(x: Tensor, fault: str | None = None) -> Tensor:
    peak, running = torch.full_like(x[..., 0], -math.inf), torch.zeros_like(x[..., 0])
    for block in whole_tiles(x, fault).split(TILE, -1):
        new = torch.maximum(peak, block.amax(-1))
        running = running * (1 if fault == "no rescaling" else (peak - new).exp())
        running, peak = running + (block - new[..., None]).exp().sum(-1), new
    return running.log() + (0 if fault == "maximum not added back" else peak)


def logsumexp(x: Tensor, fault: str | None = None) -> Tensor:
    if fault:
        return online_logsumexp(x, fault)
    return (x - (peak := x.amax(-1, keepdim=True))).exp().sum(-1).log() + peak[..., 0]


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor, fault: str | None = None) -> Tensor:
    n = x.shape[-1]
    centred = x - (0 if fault == "mean not taken off" else total(x, fault) / n)
    variance = total(centred.square(), fault) / (n - (fault == "n − 1"))
    spread = variance.sqrt() + EPS if fault == "epsilon outside the root" else (variance + EPS).sqrt()
    return centred / spread * (gain.roll(1) if fault == "gain off by one" else gain) + bias


def rms_norm(x: Tensor, gain: Tensor, fault: str | None = None) -> Tensor:
    padded = -(-x.shape[-1] // TILE) * TILE if fault == "divided by the padded length" else x.shape[-1]
    x = x - x.mean(-1, keepdim=True) if fault == "mean taken off" else x
    return x * (total(x.square(), fault) / padded + (1e-6 if fault == "another epsilon" else EPS)).rsqrt() * gain


def attention(q: Tensor, k: Tensor, v: Tensor, fault: str | None = None) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** (-1 if fault == "divided by d" else -0.5)
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1 + (fault == "sees one key ahead"))
    return softmax(scores.masked_fill(future, 0 if fault == "masked with zero" else -math.inf)) @ v


def product(a: Tensor, b: Tensor, fault: str | None = None) -> Tensor:
    if fault in ("operands cut to 4 bits", "operands cut to TF32"):
        mask = -(1 << (20 if "4" in fault else 13))
        a, b = ((x.view(torch.int32) & mask).view(torch.float32) for x in (a, b))
    terms = whole_tiles(a, fault).shape[-1] - (fault == "last term left out")
    return a[:, :terms] @ b[:terms]


def gelu(x: Tensor, fault: str | None = None) -> Tensor:
    if fault in ("tanh approximation", "sigmoid approximation"):
        return functional.gelu(x, approximate="tanh") if "tanh" in fault else x * (1.702 * x).sigmoid()
    return x / 2 * (1 + (x if fault == "no √2" else x / math.sqrt(2)).erf())


def norm(x: Tensor, fault: str | None = None) -> Tensor:
    return (total(x.square(), fault)[..., 0] + (1e-4 if fault == "epsilon added" else 0)).sqrt()


def running_sum(x: Tensor, fault: str | None = None) -> Tensor:
    if fault == "carry lost between tiles":
        return torch.cat([block.cumsum(-1) for block in x.split(TILE, -1)], -1)
    return x.cumsum(-1) - (x if fault == "exclusive" else 0)


def log_softmax(x: Tensor, fault: str | None = None) -> Tensor:
    shifted = x - x.amax(-1, keepdim=True)
    return (x if fault == "maximum not taken off" else shifted) - total(shifted.exp(), fault).log()


def jax_layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    return jax.nn.standardize(x, epsilon=EPS) * gain + bias


def jax_attention(*operands: Any) -> Any:
    # The CPU has no product that takes float16 and gives float32, which this function asks for.
    q, k, v = (x.swapaxes(0, 1).astype(jnp.float32 if x.dtype == jnp.float16 else x.dtype) for x in operands)
    return jax.nn.dot_product_attention(q, k, v, is_causal=True).swapaxes(0, 1).astype(operands[0].dtype)


def in_single(function: Function, **keywords: Any) -> Function:
    """As a kernel does it: float32 inside, and one rounding at the end."""
    return lambda *inputs: function(*(x.float() for x in inputs), **keywords).to(inputs[0].dtype)


def rows(n: int) -> list[tuple[int, ...]]:
    return [(4, 9, n)]


OF_SUMS = ("tail left out of the sum", "last term twice")
NARROW_SUM = "sum in the next narrower type"
PROBLEMS = {
    "softmax": Problem(
        softmax,
        (*OF_SUMS, NARROW_SUM, "base 2", "wrong axis"),
        {
            "PyTorch's": partial(torch.softmax, dim=-1),
            "online": in_single(lambda x: (x - online_logsumexp(x)[..., None]).exp()),
        },
        jax.nn.softmax,
        rows,
    ),
    "log softmax": Problem(
        log_softmax,
        (*OF_SUMS, "maximum not taken off"),
        {"PyTorch's": partial(torch.log_softmax, dim=-1)},
        jax.nn.log_softmax,
        rows,
    ),
    "logsumexp": Problem(
        logsumexp,
        ("tail left out of the sum", "no rescaling", "maximum not added back"),
        {"PyTorch's": partial(torch.logsumexp, dim=-1), "online": in_single(online_logsumexp)},
        partial(jax.nn.logsumexp, axis=-1),
        rows,
    ),
    "layer norm": Problem(
        layer_norm,
        (*OF_SUMS, "mean not taken off", "n − 1", "epsilon outside the root", "gain off by one"),
        {"PyTorch's": lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias, EPS)},
        jax_layer_norm,
        lambda n: [*rows(n), (n,), (n,)],
    ),
    "RMS norm": Problem(
        rms_norm,
        (*OF_SUMS, NARROW_SUM, "divided by the padded length", "mean taken off", "another epsilon"),
        {"PyTorch's": lambda x, gain: functional.rms_norm(x, gain.shape, gain, EPS)},
        lambda x, gain: jax.nn.standardize(x, mean=jnp.zeros_like(x), epsilon=EPS) * gain,
        lambda n: [*rows(n), (n,)],
    ),
    "attention": Problem(
        attention,
        ("divided by d", "sees one key ahead", "masked with zero"),
        {"PyTorch's": partial(functional.scaled_dot_product_attention, is_causal=True)},
        jax_attention,
        lambda n: 3 * [(2, min(n, 131), 40)],
    ),
    "product": Problem(
        product,
        ("tail left out of the sum", "last term left out", "operands cut to 4 bits", "operands cut to TF32"),
        {"PyTorch's": torch.matmul, "one thread": in_single(lambda a, b: sequential(a[:, None] * b.T)[..., -1])},
        jnp.matmul,
        lambda n: [(19, n), (n, 35)],
    ),
    "GELU": Problem(
        gelu,
        ("tanh approximation", "sigmoid approximation", "no √2"),
        {"PyTorch's": functional.gelu},
        partial(jax.nn.gelu, approximate=False),
        rows,
    ),
    "L2 norm": Problem(
        norm,
        (*OF_SUMS, NARROW_SUM, "epsilon added"),
        {
            "PyTorch's": partial(torch.linalg.vector_norm, dim=-1),
            "one thread": in_single(lambda x: sequential(x * x)[..., -1].sqrt()),
        },
        partial(jnp.linalg.norm, axis=-1),
        rows,
    ),
    "running sum": Problem(
        running_sum,
        ("carry lost between tiles", "exclusive"),
        {"PyTorch's": partial(torch.cumsum, dim=-1), "one thread": in_single(sequential)},
        partial(jnp.cumsum, axis=-1),
        rows,
    ),
}


def _with_zero(y: Tensor, where: Any) -> Tensor:
    y = y.clone()
    y[where] = 0
    return y


SPOILED: dict[str, Callable[[Tensor], Tensor]] = {
    "1% too large": lambda y: y * 1.01,
    "5% too large": lambda y: y * 1.05,
    "zeros": torch.zeros_like,
    "last column not written": lambda y: _with_zero(y, (..., -1)),
    "last item is the first": lambda y: torch.cat([y[:-1], y[:1]]),
    "rounded to bfloat16": lambda y: y.bfloat16().float(),
}
"""Faults that any operation may have, as changes to its result."""
