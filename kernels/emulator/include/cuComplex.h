#pragma once

#define WB_COMPLEX(Complex, Vector, Real, f)                                                                \
    using Complex = Vector;                                                                                 \
    inline Complex make_##Complex(Real re, Real im) { return {re, im}; }                                    \
    inline Real cuCreal##f(Complex z) { return z.x; }                                                       \
    inline Real cuCimag##f(Complex z) { return z.y; }                                                       \
    inline Real cuCabs##f(Complex z) { return hypot(z.x, z.y); }                                            \
    inline Complex cuConj##f(Complex z) { return {z.x, -z.y}; }                                             \
    inline Complex cuCadd##f(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }                       \
    inline Complex cuCsub##f(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }                       \
    inline Complex cuCmul##f(Complex a, Complex b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
    inline Complex cuCfma##f(Complex a, Complex b, Complex c) { return cuCadd##f(cuCmul##f(a, b), c); }     \
    inline Complex cuCdiv##f(Complex a, Complex b) {                                                        \
        const Real scale = 1 / (fabs(b.x) + fabs(b.y));                                                     \
        const Complex top{a.x * scale, a.y * scale}, bottom{b.x * scale, b.y * scale};                      \
        const Complex product = cuCmul##f(top, cuConj##f(bottom));                                          \
        const Real size = bottom.x * bottom.x + bottom.y * bottom.y;                                        \
        return {product.x / size, product.y / size};                                                        \
    }
WB_COMPLEX(cuFloatComplex, float2, float, f)
WB_COMPLEX(cuDoubleComplex, double2, double, )
#undef WB_COMPLEX

using cuComplex = cuFloatComplex;
inline cuComplex make_cuComplex(float re, float im) { return {re, im}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return {z.x, z.y}; }
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return {float(z.x), float(z.y)}; }
