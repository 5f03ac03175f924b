// Blocked triangular solves for any n and any number of right-hand sides. See blocked.cuh.
#include "blocked.cuh"

namespace wb {

// `info` for factors that are given, not computed, a block per matrix. Only the entries that the solve will
// read are looked at: diagonals `lowest` to `highest`.
template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    inspect_factors(int* info, Batch<T> factors, int n, int lowest, int highest) {
    const Matrix<T> a = factors[blockIdx.x];
    FiniteProbe<T> probe;
    bool has_zero_pivot = false;
    Blocked<T>::for_each_entry(a, n, n, [&](int i, int j) {
        if (j - i < lowest || j - i > highest) return;
        probe.show(a(i, j));
        has_zero_pivot |= i == j && a(i, j) == T(0);
    });
    int status = __syncthreads_or(probe.tripped()) ? NON_FINITE : 0;
    has_zero_pivot = __syncthreads_or(has_zero_pivot);
    if (threadIdx.x > 0) return;
    for (int i = 0; has_zero_pivot && status == 0; ++i)
        if (a(i, i) == T(0)) status = i + 1;
    info[blockIdx.x] = status;
}

// a·x = α·b for a lower triangle. A block owns `slab` columns of one system; x may be b.
template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    trsm_tiled(Batch<T> out, Batch<int> info, Batch<T> triangles, Batch<T> sides, int n, int all_columns, int slab,
               T alpha, int unit_diagonal) {
    __shared__ Blocked<T> block;
    const int slabs = (all_columns - 1) / slab + 1, index = blockIdx.x / slabs, left = blockIdx.x % slabs * slab;
    const int columns = min(all_columns - left, slab);
    const Matrix<T> a = triangles[index], b = sides[index].from(0, left), x = out[index].from(0, left);
    if (info[index](0, 0) != 0) return block.spoil(x, n, columns);

    block.for_each_entry(x, n, columns, [&](int i, int j) { x.at(i, j) = alpha * b(i, j); });
    for (int first = 0; first < n; first += PANEL) {
        const int size = min(n - first, PANEL), end = first + size;
        block.stage_triangle(a.from(first, first), size, unit_diagonal);
        block.solve_with_triangle(x.from(first, 0), size, columns);
        if (end == n) break;
        block.subtract_product(x.from(end, 0), a.from(end, first), x.from(first, 0), n - end, columns, size);
    }
}

}  // namespace wb
