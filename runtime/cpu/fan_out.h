// Runs a few long jobs at once, such as the parts of a compile. Its threads last for one call, so
// it holds no state, and it never waits for the pool that runs kernels.
#pragma once

#include <cstddef>
#include <functional>

namespace taichi_like::runtime {

// Calls job(k) for each k below `count`, on up to `threads` threads, the caller among them. Jobs
// start in order. After one throws no more start, and the lowest job's exception is passed on.
void fan_out(std::size_t count, int threads, const std::function<void(std::size_t)>& job);

}  // namespace taichi_like::runtime
