"""Arguments as the bytes that a kernel receives, checked against its compiled signature.

CuPy would pass every int as 64 bits and check nothing. The GPU and the emulator both get theirs from here.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from workbench.host.kernel import Kernel


class Packed(NamedTuple):
    """A pointer or a struct."""

    data: bytes
    owners: object = None
    """The arrays that it points into, which must outlive the launch."""


Argument: TypeAlias = Packed | int | np.generic


def marshal(kernel: Kernel, sizes: Sequence[int], arguments: Sequence[Argument]) -> list[bytes]:
    if len(arguments) != len(sizes):
        raise TypeError(f"{kernel.expression} takes {len(sizes)} arguments, not {len(arguments)}")
    values = []
    for place, (size, argument) in enumerate(zip(sizes, arguments, strict=True), 1):
        if isinstance(argument, Packed):
            data = argument.data
        elif isinstance(argument, int) and size in (4, 8):
            try:
                data = argument.to_bytes(size, "little", signed=True)
            except OverflowError:
                raise ValueError(f"argument {place} of {kernel.expression}: {argument} does not fit") from None
        elif isinstance(argument, np.generic):
            data = np.asarray(argument).tobytes()
        else:
            raise TypeError(f"argument {place} of {kernel.expression}: cannot pass {argument!r} as {size} bytes")
        if len(data) != size:
            raise TypeError(f"argument {place} of {kernel.expression} has {size} bytes, not {len(data)}")
        values.append(data)
    return values
