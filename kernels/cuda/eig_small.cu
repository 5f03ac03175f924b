// eig for n ≤ 32 in one launch, a team per matrix and all in shared memory: scale, balance (balance.cuh),
// reach the Schur form (schur.cuh), back-substitute for its eigenvectors, and transform them back.
#include "balance.cuh"
#include "eigenvector.cuh"

namespace wb {

// Eigenvector j of the triangle t: its first j entries go to row j, below the diagonal, and entry j is returned.
template <class Row>
WB_DEVICE auto back_substitute(Row* t, int j) {
    const auto value = t[j][j];
    using C = decltype(conj(value));
    using Real = RealOf<C>;
    // Equal eigenvalues are parted by a rounding error, and the vector is scaled down before it can overflow.
    const Real least_gap = fmax(EPSILON<Real> * abs1(value), TINY<Real>);
    Real last = 1;
    for (int i = j - 1; i >= 0; --i) {
        C sum = t[i][j] * last;
        for (int k = i + 1; k < j; ++k) sum = multiply_add(t[i][k], t[j][k], sum);
        const C gap = value - t[i][i];
        t[j][i] = Divisor<C>(abs1(gap) < least_gap ? C(least_gap) : gap).divide(sum);
        if (largest_part(t[j][i]) <= 16) continue;
        const Real shrink = unit_scale(largest_part(t[j][i]));
        for (int k = i; k < j; ++k) t[j][k] = t[j][k] * shrink;
        last *= shrink;
    }
    return last;
}

template <bool REAL_MATRIX, class Row, class R>
WB_DEVICE void finish_eigenvector(Row* v, int n, int j, Complex<R> value) {
    if (REAL_MATRIX && value.im < 0) return;  // it is written with its conjugate
    R largest = 0;
    for (int i = 0; i < n; ++i) largest = fmax(largest, largest_part(v[i][j]));
    const R scale = unit_scale(largest);
    normalize_eigenvector<R>(
        n, [&](int i) { return v[i][j] * scale; }, [&](int i, Complex<R> entry) { v[i][j] = entry; });
    if (!REAL_MATRIX) return;
    if (value.im > 0) {
        for (int i = 0; i < n; ++i) v[i][j + 1] = conj(v[i][j]);
    } else {  // the imaginary parts are rounding errors from the other blocks' rotations
        normalize_eigenvector<R>(
            n, [&](int i) { return Complex<R>(v[i][j].re); }, [&](int i, Complex<R> entry) { v[i][j] = entry.re; });
    }
}

// Team's type is complex; In is the matrix's own.
template <class Team, class In, class C = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    eig_small(Offset count, int n, int* info, C* values, Batch<C> vectors, Batch<In> a) {
    using Real = RealOf<C>;
    constexpr int LANES = Team::LANES;
    __shared__ typename Team::Tile tiles[2][Team::PER_BLOCK];
    __shared__ Real lists[2][Team::PER_BLOCK][Team::N + 1];
    __shared__ unsigned scratch[Team::PER_BLOCK][2 * Team::N + 1];
    const Team team(count);
    if (team.warp_is_idle()) return;
    const Schur<Team, In> schur{tiles[0][team.slot], tiles[1][team.slot], n, team.lane};
    auto &t = schur.h_tile.at, &z = schur.z_tile.at;
    Real *scales = lists[0][team.slot], *last_entries = lists[1][team.slot];

    team.load(schur.h_tile, a, n, n, 0);
    FiniteProbe<In> probe;
    for (int i = team.lane; i < n; i += LANES)
        for (int j = 0; j < n; ++j) probe.show(schur.h(i, j));
    int status = team.any(probe.tripped()) ? NON_FINITE : 0;

    Real first_scale = 1, second_scale = 1;
    if (status == 0 && team.is_live()) {
        // At first only as far down as the squares need, so that no entry which balancing would raise is lost.
        first_scale = rescale(schur, sizeof(Real) == 4 ? 0x1p40 : 0x1p450);
        balance(schur, scales, scratch[team.slot]);
        second_scale = rescale(schur, 1);
        schur.reduce_to_hessenberg();
        status = schur.iterate();
    }
    if (status == 0 && team.is_live()) {
        schur.split_blocks();
        schur.sync();
        for (int j = team.lane; j < n; j += LANES) last_entries[j] = back_substitute(t, j);
        schur.sync();
        // V = D·Z·X, in place: X is triangular, so a row's entry j needs only the entries before it.
        for (int i = team.lane; i < n; i += LANES)
            for (int j = n - 1; j >= 0; --j) {
                C sum = z[i][j] * last_entries[j];
                for (int k = 0; k < j; ++k) sum = multiply_add(z[i][k], t[j][k], sum);
                z[i][j] = sum * scales[i];
            }
        schur.sync();
        for (int j = team.lane; j < n; j += LANES) finish_eigenvector<!Traits<In>::is_complex>(z, n, j, t[j][j]);
    }

    for (int j = team.lane; j < n && team.is_live(); j += LANES) {
        const C value = t[j][j] * inverse_scale(second_scale) * inverse_scale(first_scale);
        values[team.matrix * n + j] = status == 0 ? value : not_a_number<C>();
        for (int i = 0; i < n && status != 0; ++i) z[i][j] = not_a_number<C>();
    }
    team.store(vectors, schur.z_tile, n, n);
    team.report(info, status);
}

}  // namespace wb
