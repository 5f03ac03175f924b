// eig's VJP for n ≤ 32 in one launch: Ā = V⁻ᴴ·(diag(w̄) + (Vᴴ·V̄) / conj(E))·Vᴴ, where E(i, j) = w_j − w_i and V̄
// has been projected. A team per matrix; see team.cuh. Out is real for a real matrix.
#include "eigenvector.cuh"
#include "sides.cuh"

namespace wb {

template <class Team, class Out, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    eig_vjp_small(Offset count, int n, Batch<Out> a_bar, Batch<T> values, Batch<T> v_adjoint, Batch<T> values_bar,
                  Batch<T> v_bar) {
    __shared__ typename Factors<Team>::Shared shared_factors;
    __shared__ typename ManyColumns<Team>::Shared shared_sides;
    const Team team(count);
    if (team.warp_is_idle()) return;
    Factors<Team> factors(team, shared_factors);
    ManyColumns<Team> sides(factors, shared_sides);
    auto &basis = factors.tile, &work = sides.tile;

    team.load(basis, v_adjoint, n, n, 1);
    team.load(work, v_bar, n, n, 0);
#pragma unroll 1
    for (int j = team.lane; j < n; j += Team::LANES)
        project_cotangent<RealOf<T>>(
            n, [&](int i) { return conj(basis.at[j][i]); }, [&](int i) { return work.at[i][j]; },
            [&](int i, T value) { work.at[i][j] = value; });

    const Matrix<T> w = values[team.matrix], w_bar = values_bar[team.matrix];
    sides.x.read_columns(work);
    sides.x.multiply_into(work, basis, [&](T coupling, int i, int j) {
        if (i >= n || j >= n) return T(0);
        return i == j ? w_bar(i, 0) : divide_by_gap(coupling, w(i, 0), w(j, 0));
    });
    sides.x.read_columns(basis);
    sides.x.multiply_into(work, work);

    const int status = factors.factor();
    solve_with_lu(sides, false, status != 0);
    team.store(a_bar, work, n, n);
}

}  // namespace wb
