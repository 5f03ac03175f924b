// Balancing, as in LAPACK's gebal: a permutation sets aside the eigenvalues that can be read off the diagonal, and
// an exact scaling evens out the rest.
#pragma once

#include "tile.h"

namespace {

// Scales H by a power of two, which it returns, until its largest entry is between 1/2 and `most`.
Reals rescale(Tile<Entries> h, Index n, Real most) {
    Reals largest{};
    for (Index i = 0; i < n; ++i) {
        Reals in_row{};
        for (Index j = 0; j < n; ++j) in_row = max(in_row, largest_part(h(i, j)));
        largest = max(largest, in_row);
    }
    const Reals to_unit = unit_scale(largest);
    const Reals scale = to_unit >= 1 ? to_unit : min(to_unit * most, reals(1));
    h.update(n, n, [&](Entries x) { return x * scale; });
    return scale;
}

// Gives each index its new place, and marks those that stay coupled. Returns whether any was set aside.
bool isolate(Tile<Entries> h, Index n, Mask* coupled, Ints* places) {
    Ints low{}, high = ints(n - 1);
    for (Index k = 0; k < n; ++k) coupled[k] = ints(-1);
    bool moved = false;
    for (bool changed = true; changed; moved |= changed) {
        Mask found{};
        for (Index k = n - 1; k >= 0; --k) {
            Mask row{}, column{};
            for (Index i = 0; i < n; ++i) {
                if (i == k) continue;
                row |= coupled[i] & ~is_zero(h(k, i));
                column |= coupled[i] & ~is_zero(h(i, k));
            }
            const Mask sinks = coupled[k] & ~row, rises = coupled[k] & row & ~column;
            places[k] = sinks ? high : rises ? low : places[k];
            high += sinks, low -= rises;  // a mask is −1
            coupled[k] &= row & column;
            found |= sinks | rises;
        }
        changed = any(found);
    }
    for (Index k = 0; k < n; ++k) {
        places[k] = coupled[k] ? low : places[k];
        low -= coupled[k];
    }
    return moved;
}

// H ← D⁻¹·H·D with powers of two, until each row is about as long as its column. The diagonal counts, as in LAPACK
// since 3.5: without it, balancing can ruin the eigenvectors of a nearly triangular matrix.
void equalize(Tile<Entries> h, Index n, const Mask* coupled, Reals* scales) {
    constexpr Real MOST = SINGLE ? 0x1p60 : 0x1p500;
    for (Index k = 0; k < n; ++k) scales[k] = reals(1);
    for (bool changed = true; changed;) {
        changed = false;
        for (Index k = 0; k < n; ++k) {
            Reals column{}, row{}, factor = reals(1);
            for (Index i = 0; i < n; ++i) {
                column += select(coupled[i], squared_abs(h(i, k)), Reals{});
                row += select(coupled[i], squared_abs(h(k, i)), Reals{});
            }
            const Mask open = coupled[k] & (column != 0) & (row != 0);
            const Reals before = column + row;
            for (;;) {
                const Mask up = open & (column < row / 4) & (factor * scales[k] < MOST);
                const Mask down = open & (column > row * 4) & (factor * scales[k] > 1 / MOST);
                if (!any(up | down)) break;
                const Reals step = up ? reals(2) : down ? reals(0.5) : reals(1), back = inverse_scale(step);
                factor *= step, column *= step * step, row *= back * back;
            }
            const Mask gains = open & (column + row < before * Real(0.9));
            if (!any(gains)) continue;
            changed = true;
            factor = gains ? factor : reals(1);
            const Reals inverse = 1 / factor;
            for (Index i = 0; i < n; ++i) {
                if (i == k) continue;
                h(i, k) = h(i, k) * factor;
                h(k, i) = h(k, i) * inverse;
            }
            scales[k] *= factor;
        }
    }
}

// Leaves A = D·Z·H·Zᴴ·D⁻¹, with D in `scales` and Z a permutation.
void balance(Tile<Entries> h, Tile<Entries> z, Index n, Reals* scales) {
    Mask coupled[LARGEST];
    Ints places[LARGEST];
    for (Index k = 0; k < n; ++k) places[k] = ints(k);
    const bool moved = isolate(h, n, coupled, places);
    equalize(h, n, coupled, scales);
    if (moved) {
        for (Index i = 0; i < n; ++i)
            for (Index j = 0; j < n; ++j) z(i, j) = h(i, j);
        for (int lane = 0; lane < LANES; ++lane)
            for (Index i = 0; i < n; ++i)
                for (Index j = 0; j < n; ++j) {
                    Reals* target = reinterpret_cast<Reals*>(&h(places[i][lane], places[j][lane]));
                    for (int part = 0; part < PARTS; ++part)
                        target[part][lane] = reinterpret_cast<Reals*>(&z(i, j))[part][lane];
                }
    }
    for (Index i = 0; i < n; ++i)
        for (Index j = 0; j < n; ++j) z(i, j) = as<Entries>(select(places[i] == ints(j), reals(1), Reals{}));
}

}  // namespace
