// Cholesky and its VJP, for a group of matrices in the lanes of a vector: see lanes.h. The upper form is the lower
// one of the transposed tile.
#include "blocks.h"

namespace {

WB_INLINE void clear_above_diagonal(Tile<Entries> a, Index n) {
    for (Index i = 0; i < n; ++i)
        for (Index j = i + 1; j < n; ++j) a(i, j) = Entries{};
}

// Left-looking, by panels.
struct Cholesky {
    enum { INFO, FACTOR, MATRIX, TILES = 1 };
    static constexpr int RANKS[] = {0, 2, 2};

    static void run(Group group, Index n) {
        const bool upper = group.has(UPPER);
        const Tile<Entries> stored = group.loaded(MATRIX, n, n, upper ? Part::UPPER : Part::LOWER);
        const Tile<Entries> a = stored.transposed(upper);
        Ints status = has_non_finite(a, n, Part::LOWER) & NON_FINITE;
        for (Index first = 0; first < n; first += PANEL) {
            const Tile<Entries> panel = a.from(first, first), left = a.from(first, 0);
            const Index height = n - first, width = min(PANEL, height);
            if (first > 0) subtract_product<COMPLEX>(group.ahead, panel, left, left.transposed(), height, width, first);
            factor_panel(group.ahead, panel, height, width, first, status);
        }
        clear_above_diagonal(a, n);
        stored.spoil(n, n, status != 0);
        group[FACTOR].store(stored, n, n);
        group[INFO].store_integers(status);
    }

private:
    WB_INLINE static void factor_panel(Lookahead& ahead, Tile<Entries> a, Index height, Index width, Index first,
                                       Ints& status) {
        Reals reciprocals[PANEL];
        const auto eliminate = [&](Index i, Entries(&row)[PANEL], Index count) {
#pragma GCC unroll 4
            for (Index j = 0; j < count; ++j) {
                Entries sum = a(i, j);
#pragma GCC unroll 4
                for (Index k = 0; k < j; ++k) sum = minus_product(sum, row[k], conj(a(j, k)));
                a(i, j) = row[j] = sum * reciprocals[j];
            }
        };
#pragma GCC unroll 4
        for (Index i = 0; i < PANEL; ++i) {
            if (i >= width) return;
            Entries row[PANEL];
            ahead.step();
            eliminate(i, row, i);
            Reals square = real(a(i, i));
#pragma GCC unroll 4
            for (Index k = 0; k < i; ++k) square -= squared_abs(row[k]);
            record(status, ~(square > 0), first + i + 1);
            const Reals root = sqrt(square);
            a(i, i) = as<Entries>(root);
            reciprocals[i] = 1 / root;
        }
        for (Index i = PANEL; i < height; ++i) {
            Entries row[PANEL];
            ahead.step();
            eliminate(i, row, PANEL);
        }
    }
};

// Ā = sym(L⁻ᴴ·Φ(Lᴴ·L̄)·L⁻¹), where Φ keeps the lower triangle and halves the diagonal. Transposing U and Ū gives
// the conjugates of L and L̄, and so Ā's conjugate, which is its transpose.
struct CholeskyVjp {
    enum { A_BAR, MATRIX, FACTOR_BAR, TILES = 3 };
    static constexpr int RANKS[] = {2, 2, 2};

    static void run(Group group, Index n) {
        const bool upper = group.has(UPPER);
        const Part part = upper ? Part::UPPER : Part::LOWER;
        const Tile<Entries> l = group.loaded(MATRIX, n, n, part).transposed(upper);
        const Tile<Entries> stored = group.loaded(FACTOR_BAR, n, n, part), s = stored.transposed(upper);
        Ints status = has_non_finite(l, n, Part::LOWER) & NON_FINITE;
        clear_above_diagonal(s, n);
        for (Index first = 0; first < n; first += PANEL)
            clear_above_diagonal(l.from(first, first), min(PANEL, n - first));

        // S ← −Φ(Lᵀ·conj(L̄)), the conjugate of −Φ(Lᴴ·L̄). A strip of it needs only the rows of L̄ from its own on.
        const Tile<Entries> strip = group.tile(PANEL, n);
        for (Index top = 0; top < n; top += PANEL) {
            const Index height = min(PANEL, n - top), end = top + height;
            strip.fill(height, end, Entries{});
            subtract_product<COMPLEX>(group.ahead, strip, l.from(top, top).transposed(), s.from(top, 0), height, end,
                                      n - top);
            for (Index i = top; i < end; ++i) {
                for (Index j = 0; j < i; ++j) s(i, j) = strip(i - top, j);
                s(i, i) = strip(i - top, i) * Real(0.5);
            }
        }

        // Now Sᵀ is −Φᴴ. It is upper triangular, and stays so under L⁻ᴴ.
        for (Index i = 0; i < n && COMPLEX; ++i) l.from(i, 0).conjugate(1, i + 1);
        Divisor<Entries> divisors[LARGEST];
        invert_diagonal(l, n, divisors, status);
        const Triangle<Entries> l_adjoint{l.transposed(), divisors, n, true};
        for (Index first = 0; first < n; first += PANEL) {
            const Index end = min(first + PANEL, n);
            l_adjoint.leading(end).solve(group.ahead, s.transposed().from(0, first), end - first);
        }
        s.conjugate(n, n);
        l_adjoint.solve(group.ahead, s, n);

        for (Index i = 0; i < n; ++i) {
            for (Index j = 0; j < i; ++j) {
                const Entries mean = s(i, j) * Real(-0.5) + conj(s(j, i)) * Real(-0.5);
                s(i, j) = mean;
                s(j, i) = conj(mean);
            }
            s(i, i) = as<Entries>(-real(s(i, i)));
        }
        stored.spoil(n, n, status != 0);
        group[A_BAR].store(stored, n, n);
    }
};

}  // namespace
