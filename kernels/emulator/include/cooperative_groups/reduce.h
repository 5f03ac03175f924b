#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups {

#define WB_COMBINER(name, value) \
    template <class Value> struct name { Value operator()(Value a, Value b) const { return value; } };
WB_COMBINER(plus, a + b)
WB_COMBINER(less, b < a ? b : a)
WB_COMBINER(greater, a < b ? b : a)
WB_COMBINER(bit_and, a & b)
WB_COMBINER(bit_or, a | b)
WB_COMBINER(bit_xor, a ^ b)
#undef WB_COMBINER

template <class Group, class Value, class Combine = plus<Value>>
inline auto inclusive_scan(const Group& group, Value value, Combine combine = {}) {
    decltype(combine(value, value)) total = value;
    for (unsigned delta = 1; delta < group.size(); delta *= 2) {
        const auto before = group.shfl_up(total, delta);
        if (group.thread_rank() >= delta) total = combine(before, total);
    }
    return total;
}

template <class Group, class Value, class Combine = plus<Value>>
inline auto exclusive_scan(const Group& group, Value value, Combine combine = {}) {
    const auto before = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() ? before : decltype(before){};
}

template <class Group, class Value, class Combine>
inline auto reduce(const Group& group, Value value, Combine combine) {
    static_assert(std::is_base_of_v<coalesced_group, Group> || std::is_base_of_v<warp_group, Group>,
                  "reduce needs a tile");
    if (__popc(group.size()) != 1) return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
    decltype(combine(value, value)) total = value;
    for (unsigned bit = group.size() / 2; bit; bit /= 2) total = combine(total, group.shfl_xor(total, bit));
    return total;
}

}  // namespace cooperative_groups
