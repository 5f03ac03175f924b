// CUDA's integer intrinsics, and its min and max.
#pragma once

#define WB_MIN_MAX(Result, First, Second)                                                      \
    inline Result min(First a, Second b) { return (Result)a < (Result)b ? (Result)a : (Result)b; } \
    inline Result max(First a, Second b) { return (Result)a > (Result)b ? (Result)a : (Result)b; }
#define WB_MIN_MAX_OF(Integer)                                        \
    WB_MIN_MAX(Integer, Integer, Integer)                             \
    WB_MIN_MAX(unsigned Integer, unsigned Integer, unsigned Integer)  \
    WB_MIN_MAX(unsigned Integer, Integer, unsigned Integer)           \
    WB_MIN_MAX(unsigned Integer, unsigned Integer, Integer)
WB_MIN_MAX_OF(int)
WB_MIN_MAX_OF(long)
WB_MIN_MAX_OF(long long)
#undef WB_MIN_MAX_OF
#undef WB_MIN_MAX

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }

inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}
inline unsigned __brev(unsigned x) { return unsigned(__brevll(x) >> 32); }

inline int __mul24(int a, int b) { return int((long long)(int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8)); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return int((long long)a * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned((unsigned long long)a * b >> 32); }
inline long long __mul64hi(long long a, long long b) { return (long long)((__int128)a * b >> 64); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

inline unsigned __sad(int a, int b, unsigned c) { return unsigned(max(a, b)) - unsigned(min(a, b)) + c; }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return max(a, b) - min(a, b) + c; }
inline int __hadd(int a, int b) { return int(((long long)a + b) >> 1); }
inline int __rhadd(int a, int b) { return int(((long long)a + b + 1) >> 1); }
inline unsigned __uhadd(unsigned a, unsigned b) { return unsigned(((long long)a + b) >> 1); }
inline unsigned __urhadd(unsigned a, unsigned b) { return unsigned(((long long)a + b + 1) >> 1); }

namespace wb_emulator {
inline unsigned long long joined(unsigned low, unsigned high) { return (unsigned long long)high << 32 | low; }
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return wb_emulator::joined(low, high) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return wb_emulator::joined(low, high) >> by % 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
    return by < 32 ? __funnelshift_l(low, high, by) : low;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
    return by < 32 ? __funnelshift_r(low, high, by) : high;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned chosen = 0;
    for (int k = 0; k < 4; ++k)
        chosen |= (wb_emulator::joined(low, high) >> 8 * (selector >> 4 * k & 7) & 0xff) << 8 * k;
    return chosen;
}

inline int __dp4a(char4 a, char4 b, int c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
inline unsigned __dp4a(uchar4 a, uchar4 b, unsigned c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
inline int __dp4a(int a, int b, int c) {
    return __dp4a(wb_emulator::bit_cast<char4>(a), wb_emulator::bit_cast<char4>(b), c);
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) {
    return __dp4a(wb_emulator::bit_cast<uchar4>(a), wb_emulator::bit_cast<uchar4>(b), c);
}
