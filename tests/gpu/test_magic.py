import numpy as np
import pytest

import workbench as wb
from workbench.core.errors import KernelError

CELL = """template <int N> __global__ void waits_for_its_arguments() {}
__global__ void needs_a_gpu() { asm("exit;"); }
__global__ void fill(float* x) {
    x[threadIdx.x] = VALUE;
}
"""


@pytest.fixture
def shell():
    kind = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    settings = pytest.importorskip("traitlets.config").Config({"HistoryManager": {"enabled": False}})
    shell = kind.instance(config=settings)
    shell.run_line_magic("reload_ext", "workbench")
    yield shell
    shell.restore_sys_module_state()
    kind.clear_instance()


def test_a_cell_becomes_a_module_with_the_cells_line_numbers(shell):
    shell.run_cell_magic("cuda", "mine --checked -D VALUE=3", CELL)
    fill, x = shell.user_ns["mine"].get_function("fill"), np.zeros(2, np.float32)
    fill(1, 2, (x,))
    assert x.tolist() == [3, 3]
    with pytest.raises(wb.KernelFault) as caught:
        fill(1, 3, (x,))
    assert caught.value.lines == (5,)


def test_an_error_shows_under_its_own_cell(shell):
    from IPython.core.error import UsageError

    with pytest.raises(UsageError, match="--chekced"):
        shell.run_cell_magic("cuda", "--chekced", CELL)
    with pytest.raises(KernelError, match=r"code.cu:5: error: .*VALUE"):
        shell.run_cell_magic("cuda", "", CELL)
    assert "module" not in shell.user_ns
