// LU with partial pivoting, in Crout's order by panels. Each lane has pivots of its own, so a row is exchanged under a
// mask with every row that some lane chose.
#pragma once

#include "blocks.h"

namespace {

template <class T>
struct Factors {
    Tile<T> lu;
    Index n;
    Ints status;
    Ints pivots[LARGEST];
    Divisor<T> divisors[LARGEST];

    WB_INLINE Factors(Tile<T> a, Index n) : lu(a), n(n), status(has_non_finite(a, n) & NON_FINITE) {}

    WB_INLINE Mask failed() const { return status != 0; }

    // A singular matrix is factored to the end.
    void factor() {
        const Tile<T> a = lu;
        for (Index first = 0; first < n; first += PANEL) {
            const Index end = min(first + PANEL, n);
            if (first > 0) subtract_product(a.from(first, first), a.from(first, 0), a.from(0, first), n - first, end - first, first);
#pragma GCC unroll 4
            for (Index step = 0; step < PANEL; ++step)
                if (first + step < n) eliminate(first + step, end);
            if (end == n) break;
            if (first > 0) subtract_product(a.from(first, end), a.from(first, 0), a.from(0, end), PANEL, n - end, first);
            Triangle<T>{a.from(first, first), nullptr, PANEL, false}.solve(a.from(first, end), n - end);
        }
    }

    // For factors that the caller made.
    WB_INLINE void adopt(const Matrices& given) {
        invert_diagonal(lu, n, divisors, status);
        adopted = true;
        for (Index k = 0; k < n; ++k) {
            pivots[k] = given.load_integers(k);
            list_partners(k);
        }
    }

    // X ← A⁻¹·X, or A⁻ᵀ·X.
    void solve(Tile<T> x, Index columns, bool transposed) const {
        if (transposed) {
            upper().transposed().solve(x, columns);
            lower().transposed().solve(x, columns);
            for (Index k = n - 1; k >= 0; --k) exchange(x, k, columns);
        } else {
            for (Index k = 0; k < n; ++k) exchange(x, k, columns);
            lower().solve(x, columns);
            upper().solve(x, columns);
        }
    }

    // U⁻¹·L⁻¹·P. L⁻¹ is triangular too, which saves a third of the work.
    void invert(Tile<T> x) const {
        x.fill(n, n, T{});
        for (Index first = 0; first < n; first += PANEL) {
            const Index width = min(PANEL, n - first);
            for (Index k = first; k < first + width; ++k) x(k, k) = as<T>(reals(1));
            Triangle<T>{lu.from(first, first), nullptr, n - first, false}.solve(x.from(first, first), width);
            upper().solve(x.from(0, first), width);
        }
        for (Index k = n - 1; k >= 0; --k) exchange(x.transposed(), k, n);
    }

private:
    bool adopted = false;
    uint8_t partners[LARGEST][LANES + 1], partner_counts[LARGEST];

    WB_INLINE Triangle<T> lower() const { return {lu, nullptr, n, false}; }
    WB_INLINE Triangle<T> upper() const { return {lu, divisors, n, true}; }

    // Where few rows are left, trying them all is cheaper than finding out which were chosen.
    WB_INLINE bool tries_all_below(Index k) const { return !adopted && n - 1 - k < min(LANES, 8); }

    WB_INLINE void list_partners(Index k) {
        uint64_t seen = uint64_t(1) << k;
        int count = 0;
        for (int lane = 0; lane < LANES; ++lane) {
            const Int row = pivots[k][lane];
            partners[k][count] = row;
            count += !(seen >> row & 1);
            seen |= uint64_t(1) << row;
        }
        partner_counts[k] = count;
    }

    // Column k, and the rest of its panel.
    WB_INLINE void eliminate(Index k, Index end) {
        const Tile<T> a = lu;
        Reals largest = abs1(a(k, k));
        Ints pivot = ints(k);
        for (Index i = k + 1; i < n; ++i) {
            const Reals size = abs1(a(i, k));
            pivot = size > largest ? ints(i) : pivot;
            largest = size > largest ? size : largest;
        }
        pivots[k] = pivot;
        if (!tries_all_below(k)) list_partners(k);
        exchange(a, k, n);
        record(status, largest == 0, k + 1);
        const Divisor<T> divisor = divisors[k] = Divisor<T>(select(largest == 0, as<T>(reals(1)), a(k, k)));
        for (Index i = k + 1; i < n; ++i) {
            const T multiplier = a(i, k) = divisor.divide(a(i, k));
            for (Index j = k + 1; j < end; ++j) a(i, j) = minus_product(a(i, j), multiplier, a(k, j));
        }
    }

    void exchange(Tile<T> x, Index k, Index columns) const {
        constexpr int WIDTH = 4;
        Index j = 0;
        for (; j + WIDTH <= columns; j += WIDTH) exchange_columns<WIDTH>(x.from(0, j), k);
        for (; j < columns; ++j) exchange_columns<1>(x.from(0, j), k);
    }

    template <int WIDTH>
    WB_INLINE void exchange_columns(Tile<T> x, Index k) const {
        const bool all = tries_all_below(k);
        const Index count = all ? n - 1 - k : partner_counts[k];
        const Ints pivot = pivots[k];
        T held[WIDTH];
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; ++j) held[j] = x(k, j);
        for (Index turn = 0; turn < count; ++turn) {
            const Index i = all ? k + 1 + turn : partners[k][turn];
            const Mask chosen = pivot == ints(i);
#pragma GCC unroll 4
            for (int j = 0; j < WIDTH; ++j) {
                const T other = x(i, j);
                x(i, j) = select(chosen, held[j], other);
                held[j] = select(chosen, other, held[j]);
            }
        }
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; ++j) x(k, j) = held[j];
    }
};

}  // namespace
