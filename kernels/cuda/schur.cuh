// A small matrix's Schur form, A = Z·H·Zᴴ, in a team's two tiles: Householder reduction, then Francis's
// double-shift QR. A real matrix stays real until only 2 × 2 blocks remain, so its eigenvalues come in exact
// conjugate pairs. Every lane works out each reflector for itself; they share out the rows and columns that
// it is applied to. Teams iterate for as long as their own matrix needs, so they wait for their own lanes only.
#pragma once

#include "team.cuh"

namespace wb {

// I − weight·v·vᴴ, which takes a vector x to image·e₁. With v's first entry exactly 1, a reflector near
// convergence is nearly an exact change of sign, and adds almost no rounding error.
template <class T>
struct Reflector {
    using Real = RealOf<T>;
    T image, over_head;
    Real scale, weight;

    // Any later entry of v, from that of x.
    WB_DEVICE T tail(T x) const { return x * scale * over_head; }

    template <class Read>
    WB_DEVICE Reflector(int length, Read x) : image(x(0)), over_head(0), scale(1), weight(0) {
        Real largest = 0;
        for (int i = 1; i < length; ++i) largest = fmax(largest, largest_part(x(i)));
        if (largest == 0) return;
        scale = unit_scale(fmax(largest, largest_part(image)));
        Real squared_norm = 0;
        for (int i = 0; i < length; ++i) squared_norm += squared_abs(x(i) * scale);
        const T first = image * scale, phase = direction(first);
        const Real norm = sqrt(squared_norm), head = real(conj(phase) * first) + norm;
        over_head = conj(phase) * (1 / head);
        // From v itself, so that the reflector is unitary whatever the error in `norm`.
        Real squared_tail = 0;
        for (int i = 1; i < length; ++i) squared_tail += squared_abs(tail(x(i)));
        weight = 2 / (1 + squared_tail);
        image = phase * (-norm * inverse_scale(scale));
    }
};

// T is the matrix's own type; the tiles are complex either way.
template <class Team, class T>
struct Schur {
    using C = typename Team::T;
    using Real = RealOf<T>;
    static constexpr int LANES = Team::LANES;
    static constexpr int SWEEPS_TO_EXCEPTIONAL_SHIFT = 10, MOST_SWEEPS = 300;  // for one deflation, as in LAPACK

    typename Team::Tile &h_tile, &z_tile;
    int n, lane;

    static WB_DEVICE T& entry(C& value) {
        if constexpr (Traits<T>::is_complex) return value;
        else return value.re;
    }
    WB_DEVICE T& h(int i, int j) const { return entry(h_tile.at[i][j]); }
    WB_DEVICE T& z(int i, int j) const { return entry(z_tile.at[i][j]); }
    static WB_DEVICE void sync() { sync_own_lanes<LANES>(); }

    WB_DEVICE void reduce_to_hessenberg() const {
        for (int k = 0; k + 2 < n; ++k) {
            const int top = k + 1, length = n - top;
            const Reflector<T> p(length, [&](int i) { return h(top + i, k); });
            const auto v = [&](int i) { return p.tail(h(top + i, k)); };
            for (int j = top + lane; j < n; j += LANES)
                reflect(p, length, v, [&](int i) -> T& { return h(top + i, j); });
            sync();
            const auto v_conjugate = [&](int i) { return conj(v(i)); };
            for (int i = lane; i < n; i += LANES) {
                reflect(p, length, v_conjugate, [&](int j) -> T& { return h(i, top + j); });
                reflect(p, length, v_conjugate, [&](int j) -> T& { return z(i, top + j); });
            }
            sync();
            for (int i = lane; i < length; i += LANES) h(top + i, k) = i == 0 ? p.image : T(0);
        }
        sync();
    }

    // Leaves blocks of order 1 and 2 on the diagonal. Returns 0, or the 1-based row that did not converge.
    WB_DEVICE int iterate() const {
        Real norm = 0;
        for (int i = lane; i < n; i += LANES)
            for (int j = 0; j < n; ++j) norm = fmax(norm, abs1(h(i, j)));
        norm = max_of_own_lanes<LANES>(norm);

        for (int last = n - 1, sweeps = 0; last > 0;) {
            // Relative to its neighbours, which keeps small eigenvalues accurate; to the whole, if that stalls.
            const Real floor = sweeps > SWEEPS_TO_EXCEPTIONAL_SHIFT ? EPSILON<Real> / 2 * norm : TINY<Real>;
            int first = last;
            for (; first > 0; --first) {
                const Real neighbours = abs1(h(first - 1, first - 1)) + abs1(h(first, first));
                if (abs1(h(first, first - 1)) <= fmax(EPSILON<Real> / 2 * neighbours, floor)) break;
            }
            sync();
            if (first > 0 && lane == 0) h(first, first - 1) = 0;
            sync();
            if (first >= last - 1) {
                last = first - 1;
                sweeps = 0;
            } else if (++sweeps > MOST_SWEEPS) {
                return last + 1;
            } else {
                sweep(first, last, sweeps % SWEEPS_TO_EXCEPTIONAL_SHIFT == 0);
            }
        }
        return 0;
    }

