// A copy whose source runs down columns and whose destination runs along rows. A block passes a 32 × 32
// tile through shared memory, so that both sides coalesce; the odd pitch keeps the banks apart.
#include "entries.cuh"

namespace wb {

template <class T>
__global__ void __launch_bounds__(256) transpose_tiled(Batch<T> out, Batch<T> x, Extent extent) {
    constexpr int TILE = 32, LINES = 256 / TILE;
    __shared__ T tile[TILE][TILE + 1];
    const Extent tiles{extent.matrices, (extent.rows + TILE - 1) / TILE, (extent.columns + TILE - 1) / TILE};
    const int along = threadIdx.x % TILE, first_line = threadIdx.x / TILE;

    for (Offset index = blockIdx.x; index < tiles.size(); index += gridDim.x) {
        const Entry where = tiles.locate(index);
        const Offset top = where.row * TILE, left = where.column * TILE;
        const Matrix<T> source = x[where.matrix].from(top, left), target = out[where.matrix].from(top, left);
        const Offset rows = extent.rows - top, columns = extent.columns - left;
#pragma unroll
        for (int k = 0; k < TILE; k += LINES)
            if (along < rows && first_line + k < columns) tile[along][first_line + k] = source(along, first_line + k);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k += LINES)
            if (first_line + k < rows && along < columns)
                target.at(first_line + k, along) = tile[first_line + k][along];
        __syncthreads();
    }
}

}  // namespace wb
