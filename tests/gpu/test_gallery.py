"""Every faulty kernel in gallery.cu is reported with the right kind and lines, and no corrected twin is."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import workbench as wb
from workbench.host.compiler import find_compiler

GALLERY = Path(__file__).with_name("gallery.cu")


class Exhibit(NamedTuple):
    name: str
    kind: str
    launch: tuple[int, ...]
    words: str
    lines: tuple[int, ...]


def exhibits():
    text = GALLERY.read_text()
    for found in re.finditer(r"^// ([\w-]+) <<<(.*)>>> (.*)\nKERNEL\((\w+)\)(?s:.*?)^}", text, re.MULTILINE):
        first = text.count("\n", 0, found.start()) + 1
        lines = tuple(first + k for k, line in enumerate(found[0].splitlines()) if line.endswith("// here"))
        yield Exhibit(found[4], found[1], (*map(int, found[2].split(",")), 0)[:3], found[3], lines)


def can_be_seen(exhibit):
    """Clang copies a vector without checking its alignment, as docs/your-cuda.md says."""
    copies_a_vector = exhibit.kind == "misaligned" and exhibit.name.startswith("vector")
    return not (copies_a_vector and not wb.backends.why_unavailable("emulator") and find_compiler().is_clang)


EXHIBITS = list(exhibits())
each_exhibit = pytest.mark.parametrize("exhibit", list(filter(can_be_seen, EXHIBITS)), ids=lambda exhibit: exhibit.name)


def arrays():
    return np.zeros(100, np.float32), np.arange(1, 101, dtype=np.float32), 100


@pytest.fixture(scope="module")
def launchers():
    """One host function launches any of them, so that the whole gallery takes two compiles."""
    launches = [
        f"if (which == {number}) {exhibit.name}<<<{', '.join(map(str, exhibit.launch))}>>>(out, in, n);"
        for number, exhibit in enumerate(EXHIBITS)
    ]
    code = (
        f'#include "{GALLERY}"\nvoid launch(int which, float* out, const float* in, int n) {{ {" ".join(launches)} }}'
    )
    modules = [wb.CudaModule(code=code, checked=True, defines={"FAULTY": k}, timeout=0.3) for k in (1, 0)]
    return [module.get_host_function("launch") for module in modules]


def assert_reported(exhibit, faulty, corrected):
    out, *rest = arrays()
    with pytest.raises(wb.KernelFault) as caught:
        faulty(out, *rest)
    fault = caught.value
    assert (fault.kind, fault.lines) == (exhibit.kind, exhibit.lines), str(fault)
    for words in (exhibit.name, exhibit.words, *(f"gallery.cu:{line}" for line in exhibit.lines)):
        assert words in str(fault)
    assert not out.any()
    corrected(*arrays())


def test_every_kernel_of_the_gallery_is_read():
    assert len(EXHIBITS) == GALLERY.read_text().count("\nKERNEL(") >= 25
    assert len({exhibit.kind for exhibit in EXHIBITS}) == 6


@each_exhibit
def test_launched_by_host_code(exhibit, launchers):
    number = EXHIBITS.index(exhibit)
    assert_reported(exhibit, *(lambda *args, launch=launch: launch(number, *args) for launch in launchers))


@pytest.mark.slow
@each_exhibit
def test_launched_from_python(exhibit):
    def launcher(faulty):
        kernel = wb.CudaModule(GALLERY, checked=True, defines={"FAULTY": faulty}, timeout=0.3).get_function(
            exhibit.name
        )
        return lambda *args: kernel(*exhibit.launch[:2], args, shared_mem=exhibit.launch[2])

    assert_reported(exhibit, launcher(1), launcher(0))
