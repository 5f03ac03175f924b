"""Our own kernels in the checked build."""

import pickle
import re
import shutil
from math import prod

import pytest

import workbench as wb
from tests.support import names
from tools.kernel_coverage import kernels_by_case
from workbench.backends.emulator import EmulatorBackend
from workbench.resources import KERNELS

SOURCES = KERNELS / "cuda"


def form_of(kernel):
    """An instantiation, less its dtype but for whether that is complex."""
    return re.sub(r"\b(float|double|__half|__nv_bfloat16|signed char|int)\b", "T", kernel.expression)


def covering_cases():
    """The smallest cases that launch each kernel in each size class, with a tile that is not full."""

    def preference(case):
        has_full_tile = all(extent % 4 == 0 for shape in case.shapes for extent in shape[-1:])
        size = sum(map(prod, case.shapes))
        return case.dtype.name not in ("float32", "complex64"), size < 9 or has_full_tile, size, case.id

    seen, chosen = set(), {}
    for case, kernels in sorted(kernels_by_case("emulator").items(), key=lambda item: preference(item[0])):
        forms = set(map(form_of, kernels))
        if forms - seen and not case.family.broken:
            seen |= forms
            chosen[case] = kernels
    return chosen


def test_every_kernel_is_clean_in_every_size_class():
    cases = covering_cases()
    declared = {
        name
        for file in SOURCES.glob("*.cu")
        for name in re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", file.read_text())
    }
    assert {
        re.match(r"wb::(\w+)", kernel.expression)[1] for kernels in cases.values() for kernel in kernels
    } == declared
    report = wb.verify(cases=[case.id for case in cases], level="full", checked=True)
    assert set(report.to_frame().case) == {case.id for case in cases}
    assert report.status == "pass", report


@pytest.mark.slow
@pytest.mark.parametrize("op", names())
def test_every_case_is_clean(op):
    report = wb.verify(op, checked=True, timeout=600)
    assert report.status == "pass", report


@pytest.mark.parametrize(
    ("file", "old", "new", "op", "words"),
    [
        (
            "transpose.cu",
            "__syncthreads();",
            "",
            "transpose",
            r"race in wb::transpose\w*<float>.*shared tile\[.*transpose.cu",
        ),
        (
            "entries.cuh",
            "min(first + k * blockDim.x, size - 1)",
            "first + k * blockDim.x",
            "scal",
            r"out-of-bounds .* reads x\[",
        ),
    ],
    ids=["missing barrier", "read past the end"],
)
def test_a_planted_fault_is_found(tmp_path, file, old, new, op, words):
    sources = shutil.copytree(SOURCES, tmp_path / "kernels")
    before, found, after = (sources / file).read_text().rpartition(old)
    assert found
    (sources / file).write_text(before + new + after)
    backend = pickle.loads(pickle.dumps(EmulatorBackend(sources, checked=True)))
    frame = wb.verify(op, backend=backend, dtypes="float32", checks="forward", isolate=False).to_frame()
    assert frame.message[frame.cause == "kernel-fault"].str.contains(words).any(), frame.message.unique()
