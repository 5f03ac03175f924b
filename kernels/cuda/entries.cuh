// For kernels in which each thread owns entries of the output. Neighbouring threads take neighbouring
// entries, so stores coalesce.
#pragma once

#include "view.cuh"

namespace wb {

struct Entry {
    Offset matrix, row, column;

    template <class T>
    WB_DEVICE T read(const Batch<T>& batch) const { return batch[matrix](row, column); }
    template <class T>
    WB_DEVICE void write(const Batch<T>& batch, T value) const { batch[matrix].at(row, column) = value; }
};

struct Extent {
    Offset matrices, rows, columns;

    WB_DEVICE Offset size() const { return matrices * rows * columns; }

    // Division is slow, and in 64 bits much slower still.
    WB_DEVICE Entry locate(Offset flat) const {
        if (size() == columns) return {0, 0, flat};
        return size() <= 0xffffffffll ? divide<unsigned>(flat) : divide<Offset>(flat);
    }

    template <class Index>
    WB_DEVICE Entry divide(Index flat) const {
        const Index line = flat / Index(columns), matrix = line / Index(rows);
        return {Offset(matrix), Offset(line - matrix * Index(rows)), Offset(flat - line * Index(columns))};
    }
};

template <class Visit>
WB_DEVICE void for_each_index(Offset count, Visit visit) {
    const Offset step = Offset(gridDim.x) * blockDim.x;
    for (Offset index = Offset(blockIdx.x) * blockDim.x + threadIdx.x; index < count; index += step) visit(index);
}

// Fills a contiguous output with value(entry). A thread computes four entries before it stores any, which
// keeps enough loads in flight to cover the latency of memory.
template <class T, class Value>
WB_DEVICE void fill_entries(T* out, const Extent& extent, Value value) {
    constexpr int RUN = 4;
    const Offset size = extent.size(), span = Offset(blockDim.x) * RUN;
    for (Offset first = blockIdx.x * span + threadIdx.x; first < size; first += gridDim.x * span) {
        T values[RUN];
#pragma unroll
        for (int k = 0; k < RUN; ++k) values[k] = value(extent.locate(min(first + k * blockDim.x, size - 1)));
#pragma unroll
        for (int k = 0; k < RUN; ++k)
            if (first + k * blockDim.x < size) out[first + k * blockDim.x] = values[k];
    }
}

}  // namespace wb
