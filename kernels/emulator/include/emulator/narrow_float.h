// A 16-bit floating type and its functions. It is included once for each of the two, with WB_NARROW, WB_PAIR,
// WB_RAW and WB_NAMED defined. Arithmetic is done in double and then rounded.

struct WB_RAW {
    unsigned short x;
};

struct WB_NARROW {
    unsigned short bits;

    WB_NARROW() = default;
    constexpr WB_NARROW(WB_RAW raw) : bits(raw.x) {}
#define WB_FROM(Number) \
    WB_NARROW(Number x) : bits(wb_emulator::WB_NAMED(round_to_, )(double(x))) {}
    WB_FROM(float) WB_FROM(double) WB_FROM(int) WB_FROM(unsigned)
    WB_FROM(long) WB_FROM(unsigned long) WB_FROM(long long) WB_FROM(unsigned long long)
#undef WB_FROM
    operator float() const { return wb_emulator::WB_NAMED(widen_, )(bits); }
    operator WB_RAW() const { return {bits}; }
};

inline float WB_NAMED(__, 2float)(WB_NARROW x) { return x; }
inline WB_NARROW WB_NAMED(__float2, )(float x) { return x; }
inline WB_NARROW __hfma(WB_NARROW a, WB_NARROW b, WB_NARROW c) { return double(float(a)) * float(b) + float(c); }

#ifdef WB_WHOLE_RUNTIME

struct alignas(4) WB_PAIR {
    WB_NARROW x, y;

    WB_PAIR() = default;
    constexpr WB_PAIR(WB_NARROW x, WB_NARROW y) : x(x), y(y) {}
};

inline WB_NARROW WB_NAMED(__float2, _rn)(float x) { return x; }
inline WB_NARROW WB_NAMED(__double2, )(double x) { return x; }
inline WB_NARROW WB_NAMED(__short_as_, )(short bits) { return WB_RAW{(unsigned short)bits}; }
inline WB_NARROW WB_NAMED(__ushort_as_, )(unsigned short bits) { return WB_RAW{bits}; }
inline short WB_NAMED(__, _as_short)(WB_NARROW x) { return short(x.bits); }
inline unsigned short WB_NAMED(__, _as_ushort)(WB_NARROW x) { return x.bits; }
inline WB_NARROW WB_NAMED(__int2, _rn)(int x) { return x; }
inline WB_NARROW WB_NAMED(__uint2, _rn)(unsigned x) { return x; }
inline WB_NARROW WB_NAMED(__short2, _rn)(short x) { return x; }
inline WB_NARROW WB_NAMED(__ushort2, _rn)(unsigned short x) { return x; }
inline int WB_NAMED(__, 2int_rn)(WB_NARROW x) { return __float2int_rn(x); }
inline int WB_NAMED(__, 2int_rz)(WB_NARROW x) { return __float2int_rz(x); }
inline int WB_NAMED(__, 2int_ru)(WB_NARROW x) { return __float2int_ru(x); }
inline int WB_NAMED(__, 2int_rd)(WB_NARROW x) { return __float2int_rd(x); }

inline WB_NARROW WB_NAMED(__float2, _rz)(float x) {
    WB_NARROW nearest = x;
    nearest.bits -= fabsf(nearest) > fabsf(x);
    return nearest;
}
inline WB_NARROW WB_NAMED(__float2, _ru)(float x) {
    WB_NARROW inward = WB_NAMED(__float2, _rz)(x);
    inward.bits += float(inward) < x;
    return inward;
}
inline WB_NARROW WB_NAMED(__float2, _rd)(float x) { return -float(WB_NAMED(__float2, _ru)(-x)); }

inline WB_PAIR WB_NAMED(make_, 2)(WB_NARROW x, WB_NARROW y) { return {x, y}; }
inline WB_PAIR WB_NAMED(__float2, 2_rn)(float x) { return {x, x}; }
inline WB_PAIR WB_NAMED(__floats2, 2_rn)(float x, float y) { return {x, y}; }
inline WB_PAIR WB_NAMED(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }
inline float2 WB_NAMED(__, 22float2)(WB_PAIR v) { return {v.x, v.y}; }
inline WB_NARROW WB_NAMED(__low2, )(WB_PAIR v) { return v.x; }
inline WB_NARROW WB_NAMED(__high2, )(WB_PAIR v) { return v.y; }
inline WB_PAIR WB_NAMED(__low2, 2)(WB_PAIR v) { return {v.x, v.x}; }
inline WB_PAIR WB_NAMED(__high2, 2)(WB_PAIR v) { return {v.y, v.y}; }
inline WB_PAIR WB_NAMED(__lows2, 2)(WB_PAIR a, WB_PAIR b) { return {a.x, b.x}; }
inline WB_PAIR WB_NAMED(__highs2, 2)(WB_PAIR a, WB_PAIR b) { return {a.y, b.y}; }
inline WB_PAIR __lowhigh2highlow(WB_PAIR v) { return {v.y, v.x}; }
inline float __low2float(WB_PAIR v) { return v.x; }
inline float __high2float(WB_PAIR v) { return v.y; }

