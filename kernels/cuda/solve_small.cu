// Linear systems for n ≤ 32: a team per system, and the factors never leave the chip. `Sides` is OneColumn or
// ManyColumns. See team.cuh and sides.cuh.
#include "sides.cuh"

namespace wb {

template <class Team, template <class> class Sides, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    solve_small(Offset count, int n, int* info, Batch<T> x, Batch<T> a, Batch<T> b, int columns, int adjoint) {
    __shared__ typename Factors<Team>::Shared shared_factors;
    __shared__ typename Sides<Team>::Shared shared_sides;
    const Team team(count);
    if (team.warp_is_idle()) return;
    Factors<Team> factors(team, shared_factors);
    Sides<Team> sides(factors, shared_sides);

    sides.load(b, n, columns, 0);  // early, so that it arrives while the matrix does
    team.load(factors.tile, a, n, n, 1);
    const int status = factors.factor(adjoint);
    for (int first = 0; first < columns; first += sides.WIDTH) {
        if (first > 0) sides.load(b, n, columns, first);
        solve_with_lu(sides, adjoint, status != 0);
        sides.store(x, n, columns, first);
    }
    team.report(info, status);
}

// b̄ = A⁻ᴴ·x̄ and Ā = −b̄·xᴴ, given xᴴ, for at most Sides::WIDTH columns; A is aᴴ if `adjoint`. A null output
// is skipped.
template <class Team, template <class> class Sides, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    solve_vjp_small(Offset count, int n, Batch<T> a_bar, Batch<T> b_bar, Batch<T> a, Batch<T> x_adjoint,
                    Batch<T> x_bar, int columns, int adjoint) {
    __shared__ typename Factors<Team>::Shared shared_factors;
    __shared__ typename Sides<Team>::Shared shared_sides;
    const Team team(count);
    if (team.warp_is_idle()) return;
    Factors<Team> factors(team, shared_factors);
    Sides<Team> sides(factors, shared_sides);

    sides.load(x_bar, n, columns, 0);
    team.load(factors.tile, a, n, n, 1);
    const int status = factors.factor(!adjoint);
    solve_with_lu(sides, !adjoint, status != 0);
    if (b_bar.data) sides.store(b_bar, n, columns, 0);
    if (!a_bar.data) return;
    sides.negated_product(x_adjoint, n, columns);
    team.store(a_bar, factors.tile, n, n);
}

// If `transposed`, `lu` is the transposed view of the factors.
template <class Team, template <class> class Sides, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    lu_solve_small(Offset count, int n, int* info, Batch<T> x, Batch<T> lu, Batch<int> pivots, Batch<T> b,
                   int columns, int transposed) {
    __shared__ typename Factors<Team>::Shared shared_factors;
    __shared__ typename Sides<Team>::Shared shared_sides;
    const Team team(count);
    if (team.warp_is_idle()) return;
    Factors<Team> factors(team, shared_factors);
    Sides<Team> sides(factors, shared_sides);

    team.load(factors.tile, lu, n, n, 1);
    factors.adopt_pivots(pivots[team.matrix], n);
    const int status = factors.adopt();
    for (int first = 0; first < columns; first += sides.WIDTH) {
        sides.load(b, n, columns, first);
        solve_with_lu(sides, transposed, status != 0);
        sides.store(x, n, columns, first);
    }
    team.report(info, status);
}

// a·x = α·b for a lower triangle. An upper one arrives `reversed`, which only `info` needs to know.
template <class Team, template <class> class Sides, class T = typename Team::T>
__global__ void __launch_bounds__(Team::THREADS, Team::LEAST_BLOCKS)
    trsm_small(Offset count, int n, int* info, Batch<T> x, Batch<T> a, Batch<T> b, int columns, T alpha,
               int unit_diagonal, int reversed) {
    __shared__ typename Factors<Team>::Shared shared_factors;
    __shared__ typename Sides<Team>::Shared shared_sides;
    const Team team(count);
    if (team.warp_is_idle()) return;
    Factors<Team> factors(team, shared_factors);
    Sides<Team> sides(factors, shared_sides);

    team.load(factors.tile, a, n, n, 1, unit_diagonal ? Part::BELOW_DIAGONAL : Part::LOWER);
    int status = factors.adopt();
    if (status > 0 && reversed)
        for (int i = 0; i < n; ++i)
            if (factors.tile.at[i][i] == T(0)) status = n - i;
    for (int first = 0; first < columns; first += sides.WIDTH) {
        sides.load(b, n, columns, first);
        sides.gather(false);
        sides.scale(alpha);
        sides.template substitute<true>(unit_diagonal);
        sides.scatter(false, status != 0);
        sides.store(x, n, columns, first);
    }
    team.report(info, status);
}

}  // namespace wb
