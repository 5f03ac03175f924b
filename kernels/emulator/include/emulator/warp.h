// The barriers, shuffles and votes that cuda_device.h leaves out.
#pragma once

inline int __syncthreads_count(int predicate) { return wb_emulator::block_barrier(predicate != 0); }
inline int __syncthreads_and(int predicate) { return wb_emulator::block_barrier(predicate == 0) == 0; }

inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
inline int __uni_sync(unsigned mask, int predicate) {
    const unsigned yes = __ballot_sync(mask, predicate), no = __ballot_sync(mask, !predicate);
    return !yes || !no;
}

// A macro, because an optimiser may copy one call into two branches, or merge two calls into one.
#define __activemask() wb_emulator::active_lanes(__COUNTER__)

template <class Value>
inline Value __shfl_up_sync(unsigned mask, Value value, unsigned delta, int width = warpSize) {
    const int lane = wb_emulator::lane_index;
    delta %= warpSize;
    return wb_emulator::shuffle(mask, value, unsigned(lane & (width - 1)) < delta ? lane : lane - delta);
}

template <class Value>
inline Value __shfl_down_sync(unsigned mask, Value value, unsigned delta, int width = warpSize) {
    const int lane = wb_emulator::lane_index;
    delta %= warpSize;
    return wb_emulator::shuffle(mask, value, (lane & (width - 1)) + delta >= unsigned(width) ? lane : lane + delta);
}

namespace wb_emulator {

// visit(lane, its value), for each living lane in the mask
template <class Value, class Visit>
inline void for_each_lane(unsigned mask, Value value, Visit visit) {
    for (unsigned rest = __ballot_sync(mask, 1); rest; rest &= rest - 1)
        visit(__builtin_ctz(rest), shuffle(mask, value, __builtin_ctz(rest)));
}

template <class Value, class Combine>
inline Value fold_lanes(unsigned mask, Value value, Combine combine) {
    Value total = value;
    for_each_lane(mask, value, [&](int lane, Value theirs) {
        if (lane != lane_index) total = combine(total, theirs);
    });
    return total;
}

}  // namespace wb_emulator

template <class Value>
inline unsigned __match_any_sync(unsigned mask, Value value) {
    const auto bits = wb_emulator::bit_cast<unsigned long long>(value);
    unsigned same = 0;
    wb_emulator::for_each_lane(mask, bits, [&](int lane, auto theirs) { same |= unsigned(theirs == bits) << lane; });
    return same;
}

template <class Value>
inline unsigned __match_all_sync(unsigned mask, Value value, int* all_same) {
    const unsigned same = __match_any_sync(mask, value);
    return (*all_same = same == __ballot_sync(mask, 1)) ? mask : 0;
}

#define WB_REDUCE(name, Integer, combined)                                                       \
    inline Integer __reduce_##name##_sync(unsigned mask, Integer value) {                        \
        return wb_emulator::fold_lanes(mask, value, [](Integer a, Integer b) { return Integer(combined); }); \
    }
WB_REDUCE(add, int, unsigned(a) + b)
WB_REDUCE(min, int, a < b ? a : b)
WB_REDUCE(max, int, a > b ? a : b)
WB_REDUCE(add, unsigned, a + b)
WB_REDUCE(min, unsigned, a < b ? a : b)
WB_REDUCE(max, unsigned, a > b ? a : b)
WB_REDUCE(and, unsigned, a & b)
WB_REDUCE(or, unsigned, a | b)
WB_REDUCE(xor, unsigned, a ^ b)
#undef WB_REDUCE
