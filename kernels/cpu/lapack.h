// SciPy's own LAPACK and BLAS, applied to one item of a batch in any layout.
#pragma once

#include "call.h"

namespace {

struct Scalar {
    Real parts[PARTS];

    Real re() const { return parts[0]; }
    Real im() const { return COMPLEX ? parts[PARTS - 1] : 0; }
    static Scalar of(Real re, Real im = 0) {
        Scalar x;
        x.parts[PARTS - 1] = im, x.parts[0] = re;
        return x;
    }
    Real largest_part() const { return max(max(re(), -re()), max(im(), -im())); }
};
constexpr Index BYTES = sizeof(Scalar);

// In the order of ROUTINES in workbench/backends/cpu/library.py. `geev` has one signature for real types, one for complex.
struct Routines {
    void (*getrf)(int*, int*, Scalar*, int*, int*, int*);
    void (*getri)(int*, Scalar*, int*, int*, Scalar*, int*, int*);
    void (*potrf)(const char*, int*, Scalar*, int*, int*);
    void (*geev)(const char*, const char*, int*, Scalar*, int*, void*, void*, void*, void*, void*, void*, void*, void*,
                 int*);
    void (*trsm)(const char*, const char*, const char*, const char*, int*, int*, Scalar*, const void*, int*, Scalar*,
                 int*);
    void (*trsv)(const char*, const char*, const char*, int*, const void*, int*, Scalar*, int*);
};

struct Matrix {
    char* data;
    Index rows, columns, row, column;

    Scalar operator()(Index i, Index j) const {
        Scalar x;
        memcpy(&x, data + i * row + j * column, BYTES);
        return x;
    }
    Scalar* begin() const { return reinterpret_cast<Scalar*>(data); }
    Matrix transposed(bool when = true) const { return when ? Matrix{data, columns, rows, column, row} : *this; }
    bool suits_blas() const {
        const bool aligned = (reinterpret_cast<size_t>(data) % sizeof(Real) | column % BYTES) == 0;
        return aligned && row == BYTES && column >= rows * BYTES && column / BYTES <= INT32_MAX;
    }
};

// By blocks, since one side or the other is usually read across its rows.
void copy(Matrix target, Matrix source, bool conjugate = false) {
    constexpr Index BLOCK = 128 / BYTES;
    if (target.row != BYTES) target = target.transposed(), source = source.transposed();
    const Real sign = conjugate ? -1 : 1;
    for (Index left = 0; left < target.columns; left += BLOCK)
        for (Index top = 0; top < target.rows; top += 4 * BLOCK)
            for (Index j = left; j < min(left + BLOCK, target.columns); ++j) {
                Scalar* out = reinterpret_cast<Scalar*>(target.data + j * target.column);
                for (Index i = top, end = min(top + 4 * BLOCK, target.rows); i < end; ++i)
                    out[i] = Scalar::of(source(i, j).re(), sign * source(i, j).im());
            }
}

bool all_finite(const Scalar* entries, Index count) {
    const Real* x = entries->parts;
    int strays = 0;
    for (Index k = 0; k < count * PARTS; ++k) strays |= x[k] - x[k] != 0;
    return !strays;
}

// OpenBLAS multiplies by a pivot's reciprocal, which overflows at either end of the range.
bool has_ordinary_diagonal(Matrix a) {
    constexpr Real LEAST = 8 * SMALLEST_NORMAL;
    for (Index k = 0; k < a.rows; ++k) {
        const Scalar pivot = a(k, k);
        if (!all_finite(&pivot, 1) || pivot.largest_part() < LEAST || pivot.largest_part() > 1 / LEAST) return false;
    }
    return true;
}

// One item of the batch. The operands are `info`, the routines, and then the kernel's own.
struct Item {
    const Call& call;
    Index index;
    Workspace workspace;
    Routines routines;
    int n;

    bool has(Flag flag) const { return call.flags & flag; }
    Matrix operator[](int place) const {
        const Operand& x = call[place];
        return {call.item(place, index), x.rows, x.columns, x.row, x.column};
    }

    Matrix scratch(Index rows, Index columns) {
        return {reinterpret_cast<char*>(workspace.take<Scalar>(rows * columns)), rows, columns, BYTES, rows * BYTES};
    }
    Matrix packed(Matrix source, bool conjugate = false) {
        const Matrix result = scratch(source.rows, source.columns);
        copy(result, source, conjugate);
        return result;
    }
    Matrix readable(Matrix a) { return a.suits_blas() || a.transposed().suits_blas() ? a : packed(a); }

    // 1-based, as LAPACK has them.
    int* given_pivots(int place) {
        int* pivots = workspace.take<int>(n);
        for (Index k = 0; k < n; ++k) {
            memcpy(pivots + k, (*this)[place].data + k * call[place].row, sizeof(int));
            ++pivots[k];
        }
        return pivots;
    }

    bool factor(Matrix a, int* pivots) {
        if (!all_finite(a.begin(), Index(n) * n)) return false;
        int info;
        routines.getrf(&n, &n, a.begin(), &n, pivots, &info);
        return has_ordinary_diagonal(a);
    }

    void invert(Matrix lu, int* pivots, Matrix target) {
        int info, size = 64 * n;
        routines.getri(&n, lu.begin(), &n, pivots, workspace.take<Scalar>(size), &size, &info);
        copy(target, lu);
    }

    // X ← A⁻¹·X, for a `readable` triangle and a `packed` X.
    void substitute(Matrix a, bool upper, bool unit, Matrix x) {
        const bool flipped = !a.suits_blas();
        const char *part = upper != flipped ? "U" : "L", *trans = flipped ? "T" : "N", *diagonal = unit ? "U" : "N";
        int leading = a.transposed(flipped).column / BYTES, sides = x.columns, step = 1;
        Scalar one = Scalar::of(1);
        if (sides == 1) routines.trsv(part, trans, diagonal, &n, a.data, &leading, x.begin(), &step);
        else routines.trsm("L", part, trans, diagonal, &n, &sides, &one, a.data, &leading, x.begin(), &n);
    }

    // conj(A)·X = B is A·conj(X) = conj(B). Returns X as it was before that last conjugation.
    Matrix solve(Matrix lu, const int* pivots, Matrix b, Matrix target) {
        const bool transposed = has(TRANSPOSED);
        const Matrix x = packed(b, has(CONJUGATED));
        const auto exchange = [&] {
            for (Scalar* column = x.begin(); column < x.begin() + n * x.columns; column += n)
                for (Index turn = 0; turn < n; ++turn) {
                    const Index k = transposed ? n - 1 - turn : turn;
                    const Scalar held = column[k];
                    column[k] = column[pivots[k] - 1], column[pivots[k] - 1] = held;
                }
        };
        if (!transposed) exchange();
        substitute(lu.transposed(transposed), false, !transposed, x);
        substitute(lu.transposed(transposed), true, transposed, x);
        if (transposed) exchange();
        copy(target, x, has(CONJUGATED));
        return x;
    }
};

}  // namespace
