// What the eig kernels do to one eigenvector. `v(i)` reads its entry i.
#pragma once

#include "scalar.cuh"

namespace wb {

template <class Read>
WB_DEVICE int first_largest(int n, Read v) {
    int largest = 0;
    auto size = squared_abs(v(0));
    for (int i = 1; i < n; ++i)
        if (squared_abs(v(i)) > size) {
            size = squared_abs(v(i));
            largest = i;
        }
    return largest;
}

// Scales to unit length and turns the first largest entry real and positive. The entries' squares must
// not overflow; `write(i, value)` may overwrite what `v` reads.
template <class R, class Read, class Write>
WB_DEVICE void normalize_eigenvector(int n, Read v, Write write) {
    const int k = first_largest(n, v);
    R squared_norm = 0;
    for (int i = 0; i < n; ++i) squared_norm += squared_abs(v(i));
    const R size = sqrt(squared_abs(v(k))), norm = sqrt(squared_norm);
    const Complex<R> factor = conj(v(k)) * (1 / size) * (1 / norm);
    R squared_rival = 0;
    for (int i = 0; i < n; ++i) {
        if (i == k) continue;
        const Complex<R> scaled = v(i) * factor;
        squared_rival = fmax(squared_rival, squared_abs(scaled));
        write(i, scaled);
    }
    // Rounding must not let a tied entry overtake it, or the gradient would find another k.
    const R lead = size / norm, least_lead = sqrt(squared_rival) * (1 + 2 * EPSILON<R>);
    write(k, Complex<R>(lead < least_lead ? least_lead : lead));
}

// Removes from the cotangent v̄ what the normalisation undoes: with d = vᴴ·v̄, the part v·Re d along v, and
// i·Im d / conj(v[k]) at the entry k that fixes the phase.
template <class R, class Read, class ReadCotangent, class Write>
WB_DEVICE void project_cotangent(int n, Read v, ReadCotangent v_bar, Write write) {
    const int k = first_largest(n, v);
    Complex<R> overlap(0);
    for (int i = 0; i < n; ++i) overlap = multiply_add(conj(v(i)), v_bar(i), overlap);
    const Complex<R> turn = Divisor<Complex<R>>(conj(v(k))).divide({0, overlap.im});
    for (int i = 0; i < n; ++i) write(i, v_bar(i) - v(i) * overlap.re - (i == k ? turn : Complex<R>(0)));
}

// coupling / conj(w_j − w_i). A zero coupling stays zero, so that a loss on the eigenvalues alone has a
// gradient where they repeat; otherwise no gap is fudged, and a zero one gives NaN.
template <class R>
WB_DEVICE Complex<R> divide_by_gap(Complex<R> coupling, Complex<R> w_i, Complex<R> w_j) {
    return coupling == Complex<R>(0) ? coupling : Divisor<Complex<R>>(conj(w_j - w_i)).divide(coupling);
}

}  // namespace wb
