#include "common.cuh"

#define TILE_DIM 32
#define BLOCK_ROWS 8

// Without padding, a column of the tile lies in one bank.
template <int PADDING>
__global__ void transpose(float* out, const float* in, int rows, int cols) {
    __shared__ float tile[TILE_DIM][TILE_DIM + PADDING];
    int x = blockIdx.x * TILE_DIM + threadIdx.x, y = blockIdx.y * TILE_DIM + threadIdx.y;
    for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
        if (x < cols && y + j < rows) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * cols + x];
    __syncthreads();
    x = blockIdx.y * TILE_DIM + threadIdx.x, y = blockIdx.x * TILE_DIM + threadIdx.y;
    for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
        if (x < rows && y + j < cols) out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
}

extern "C" void run_transpose(float* out, const float* in, int rows, int cols, bool padded) {
    const auto kernel = padded ? transpose<1> : transpose<0>;
    kernel<<<dim3(CEIL_DIV(cols, TILE_DIM), CEIL_DIV(rows, TILE_DIM)), dim3(TILE_DIM, BLOCK_ROWS)>>>(out, in, rows,
                                                                                                     cols);
    CUDA_CHECK(cudaDeviceSynchronize());
}
