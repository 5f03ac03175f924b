// bfloat16: the upper half of a float.
#pragma once

struct __nv_bfloat16 {
    unsigned short bits;
};

inline float __bfloat162float(__nv_bfloat16 x) { return __int_as_float(int(unsigned(x.bits) << 16)); }

inline __nv_bfloat16 __float2bfloat16(float x) {
    if (x != x) return {0x7fff};
    const unsigned bits = unsigned(__float_as_int(x));
    return {(unsigned short)((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};  // to nearest even
}
