// LU with partial pivoting, in Crout's order by panels. Each lane has pivots of its own, so a row is exchanged under a
// mask with every row that some lane chose.
#pragma once

#include "blocks.h"

namespace {

template <class T>
struct Factors {
    Lookahead& ahead;
    Tile<T> lu;
    Index n;
    Ints status;
    Ints pivots[LARGEST];
    Divisor<T> divisors[LARGEST];

    WB_INLINE Factors(Lookahead& ahead, Tile<T> a, Index n)
        : ahead(ahead), lu(a), n(n), status(has_non_finite(a, n) & NON_FINITE) {}

    WB_INLINE Mask failed() const { return status != 0; }

    // A singular matrix is factored to the end.
    void factor() {
        const Tile<T> a = lu;
        for (Index first = 0; first < n; first += PANEL) {
            const Index end = min(first + PANEL, n);
            if (first > 0)
                subtract_product(ahead, a.from(first, first), a.from(first, 0), a.from(0, first), n - first,
                                 end - first, first);
#pragma GCC unroll 4
            for (Index step = 0; step < PANEL; ++step)
                if (first + step < n) eliminate(first + step, end);
            if (end == n) break;
            if (first > 0)
                subtract_product(ahead, a.from(first, end), a.from(first, 0), a.from(0, end), PANEL, n - end, first);
            Triangle<T>{a.from(first, first), nullptr, PANEL, false}.solve(ahead, a.from(first, end), n - end);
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
            upper().transposed().solve(ahead, x, columns);
            lower().transposed().solve(ahead, x, columns);
            for (Index k = n - 1; k >= 0; --k) exchange(x, k, columns);
        } else {
            for (Index k = 0; k < n; ++k) exchange(x, k, columns);
            lower().solve(ahead, x, columns);
            upper().solve(ahead, x, columns);
        }
    }

    // U⁻¹·L⁻¹·P. Starting from the identity would save arithmetic, but less than permuting the columns then costs.
    void invert(Tile<T> x) const {
        Reals order[LARGEST];
        for (Index i = 0; i < n; ++i) order[i] = reals(i);
        for (Index k = 0; k < n; ++k) exchange_columns<1>(Tile<Reals>{order, 1, 1}, k);
        for (Index i = 0; i < n; ++i)
            for (Index j = 0; j < n; ++j) x(i, j) = as<T>(select(order[i] == Real(j), reals(1), Reals{}));
        lower().solve(ahead, x, n);
        upper().solve(ahead, x, n);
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
        switch (end - 1 - k) {
            case 3: return update_panel<3>(k, divisor);
            case 2: return update_panel<2>(k, divisor);
            case 1: return update_panel<1>(k, divisor);
            default: return update_panel<0>(k, divisor);
        }
    }

    template <int COLUMNS>
    WB_INLINE void update_panel(Index k, Divisor<T> divisor) {
        static_assert(PANEL == 4);
        T pivot_row[PANEL];
        for (int j = 1; j <= COLUMNS; ++j) pivot_row[j] = lu(k, k + j);
        for (T *row = &lu(k + 1, k), *end = &lu(n, k); row < end; row += lu.row) {
            const T multiplier = row[0] = divisor.divide(row[0]);
#pragma GCC unroll 4
            for (int j = 1; j <= COLUMNS; ++j) row[j] = minus_product(row[j], multiplier, pivot_row[j]);
        }
    }

    // The entries of a row must be adjacent.
    void exchange(Tile<T> x, Index k, Index columns) const {
        constexpr int WIDE = REGISTERS / 4 / (sizeof(T) / sizeof(Reals));
        Index j = 0;
        for (; j + WIDE <= columns; j += WIDE) exchange_columns<WIDE>(x.from(0, j), k);
        if (j + WIDE / 2 <= columns) exchange_columns<WIDE / 2>(x.from(0, j), k), j += WIDE / 2;
        for (; j < columns; ++j) exchange_columns<1>(x.from(0, j), k);
    }

    template <int WIDTH, class Entry>
    WB_INLINE void exchange_columns(Tile<Entry> x, Index k) const {
        if constexpr (WIDTH > 1) ahead.step();
        const bool all = tries_all_below(k);
        const Index count = all ? n - 1 - k : partner_counts[k];
        const Ints pivot = pivots[k];
        Entry held[WIDTH], *own = &x(k, 0);
#pragma GCC unroll 8
        for (int j = 0; j < WIDTH; ++j) held[j] = own[j];
        for (Index turn = 0; turn < count; ++turn) {
            const Index i = all ? k + 1 + turn : partners[k][turn];
            const Mask chosen = pivot == ints(i);
            Entry* row = &x(i, 0);
#pragma GCC unroll 8
            for (int j = 0; j < WIDTH; ++j) {
                const Entry other = row[j];
                row[j] = select(chosen, held[j], other);
                held[j] = select(chosen, other, held[j]);
            }
        }
#pragma GCC unroll 8
        for (int j = 0; j < WIDTH; ++j) own[j] = held[j];
    }
};

}  // namespace
