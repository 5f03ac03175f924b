"""One verdict on one case."""

import math
from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "fail", "inconclusive", "unsupported", "waived"]
Check = Literal["forward", "gradient"]


@dataclass(frozen=True)
class Result:
    op: str
    backend: str
    case: str
    """The id, which rebuilds the case's arrays."""
    dtype: str
    check: Check
    status: Status
    ratio: float = math.nan
    """Error ÷ the error that a correct implementation may make, for the worst matrix of the batch."""
    limit: float = math.nan
    cause: str | None = None
    """On a failure, its short name."""
    message: str = ""
    operand: str | None = None
    """The input whose gradient was judged."""
    resolution: float = math.nan
    """The smallest relative error in that gradient which this run could see."""
    matrix: str | None = None
    """The name of the user's matrix; None for a built-in case."""
    must_conclude: bool = False
    """A well-conditioned built-in case: left inconclusive, it keeps the report from passing."""
    again: str = ""
    """A line of Python that runs this case again."""
    evidence: str = ""
    """Why the cause was named."""
    smallest: str = ""
    """The id of the smallest case found that fails in the same way. `again` then runs that one."""
    waiver: str = ""
    """On a waived failure, the reason that was given."""
