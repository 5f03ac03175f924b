"""Precision below the dtype's: which cases a declared one can hold, and which undeclared one explains a failure."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from workbench.checks.verdict import Cause
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.core.precision import FORMATS, Arithmetic, Format, Precision

COMMON = (
    *(Precision(inputs="float32"), Precision(accumulate="float32")),
    *(Precision(inputs="tf32"), Precision(accumulate="float16")),
    *(Precision(inputs="bfloat16"), Precision(accumulate="bfloat16")),
    *(Precision(inputs="float8_e4m3fn"), Precision(inputs="float8_e5m2")),
)
"""The finest first, since a coarser one would admit its errors too."""
FLUSHING = Precision(flush_subnormals=True)
FAR_FINER = 32
"""A precision fits only if one with an ε this much smaller would not do. Any small error is within some coarse one."""


def fitting_precision(
    dtype: np.dtype, passes: Callable[[Arithmetic], bool], returned: np.ndarray | None = None
) -> Cause | None:
    """The cause, if the result `passes` under a precision in common use, and needs about as much as that admits.

    With the result as it was `returned`, a narrow output type can be told from its digits.
    """
    if flushing := fitting_flush(dtype, passes):
        return flushing
    for precision in (*_output_types(returned), *COMMON):
        arithmetic = Arithmetic.of(precision, dtype)
        if any(arithmetic) and passes(arithmetic):
            if passes(arithmetic.finer(FAR_FINER)):
                return None
            return Cause("precision", f"This would pass with precision={precision!r}.", precision=precision)
    return None


def with_precision(fitted: Cause, returned: np.ndarray, dtype: np.dtype, passes: Callable[[Arithmetic], bool]) -> Cause:
    """Adds the precision that fits, to a cause that found the error small and without pattern, or found nothing."""
    if not (fitted.name == "precision" or fitted.is_blank) or not (
        narrow := fitting_precision(dtype, passes, returned)
    ):
        return fitted
    return narrow._replace(evidence=f"{fitted.evidence} {narrow.evidence}".strip(), pattern=fitted.pattern)


def widened(cause: Cause, others: Iterable[Cause]) -> Cause:
    """Names the coarsest precision that any failure of one fault needs: a short sum hides a narrow accumulator."""
    if cause.precision not in COMMON:
        return cause
    coarsest = max((each.precision for each in (cause, *others) if each.precision in COMMON), key=COMMON.index)
    return cause._replace(evidence=cause.evidence.replace(repr(cause.precision), repr(coarsest)), precision=coarsest)


def fitting_flush(dtype: np.dtype, passes: Callable[[Arithmetic], bool]) -> Cause | None:
    """The cause, if the result `passes` once subnormal numbers may be taken for zero."""
    if dtypes.is_integer(dtype) or not passes(Arithmetic.of(FLUSHING, dtype)):
        return None
    # float16's subnormals reach so high that flushing them would excuse the rounding of a short sum too.
    if dtype in dtypes.HALF and passes(Arithmetic.of(Precision(accumulate=dtype), dtype)):
        return None
    return Cause(
        "subnormal", f"Subnormal numbers seem to be taken for zero: it would pass with precision={FLUSHING!r}."
    )


def _output_types(returned: np.ndarray | None) -> Iterator[Precision]:
    if returned is None or not returned.size:
        return
    for name in ("bfloat16", "float16", "float32"):
        if np.array_equal(FORMATS[name].round(returned), lift(returned), equal_nan=True):
            yield Precision(output=name)


def out_of_range(formats: Iterable[Format | None], items: Iterable[np.ndarray]) -> Format | None:
    """The first format that cannot hold these values, each of which is the largest entry of some matrix."""
    sizes = np.concatenate([np.zeros(0), *map(np.ravel, items)])
    sizes = sizes[sizes > 0]
    for each in filter(None, formats):
        if (sizes > each.largest).any() or (sizes < each.smallest_normal).any():
            return each
    return None
