// What the scheduler in runtime.cpp shows of itself to the supervisor.
#pragma once

#include <cstddef>

#include "include/emulator_runtime.h"

namespace wb_emulator {

constexpr int MAX_THREADS = 1024;
constexpr std::size_t STACK_BYTES = 256 << 10;

enum Outcome { FINISHED, DEADLOCKED, NO_MEMORY };

// `frame` is that of the scheduler's function which the thread called.
struct Observer {
    virtual void block_begins() = 0;
    virtual void block_ends() = 0;
    virtual void thread_pauses() = 0;
    virtual void waits_for_block(void* frame) = 0;
    virtual void waits_for_lanes(void* frame, unsigned mask) = 0;
    virtual void barrier_opens() = 0;
    virtual void lanes_meet(int warp, unsigned lanes, bool whole_warp, bool orders_memory) = 0;
};

extern Observer* observer;
extern int current;  // the running thread's number in its block
extern char* current_stack;

// Lets the block's other threads run, so that one which spins on them can end.
void yield();
bool is_living(int thread);

// `shape` is the grid's three extents, then the block's. The caller holds a lock and has checked them.
extern "C" int wb_emulator_launch(const Kernel* launched, const unsigned* shape, const char* const* values);

}  // namespace wb_emulator