#define WB_BINARY(one, two, value)                                                                        \
    inline WB_NARROW one(WB_NARROW first, WB_NARROW second) {                                             \
        const double a = float(first), b = float(second);                                                 \
        return value;                                                                                     \
    }                                                                                                     \
    inline WB_PAIR two(WB_PAIR a, WB_PAIR b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define WB_OPERATOR(sign, one, two)                                                                       \
    WB_BINARY(one, two, a sign b)                                                                         \
    inline WB_NARROW operator sign(const WB_NARROW& a, const WB_NARROW& b) { return one(a, b); }          \
    inline WB_PAIR operator sign(const WB_PAIR& a, const WB_PAIR& b) { return two(a, b); }                \
    inline WB_NARROW& operator sign##=(WB_NARROW& a, const WB_NARROW& b) { return a = one(a, b); }        \
    inline WB_PAIR& operator sign##=(WB_PAIR& a, const WB_PAIR& b) { return a = two(a, b); }
WB_OPERATOR(+, __hadd, __hadd2)
WB_OPERATOR(-, __hsub, __hsub2)
WB_OPERATOR(*, __hmul, __hmul2)
WB_OPERATOR(/, __hdiv, __h2div)
WB_BINARY(__hadd_rn, __hadd2_rn, a + b)
WB_BINARY(__hsub_rn, __hsub2_rn, a - b)
WB_BINARY(__hmul_rn, __hmul2_rn, a * b)
WB_BINARY(__hadd_sat, __hadd2_sat, fmin(fmax(a + b, 0.0), 1.0))
WB_BINARY(__hmul_sat, __hmul2_sat, fmin(fmax(a * b, 0.0), 1.0))
WB_BINARY(__hmax, __hmax2, fmax(a, b))
WB_BINARY(__hmin, __hmin2, fmin(a, b))
#undef WB_OPERATOR
#undef WB_BINARY

inline WB_PAIR __hfma2(WB_PAIR a, WB_PAIR b, WB_PAIR c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }

#define WB_UNARY(one, two, value)           \
    inline WB_NARROW one(WB_NARROW given) { \
        const double x = float(given);      \
        return value;                       \
    }                                       \
    inline WB_PAIR two(WB_PAIR v) { return {one(v.x), one(v.y)}; }
#define WB_MATH(name) WB_UNARY(h##name, h2##name, name(x))
WB_UNARY(__hneg, __hneg2, -x) WB_UNARY(__habs, __habs2, fabs(x)) WB_UNARY(hrcp, h2rcp, 1 / x)
WB_MATH(sqrt) WB_MATH(rsqrt) WB_MATH(exp) WB_MATH(exp2) WB_MATH(exp10) WB_MATH(log) WB_MATH(log2) WB_MATH(log10)
WB_MATH(sin) WB_MATH(cos) WB_MATH(tanh) WB_MATH(ceil) WB_MATH(floor) WB_MATH(trunc) WB_MATH(rint)
#undef WB_MATH
#undef WB_UNARY

inline WB_NARROW operator+(const WB_NARROW& x) { return x; }
inline WB_NARROW operator-(const WB_NARROW& x) { return __hneg(x); }
inline WB_PAIR operator-(const WB_PAIR& v) { return __hneg2(v); }

#define WB_COMPARISON(sign, name, holds)                                                                  \
    inline bool __h##name(WB_NARROW a, WB_NARROW b) { return holds; }                                     \
    inline WB_PAIR __h##name##2(WB_PAIR a, WB_PAIR b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; } \
    inline bool __hb##name##2(WB_PAIR a, WB_PAIR b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
    inline bool operator sign(const WB_NARROW& a, const WB_NARROW& b) { return float(a) sign float(b); }
WB_COMPARISON(==, eq, float(a) == float(b))
WB_COMPARISON(!=, ne, float(a) < float(b) || float(a) > float(b))
WB_COMPARISON(<, lt, float(a) < float(b))
WB_COMPARISON(<=, le, float(a) <= float(b))
WB_COMPARISON(>, gt, float(a) > float(b))
WB_COMPARISON(>=, ge, float(a) >= float(b))
#undef WB_COMPARISON

inline bool __hisnan(WB_NARROW x) { return isnan(float(x)); }
inline int __hisinf(WB_NARROW x) { return isinf(float(x)) ? (float(x) > 0 ? 1 : -1) : 0; }

#endif

#undef WB_NARROW
#undef WB_NAMED
#undef WB_PAIR
#undef WB_RAW
