"""The matrices that an operation's first operand is drawn from, after those of LAPACK's test suite."""

import functools
import math
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from workbench.cases import named_matrices as named
from workbench.cases.draw import Draw
from workbench.core import dtypes
from workbench.core.arrays import Shape
from workbench.operations.operation import Operation, Structure
from workbench.operations.ratios import adjoint_of

Maker = Callable[[Draw, Shape], np.ndarray]
MILD = 10
"""The condition of the "random" family: a Gaussian matrix is now and then too ill-conditioned to judge."""
CONSISTENT = "+Ax"
"""After a family's name, it makes a system's right-hand sides A·x for a random x.

A random right-hand side has a huge solution if A is ill-conditioned, and beside that any residual looks small.
"""


class Family(NamedTuple):
    make: Maker
    gradient: Literal["must conclude", "may be inconclusive", "skip"] = "skip"
    """Skipped where it does not exist, or does not fit the dtype."""
    scale: float = 1
    """Of the matrix, and of a system's right-hand sides with it."""
    largest: int = 2**31
    """The order up to which the family is of use."""
    broken: bool = False
    """Whether the batch's middle matrix must be reported as a failure."""
    others: Maker = Draw.normal
    """Makes the remaining operands."""
    has_limit: bool = False
    """Whether the answer tends to a finite one as the bad entry grows. LAPACK gives that, so others may too."""
    real: bool = False
    """Whether the values, cotangents included, are real even in a complex dtype."""
    swept: bool = True
    """Whether the sweep over families takes it. A new one is listed in `pairs.py`, so that no released id shifts."""
    may_round_away: bool = False
    """Whether rounding may leave a right algorithm a tiny pivot where LU's is exactly zero."""


def _conditioned(structure: Structure, condition: float) -> Maker:
    if structure == "triangular":  # R has the singular values of Q·R
        return lambda draw, shape: adjoint_of(np.linalg.qr(draw.conditioned(shape, condition)).R)
    return lambda draw, shape: draw.conditioned(shape, condition, positive=structure == "positive")


def _fixed(matrix: Callable[[int], np.ndarray]) -> Maker:
    return lambda draw, shape: np.broadcast_to(matrix(shape[-1]), shape)


