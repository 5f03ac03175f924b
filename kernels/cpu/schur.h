// The Schur form, A = Z·H·Zᴴ: Householder reduction, then Francis's double-shift QR. A real matrix stays real until
// only 2 × 2 blocks remain, so its eigenvalues come in exact conjugate pairs.
//
// Every lane has its own active block and shifts, and deflates in its own time. A sweep covers the blocks of all the
// lanes; outside its own, a lane's reflector is exactly the identity.
#pragma once

#include "tile.h"

namespace {

// x / |x|, and 1 for zero.
WB_INLINE Reals direction(Reals x) { return with_sign(reals(1), x); }
WB_INLINE Complexes direction(Complexes z) {
    const Complexes scaled = z * unit_scale(largest_part(z));
    return select(is_zero(z), as<Complexes>(reals(1)), scaled * (1 / sqrt(squared_abs(scaled))));
}

// Exactly real, or exactly imaginary, for a real argument.
WB_INLINE Complexes complex_sqrt(Complexes z) {
    Reals larger = sqrt(abs1(z.re)), other{};
    if constexpr (COMPLEX) {
        const Reals scale = unit_scale(largest_part(z));
        const Reals general = sqrt(sqrt(squared_abs(z * scale)) / scale + abs1(z.re)) * Real(0.70710678118654752);
        larger = z.im == 0 ? larger : general;
        other = z.im == 0 ? other : z.im / (2 * general);
    }
    return select(z.re >= 0, Complexes{larger, other}, Complexes{abs1(other), z.im < 0 ? -larger : larger});
}

// I − weight·v·vᴴ, which takes a vector x to image·e₁. With v's first entry exactly 1, a reflector near convergence
// is nearly an exact change of sign, and adds almost no rounding error.
struct Reflector {
    Entries image;
    Reals weight;

    // Turns x into v, but for the first entry.
    WB_INLINE Reflector(Entries* x, Index length) {
        Reals largest{}, squared_norm{}, squared_tail{};
#pragma GCC unroll 3
        for (Index i = 1; i < length; ++i) largest = max(largest, largest_part(x[i]));
        const Mask idle = largest == 0;
        const Reals scale = unit_scale(max(largest, largest_part(x[0])));
#pragma GCC unroll 3
        for (Index i = 0; i < length; ++i) squared_norm += squared_abs(x[i] * scale);
        const Entries first = x[0] * scale, phase = direction(first);
        const Reals norm = sqrt(squared_norm), head = real(conj(phase) * first) + norm;
        const Entries over_head = conj(phase) * (1 / (idle ? reals(1) : head));
#pragma GCC unroll 3
        for (Index i = 1; i < length; ++i) {
            x[i] = x[i] * scale * over_head;
            squared_tail += squared_abs(x[i]);
        }
        // From v itself, so that the reflector is unitary whatever the error in `norm`.
        weight = idle ? Reals{} : 2 / (1 + squared_tail);
        image = select(idle, x[0], phase * (-norm * inverse_scale(scale)));
    }

    // Applies it to WIDTH columns at once; with CONJUGATE, to the rows that they are the transposes of.
    template <bool CONJUGATE, int WIDTH>
    WB_INLINE void apply(const Entries* v, Index length, Tile<Entries> x) const {
        Entries overlaps[WIDTH];
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; ++j) overlaps[j] = x(0, j);
        for (Index i = 1; i < length; ++i)
#pragma GCC unroll 4
            for (int j = 0; j < WIDTH; ++j)
                overlaps[j] = plus_product(overlaps[j], CONJUGATE ? v[i] : conj(v[i]), x(i, j));
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; ++j) x(0, j) = x(0, j) - (overlaps[j] = overlaps[j] * weight);
        for (Index i = 1; i < length; ++i)
#pragma GCC unroll 4
            for (int j = 0; j < WIDTH; ++j)
                x(i, j) = minus_product(x(i, j), CONJUGATE ? conj(v[i]) : v[i], overlaps[j]);
    }

    template <bool CONJUGATE>
    void apply_long(const Entries* v, Index length, Tile<Entries> x, Index columns) const {
        Index j = 0;
        for (; j + 4 <= columns; j += 4) apply<CONJUGATE, 4>(v, length, x.from(0, j));
        for (; j < columns; ++j) apply<CONJUGATE, 1>(v, length, x.from(0, j));
    }

    // The same for the two or three entries of a bulge, which stay in registers.
    template <bool CONJUGATE, int LENGTH>
    WB_INLINE void apply_short(const Entries (&v)[LENGTH], Tile<Entries> x, Index columns) const {
        constexpr int LAST = LENGTH - 1;
        const Entries second = CONJUGATE ? conj(v[1]) : v[1], third = CONJUGATE ? conj(v[LAST]) : v[LAST];
        const Reals scale = weight;
        for (Index j = 0; j < columns; ++j) {
            const Entries a = x(0, j), b = x(1, j), c = x(LAST, j);
            Entries overlap = plus_product(a, conj(second), b);
            if constexpr (LENGTH == 3) overlap = plus_product(overlap, conj(third), c);
            overlap = overlap * scale;
            x(0, j) = a - overlap;
            x(1, j) = minus_product(b, second, overlap);
            if constexpr (LENGTH == 3) x(2, j) = minus_product(c, third, overlap);
        }
    }
};

