// Balancing, as in LAPACK's gebal: a permutation sets aside the eigenvalues that can be read off the diagonal,
// and an exact scaling evens out the rest. Sets of indices are bit masks.
#pragma once

#include "schur.cuh"

namespace wb {

// Scales H by a power of two, which it returns, until its largest entry is between 1/2 and `most`.
template <class Team, class T>
WB_DEVICE RealOf<T> rescale(const Schur<Team, T>& schur, RealOf<T> most) {
    using Real = RealOf<T>;
    Real largest = 0;
    for (int i = schur.lane; i < schur.n; i += Team::LANES)
        for (int j = 0; j < schur.n; ++j) largest = fmax(largest, largest_part(schur.h(i, j)));
    const Real to_unit = unit_scale(max_of_own_lanes<Team::LANES>(largest));
    const Real scale = to_unit >= 1 ? to_unit : fmin(to_unit * most, Real(1));
    for (int i = schur.lane; i < schur.n; i += Team::LANES)
        for (int j = 0; j < schur.n; ++j) schur.h(i, j) = schur.h(i, j) * scale;
    schur.sync();
    return scale;
}

// Gives each index its new place, and returns those that stay coupled. `patterns` has each row's nonzeros off
// the diagonal. Every lane finds the same; the first writes it down.
WB_DEVICE unsigned isolate(const unsigned* patterns, int n, unsigned* places, bool writes) {
    unsigned coupled = n == 32 ? ~0u : (1u << n) - 1;
    int low = 0, high = n - 1;
    for (unsigned before = 0; coupled != before;) {
        before = coupled;
        unsigned used_columns = 0;
        for (int k = 0; k < n; ++k) used_columns |= coupled >> k & 1 ? patterns[k] : 0;
        for (int k = n - 1; k >= 0; --k) {
            const bool empty_row = !(patterns[k] & coupled), empty_column = !(used_columns >> k & 1);
            if (!(coupled >> k & 1) || !(empty_row || empty_column)) continue;
            const int place = empty_row ? high-- : low++;
            if (writes) places[k] = place;
            coupled &= ~(1u << k);
        }
    }
    for (int k = 0; k < n && writes; ++k)
        if (coupled >> k & 1) places[k] = low++;
    return coupled;
}

// H ← D⁻¹·H·D with powers of two, until each row is about as long as its column. The diagonal counts, as in
// LAPACK since 3.5: without it, balancing can ruin the eigenvectors of a nearly triangular matrix.
template <class Team, class T>
WB_DEVICE void equalize(const Schur<Team, T>& schur, unsigned coupled, RealOf<T>* scales) {
    using Real = RealOf<T>;
    constexpr Real MOST = sizeof(Real) == 4 ? 0x1p60 : 0x1p500;
    for (bool changed = true; changed;) {
        changed = false;
        for (int k = 0; k < schur.n; ++k) {
            if (!(coupled >> k & 1)) continue;
            Real column = 0, row = 0, factor = 1;
            for (int i = 0; i < schur.n; ++i) {
                if (!(coupled >> i & 1)) continue;
                column += squared_abs(schur.h(i, k));
                row += squared_abs(schur.h(k, i));
            }
            if (column == 0 || row == 0) continue;
            const Real before = column + row, scale = scales[k];
            for (; column < row / 4 && factor * scale < MOST; factor *= 2) column *= 4, row /= 4;
            for (; column > row * 4 && factor * scale > 1 / MOST; factor /= 2) column /= 4, row *= 4;
            if (column + row >= before * Real(0.9)) continue;
            changed = true;
            schur.sync();
            for (int i = schur.lane; i < schur.n; i += Team::LANES) {
                if (i == k) continue;
                schur.h(i, k) = schur.h(i, k) * factor;
                schur.h(k, i) = schur.h(k, i) * (1 / factor);
            }
            if (schur.lane == 0) scales[k] = scale * factor;
            schur.sync();
        }
    }
}

// Leaves A = D·Z·H·Zᴴ·D⁻¹, with D in `scales` and Z a permutation. `scratch` holds 2·n words.
template <class Team, class T>
WB_DEVICE void balance(const Schur<Team, T>& schur, RealOf<T>* scales, unsigned* scratch) {
    const int n = schur.n;
    unsigned *patterns = scratch, *places = scratch + n;
    auto &h = schur.h_tile.at, &z = schur.z_tile.at;
    for (int i = schur.lane; i < n; i += Team::LANES) {
        unsigned pattern = 0;
        for (int j = 0; j < n; ++j) pattern |= unsigned(j != i && !(schur.h(i, j) == T(0))) << j;
        patterns[i] = pattern;
        scales[i] = 1;
    }
    schur.sync();
    equalize(schur, isolate(patterns, n, places, schur.lane == 0), scales);
    schur.sync();
    for (int i = schur.lane; i < n; i += Team::LANES)
        for (int j = 0; j < n; ++j) z[places[i]][places[j]] = h[i][j];
    schur.sync();
    for (int i = schur.lane; i < n; i += Team::LANES)
        for (int j = 0; j < n; ++j) {
            h[i][j] = z[i][j];
            z[i][j] = RealOf<T>(places[i] == unsigned(j));
        }
    schur.sync();
}

}  // namespace wb
