#pragma once

#include "../thrust/complex.h"

using thrust::arg;
using thrust::complex;
using thrust::conj;
using thrust::imag;
using thrust::real;

template <class Real> bool isnan(complex<Real> z) { return isnan(z.real()) || isnan(z.imag()); }
template <class Real> bool isinf(complex<Real> z) { return isinf(z.real()) || isinf(z.imag()); }
template <class Real> bool isfinite(complex<Real> z) { return isfinite(z.real()) && isfinite(z.imag()); }
