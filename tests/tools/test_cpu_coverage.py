import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tools.cpu_coverage.counts import instantiations
from workbench.backends.cpu import native, pieces, solvers, threads
from workbench.backends.cpu.backend import CpuBackend
from workbench.backends.cpu.compiler import kernel
from workbench.cases.plan import builtin_cases
from workbench.checks.runner import dry_run
from workbench.core import dtypes
from workbench.core.resources import KERNELS
from workbench.operations import catalogue
from workbench.verification.verify import CHECKS


def test_the_full_level_calls_every_instantiation(cpu, monkeypatch):
    called = set()

    def record(self, key):
        runner, name, *settings = key
        called.add(kernel("", f"{runner}<{name}>", *settings).expression)
        return lambda *arguments: None

    monkeypatch.setattr(native.Native, "_load", record)
    monkeypatch.setattr(solvers, "_redo", lambda *arguments: None)
    backend = CpuBackend()
    for op in map(catalogue.find, ["gemm", *solvers.PLANS]):
        # The other gradients have no kernel of their own, and would index by pivots that nothing has written.
        checks = CHECKS if op.name in solvers.FUSED_VJPS else ("forward",)
        for case in builtin_cases(op, dtypes.LAPACK, "full", 0):
            if case.family_name == "random" and case.layout == "contiguous" and all(map(all, case.shapes)):
                with np.errstate(all="ignore"):
                    dry_run(case, checks, backend)
    assert called == {each.expression for each in instantiations(KERNELS / "cpu")}


def test_verify_tries_the_threads_although_it_holds_blas_to_one(cpu, monkeypatch):
    for name in threads.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    arguments = {"backend": cpu, "dtypes": "float64", "level": "full", "cases": "*/3x23401x4x4/*", "checks": "forward"}
    assert wb.verify("scal", **arguments).status == "pass"
    monkeypatch.setattr(pieces, "side_by_side", lambda tasks: tasks[0]())
    assert wb.verify("scal", **{**arguments, "seed": 1}).status == "fail"


def test_the_tool_lists_what_one_case_leaves_unreached(cpu, tmp_path):
    if not shutil.which("gcov") or CpuBackend().native.compiler.version.startswith("clang"):
        pytest.skip("it needs g++ and gcov")
    case = "cholesky/float32/3x4x4/random/contiguous/upper=False/s0"
    command = [sys.executable, "-m", "tools.cpu_coverage", "--folder", str(tmp_path), "--cases", case]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    missed_lines = output.partition("Lines reached")[2].partition("Branches taken")[0]
    assert "Instantiations run: 2 of" in output
    assert "eliminate(i, row, PANEL);" in missed_lines
    assert "eliminate(i, row, i);" not in missed_lines