def _edited(make: Maker, where: tuple, value: float, *, middle_only: bool = False) -> Maker:
    def edit(draw: Draw, shape: Shape) -> np.ndarray:
        a = make(draw, shape).copy()
        (a[tuple(extent // 2 for extent in shape[:-2])] if middle_only else a)[..., *where] = value
        return a

    return edit


def _masked(make: Maker, mask: Callable[[int], np.ndarray]) -> Maker:
    return lambda draw, shape: make(draw, shape) * mask(shape[-1])


def _diagonal(draw: Draw, shape: Shape) -> np.ndarray:
    return np.eye(shape[-1]) * (2 + draw.spaced(shape[:-1]))[..., None]


def _tiny_leading(draw: Draw, shape: Shape) -> np.ndarray:
    """Well conditioned, but ruinous without pivoting."""
    a = named.cyclic_shift(shape[-1]) + draw.normal(shape) / (8 * shape[-1])
    a[..., 0, 0] = dtypes.eps(draw.dtype) ** 2 if shape[-1] > 1 else 1
    return a


def _spectrum(draw: Draw, shape: Shape, pairs: int) -> np.ndarray:
    """A block diagonal matrix with well separated eigenvalues, of which a real one has `pairs` conjugate pairs."""
    batch, n = shape[:-2], shape[-1]
    if draw.is_complex:
        return np.eye(n) * draw.scattered((*batch, n))[..., None]
    values, blocks = draw.scattered((*batch, pairs)), np.zeros(shape)
    first, real = np.arange(0, 2 * pairs, 2), np.arange(2 * pairs, n)
    blocks[..., first, first] = blocks[..., first + 1, first + 1] = values.real
    blocks[..., first, first + 1], blocks[..., first + 1, first] = 0.6 + values.imag / 2, -0.6 - values.imag / 2
    blocks[..., real, real] = draw.spaced((*batch, len(real)))
    return blocks


def _similar(make: Maker, condition: float) -> Maker:
    def transform(draw: Draw, shape: Shape) -> np.ndarray:
        basis = draw.conditioned(shape, condition)
        return basis @ make(draw, shape) @ np.linalg.inv(basis)

    return transform


def _separated(draw: Draw, shape: Shape) -> np.ndarray:
    """A line has little room, so however large the matrix, only a dozen or so of its eigenvalues are real."""
    return _spectrum(draw, shape, max(shape[-1] // 3, shape[-1] // 2 - 6))


def _clustered(draw: Draw, shape: Shape) -> np.ndarray:
    return np.eye(shape[-1]) * (1 + dtypes.eps(draw.dtype) ** 0.75 * draw.spaced(shape[:-1]))[..., None]


def _repeated(draw: Draw, shape: Shape) -> np.ndarray:
    """Each eigenvalue comes twice, and has two eigenvectors."""
    n = shape[-1]
    return np.eye(n) * np.repeat(2 + draw.spaced((*shape[:-2], (n + 1) // 2)), 2, axis=-1)[..., None, :n]


def _reducible(draw: Draw, shape: Shape) -> np.ndarray:
    """Triangular but for a dense block in the middle, and then permuted, which balancing has to undo."""
    n = shape[-1]
    middle, size = slice(n // 4, n - n // 4), n - 2 * (n // 4)
    a = np.triu(draw.normal(shape), 1) / n + _diagonal(draw, shape) + 2 * np.eye(n)
    a[..., middle, middle] = _similar(_separated, 3)(draw, (*shape[:-2], size, size))
    for index in np.ndindex(shape[:-2]):
        order = draw.rng.permutation(n)
        a[index] = a[index][np.ix_(order, order)]
    return a


def _far_from_normal(draw: Draw, shape: Shape) -> np.ndarray:
    return _separated(draw, shape) + 10 * np.triu(draw.normal(shape), 2)


def _badly_scaled(draw: Draw, shape: Shape) -> np.ndarray:
    scales = 10 ** (3 * draw.spaced(shape[:-1]))
    return _similar(_separated, 3)(draw, shape) * scales[..., :, None] / scales[..., None, :]


def _ones(draw: Draw, shape: Shape) -> np.ndarray:
    """For int8, the value whose square is largest."""
    return np.full(shape, -128 if dtypes.is_integer(draw.dtype) else 1)


def _positive(draw: Draw, shape: Shape) -> np.ndarray:
    return np.minimum(abs(draw.normal(shape)), 127)


def _mixed_scales(make: Maker, factor: float, *, square: bool) -> Maker:
    """Large, small and ordinary in turn along the first axis, but alike within a `square` matrix that is factored."""

    def scaled(draw: Draw, shape: Shape) -> np.ndarray:
        batch = shape[:-2] if square else shape[:1]
        scales = np.resize([factor, 1 / factor, 1], batch)
        return make(draw, shape) * scales.reshape(batch + (1,) * (len(shape) - len(batch)))

    return scaled


def _scaled_families(random: Maker, dtype: np.dtype) -> dict[str, Family]:
    eps, largest = dtypes.eps(dtype), dtypes.largest(dtype)
    families = {
        "near-underflow": Family(random, scale=dtypes.smallest_normal(dtype) / eps),
        "near-overflow": Family(random, scale=2.0 ** math.floor(math.log2(largest * eps))),
    }
    if dtype not in dtypes.HALF:
        families |= {
            "small": Family(random, "must conclude", 1e-6),
            "large": Family(random, "must conclude", 1e6),
        }
    return families


def _solver_families(structure: Structure, random: Maker, dtype: np.dtype) -> dict[str, Family]:
    corners = ([-1, 0], [0, -1])  # so that either triangle holds one
    families = {
        "diagonal": Family(_diagonal, "must conclude"),
        "nan": Family(_edited(random, corners, np.nan, middle_only=True), broken=True),
        "infinity": Family(
            _edited(random, corners, np.inf, middle_only=True),
            broken=True,
            has_limit=structure in ("invertible", "triangular"),
        ),
    }
    if structure != "diagonalizable":
        families |= {name: _of_condition(structure, name, dtype) for name in condition_names(dtype)}
        families["tiny-pivots"] = Family(random, scale=256 * dtypes.smallest_normal(dtype))
    return families


def condition_names(dtype: np.dtype) -> list[str]:
    """The families of a well-conditioned matrix, of one that costs half the digits, and one that costs nearly all."""
    hardest = 0.1 / dtypes.eps(dtype)
    names = (f"condition-{condition:.0e}" for condition in (2, hardest**0.5, hardest))
    return [name.replace("e+00", "").replace("e+0", "e").replace("e+", "e") for name in names]


def _of_condition(structure: Structure, name: str, dtype: np.dtype) -> Family:
    condition = float(name.removeprefix("condition-"))
    make = _similar(_separated, condition) if structure == "diagonalizable" else _conditioned(structure, condition)
    if condition * dtypes.eps(dtype) > 0.05:
        return Family(make)
    return Family(make, "must conclude" if condition <= MILD else "may be inconclusive")


def _own_families(structure: Structure, random: Maker) -> dict[str, Family]:
    everything, last_column = np.s_[:, :], np.s_[:, -1]
    hilbert = Family(_fixed(named.hilbert), largest=5)
    singular = Family(_edited(random, everything, 1, middle_only=True), broken=True, may_round_away=True)
    if structure == "invertible":
        return {
            "triangular": Family(_conditioned("triangular", MILD), "must conclude"),
            "permutation": Family(_fixed(named.cyclic_shift), "must conclude"),
            "tiny-leading": Family(_tiny_leading, "must conclude"),
            "hilbert": hilbert,
            "kahan": Family(_fixed(named.kahan), largest=24),
            "grcar": Family(_fixed(named.grcar), "must conclude"),
            "frank": Family(_fixed(named.frank), largest=8),
            "wilkinson": Family(_fixed(named.wilkinson), largest=40),
            "singular": singular,
            "zero-column": Family(_edited(random, last_column, 0, middle_only=True), broken=True),
        }
    if structure == "triangular":
        return {
            "kahan": Family(_fixed(lambda n: named.kahan(n).T), largest=24),
            "singular": Family(_edited(random, ([0, -1], [0, -1]), 0, middle_only=True), broken=True),
        }
    if structure == "positive":
        return {
            "hilbert": hilbert,
            "singular": singular,
            "indefinite": Family(_edited(random, (-1, -1), -1, middle_only=True), broken=True),
        }
    return {
        "hermitian": Family(
            _similar(lambda draw, shape: _diagonal(draw, shape) - 2 * np.eye(shape[-1]), 1), "must conclude"
        ),
        "conjugate-pairs": Family(
            _similar(lambda draw, shape: _spectrum(draw, shape, shape[-1] // 2), 3), "must conclude"
        ),
        "cyclic-shift": Family(_fixed(named.cyclic_shift), "must conclude"),
        "triangular": Family(_masked(Draw.normal, np.tri)),
        "zero": Family(_fixed(lambda n: np.zeros((n, n)))),
        "clustered": Family(_similar(_clustered, 3)),
        "repeated": Family(_similar(_repeated, 3), swept=False),
        "reducible": Family(_reducible, "may be inconclusive", swept=False),
        "far-from-normal": Family(_similar(_far_from_normal, 1)),
        "badly-scaled": Family(_badly_scaled),
        "jordan": Family(_fixed(named.jordan)),
        "hidden-jordan": Family(_similar(_fixed(named.jordan), 1)),
        "hilbert": Family(_fixed(named.hilbert)),
        **{matrix.__name__: Family(_fixed(matrix)) for matrix in (named.kahan, named.grcar, named.frank)},
    }


def _general_families(dtype: np.dtype) -> dict[str, Family]:
    """Values at which a function of a row goes wrong. All but "all-large" change the first input alone."""
    # The exponential of this overflows, and that of its negative is zero. The half types compute in float32.
    beyond_exp = 1000 if dtypes.real_of(dtype) == dtypes.FLOAT64 else 120

    def large(draw: Draw, shape: Shape) -> np.ndarray:
        return beyond_exp * np.tanh(draw.normal(shape).real) * np.sign(draw.normal(shape))

    def peak_last(draw: Draw, shape: Shape) -> np.ndarray:
        """The longest axis ends on its largest entries in the first item, and on its smallest in the others."""
        x = draw.normal(shape)
        if x.size and shape:
            last = np.moveaxis(x, int(np.argmax(shape)), -1)[..., -1:]
            last -= 8
            last[:1] += 16
        return x

    def eightfold(draw: Draw, shape: Shape) -> np.ndarray:
        return 8 * draw.normal(shape)

    return {
        "random": Family(Draw.normal, "must conclude"),
        "large": Family(large, "may be inconclusive"),
        "peak-last": Family(peak_last, "may be inconclusive"),
        "all-large": Family(eightfold, "may be inconclusive", others=eightfold),
        "small": Family(Draw.normal, "may be inconclusive", 2.0**-9),
        "shifted-up": Family(lambda draw, shape: draw.normal(shape) + beyond_exp, "may be inconclusive"),
        "shifted-down": Family(lambda draw, shape: draw.normal(shape) - beyond_exp, "may be inconclusive"),
        "mixed-scales": Family(_mixed_scales(Draw.normal, beyond_exp / 2, square=False), "may be inconclusive"),
    }


def families_of(op: Operation, dtype: np.dtype) -> dict[str, Family]:
    """An operation that draws all its own inputs has "random" alone, since any other might leave its domain."""
    families = families_for(op.structure, dtype)
    return families if op.takes_families else {"random": families["random"]}


@functools.cache
def families_for(structure: Structure, dtype: np.dtype) -> dict[str, Family]:
    if structure == "general":
        return _general_families(dtype)
    is_solver = structure not in ("data", "product")
    random: Maker = Draw.normal
    if is_solver:
        random = _similar(_separated, 3) if structure == "diagonalizable" else _conditioned(structure, MILD)
    # "poisoned" is "random" with NaN wherever the operation must not read.
    families = {"random": Family(random, "must conclude"), "poisoned": Family(random, "must conclude")}
    if not dtypes.is_integer(dtype):
        mixed = _mixed_scales(random, 32 if dtype == dtypes.FLOAT16 else 1e6, square=is_solver)
        families |= _scaled_families(random, dtype) | {"mixed-scales": Family(mixed, "must conclude", swept=False)}
    if structure == "product":
        families |= {"ones": Family(_ones, others=_ones), "positive": Family(_positive, others=_positive)}
    if is_solver:
        families |= _solver_families(structure, random, dtype) | _own_families(structure, random)
    return families


def _for_diagnosis(structure: Structure, families: dict[str, Family]) -> dict[str, Family]:
    """No plan lists these. They show what a failure depends on."""
    extra = {"real": families.get("hermitian", families["random"])._replace(real=True)}
    if structure == "invertible":  # a dominant matrix is dense, yet needs no pivoting
        extra["symmetric"] = Family(_conditioned("positive", MILD), "must conclude", real=True)
        extra["dominant"] = Family(
            lambda draw, shape: _diagonal(draw, shape) + draw.normal(shape) / (4 * shape[-1]), "must conclude"
        )
    return extra


def find_family(structure: Structure, dtype: np.dtype, name: str) -> Family:
    if name.endswith(CONSISTENT):
        return find_family(structure, dtype, name.removesuffix(CONSISTENT))._replace(gradient="skip")
    families = families_for(structure, dtype)
    families = families if name in families else families | _for_diagnosis(structure, families)
    if name in families:
        return families[name]
    if "nan" in families and re.fullmatch(r"condition-[1-9]\d*(\.\d+)?(e\d\d?)?", name):
        return _of_condition(structure, name, dtype)
    raise ValueError(f"unknown family {name!r}: choose from {', '.join(families)}")
