// float4 and its kin, aligned as CUDA aligns them.
#pragma once

#define WB_VECTORS_BUT_3(Scalar, name)                                                          \
    struct name##1 { Scalar x; };                                                               \
    struct alignas(2 * sizeof(Scalar)) name##2 { Scalar x, y; };                                \
    struct alignas(sizeof(Scalar) < 4 ? 4 * sizeof(Scalar) : 16) name##4 { Scalar x, y, z, w; }; \
    inline name##1 make_##name##1(Scalar x) { return {x}; }                                     \
    inline name##2 make_##name##2(Scalar x, Scalar y) { return {x, y}; }                        \
    inline name##3 make_##name##3(Scalar x, Scalar y, Scalar z) { return {x, y, z}; }           \
    inline name##4 make_##name##4(Scalar x, Scalar y, Scalar z, Scalar w) { return {x, y, z, w}; }
#define WB_VECTORS(Scalar, name)        \
    struct name##3 { Scalar x, y, z; }; \
    WB_VECTORS_BUT_3(Scalar, name)

WB_VECTORS(signed char, char)
WB_VECTORS(unsigned char, uchar)
WB_VECTORS(short, short)
WB_VECTORS(unsigned short, ushort)
WB_VECTORS(int, int)
WB_VECTORS_BUT_3(unsigned, uint)  // uint3 is threadIdx's type
WB_VECTORS(long, long)
WB_VECTORS(unsigned long, ulong)
WB_VECTORS(long long, longlong)
WB_VECTORS(unsigned long long, ulonglong)
WB_VECTORS(float, float)
WB_VECTORS(double, double)
#undef WB_VECTORS
#undef WB_VECTORS_BUT_3

using double4_16a = double4;
inline double4 make_double4_16a(double x, double y, double z, double w) { return {x, y, z, w}; }
