// Blocked LU with partial pivoting for any n, a block per matrix. See blocked.cuh.
#include "blocked.cuh"
#include "entries.cuh"
#include "warp.cuh"

namespace wb {

// The row, from k down, of the first largest entry in column k. The whole block must call it.
template <class T>
WB_DEVICE int find_pivot(const Matrix<T>& a, int k, int n) {
    constexpr int WARPS = BLOCK_THREADS / WARP;
    __shared__ RealOf<T> sizes[WARPS];
    __shared__ int positions[WARPS];
    const int warp = threadIdx.x / WARP, busy_warps = min((n - k + WARP - 1) / WARP, WARPS);

    Candidate<RealOf<T>> best{0, k};
    if (warp < busy_warps) {
        for (int i = k + threadIdx.x; i < n; i += BLOCK_THREADS) best.consider(abs1(a(i, k)), i);
        best.template agree<WARP>();
        if (threadIdx.x % WARP == 0) {
            sizes[warp] = best.size;
            positions[warp] = best.position;
        }
    }
    __syncthreads();
    for (int other = 0; other < busy_warps; ++other) best.consider(sizes[other], positions[other]);
    return best.position;
}

template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    lu_factor_tiled(int n, int* info, Batch<T> out, int* pivots, Batch<T> a) {
    __shared__ Blocked<T> block;
    const Matrix<T> lu = out[blockIdx.x], source = a[blockIdx.x];

    FiniteProbe<T> probe;
    block.for_each_entry(lu, n, n, [&](int i, int j) { probe.show(lu.at(i, j) = source(i, j)); });
    int status = __syncthreads_or(probe.tripped()) ? NON_FINITE : 0;

    for (int first = 0; first < n; first += PANEL) {
        const int end = min(first + PANEL, n);
        for (int k = first; k < end; ++k) {
            const int pivot = find_pivot(lu, k, n);
            if (threadIdx.x == 0) pivots[Offset(blockIdx.x) * n + k] = pivot;
            for (int j = threadIdx.x; j < n && pivot != k; j += BLOCK_THREADS) {
                const T upper = lu.at(k, j);
                lu.at(k, j) = lu.at(pivot, j);
                lu.at(pivot, j) = upper;
            }
            __syncthreads();

            // A thread updates the same rows of the panel that it will search next, so no barrier follows.
            if (lu.at(k, k) == T(0)) {
                if (status == 0) status = k + 1;
                continue;
            }
            for (int i = k + 1 + threadIdx.x; i < n; i += BLOCK_THREADS) {
                const T multiplier = lu.at(i, k) = Divisor<T>(lu.at(k, k)).divide(lu.at(i, k));
                for (int j = k + 1; j < end; ++j) lu.at(i, j) = multiply_add(-multiplier, lu.at(k, j), lu.at(i, j));
            }
        }
        if (end == n) break;
        __syncthreads();
        block.stage_triangle(lu.from(first, first), PANEL, true);
        block.solve_with_triangle(lu.from(first, end), PANEL, n - end);
        block.subtract_product(lu.from(end, end), lu.from(end, first), lu.from(first, end), n - end, n - end, PANEL);
    }
    if (threadIdx.x == 0) info[blockIdx.x] = status;
}

// Applies a factorisation's row swaps to x in place, or undoes them, a thread to a column.
template <class T>
__global__ void swap_rows(Batch<T> x, Batch<int> pivots, Extent columns, int n, int undo) {
    for_each_index(columns.size(), [&](Offset index) {
        const Entry entry = columns.locate(index);
        const Matrix<T> column = x[entry.matrix].from(0, entry.column);
        const Matrix<int> swaps = pivots[entry.matrix];
        for (int step = 0; step < n; ++step) {
            const int k = undo ? n - 1 - step : step, pivot = swaps(k, 0);
            const T upper = column.at(k, 0);
            column.at(k, 0) = column.at(pivot, 0);
            column.at(pivot, 0) = upper;
        }
    });
}

}  // namespace wb
