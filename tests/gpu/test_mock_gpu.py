"""What a launch hands to CuPy. NVRTC compiles for real, and a mock takes the place of CuPy and its GPU."""

import struct
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import workbench as wb
from workbench.gpu import module, packing
from workbench.gpu.nvidia import device
from workbench.gpu.views import pointer
from workbench.host.kernel import Kernel

CODE = """__device__ int launches = 5;
__global__ void k(float* x, float** table, short n, double d, int* unused) { *x = *table[0] + n + d; ++launches; }
"""


def array_at(address):
    host = np.ones(3, np.float32)
    like_numpy = {name: getattr(host, name) for name in ("dtype", "flags", "itemsize", "nbytes")}
    return SimpleNamespace(**like_numpy, data=SimpleNamespace(ptr=address), device=SimpleNamespace(id=0))


@pytest.fixture
def cupy(monkeypatch):
    cupy = MagicMock()
    cupy.cuda.Device().compute_capability = "90"
    cupy.cuda.runtime.getDevice.return_value = 0
    monkeypatch.setattr(device, "import_cupy", lambda: cupy)
    return cupy


@pytest.fixture
def gpu(cupy, monkeypatch):
    try:
        gpu = device.Gpu(Path(__file__).parent)
    except wb.BackendUnavailable as error:
        pytest.skip(str(error))
    monkeypatch.setattr(module, "_current_gpu", lambda: gpu)
    for user in (module, packing):
        monkeypatch.setattr(user, "is_cupy", lambda value: isinstance(value, SimpleNamespace))
    return gpu


def last_launch(cupy):
    (grid, block, values), options = cupy.RawModule().get_function().call_args
    assert all(value.size == 1 for value in values)  # which CuPy passes by value
    return grid, block, b"".join(value.tobytes() for value in values), options["shared_mem"]


def test_one_of_our_kernels(gpu, cupy):
    gpu.launch(Kernel.of("probes.cu", "round_trip"), 5, gpu.warp_size, *[pointer(gpu, array_at(256))] * 3, 7)
    assert last_launch(cupy) == ((5, 1, 1), (32, 1, 1), struct.pack("=3Qi", 256, 256, 256, 7), 0)


def test_a_users_kernel_with_a_table_and_a_variable(gpu, cupy):
    sent = []
    cupy.asarray.return_value = array_at(768)
    cupy.ndarray().set.side_effect = lambda host: sent.append(host.view(np.int32).item())
    cupy.ndarray().get.return_value = np.int32([6]).view(np.uint8)
    source = wb.CudaModule(code=CODE)
    kernel = source.get_function("k")
    kernel.max_dynamic_shared_size_bytes = 65_536
    kernel((2, 3), 4, (array_at(256), [array_at(512), None], 3, 1.5, None), shared_mem=60_000)

    assert last_launch(cupy) == ((2, 3, 1), (4, 1, 1), struct.pack("=2QhdQ", 256, 768, 3, 1.5, 0), 60_000)
    assert cupy.asarray.call_args.args[0].tobytes() == struct.pack("2Q", 512, 0)
    assert cupy.RawModule().get_function().max_dynamic_shared_size_bytes == 65_536
    assert (sent, source.get_global("launches").tolist()) == ([5], [6])
