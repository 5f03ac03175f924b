// Correct kernels that use what real files use. test_language.py checks their results, with and without checks.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cupy/complex.cuh>

namespace cg = cooperative_groups;
constexpr unsigned ALL = 0xffffffffu;

extern "C" __global__ void ranks(int* out) {
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = int(cg::this_grid().thread_rank());
}

// A block of 128; a row of `out` for each line.
__global__ void collectives(int (*out)[128]) {
    __shared__ int passed[128];
    const int t = threadIdx.x;
    int row = 0;
    const auto block = cg::this_thread_block();
    const auto eight = cg::tiled_partition<8>(block);
    const auto sixty_four = cg::tiled_partition<64>(block);
    out[row++][t] = __shfl_up_sync(ALL, t, 3, 16);
    out[row++][t] = __shfl_down_sync(ALL, t, 3, 16);
    out[row++][t] = __all_sync(ALL, t != 40);
    out[row++][t] = __syncthreads_count(t % 3 == 0) + 1000 * __syncthreads_and(t != 5);
    out[row++][t] = __match_any_sync(ALL, t % 32 / 4);
    out[row++][t] = __reduce_max_sync(ALL, t);
    out[row++][t] = t % 2 ? __activemask() : 0;
    out[row++][t] = cg::reduce(eight, t, cg::plus<int>());
    out[row++][t] = cg::exclusive_scan(eight, 2);
    out[row++][t] = eight.ballot(t % 8 == 1) + 100 * eight.meta_group_rank();
    out[row++][t] = cg::reduce(sixty_four, t, cg::greater<int>());
    passed[t] = t;
    sixty_four.sync();
    out[row++][t] = passed[t ^ 63];
}

__device__ float add_by_swapping(float* address, float value) {
    int* bits = reinterpret_cast<int*>(address);
    int seen = *bits, assumed;
    do {
        assumed = seen;
        seen = atomicCAS(bits, assumed, __float_as_int(__int_as_float(assumed) + value));
    } while (assumed != seen);
    return __int_as_float(seen);
}

__global__ void atomics(int* whole, unsigned* wrapped, float* real, half* narrow) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicSub(whole, 2), atomicMax(whole + 1, i), atomicMin(whole + 2, -i), atomicOr(whole + 3, 1 << i % 8);
    atomicInc(wrapped, 9), atomicDec(wrapped + 1, 9);
    add_by_swapping(real, 0.5f);
    atomicAdd(narrow, __float2half(1));
}

// None of these is a fault, though each looks like one.
__global__ void idioms(int* out, int* lock, int n) {
    struct Best {
        char tag;
        double value;
    };
    __shared__ Best best;
    __shared__ volatile int ready;
    __shared__ int message, same;
    if (threadIdx.x >= n) return;  // before a barrier
    if (threadIdx.x == 0) best.tag = 1, best.value = 2, ready = 0;
    same = 7;  // every thread, the same value
    out[0] = 1;
    __syncthreads();
    const Best copy = best;  // padding and all

    if (threadIdx.x == 33) {
        message = same + int(copy.value);
        __threadfence_block();
        ready = 1;
    }
    if (threadIdx.x == 0) {
        while (!ready) __nanosleep(10);
        out[1 + blockIdx.x] = message;
    }

    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    out[3] += 1;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void numbers(double* out, float x) {
    int k = 0;
    out[k++] = rsqrtf(x), out[k++] = __expf(x), out[k++] = erfinv(0.3), out[k++] = erfcinv(1e-20),
    out[k++] = normcdf(x);
    out[k++] = erfcx(200.0), out[k++] = cospif(x + 0.5f), out[k++] = __saturatef(x), out[k++] = min(x, nanf(""));
    out[k++] = __fadd_ru(x, 1e-10f) - x, out[k++] = __fadd_rd(x, 1e-10f) - x, out[k++] = __float2int_rn(x * 1e9f);
    out[k++] = __float2int_rd(-x / 3), out[k++] = __clz(int(x)), out[k++] = __brev(1), out[k++] = __mul24(-3, 5);
    out[k++] = __byte_perm(0x03020100, 0x07060504, 0x7531), out[k++] = __dp4a(0x01ff0203, 0x01010101, 10);
    out[k++] = __funnelshift_l(0x80000000, 1, 1), out[k++] = max(-1, 1u);
}

__global__ void narrow(half2* pairs, __nv_bfloat16* brains, half scale) {
    const int t = threadIdx.x;
    pairs[t] = __hfma2(pairs[t], __half2half2(scale), __floats2half2_rn(1, 2));
    brains[t] += __float2bfloat16(__low2float(pairs[t]));
}

__global__ void complexes(complex<double>* z, cuComplex* w, complex<double> a, cuComplex b) {
    const int t = threadIdx.x;
    z[t] = exp(conj(z[t]) * a) / (2.0 + z[t]);
    w[t] = cuCdivf(cuCmulf(w[t], b), cuCaddf(w[t], make_cuComplex(1, 0)));
}

struct Affine {
    float scale;
    int shift;
    __device__ float operator()(float x) const { return scale * x + shift; }
};

template <class T>
struct Scratch {
    __device__ operator T*() {
        extern __shared__ __align__(16) unsigned char raw[];
        return reinterpret_cast<T*>(raw);
    }
};

namespace outer::inner {
namespace {
template <class T, int = (1 > 2)>
static __global__ void reverse_each(T* const* rows, Affine map) {
    T* staged = Scratch<T>();
    staged[threadIdx.x] = rows[blockIdx.x][threadIdx.x];
    __syncthreads();
    rows[blockIdx.x][threadIdx.x] = map(staged[blockDim.x - 1 - threadIdx.x]);
}
}  // namespace
}  // namespace outer::inner

__constant__ float weights[2] = {1, 2};
__device__ unsigned launches;

__global__ void weigh(float* out) {
    out[threadIdx.x] = weights[threadIdx.x];
    if (threadIdx.x == 0) ++launches;
}

void set_weights(const float* from) { cudaMemcpyToSymbol(weights, from, sizeof weights); }

__global__ void fill(float* out, const float* from, int2 range) { out[range.x] = from ? *from : range.y; }
__global__ void fill(double* out) { *out = 2; }

// The forms that a launch takes.
int fill(float* out, const dim3& grid, int& calls) {
    ::fill<<<grid, 1>>>(out, NULL, make_int2(calls++, 5));
    fill << <grid, 1 >> > (out, 0, {1, 6});
    void (*table[])(float*, const float*, int2) = {fill};
    for (int k = 0; k < 1; ++k) table[k]<<<1, 4 >> 2>>>(out, out, int2{2, 0});
    return 3;
}
