// IEEE binary16, in software: not every host compiler has _Float16.
#pragma once

#define __CUDA_FP16_H__

namespace wb_emulator {

inline float widen_half(unsigned short bits) {
    const int sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
    if (magnitude >= 0x7c00) return __int_as_float(sign | 0x7f800000 | magnitude << 13);
    // Moving the exponent by multiplication also normalises subnormals.
    return __int_as_float(sign | magnitude << 13) * 0x1p112f;
}

inline unsigned short round_to_half(double x) {
    const unsigned short sign = __double2hiint(x) < 0 ? 0x8000 : 0;
    const double magnitude = __builtin_fabs(x);
    if (x != x) return 0x7fff;
    if (magnitude >= 65520) return sign | 0x7c00;
    const int exponent = magnitude < 0x1p-14 ? -14 : (__double2hiint(magnitude) >> 20) - 1023;
    // Adding 2^52 units of the last place rounds to nearest even, and leaves their count in the low bits.
    const double shifted = magnitude + __hiloint2double((exponent - 10 + 52 + 1023) << 20, 0);
    return sign | (((exponent + 14) << 10) + int(__double_as_longlong(shifted) & 0xfff));
}

}  // namespace wb_emulator

#define WB_NARROW __half
#define WB_NAMED(before, after) before##half##after
#define WB_PAIR __half2
#define WB_RAW __half_raw
#include "emulator/narrow_float.h"

#ifdef WB_WHOLE_RUNTIME
using half = __half;
using half2 = __half2;
using __nv_half = __half;
using nv_half = __half;
inline __half2 __halves2half2(__half low, __half high) { return {low, high}; }
inline __half2 __half2half2(__half x) { return {x, x}; }
#endif
