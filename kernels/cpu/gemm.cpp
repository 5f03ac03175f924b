// α·A·B + β·C for tiny matrices, where a BLAS call costs more than its arithmetic. See lanes.h.
#include "blocks.h"

namespace {

// Transposes arrive as strides. ALPHA is left out when it is 1, and C when β is 0.
struct Gemm {
    enum { MATRIX, A, B, C, ALPHA, BETA, TILES = 6 };
    static constexpr int RANKS[] = {2, 2, 2, 2, 0, 0};

    static void run(Group group, Index rows) {
        const Index columns = group.call[MATRIX].columns, depth = group.call[A].columns;
        const Tile<Entries> a = group.loaded(A, rows, depth), b = group.loaded(B, depth, columns);
        const Tile<Entries> out = group.tile(rows, columns);
        if (group.has(CONJUGATED)) a.conjugate(rows, depth);
        if (group.has(SECOND_CONJUGATED)) b.conjugate(depth, columns);
        b.update(depth, columns, [](Entries x) { return -x; });
        out.fill(rows, columns, Entries{});
        subtract_product(group.ahead, out, a, b, rows, columns, depth);
        if (group.call[ALPHA].data) {
            const Entries alpha = group.loaded(ALPHA, 1, 1)(0, 0);
            out.update(rows, columns, [&](Entries x) { return alpha * x; });
        }
        if (group.call[C].data) {
            const Entries beta = group.loaded(BETA, 1, 1)(0, 0);
            const Tile<Entries> c = group.loaded(C, rows, columns);
            for (Index i = 0; i < rows; ++i)
                for (Index j = 0; j < columns; ++j) out(i, j) = plus_product(out(i, j), beta, c(i, j));
        }
        group[MATRIX].store(out, rows, columns);
    }
};

}  // namespace
