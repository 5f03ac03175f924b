// How a kernel sees an operand. Transposes, reversals and broadcasting are strides and conjugation is a flag,
// so one kernel serves every `trans`, side and triangle, and nothing is copied to suit it.
#pragma once

#include "scalar.cuh"

namespace wb {

template <class T>
struct Matrix {
    T* data;
    Offset row_stride, column_stride;
    bool conjugated;

    // Reads, with the conjugation applied.
    WB_DEVICE T operator()(Offset i, Offset j) const { return conjugated ? conj(at(i, j)) : at(i, j); }
    WB_DEVICE T& at(Offset i, Offset j) const { return data[i * row_stride + j * column_stride]; }
    WB_DEVICE Matrix from(Offset i, Offset j) const { return {&at(i, j), row_stride, column_stride, conjugated}; }
    WB_DEVICE Matrix adjoint() const { return {data, column_stride, row_stride, !conjugated}; }
    WB_DEVICE bool runs_down_columns() const {
        return max(row_stride, -row_stride) < max(column_stride, -column_stride);
    }
};

// Packed by workbench/gpu/views.py. Strides and offsets count elements.
template <class T>
struct Batch {
    T* data;
    const Offset* offsets;  // one for each matrix where a single stride cannot reach them all; else null
    Offset batch_stride, row_stride, column_stride;
    Offset conjugated;

    WB_DEVICE Offset offset(Offset index) const { return offsets ? offsets[index] : index * batch_stride; }
    WB_DEVICE Matrix<T> at_offset(Offset offset) const {
        return {data + offset, row_stride, column_stride, conjugated != 0};
    }
    WB_DEVICE Matrix<T> operator[](Offset index) const { return at_offset(offset(index)); }
};

}  // namespace wb
