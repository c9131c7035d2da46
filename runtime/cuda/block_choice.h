// Chooses the block size of a launch whose code works in blocks of any size.
#pragma once

#include <cstdint>
#include <functional>

namespace taichi_like::runtime {

// `largest` or a half or a quarter of it: the largest that keeps about the most threads resident.
// `resident_blocks` says how many blocks of a size one multiprocessor holds.
std::uint32_t block_for_occupancy(std::uint32_t largest,
                                  const std::function<int(std::uint32_t)>& resident_blocks);

// Halves `block` while a short loop would leave multiprocessors idle: down to one warp if `thinly`,
// else to a warp for each of a multiprocessor's four schedulers.
std::uint32_t block_for_spread(std::uint32_t block, std::int64_t iterations, int multiprocessors,
                               bool thinly);

}  // namespace taichi_like::runtime
