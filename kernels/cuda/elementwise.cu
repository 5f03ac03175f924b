// Entry-by-entry operations. The launch code merges the axes that all operands share, so contiguous
// operands are one long row and cost no index arithmetic. `Wide` is float for the half types, else T.
#include "entries.cuh"

namespace wb {

template <class T>
__global__ void copy(T* out, Batch<T> x, Extent extent) {
    fill_entries(out, extent, [&](Entry entry) { return entry.read(x); });
}

template <class T, class Wide>
__global__ void scal(T* out, Batch<T> x, Extent extent, Wide alpha) {
    fill_entries(out, extent, [&](Entry entry) { return convert<T>(alpha * convert<Wide>(entry.read(x))); });
}

template <class T, class Wide>
__global__ void axpy(T* out, Batch<T> x, Batch<T> y, Extent extent, Wide alpha) {
    fill_entries(out, extent, [&](Entry entry) {
        return convert<T>(multiply_add(alpha, convert<Wide>(entry.read(x)), convert<Wide>(entry.read(y))));
    });
}

// Halves first where the sum would overflow; adds first elsewhere, which keeps subnormals exact.
template <class Real>
WB_DEVICE Real midpoint(Real x, Real y) {
    const Real half = 0.5;
    return fmax(fabs(x), fabs(y)) > 1 ? x * half + y * half : (x + y) * half;
}

template <class R>
WB_DEVICE Complex<R> midpoint(Complex<R> x, Complex<R> y) {
    return {midpoint(x.re, y.re), midpoint(x.im, y.im)};
}

template <class T, class Wide>
__global__ void symmetrize(T* out, Batch<T> a, Batch<T> adjoint, Extent extent) {
    fill_entries(out, extent, [&](Entry entry) {
        return convert<T>(midpoint(convert<Wide>(entry.read(a)), convert<Wide>(entry.read(adjoint))));
    });
}

template <class T>
__global__ void complex_part(RealOf<T>* out, Batch<T> z, Extent extent, int imaginary) {
    fill_entries(out, extent, [&](Entry entry) { return imaginary ? imag(entry.read(z)) : real(entry.read(z)); });
}

template <class R>
__global__ void make_complex(Complex<R>* out, Batch<R> re, Batch<R> im, Extent extent) {
    fill_entries(out, extent, [&](Entry entry) { return Complex<R>(entry.read(re), entry.read(im)); });
}

// One level of a tree sum: out[chunk][entry] adds terms chunk, chunk + chunks, ... of that entry. The order
// depends on the shapes alone, so a gradient is the same from run to run; atomics would not be.
template <class In, class Wide, class Out>
__global__ void sum_chunks(Out* out, Batch<In> first_terms, Batch<In> terms, Extent kept, Offset term_count,
                           Offset chunks) {
    for_each_index(chunks * kept.size(), [&](Offset index) {
        const Entry entry = kept.locate(index % kept.size());
        const In* first = &first_terms[entry.matrix].at(entry.row, entry.column);
        Wide sum = 0;
#pragma unroll 4
        for (Offset term = index / kept.size(); term < term_count; term += chunks)
            sum = sum + convert<Wide>(first[terms.offset(term)]);
        out[index] = convert<Out>(sum);
    });
}

}  // namespace wb
