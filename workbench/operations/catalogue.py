"""The operations, for whatever lists them: checks, menus, the command line and the docs."""

import difflib

from workbench import ops
from workbench.operations.operation import Operation


def operations() -> list[Operation]:
    return [getattr(ops, name) for name in ops.__all__]


def find(op: str | Operation) -> Operation:
    if isinstance(op, Operation):
        return op
    if op not in ops.__all__:
        close = difflib.get_close_matches(str(op), ops.__all__, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(ops.__all__)}"
        raise ValueError(f"unknown operation {op!r}: {hint}")
    return getattr(ops, op)
