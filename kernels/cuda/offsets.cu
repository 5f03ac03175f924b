// The offset of every matrix in a batch that no single stride describes: swapped, sliced or partly
// broadcast axes. Worked out once here, it spares every other kernel the divisions.
#include "entries.cuh"

namespace wb {

// Packed by workbench/gpu/views.py, fastest axis first. 64 is NumPy's limit on the rank.
struct Axes {
    Offset rank, extents[64], strides[64];
};

__global__ void batch_offsets(Offset* offsets, Offset count, Axes axes) {
    for_each_index(count, [&](Offset index) {
        Offset offset = 0, rest = index;
        for (int axis = 0; axis < axes.rank; ++axis) {
            offset += rest % axes.extents[axis] * axes.strides[axis];
            rest /= axes.extents[axis];
        }
        offsets[index] = offset;
    });
}

}  // namespace wb
