// Blocked Cholesky for any n, a block per matrix. See blocked.cuh. The upper form arrives as transposed views.
#include "blocked.cuh"

namespace wb {

// Factors the staged triangle in place, a thread to an entry. Returns the 1-based pivot that fails, or 0.
template <class T>
WB_DEVICE int factor_staged(Blocked<T>& block, int size) {
    const int i = threadIdx.x / PANEL, j = threadIdx.x % PANEL;
    T entry = block.triangle[i][j];
    for (int k = 0; k < size; ++k) {
        // Column k is complete but unscaled, and nobody writes it again until the end.
        const RealOf<T> square = real(block.triangle[k][k]);
        if (!(square > 0)) return k + 1;
        if (j >= k && i >= j) {
            const RealOf<T> root = sqrt(square), reciprocal = 1 / root;
            const T left = block.triangle[i][k] * reciprocal, above = block.triangle[j][k] * reciprocal;
            if (j == k) entry = i == k ? T(root) : left;
            else block.triangle[i][j] = entry = multiply_add(-left, conj(above), entry);
        }
        __syncthreads();
    }
    block.triangle[i][j] = entry;
    if (i == j) block.diagonal[i] = Divisor<T>(entry);
    __syncthreads();
    return 0;
}

template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS) cholesky_tiled(int n, int* info, Batch<T> out, Batch<T> a) {
    __shared__ Blocked<T> block;
    const Matrix<T> l = out[blockIdx.x], source = a[blockIdx.x];

    FiniteProbe<T> probe;
    block.for_each_entry(l, n, n, [&](int i, int j) { probe.show(l.at(i, j) = j <= i ? source(i, j) : T(0)); });
    int status = __syncthreads_or(probe.tripped()) ? NON_FINITE : 0;

    for (int first = 0; first < n && status == 0; first += PANEL) {
        const int size = min(n - first, PANEL), end = first + size;
        const Matrix<T> corner = l.from(first, first);
        block.stage_triangle(corner, size, false);
        if (const int pivot = factor_staged(block, size)) {
            status = first + pivot;
            break;
        }
        block.for_each_entry(corner, size, size, [&](int i, int j) { corner.at(i, j) = block.triangle[i][j]; });
        if (end == n) break;
        // L₂₁ = A₂₁·L₁₁⁻ᴴ, solved as L₁₁·L₂₁ᴴ = A₂₁ᴴ.
        const Matrix<T> below = l.from(end, first);
        block.solve_with_triangle(below.adjoint(), size, n - end);
        block.subtract_product(l.from(end, end), below, below.adjoint(), n - end, n - end, size, true);
    }
    if (status != 0) block.spoil(l, n, n);
    if (threadIdx.x == 0) info[blockIdx.x] = status;
}

}  // namespace wb
