// Thrust's complex numbers, which are CuPy's too: aligned as a vector, and with the textbook product.
#pragma once

#include <complex>

namespace thrust {

template <class Real>
class alignas(2 * sizeof(Real)) complex {
public:
    using value_type = Real;

    complex() = default;
    constexpr complex(Real re, Real im = 0) : re(re), im(im) {}
    template <class Other> constexpr complex(const complex<Other>& z) : re(z.real()), im(z.imag()) {}
    template <class Other> constexpr complex(const std::complex<Other>& z) : re(z.real()), im(z.imag()) {}
    operator std::complex<Real>() const { return {re, im}; }

    constexpr Real real() const { return re; }
    constexpr Real imag() const { return im; }
    void real(Real value) { re = value; }
    void imag(Real value) { im = value; }

    friend complex operator+(complex z) { return z; }
    friend complex operator-(complex z) { return {-z.re, -z.im}; }
    friend complex operator+(complex a, complex b) { return {a.re + b.re, a.im + b.im}; }
    friend complex operator-(complex a, complex b) { return {a.re - b.re, a.im - b.im}; }
    friend complex operator*(complex a, complex b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
    friend complex operator*(complex a, Real b) { return {a.re * b, a.im * b}; }
    friend complex operator*(Real a, complex b) { return b * a; }
    friend complex operator/(complex a, Real b) { return {a.re / b, a.im / b}; }
    friend complex operator/(complex a, complex b) {
        const Real scale = fabs(b.re) + fabs(b.im);
        a = a / scale, b = b / scale;
        return a * complex(b.re, -b.im) / (b.re * b.re + b.im * b.im);
    }
    friend bool operator==(complex a, complex b) { return a.re == b.re && a.im == b.im; }
    friend bool operator!=(complex a, complex b) { return !(a == b); }

    template <class Other> complex& operator+=(Other z) { return *this = *this + z; }
    template <class Other> complex& operator-=(Other z) { return *this = *this - z; }
    template <class Other> complex& operator*=(Other z) { return *this = *this * z; }
    template <class Other> complex& operator/=(Other z) { return *this = *this / z; }

private:
    Real re, im;
};

template <class Real> Real real(const complex<Real>& z) { return z.real(); }
template <class Real> Real imag(const complex<Real>& z) { return z.imag(); }
template <class Real> Real abs(complex<Real> z) { return hypot(z.real(), z.imag()); }
template <class Real> Real arg(complex<Real> z) { return atan2(z.imag(), z.real()); }
template <class Real> Real norm(complex<Real> z) { return z.real() * z.real() + z.imag() * z.imag(); }
template <class Real> complex<Real> conj(complex<Real> z) { return {z.real(), -z.imag()}; }
template <class Real> complex<Real> polar(Real size, Real angle = 0) {
    return {size * std::cos(angle), size * std::sin(angle)};
}

#define WB_AS_IN_STD(name)                                        \
    template <class Real> complex<Real> name(complex<Real> z) {   \
        return std::name(std::complex<Real>(z.real(), z.imag())); \
    }
WB_AS_IN_STD(exp) WB_AS_IN_STD(log) WB_AS_IN_STD(log10) WB_AS_IN_STD(sqrt) WB_AS_IN_STD(proj)
WB_AS_IN_STD(sin) WB_AS_IN_STD(cos) WB_AS_IN_STD(tan) WB_AS_IN_STD(sinh) WB_AS_IN_STD(cosh) WB_AS_IN_STD(tanh)
WB_AS_IN_STD(asin) WB_AS_IN_STD(acos) WB_AS_IN_STD(atan) WB_AS_IN_STD(asinh) WB_AS_IN_STD(acosh) WB_AS_IN_STD(atanh)
#undef WB_AS_IN_STD

template <class Real, class Power>
complex<Real> pow(complex<Real> z, Power power) {
    const complex<Real> exponent = power;
    return std::pow(std::complex<Real>(z.real(), z.imag()), std::complex<Real>(exponent.real(), exponent.imag()));
}

}  // namespace thrust
