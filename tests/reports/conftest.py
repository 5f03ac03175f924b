from dataclasses import replace

import pytest

from workbench.reports.report import Report
from workbench.reports.result import Result

PROVENANCE = {"backend": "emulator: no GPU was used", "hardware": "Some CPU", "duration": "31 s"}


@pytest.fixture
def result():
    """Makes a result that differs from a plain pass in what is named."""
    plain = Result("solve", "emulator", "solve/float32/4x4/s0", "float32", "forward", "pass", 3.0, 30.0)
    return lambda status="pass", **changes: replace(plain, status=status, **changes)


@pytest.fixture
def report():
    return lambda *results, notes=(), partial=False, **facts: Report(
        results, PROVENANCE | facts, notes, partial=partial
    )