struct Schur {
    static constexpr int SWEEPS_TO_EXCEPTIONAL_SHIFT = 10, MOST_SWEEPS = 300;  // for one deflation, as in LAPACK

    Tile<Entries> h, z;
    Index n;

    void reduce_to_hessenberg() const {
        for (Index top = 1; top + 1 < n; ++top) {
            const Index length = n - top;
            Entries v[LARGEST];
            for (Index i = 0; i < length; ++i) v[i] = std::exchange(h(top + i, top - 1), Entries{});
            const Reflector p(v, length);
            h(top, top - 1) = p.image;
            p.apply_long<false>(v, length, h.from(top, top), length);
            p.apply_long<COMPLEX>(v, length, h.from(0, top).transposed(), n);
            p.apply_long<COMPLEX>(v, length, z.from(0, top).transposed(), n);
        }
    }

    // Leaves blocks of order 1 and 2 on the diagonal. Records the 1-based row that did not converge.
    void iterate(Ints& status) const {
        Reals norm{};
        for (Index i = 0; i < n; ++i)
            for (Index j = max(i - 1, Index(0)); j < n; ++j) norm = max(norm, abs1(h(i, j)));

        Ints last = ints(n - 1), sweeps{}, to_exceptional = ints(SWEEPS_TO_EXCEPTIONAL_SHIFT);
        for (Index bottom = n - 1;;) {
            Ints first{};
            for (Index k = bottom; k > 0; --k) {
                // Relative to its neighbours, which keeps small eigenvalues accurate; to the whole, if that stalls.
                const Reals floor = sweeps > SWEEPS_TO_EXCEPTIONAL_SHIFT ? EPSILON / 2 * norm : reals(TINY);
                const Reals neighbours = abs1(h(k - 1, k - 1)) + abs1(h(k, k));
                const Mask negligible = abs1(h(k, k - 1)) <= max(EPSILON / 2 * neighbours, floor);
                const Mask splits = negligible & (first == 0) & (last >= ints(k)),
                           deflates = splits & (last <= ints(k + 1));
                h(k, k - 1) = select(splits, Entries{}, h(k, k - 1));
                first = (splits & ~deflates) ? ints(k) : first;
                last = deflates ? ints(k - 1) : last;
                sweeps &= ~deflates;
            }
            const Mask counts_anew = (sweeps == 0) | (to_exceptional == 0);
            to_exceptional = (counts_anew ? ints(SWEEPS_TO_EXCEPTIONAL_SHIFT) : to_exceptional) - 1;
            sweeps += 1;
            const Mask gives_up = (last > 1) & (sweeps > MOST_SWEEPS);
            status = gives_up ? last + 1 : status;
            last = (gives_up | (last < 2)) ? Ints{} : last;
            if ((bottom = highest(last)) == 0) return;
            sweep(last == 0 ? ints(n) : first, last, bottom, to_exceptional == 0);
        }
    }

private:
    // One implicit step with the trailing block's two eigenvalues as shifts: makes a bulge, and chases it off.
    WB_INLINE void sweep(Ints first, Ints last, Index bottom, Mask exceptional) const {
        const Index start = lowest(first);
        Entries corner{}, before{}, above{}, below{}, further{};
        for (Index k = lowest(last == 0 ? ints(bottom) : last); k <= bottom; ++k) {
            const Mask here = last == ints(k);
            corner = select(here, h(k, k), corner), before = select(here, h(k - 1, k - 1), before);
            above = select(here, h(k - 1, k), above), below = select(here, h(k, k - 1), below);
            further = select(here, h(k - 1, k - 2), further);
        }
        const Reals size = abs1(below) + abs1(further);  // with LAPACK's constants
        corner = select(exceptional, corner + as<Entries>(size * Real(0.75)), corner);
        before = select(exceptional, corner, before);
        above = select(exceptional, as<Entries>(size * Real(-0.4375)), above);
        below = select(exceptional, as<Entries>(size), below);

        // The first column of (H − λ₁)·(H − λ₂), from differences, which do not cancel in a tight cluster.
        Entries bulge[3] = {};
        for (Index k = start, end = highest(first & (last != 0)); k <= end; ++k) {
            const Mask here = first == ints(k);
            const Entries top = h(k, k), sub = h(k + 1, k), r = corner - top, s = before - top;
            const Reals scale = unit_scale(abs1(r) + abs1(s) + abs1(sub) + abs1(below));
            bulge[0] = select(here, r * scale * s - below * scale * above + sub * scale * h(k, k + 1), bulge[0]);
            bulge[1] = select(here, sub * scale * (h(k + 1, k + 1) - top - r - s), bulge[1]);
            bulge[2] = select(here, sub * scale * h(k + 2, k + 1), bulge[2]);
        }
        for (Index k = start; k < bottom - 1; ++k) chase<3>(k, first, last, bottom, bulge);
        chase<2>(bottom - 1, first, last, bottom, bulge);
    }

