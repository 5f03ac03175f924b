// IEEE binary16, in software: not every host compiler has _Float16.
#pragma once

struct __half {
    unsigned short bits;
};

inline float __half2float(__half x) {
    const int sign = (x.bits & 0x8000) << 16, magnitude = x.bits & 0x7fff;
    if (magnitude >= 0x7c00) return __int_as_float(sign | 0x7f800000 | magnitude << 13);
    // Moving the exponent by multiplication also normalises subnormals.
    return __int_as_float(sign | magnitude << 13) * 0x1p112f;
}

namespace wb_emulator {

inline __half round_to_half(double x) {
    const unsigned short sign = __double2hiint(x) < 0 ? 0x8000 : 0;
    const double magnitude = fabs(x);
    if (x != x) return {0x7fff};
    if (magnitude >= 65520) return {(unsigned short)(sign | 0x7c00)};
    const int exponent = max((__double2hiint(magnitude) >> 20) - 1023, -14);
    // Adding 2^52 units of the last place rounds to nearest even, and leaves their count in the low bits.
    const double shifted = magnitude + __hiloint2double((exponent - 10 + 52 + 1023) << 20, 0);
    return {(unsigned short)(sign | (((exponent + 14) << 10) + int(__double_as_longlong(shifted) & 0xfff)))};
}

}  // namespace wb_emulator

inline __half __float2half(float x) { return wb_emulator::round_to_half(x); }

inline __half __hfma(__half a, __half b, __half c) {
    return wb_emulator::round_to_half(double(__half2float(a)) * __half2float(b) + __half2float(c));
}
