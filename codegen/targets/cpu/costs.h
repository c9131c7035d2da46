// The thresholds that all CPU families share. Costs are measured in additions, as in ir/op.h, and
// sizes in IR instructions.
#pragma once

#include <array>
#include <cstdint>

#include "codegen/targets/costs.h"
#include "codegen/targets/tuning.h"

namespace taichi_like::codegen::cpu {

inline constexpr Costs kCosts{
    .max_sunk_axis = 4,
    .min_tuned_lanes = 4,
    .max_tuned_lanes = 32,
    .max_straggler_loop_size = 600,  // a longer loop would take too long to compile twice
    .inlines_exp = true,
};

inline constexpr auto kTuningCandidates = std::to_array<LoopTuning>({{},
                                                                     {.rival = true},
                                                                     {.lanes_shift = 1},
                                                                     {.lanes_shift = -1},
                                                                     {.grain_shift = 3},
                                                                     {.grain_shift = -2}});

// ---- Choosing lanes.
// Each lane has its own copy of a local on the stack. These limit one local, and their total.
inline constexpr std::uint32_t kMaxLocalScalars = 1024;
inline constexpr std::int64_t kMaxLocalBytes = 128 << 10;
// Loop distribution must save this fraction of the work, to repay spilling the values between
// parts.
inline constexpr double kMinDistributionSaving = 0.25;
// The estimated speed-up from which a parallel loop gets lanes, and an inner loop.
inline constexpr double kMinGain = 1.1;
inline constexpr double kMinInnerGain = 1.4;
// A rival plan is measured before it is kept, so it may try less.
inline constexpr double kMinTriedGain = 0.7;
// Two plans whose estimates are within this factor are compared on the program's own launches.
inline constexpr double kDoubtfulFactor = 2;
// So that lanes do not delay the first launch: the longest serial task that gets them at once, and
// the most instructions in the vectorised inner loops of a parallel one.
inline constexpr std::uint32_t kMaxQuickSerialSize = 200;
inline constexpr std::uint32_t kMaxInnerLanesSize = 3000;
// For deciding whether to vectorise inner loops instead of the parallel one: their assumed length
// if it is unknown, and how much slower the rest of the body is as scalar code.
inline constexpr std::int64_t kLikelyRowLength = 32;
inline constexpr double kScalarPenalty = 3;
// An inner loop within these limits is latency-bound, so a second vector is nearly free.
inline constexpr std::uint32_t kMaxLatencyBoundValues = 5;
inline constexpr double kMaxLatencyBoundCost = 24;
inline constexpr std::uint32_t kMaxTwoVectorSize = 200;  // a longer body would spill registers

// ---- Threads.
// The least work that is worth waking another thread for: about two microseconds.
inline constexpr double kChunkCost = 16000;
inline constexpr std::int64_t kChunksBetweenPolls = 16;
// Taichi runs this many iterations in order, and small in-place sweeps have come to rely on it.
inline constexpr std::int64_t kOrderedIterations = 512;

// ---- Emission.
// A shorter body is emitted twice: unmasked for full vectors, and masked for a row's tail. A longer
// one would take too long to compile, and spends little of its time on masks.
inline constexpr std::uint32_t kMaxDuplicatedSize = 200;
// Serial code polls for Ctrl-C at the first interval. A leaf loop within the second never polls.
inline constexpr std::int64_t kIterationsBetweenPolls = 1 << 16;
inline constexpr std::int64_t kMaxUnpolledTrips = 1 << 10;

// ---- Prefetching.
inline constexpr std::int64_t kCacheLineBytes = 64;
inline constexpr std::int64_t kPrefetchDistanceBytes = 2048;
inline constexpr std::int64_t kMaxPrefetchedLines = 32;  // for one vector
// A smaller field is probably in the cache.
inline constexpr std::int64_t kCachedBytes = 2 << 20;
// The threshold if a vector spans one line, where prefetching cached data slows a loop by a third.
inline constexpr std::int64_t kSurelyUncachedBytes = 32 << 20;

}  // namespace taichi_like::codegen::cpu