    // Makes each block of order 2 triangular, by a complex rotation whose first column is an eigenvector.
    WB_DEVICE void split_blocks() const {
        for (int k = 0; k + 1 < n; ++k) {
            auto& t = h_tile.at;
            if (t[k + 1][k] == C(0)) continue;
            const C a = t[k][k], d = t[k + 1][k + 1];
            const Real scale = unit_scale(abs1(a - d) + abs1(t[k][k + 1]) + abs1(t[k + 1][k]));
            const C b = t[k][k + 1] * scale, c = t[k + 1][k] * scale, half_gap = (a - d) * (scale / 2);
            const C root = complex_sqrt(multiply_add(half_gap, half_gap, b * c));
            const C shift = real(conj(half_gap) * root) < 0 ? half_gap - root : half_gap + root;
            const C upper = d + shift * inverse_scale(scale);
            const C lower = !Traits<T>::is_complex && root.im != 0 ? conj(upper) : a - shift * inverse_scale(scale);

            const Real rescale = unit_scale(abs1(shift) + abs1(c));
            const Real length = sqrt(squared_abs(shift * rescale) + squared_abs(c * rescale));
            const C x = shift * rescale * (1 / length), y = c * rescale * (1 / length);
            sync();
            for (int j = k + 2 + lane; j < n; j += LANES) rotate(t[k][j], t[k + 1][j], conj(x), conj(y));
            for (int i = lane; i < n; i += LANES) {
                if (i < k) rotate(t[i][k], t[i][k + 1], x, y);
                rotate(z_tile.at[i][k], z_tile.at[i][k + 1], x, y);
            }
            if (lane == 0) {
                rotate(t[k][k], t[k + 1][k], conj(x), conj(y));
                rotate(t[k][k + 1], t[k + 1][k + 1], conj(x), conj(y));
                rotate(t[k][k], t[k][k + 1], x, y);
                t[k][k] = upper;
                t[k + 1][k] = 0;
                t[k + 1][k + 1] = lower;
            }
            sync();
        }
    }

private:
    static WB_DEVICE void rotate(C& first, C& second, C x, C y) {
        const C rotated = first * x + second * y;
        second = second * conj(x) - first * conj(y);
        first = rotated;
    }

    template <class Vector, class Target>
    static WB_DEVICE void reflect(const Reflector<T>& p, int length, Vector v, Target x) {
        T overlap = x(0);
        for (int i = 1; i < length; ++i) overlap = multiply_add(conj(v(i)), x(i), overlap);
        overlap = overlap * -p.weight;
        x(0) = x(0) + overlap;
        for (int i = 1; i < length; ++i) x(i) = multiply_add(v(i), overlap, x(i));
    }

    // One implicit step with the trailing block's two eigenvalues as shifts: makes a bulge, and chases it off.
    WB_DEVICE void sweep(int first, int last, bool exceptional) const {
        T corner = h(last, last), before = h(last - 1, last - 1);
        T above = h(last - 1, last), below = h(last, last - 1);
        if (exceptional) {  // LAPACK's constants
            below = abs1(below) + abs1(h(last - 1, last - 2));
            before = corner = corner + below * Real(0.75);
            above = below * Real(-0.4375);
        }
        // The first column of (H − λ₁)·(H − λ₂), from differences, which do not cancel in a tight cluster.
        const T top = h(first, first), sub = h(first + 1, first), r = corner - top, s = before - top;
        const Real scale = unit_scale(abs1(r) + abs1(s) + abs1(sub) + abs1(below));
        T bulge[3] = {r * scale * s - below * scale * above + sub * scale * h(first, first + 1),
                      sub * scale * (h(first + 1, first + 1) - top - r - s), sub * scale * h(first + 2, first + 1)};

        for (int k = first; k < last - 1; ++k) chase<3>(k, first, last, bulge);
        chase<2>(last - 1, first, last, bulge);
    }

    template <int LENGTH>
    WB_DEVICE void chase(int k, int first, int last, T (&bulge)[3]) const {
        if (k > first) {
#pragma unroll
            for (int i = 0; i < LENGTH; ++i) bulge[i] = h(k + i, k - 1);
        }
        const Reflector<T> p(LENGTH, [&](int i) { return bulge[i]; });
        const auto v = [&](int i) { return p.tail(bulge[i]); };
        const auto v_conjugate = [&](int i) { return conj(v(i)); };
        if (k == first) sync();  // the shifts have been read
        for (int j = k + lane; j < n; j += LANES) reflect(p, LENGTH, v, [&](int i) -> T& { return h(k + i, j); });
        sync();
        if (k > first && lane == 0) {
#pragma unroll
            for (int i = 0; i < LENGTH; ++i) h(k + i, k - 1) = i == 0 ? p.image : T(0);
        }
        for (int i = lane; i < n; i += LANES) {
            if (i <= min(k + 3, last)) reflect(p, LENGTH, v_conjugate, [&](int j) -> T& { return h(i, k + j); });
            reflect(p, LENGTH, v_conjugate, [&](int j) -> T& { return z(i, k + j); });
        }
        sync();
    }
};

}  // namespace wb
