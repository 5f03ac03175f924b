#include <algorithm>

#include "common.cuh"

template <typename T>
__inline__ __device__ T warpReduceSum(T value) {
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
    return value;
}

template <typename T>
__inline__ __device__ T blockReduceSum(T value) {
    static __shared__ T partial[32];
    const int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    value = warpReduceSum(value);
    if (lane == 0) partial[warp] = value;
    __syncthreads();
    value = threadIdx.x < blockDim.x / warpSize ? partial[lane] : 0;
    return warp == 0 ? warpReduceSum(value) : value;
}

template <typename T>
__global__ void reduce(const T* in, T* total, size_t n) {
    T sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) sum += in[i];
    sum = blockReduceSum(sum);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

template <typename T>
T sum_on_device(const T* host, size_t n) {
    T *in, *total, result;
    CUDA_CHECK(cudaMalloc(&in, n * sizeof(T)));
    CUDA_CHECK(cudaMalloc(&total, sizeof(T)));
    CUDA_CHECK(cudaMemcpy(in, host, n * sizeof(T), cudaMemcpyHostToDevice));
    CUDA_CHECK(cudaMemset(total, 0, sizeof(T)));
    reduce<<<std::min<size_t>(CEIL_DIV(n, 256), 8), 256>>>(in, total, n);
    CUDA_CHECK(cudaMemcpy(&result, total, sizeof(T), cudaMemcpyDeviceToHost));
    cudaFree(in);
    cudaFree(total);
    return result;
}

template double sum_on_device<double>(const double*, size_t);
