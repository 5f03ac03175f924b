"""Counts against those worked out by hand. The tutorial's tests have the coalescing and the padding."""

import numpy as np
import pytest

import workbench as wb

CODE = """__device__ float get(const float* x, int i) { return x[i]; }
__global__ void patterns(float* out, const float* in) {
    __shared__ __align__(16) float words[256];
    const int t = threadIdx.x;
    float sum = 0;
    for (int k = t; k < 256; k += 32) words[k] = 0;
    __syncthreads();
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j <= t / 8; ++j) sum += in[(4 * i + j) * 32 + t];
    sum += in[t + 1];
    sum += in[0];
    if (t % 2) sum += get(in, t); else sum += get(in, t + 32);
    sum += words[2 * t];
    sum += words[t / 16 * 32];
    sum += reinterpret_cast<double*>(words)[t];
    sum += float4(reinterpret_cast<float4*>(words)[2 * t]).x;
    atomicAdd(out, sum);
}
"""


@pytest.fixture(scope="module")
def by_line():
    out = np.zeros(1, np.float32)
    frame = wb.CudaModule(code=CODE).get_function("patterns").cost(1, 32, (out, np.ones(512, np.float32)))
    assert out[0] == 320 + 3 * 32
    return frame.set_index("line")


@pytest.mark.parametrize(
    ("line", "requests", "sectors", "fewest"),
    [
        pytest.param(9, 16, 40, 40, id="triangular loop"),
        pytest.param(10, 1, 5, 4, id="offset by one"),
        pytest.param(11, 1, 1, 1, id="broadcast"),
        pytest.param(1, 2, 8, 4, id="one helper in two branches"),
        pytest.param(17, 1, 1, 1, id="atomic"),
    ],
)
def test_sectors(by_line, line, requests, sectors, fewest):
    assert by_line.loc[line, ["global_requests", "sectors", "fewest_sectors"]].tolist() == [requests, sectors, fewest]


def test_bank_conflicts(by_line):
    assert by_line.bank_conflicts[[6, 13, 14, 15, 16]].tolist() == [0, 1, 1, 0, 4]
    assert by_line.shared_bytes_read[[13, 15, 16]].tolist() == [128, 256, 512]
    assert by_line.shared_bytes_written[6] == 1024
