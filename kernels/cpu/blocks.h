// The two routines that do nearly all the arithmetic: a product held in registers, and substitution on top of it.
#pragma once

#include "tile.h"

namespace {

template <int ROWS, int COLUMNS, bool CONJUGATE_B, class T>
WB_INLINE void subtract_block(Tile<T> c, Tile<T> a, Tile<T> b, Index depth) {
    T sums[ROWS][COLUMNS];
#pragma GCC unroll 16
    for (int k = 0; k < ROWS * COLUMNS; ++k) sums[k / COLUMNS][k % COLUMNS] = c(k / COLUMNS, k % COLUMNS);
#pragma GCC unroll 1
    for (Index k = 0; k < depth; ++k) {
        T right[COLUMNS];
#pragma GCC unroll 4
        for (int j = 0; j < COLUMNS; ++j) right[j] = CONJUGATE_B ? conj(b(k, j)) : b(k, j);
#pragma GCC unroll 4
        for (int i = 0; i < ROWS; ++i) {
            const T left = a(i, k);
#pragma GCC unroll 4
            for (int j = 0; j < COLUMNS; ++j) sums[i][j] = minus_product(sums[i][j], left, right[j]);
        }
    }
#pragma GCC unroll 16
    for (int k = 0; k < ROWS * COLUMNS; ++k) c(k / COLUMNS, k % COLUMNS) = sums[k / COLUMNS][k % COLUMNS];
}

template <int ROWS, bool CONJUGATE_B, class T>
WB_INLINE void subtract_rows(Lookahead& ahead, Tile<T> c, Tile<T> a, Tile<T> b, Index columns, Index depth) {
    constexpr int WIDTH = REGISTERS / 2 / PANEL / (sizeof(T) / sizeof(Reals));  // the sums fill half the registers
    Index j = 0;
    for (; j + WIDTH <= columns; j += WIDTH) {
        ahead.step();
        subtract_block<ROWS, WIDTH, CONJUGATE_B>(c.from(0, j), a, b.from(0, j), depth);
    }
    for (; j < columns; ++j) subtract_block<ROWS, 1, CONJUGATE_B>(c.from(0, j), a, b.from(0, j), depth);
}

// C −= A·B, or A·conj(B).
template <bool CONJUGATE_B = false, class T>
void subtract_product(Lookahead& ahead, const Tile<T>& c, const Tile<T>& a, const Tile<T>& b, Index rows, Index columns,
                      Index depth) {
    if (depth == 0) return;
    Index i = 0;
    for (; i + PANEL <= rows; i += PANEL)
        subtract_rows<PANEL, CONJUGATE_B>(ahead, c.from(i, 0), a.from(i, 0), b, columns, depth);
    for (; i < rows; ++i) subtract_rows<1, CONJUGATE_B>(ahead, c.from(i, 0), a.from(i, 0), b, columns, depth);
}

// A triangular matrix in a tile. With no divisors, its diagonal is ones.
template <class T>
struct Triangle {
    Tile<T> entries;
    const Divisor<T>* divisors;
    Index n;
    bool upper;

    WB_INLINE Triangle transposed(bool when = true) const {
        return {entries.transposed(when), divisors, n, upper != when};
    }
    WB_INLINE Triangle leading(Index order) const { return {entries, divisors, order, upper}; }

    // X ← A⁻¹·X. An upper triangle is a lower one read backwards.
    void solve(Lookahead& ahead, Tile<T> x, Index columns) const {
        const Tile<T> a = upper ? entries.reversed(n) : entries;
        if (upper) x = x.rows_reversed(n);
        for (Index top = 0; top < n; top += PANEL) {
            const Index height = min(PANEL, n - top);
            if (top > 0) subtract_product(ahead, x.from(top, 0), a.from(top, 0), x, height, columns, top);
            for (Index j = 0; j < columns; ++j) {
                if (j % 2 == 0) ahead.step();
                T solved[PANEL];
#pragma GCC unroll 4
                for (Index i = 0; i < PANEL; ++i) {
                    if (i >= height) break;
                    T sum = x(top + i, j);
#pragma GCC unroll 4
                    for (Index k = 0; k < i; ++k) sum = minus_product(sum, a(top + i, top + k), solved[k]);
                    if (divisors) sum = divisors[upper ? n - 1 - top - i : top + i].divide(sum);
                    x(top + i, j) = solved[i] = sum;
                }
            }
        }
    }
};

// The divisors of a diagonal that is already there. The first zero on it is recorded.
template <class T>
WB_INLINE void invert_diagonal(Tile<T> a, Index n, Divisor<T>* divisors, Ints& status) {
    for (Index k = 0; k < n; ++k) {
        record(status, is_zero(a(k, k)), k + 1);
        divisors[k] = Divisor<T>(a(k, k));
    }
}

// Takes the right-hand sides `given` through `solve(tile, first, count)` to `solved`, a few at a time. They are
// columns, or on the right side rows; `solve` sees columns either way.
template <class Solve>
WB_INLINE void for_sides(Group group, int solved, int given, Index n, bool right, Mask failed, Solve solve) {
    const Index sides = WB_SIDES ? WB_SIDES : right ? group.call[given].rows : group.call[given].columns;
    for (Index first = 0; first < sides; first += SIDES_AT_ONCE) {
        const Index count = min(SIDES_AT_ONCE, sides - first), i = right ? first : 0, j = right ? 0 : first;
        const Index rows = right ? count : n, columns = right ? n : count;
        Group scope = group;
        const Tile<Entries> x = scope.tile(rows, columns);
        group[given].load(x, rows, columns, Part::ALL, i, j);
        solve(x.transposed(right), first, count);
        x.spoil(rows, columns, failed);
        group[solved].store(x, rows, columns, i, j);
    }
}

}  // namespace
