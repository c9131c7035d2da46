// Chooses the block size of a launch whose code works in blocks of any size.
#pragma once

#include <cstdint>
#include <functional>

namespace taichi_like::runtime {

// Chooses `largest`, or a half or a quarter of it if that keeps over 10% more threads resident.
// `resident_blocks` says how many blocks of a given size fit on one multiprocessor.
std::uint32_t block_for_occupancy(std::uint32_t largest,
                                  const std::function<int(std::uint32_t)>& resident_blocks);

// Halves `block` until there is a block for every multiprocessor. It stops at one warp if
// `down_to_one_warp`, and otherwise at four, one for each of a multiprocessor's schedulers.
std::uint32_t block_for_spread(std::uint32_t block, std::int64_t iterations, int multiprocessors,
                               bool down_to_one_warp);

}  // namespace taichi_like::runtime
