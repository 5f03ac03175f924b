#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cassert>
#include <cfloat>

#include "common.cuh"

namespace cg = cooperative_groups;

// A warp to a row.
__global__ void softmax(float* out, const float* in, int rows, int cols) {
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    const int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
    if (row >= rows) return;
    const float* x = in + row * cols;

    float largest = -FLT_MAX, sum = 0.0f;
    for (int i = warp.thread_rank(); i < cols; i += warp.size()) largest = fmaxf(largest, x[i]);
    largest = cg::reduce(warp, largest, cg::greater<float>());
    for (int i = warp.thread_rank(); i < cols; i += warp.size()) sum += __expf(x[i] - largest);
    sum = cg::reduce(warp, sum, cg::plus<float>{});
    assert(sum >= 1.0f);
    for (int i = warp.thread_rank(); i < cols; i += warp.size())
        __stcs(out + row * cols + i, expf(__ldcs(x + i) - largest) / sum);
}

void run_softmax(float* out, const float* in, int rows, int cols, cudaStream_t stream) {
    softmax<<<CEIL_DIV(rows, 4), 128, 0, stream>>>(out, in, rows, cols);
}
