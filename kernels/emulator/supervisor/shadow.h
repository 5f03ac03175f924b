// What is remembered of each piece of memory: its last plain write, and two reads or atomic updates since.
// A page's pieces are as large as its smallest access, and each of its three planes exists only once it is needed.
#pragma once

#include <cstdlib>

#include "failure.h"
#include "order.h"

namespace wb_emulator {

constexpr Size PAGE_BYTES = 4096;

inline void* zeroed(Size count, Size size) {
    void* memory = std::calloc(count, size);
    if (!memory) fail({"no-memory"});
    return memory;
}

struct ShadowPage {
    enum Plane { WRITE, FIRST_VISIT, SECOND_VISIT };

    int shift;  // a piece has 2^shift bytes
    Record* planes[3];

    Record get(int plane, Size piece) const { return planes[plane] ? planes[plane][piece] : Record{}; }

    void set(int plane, Size piece, Record record) {
        if (!planes[plane]) planes[plane] = static_cast<Record*>(zeroed(PAGE_BYTES >> shift, sizeof(Record)));
        planes[plane][piece] = record;
    }

    void refine(int finer) {
        for (Record*& plane : planes) {
            if (!plane) continue;
            auto* split = static_cast<Record*>(zeroed(PAGE_BYTES >> finer, sizeof(Record)));
            for (Size piece = 0; piece < PAGE_BYTES >> finer; ++piece) split[piece] = plane[piece >> (shift - finer)];
            std::free(plane);
            plane = split;
        }
        shift = finer;
    }
};

class Shadow {
public:
    // visit(page, piece, the piece's offset in the region)
    template <class Visit>
    void for_each_piece(Region& region, Size offset, Size size, Visit visit) {
        if (!region.shadow) {
            region.shadow =
                static_cast<ShadowPage**>(zeroed(region.layout.bytes / PAGE_BYTES + 1, sizeof(ShadowPage*)));
            shadowed.push_back(&region);
        }
        const int shift = __builtin_ctzll(offset | size | 16);
        for (Size at = offset; at < offset + size;) {
            ShadowPage*& page = region.shadow[at / PAGE_BYTES];
            if (!page) pages.push_back(page = new ShadowPage{shift, {}});
            if (shift < page->shift) page->refine(shift);
            visit(*page, at % PAGE_BYTES >> page->shift, at);
            at += Size(1) << page->shift;
        }
    }

    void forget(Region& region) {
        if (!region.shadow) return;
        std::free(region.shadow);
        shadowed.erase(std::find(shadowed.begin(), shadowed.end(), &region));
    }

    void clear() {
        for (ShadowPage* page : pages) {
            for (Record* plane : page->planes) std::free(plane);
            delete page;
        }
        for (Region* region : shadowed) {
            std::free(region->shadow);
            region->shadow = nullptr;
        }
        pages.clear();
        shadowed.clear();
    }

private:
    std::vector<ShadowPage*> pages;
    std::vector<Region*> shadowed;
};

inline Shadow shadow;

}  // namespace wb_emulator
