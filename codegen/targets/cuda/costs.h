// The thresholds for NVIDIA's GPUs. Costs are measured in additions, as in ir/op.h, and sizes in IR
// instructions.
#pragma once

#include <array>
#include <cstdint>

#include "codegen/targets/costs.h"
#include "codegen/targets/tuning.h"

namespace taichi_like::codegen::cuda {

inline constexpr Costs kCosts{
    // Four f32 make a 16-byte load. With few threads, nothing else hides the latency of each
    // iteration's loads, and there are registers to spare.
    .stream_unrolling = {.max_body_size = 120,
                         .factor = 4,
                         .long_factor = 16,
                         .few_threads = 1 << 14},
    .batched_iterations = 4,
    .min_tabulated_work = 2e8,          // about what an H100 does in the time of a launch
    .max_block_table_bytes = 16 << 10,  // so that it barely limits occupancy on any GPU
    .max_tuned_lanes = 8,
};

inline constexpr auto kTuningCandidates = std::to_array<LoopTuning>({{},
                                                                     {.block_size = 32},
                                                                     {.block_size = 64},
                                                                     {.block_size = 128},
                                                                     {.block_size = 256},
                                                                     {.block_size = 512},
                                                                     {.lanes_shift = 1},
                                                                     {.lanes_shift = -2},
                                                                     {.waves = 4}});

// ---- Lanes.
// A thread with less work has too few loads in flight to use the memory's bandwidth, so it takes
// several iterations.
inline constexpr double kMaxLightCost = 64;
inline constexpr int kLightLanes = 4;
inline constexpr std::int64_t kMinLightIterations =
    1 << 20;  // fewer need a thread each to fill the GPU

// ---- Blocks.
inline constexpr std::uint32_t kUsualBlockSize = 256;
// A long body needs many registers, and a wide element much shared memory. Smaller blocks then give
// better occupancy.
inline constexpr std::uint32_t kWideElementBytes = 64;
inline constexpr std::uint32_t kLongBodySize = 300;
inline constexpr std::uint32_t kLongBodyBlockSize = 128;
// Taichi's default. A cooperative loop can observe its block size.
inline constexpr std::uint32_t kCooperativeBlockSize = 128;

// ---- Atomics.
// The most scalars that a loop's additions may have, if they are to look for runs of one address.
// Each takes about 2 ms to compile.
inline constexpr std::uint32_t kMaxMergedScalars = 256;
// With more, a run is cut after 8 threads, as many as a cell usually has particles. The shuffles of
// longer runs would cost more than the atomics that they save.
inline constexpr std::uint32_t kMaxScalarsInLongRuns = 24;
inline constexpr std::uint32_t kShortRunLength = 8;
// So many must also come in vectors or stencils, which share the search for runs.
inline constexpr std::size_t kMinScalarsForEachOffset = 3;

// ---- Stores through shared memory.
inline constexpr std::uint32_t kMaxStagingBytes = 24 << 10;  // of a block
inline constexpr std::uint32_t kMinStagedElementBytes = 16;  // shorter elements gain nothing
// Elements that are not adjacent cost more to stage. That pays only for wide ones, if enough of the
// warp takes part, and if the loop is likely to be limited by the memory's bandwidth.
inline constexpr std::uint32_t kMinWideElementBytes = 24;
inline constexpr std::uint32_t kMinStagingThreads = 8;
inline constexpr std::uint32_t kMaxStagingLoopSize = 3000;
inline constexpr std::int64_t kMinStagingIterations = 1 << 15;

}  // namespace taichi_like::codegen::cuda