    template <int LENGTH>
    WB_INLINE void chase(Index k, Ints first, Ints last, Index bottom, const Entries (&bulge)[3]) const {
        const Mask begins = first == ints(k), goes_on = (first < ints(k)) & (last > ints(k));
        const Index behind = max(k - 1, Index(0));  // no lane goes on at k = 0
        Entries v[LENGTH];
#pragma GCC unroll 3
        for (int i = 0; i < LENGTH; ++i) v[i] = select(begins, bulge[i], select(goes_on, h(k + i, behind), Entries{}));
        const Reflector p(v, LENGTH);
#pragma GCC unroll 3
        for (int i = 0; i < LENGTH; ++i)
            h(k + i, behind) = select(goes_on, i == 0 ? p.image : Entries{}, h(k + i, behind));
        p.apply_short<false>(v, h.from(k, k), n - k);
        p.apply_short<COMPLEX>(v, h.from(0, k).transposed(), min(k + 3, bottom) + 1);
        p.apply_short<COMPLEX>(v, z.from(0, k).transposed(), n);
    }
};

// Makes each block of order 2 triangular, by a complex rotation whose first column is an eigenvector.
void split_blocks(Tile<Complexes> t, Tile<Complexes> z, Index n) {
    for (Index k = 0; k + 1 < n; ++k) {
        const Mask is_block = ~is_zero(t(k + 1, k));
        if (!any(is_block)) continue;
        const Complexes a = t(k, k), d = t(k + 1, k + 1);
        const Reals scale = unit_scale(abs1(a - d) + abs1(t(k, k + 1)) + abs1(t(k + 1, k)));
        const Complexes b = t(k, k + 1) * scale, c = t(k + 1, k) * scale, half_gap = (a - d) * (scale / 2);
        const Complexes root = complex_sqrt(plus_product(b * c, half_gap, half_gap));
        const Complexes shift = select(real(conj(half_gap) * root) < 0, half_gap - root, half_gap + root);
        const Complexes upper = d + shift * inverse_scale(scale), other = a - shift * inverse_scale(scale);
        const Complexes lower = COMPLEX ? other : select(root.im != 0, conj(upper), other);

        const Reals rescale = unit_scale(abs1(shift) + abs1(c));
        const Reals over_length = 1 / sqrt(squared_abs(shift * rescale) + squared_abs(c * rescale));
        const Complexes x = select(is_block, shift * rescale * over_length, as<Complexes>(reals(1)));
        const Complexes y = select(is_block, c * rescale * over_length, Complexes{});
        const auto rotate = [](Complexes& first, Complexes& second, Complexes x, Complexes y) {
            const Complexes rotated = plus_product(first * x, second, y);
            second = minus_product(second * conj(x), first, conj(y));
            first = rotated;
        };
        for (Index j = k; j < n; ++j) rotate(t(k, j), t(k + 1, j), conj(x), conj(y));
        for (Index i = 0; i <= k; ++i) rotate(t(i, k), t(i, k + 1), x, y);
        for (Index i = 0; i < n; ++i) rotate(z(i, k), z(i, k + 1), x, y);
        t(k, k) = select(is_block, upper, a);
        t(k + 1, k) = Complexes{};
        t(k + 1, k + 1) = select(is_block, lower, d);
    }
}

}  // namespace
