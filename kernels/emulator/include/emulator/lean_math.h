// What the built-in kernels need of <cmath> and of CUDA's min and max, without the time it takes to parse them.
#pragma once

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline long long min(long long a, long long b) { return a < b ? a : b; }
inline long long max(long long a, long long b) { return a > b ? a : b; }

#define WB_EMULATOR_MATH(Real, suffix)                                     \
    inline Real fabs(Real x) { return __builtin_fabs##suffix(x); }         \
    inline Real sqrt(Real x) { return __builtin_sqrt##suffix(x); }         \
    inline Real fmax(Real x, Real y) { return x > y || y != y ? x : y; }   \
    inline Real fmin(Real x, Real y) { return x < y || y != y ? x : y; }   \
    inline Real copysign(Real x, Real y) { return __builtin_copysign##suffix(x, y); }
WB_EMULATOR_MATH(float, f)
WB_EMULATOR_MATH(double, )
#undef WB_EMULATOR_MATH
