// The steps around a library's eig, and in its gradient, for n > 32: a thread to a column or to an entry.
#include "eigenvector.cuh"
#include "entries.cuh"

namespace wb {

template <class R>
__global__ void normalize_eigenvectors(Batch<Complex<R>> out, Batch<Complex<R>> vectors, Extent columns, int n) {
    for_each_index(columns.size(), [&](Offset index) {
        const Entry entry = columns.locate(index);
        const auto v = vectors[entry.matrix], unit = out[entry.matrix];
        normalize_eigenvector<R>(
            n, [&](int i) { return v(i, entry.column); },
            [&](int i, Complex<R> value) { unit.at(i, entry.column) = value; });
    });
}

template <class R>
__global__ void project_cotangents(Batch<Complex<R>> out, Batch<Complex<R>> vectors, Batch<Complex<R>> cotangents,
                                   Extent columns, int n) {
    for_each_index(columns.size(), [&](Offset index) {
        const Entry entry = columns.locate(index);
        const auto v = vectors[entry.matrix], v_bar = cotangents[entry.matrix], projected = out[entry.matrix];
        project_cotangent<R>(
            n, [&](int i) { return v(i, entry.column); }, [&](int i) { return v_bar(i, entry.column); },
            [&](int i, Complex<R> value) { projected.at(i, entry.column) = value; });
    });
}

// The couplings over the gaps, with w̄ on the diagonal.
template <class R>
__global__ void divide_by_gaps(Complex<R>* out, Batch<Complex<R>> couplings, Batch<Complex<R>> values,
                               Batch<Complex<R>> w_bar, Extent extent) {
    fill_entries(out, extent, [&](Entry entry) {
        if (entry.row == entry.column) return w_bar[entry.matrix](entry.row, 0);
        const auto w = values[entry.matrix];
        return divide_by_gap(entry.read(couplings), w(entry.row, 0), w(entry.column, 0));
    });
}

}  // namespace wb
