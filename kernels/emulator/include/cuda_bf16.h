// bfloat16: the upper half of a float.
#pragma once

#define __CUDA_BF16_H__

#include "cuda_fp16.h"

namespace wb_emulator {

inline float widen_bfloat16(unsigned short bits) { return __int_as_float(int(unsigned(bits) << 16)); }

inline unsigned short round_to_bfloat16(double x) {
    if (x != x) return 0x7fff;
    const float nearest = float(x);
    unsigned bits = unsigned(__float_as_int(nearest));
    // Rounding to odd on the way keeps the second rounding right.
    if (nearest != x) bits = (bits - (__builtin_fabs(nearest) > __builtin_fabs(x))) | 1;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // to nearest even
}

}  // namespace wb_emulator

#define WB_NARROW __nv_bfloat16
#define WB_NAMED(before, after) before##bfloat16##after
#define WB_PAIR __nv_bfloat162
#define WB_RAW __nv_bfloat16_raw
#include "emulator/narrow_float.h"

#ifdef WB_WHOLE_RUNTIME
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
inline __nv_bfloat162 __halves2bfloat162(__nv_bfloat16 low, __nv_bfloat16 high) { return {low, high}; }
inline __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 x) { return {x, x}; }
#endif
