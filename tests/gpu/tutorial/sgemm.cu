// C = alpha * A * B + beta * C, row-major, five ways.
#include <iostream>
#include <vector>

#include "common.cuh"

__device__ __forceinline__ void store(float* c, float alpha, float sum, float beta) {
    *c = beta == 0.0f ? alpha * sum : alpha * sum + beta * *c;
}

// Neighbouring threads take neighbouring rows, so a warp's loads from A are K floats apart.
__global__ void sgemm_naive(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
    const uint row = blockIdx.x * blockDim.x + threadIdx.x;
    const uint col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < M && col < N) {
        float sum = 0.0f;
        for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
        store(&C[row * N + col], alpha, sum, beta);
    }
}

template <const int BLOCK>
__global__ void sgemm_coalesced(int M, int N, int K, float alpha, const float* A, const float* B, float beta,
                                float* C) {
    const int row = blockIdx.y * BLOCK + threadIdx.x / BLOCK;
    const int col = blockIdx.x * BLOCK + threadIdx.x % BLOCK;
    if (row >= M || col >= N) return;
    float sum = 0.0f;
    for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
    store(&C[row * N + col], alpha, sum, beta);
}

template <int TILE>
__global__ void __launch_bounds__(TILE * TILE)
    sgemm_shared(int M, int N, int K, float alpha, const float* __restrict__ A, const float* __restrict__ B,
                 float beta, float* __restrict__ C) {
    __shared__ float As[TILE][TILE], Bs[TILE][TILE];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float sum = 0.0f;
    for (int first = 0; first < K; first += TILE) {
        As[ty][tx] = row < M && first + tx < K ? A[row * K + first + tx] : 0.0f;
        Bs[ty][tx] = first + ty < K && col < N ? B[(first + ty) * N + col] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; ++k) sum += As[ty][k] * Bs[k][tx];
        __syncthreads();
    }
    if (row < M && col < N) store(&C[row * N + col], alpha, sum, beta);
}

namespace tiled {

constexpr int BM = 64, BN = 64, BK = 8, TM = 4, TN = 4, THREADS = BM * BN / (TM * TN);

// Each thread keeps TM × TN results in registers. With VECTOR, K and N must be multiples of 4.
template <bool VECTOR>
__global__ void __launch_bounds__(THREADS, 2)
    sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
    __shared__ __align__(16) float As[BM * BK];
    __shared__ __align__(16) float Bs[BK * BN];
    const int top = blockIdx.y * BM, left = blockIdx.x * BN;
    const int myRow = threadIdx.x / (BN / TN) * TM, myCol = threadIdx.x % (BN / TN) * TN;
    float sums[TM][TN] = {};

    auto load = [&](float* tile, const float* from, int rows, int cols, int firstRow, int firstCol, int height,
                    int width) {
        for (int at = threadIdx.x * (VECTOR ? 4 : 1); at < height * width; at += THREADS * (VECTOR ? 4 : 1)) {
            const int r = firstRow + at / width, c = firstCol + at % width;
            const bool inside = r < rows && c < cols;
            if constexpr (VECTOR)
                *reinterpret_cast<float4*>(tile + at) =
                    inside ? __ldg(reinterpret_cast<const float4*>(from + r * cols + c)) : make_float4(0, 0, 0, 0);
            else tile[at] = inside ? from[r * cols + c] : 0.0f;
        }
    };

    for (int first = 0; first < K; first += BK) {
        load(As, A, M, K, top, first, BM, BK);
        load(Bs, B, K, N, first, left, BK, BN);
        __syncthreads();
        for (int k = 0; k < BK; ++k) {
            float a[TM], b[TN];
            for (int i = 0; i < TM; ++i) a[i] = As[(myRow + i) * BK + k];
            for (int j = 0; j < TN; ++j) b[j] = Bs[k * BN + myCol + j];
            for (int i = 0; i < TM; ++i)
                for (int j = 0; j < TN; ++j) sums[i][j] = fmaf(a[i], b[j], sums[i][j]);
        }
        __syncthreads();
    }
    for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j)
            if (top + myRow + i < M && left + myCol + j < N)
                store(&C[(top + myRow + i) * N + left + myCol + j], alpha, sums[i][j], beta);
}

}  // namespace tiled

enum class Version { NAIVE, COALESCED, SHARED, REGISTERS, FLOAT4 };

void run_sgemm(Version version, int M, int N, int K, float alpha, const float* A, const float* B, float beta,
               float* C) {
    const dim3 tiles(CEIL_DIV(N, tiled::BN), CEIL_DIV(M, tiled::BM));
    switch (version) {
        case Version::NAIVE:
            sgemm_naive<<<dim3(CEIL_DIV(M, 32), CEIL_DIV(N, 32)), dim3(32, 32)>>>(M, N, K, alpha, A, B, beta, C);
            break;
        case Version::COALESCED:
            sgemm_coalesced<32>
                <<<dim3(CEIL_DIV(N, 32), CEIL_DIV(M, 32)), 32 * 32>>>(M, N, K, alpha, A, B, beta, C);
            break;
        case Version::SHARED:
            sgemm_shared<32><<<dim3(CEIL_DIV(N, 32), CEIL_DIV(M, 32)), dim3(32, 32)>>>(M, N, K, alpha, A, B, beta, C);
            break;
        case Version::REGISTERS:
            tiled::sgemm<false><<<tiles, tiled::THREADS>>>(M, N, K, alpha, A, B, beta, C);
            break;
        case Version::FLOAT4:
            tiled::sgemm<true><<<tiles, tiled::THREADS, 0, 0>>>(M, N, K, alpha, A, B, beta, C);
    }
    CUDA_CHECK(cudaGetLastError());
}

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>

void run_cublas(cublasHandle_t handle, int M, int N, int K, float alpha, const float* A, const float* B, float beta,
                float* C) {
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, N, M, K, &alpha, B, N, A, K, &beta, C, N);
}
#endif

int main() {
    const int n = 40;
    std::vector<float> ones(n * n, 1.0f), result(n * n);
    float *dA, *dC;
    CUDA_CHECK(cudaMalloc(&dA, n * n * sizeof(float)));
    CUDA_CHECK(cudaMalloc((void**)&dC, n * n * sizeof(float)));
    CUDA_CHECK(cudaMemcpy(dA, ones.data(), n * n * sizeof(float), cudaMemcpyHostToDevice));
    run_sgemm(Version::FLOAT4, n, n, n, 1.0f, dA, dA, 0.0f, dC);
    CUDA_CHECK(cudaMemcpy(result.data(), dC, n * n * sizeof(float), cudaMemcpyDeviceToHost));
    CUDA_CHECK(cudaFree(dA));
    CUDA_CHECK(cudaFree(dC));
    if (result.front() != n) std::cerr << "wrong: " << result.front() << std::endl;
    printf("last entry %g\n", result.back());
    return result.front() != n;
}
