// LU factorisation and inversion for n ≤ 32: a team per matrix, rows in registers. See team.cuh.
#include "sides.cuh"

namespace wb {

template <class Team, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    lu_factor_small(Offset count, int n, int* info, Batch<T> lu, int* pivots, Batch<T> a) {
    __shared__ typename Factors<Team>::Shared shared;
    const Team team(count);
    if (team.warp_is_idle()) return;
    Factors<Team> factors(team, shared);

    team.load(factors.tile, a, n, n, 1);
    int my_pivots[Team::OWNED] = {};
    const int status = factors.factor(false, [&](int step, int pivot) {
        if (step % Team::LANES == team.lane) my_pivots[step / Team::LANES] = pivot;
    });
    team.store(lu, factors.tile, n, n);
#pragma unroll
    for (int r = 0; r < Team::OWNED; ++r)
        if (team.owned(r) < n && team.is_live()) pivots[team.matrix * n + team.owned(r)] = my_pivots[r];
    team.report(info, status);
}

// The right-hand side is the permuted identity, made in registers, so one tile is enough.
template <class Team, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    inv_small(Offset count, int n, int* info, Batch<T> out, Batch<T> a) {
    __shared__ typename Factors<Team>::Shared shared;
    const Team team(count);
    if (team.warp_is_idle()) return;
    Factors<Team> factors(team, shared);

    team.load(factors.tile, a, n, n, 1);
    const int status = factors.factor();
    Lines<Team> x(team);
    x.for_each([&](T& value, int j, int i) { value = T(factors.order[i] == j ? 1 : 0); });
    substitute_columns<true>(x, factors, true);
    substitute_columns<false>(x, factors, false);
    x.spoil_if(status != 0);
    team.sync();
    x.write_columns(factors.tile);
    team.store(out, factors.tile, n, n);
    team.report(info, status);
}

// Ā = −Xᴴ·X̄·Xᴴ, given Xᴴ.
template <class Team, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    inv_vjp_small(Offset count, int n, Batch<T> a_bar, Batch<T> x_adjoint, Batch<T> x_bar) {
    __shared__ typename Team::Tile tiles[2][Team::PER_BLOCK];
    const Team team(count);
    if (team.warp_is_idle()) return;
    auto &inverse = tiles[0][team.slot], &work = tiles[1][team.slot];

    team.load(inverse, x_adjoint, n, n, 0);
    team.load(work, x_bar, n, n, 0);
    Lines<Team> columns(team);
    columns.read_columns(work);
    columns.multiply_into(work, inverse);
    columns.read_columns(inverse);
    columns.multiply_into(work, work, [](T sum, int, int) { return -sum; });
    team.store(a_bar, work, n, n);
}

}  // namespace wb
