"""What emulating a user's kernel takes, in time and memory: `python -m benchmarks.emulation`.

These are the host's figures. They say nothing of a GPU.
"""

import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import workbench as wb

SGEMM = Path(__file__).parents[1] / "tests" / "gpu" / "tutorial" / "sgemm.cu"
SMALL = "__global__ void fill(float* x) { x[threadIdx.x] = VALUE; }"
# The most that the checks remember: two threads read each element, and then one writes it.
NEIGHBOURS = """
template <class T> __global__ void smooth(T* x) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    const T sum = x[i] + x[i ^ 1];
    __syncthreads();
    x[i] = sum;
}
template <class T> __global__ void scale(T* x) { x[size_t(blockIdx.x) * blockDim.x + threadIdx.x] *= 2; }
"""


def timed(label: str, run: Callable[[], object], repeats: int = 3) -> None:
    wall, cpu = [], []
    for _ in range(repeats):
        started, used = time.perf_counter(), sum(os.times()[:4])
        run()
        wall.append(time.perf_counter() - started)
        cpu.append(sum(os.times()[:4]) - used)
    print(f"{label:<48}{statistics.median(wall):6.2f} s  ({statistics.median(cpu):.2f} s of CPU)", flush=True)


def time_sgemm(checked: bool) -> None:
    n = 256
    a, b, c = np.random.default_rng(0).standard_normal((3, n, n), np.float32)
    kernel = wb.CudaModule(SGEMM, checked=checked).get_function("sgemm_shared<32>")
    timed(f"256³ tiled sgemm, {checked=}", lambda: kernel((8, 8), (32, 32), (n, n, n, 1, a, b, 0, c)))
    np.testing.assert_allclose(c, a @ b, atol=1e-3)


def edit_and_run(checked: bool, values: list[int]) -> None:
    value, x = values.pop(), np.zeros(32, np.float32)
    wb.CudaModule(code=SMALL.replace("VALUE", str(value)), checked=checked).get_function("fill")(1, 32, (x,))
    assert (x == value).all()


def memory_ratio(name: str, dtype: str) -> float:
    """The growth of the process's peak, over the array's size. It needs a process of its own."""
    kernel = wb.CudaModule(code=NEIGHBOURS, checked=True).get_function(name)
    x = np.ones(2**23 // np.dtype(dtype).itemsize, dtype)
    kernel(1, 256, (x[:256],))
    before = psutil.Process().memory_info().rss
    kernel(x.size // 256, 256, (x,))
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / x.nbytes


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WORKBENCH_CACHE"] = cache
        values = list(range(100))
        timed("the first kernel, with an empty cache", lambda: edit_and_run(False, values), repeats=1)
        for checked in (False, True):
            timed(f"an edit of a small kernel, {checked=}", lambda checked=checked: edit_and_run(checked, values))
            time_sgemm(checked)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            for name, dtype in [
                ("smooth<float>", "f4"),
                ("smooth<short>", "i2"),
                ("scale<char>", "i1"),
                ("smooth<char>", "i1"),
            ]:
                label, ratio = f"memory for checking {name}", pool.submit(memory_ratio, name, dtype).result()
                print(f"{label:<48}{ratio:6.1f} × the array")


if __name__ == "__main__":
    main()
