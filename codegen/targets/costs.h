// The thresholds of the shared passes and the emitter that depend on the machine. Each default
// suits every target so far; a target's own costs.h overrides some, and adds those of its own code.
// A cost counts additions, as in ir/op.h, and a size counts IR instructions.
#pragma once

#include <cstddef>
#include <cstdint>

namespace taichi_like::codegen {

// Partial unrolling of an inner loop that reads along a buffer, so that its loads merge.
struct StreamUnrolling {
  std::int64_t max_body_size = 0;  // 0 turns it off
  std::int64_t factor = 1;
  // The factor for a long inner loop, in a parallel loop of at most `few_threads` iterations.
  std::int64_t long_factor = 1;
  std::int64_t few_threads = 0;
};

struct Costs {
  // ---- Loops.
  // Full unrolling makes indices into matrices constant. 27 iterations cover a 3 x 3 x 3 stencil.
  std::int64_t max_unrolled_trips = 27;
  std::int64_t max_unrolled_size = 3000;
  StreamUnrolling stream_unrolling;
  // Longer bodies gain nothing from sharing a launch, and run short of registers.
  std::uint32_t max_fused_size = 600;
  // Collapsing a nest repeats the code ahead of the inner loop in each of its iterations.
  double max_collapsed_preamble_cost = 100;
  // A task recomputes a value of an earlier task up to this cost, and else loads it from scratch.
  int max_recomputed_cost = 128;
  // What scattering one scalar costs. Gathering a stencil must recompute its terms for less.
  double scatter_cost = 32;

  // ---- Atomics.
  // The shared memory that a thread block may spend on copies of small tables of sums.
  std::int64_t max_block_table_bytes = 0;
  // Fewer updates for each entry would not repay clearing such a copy and adding it up.
  std::int64_t min_updates_per_table_entry = 64;

  // ---- Lanes.
  // The range within which the autotuner may change the lanes of a loop that has several.
  int min_tuned_lanes = 1;
  int max_tuned_lanes = 1;
  // A second body for a loop's interior doubles the time to compile it. It repays that up to the
  // first size if it removes gathers, and up to the second if it removes only masks.
  std::uint32_t max_interior_size_for_indices = 3000;
  std::uint32_t max_interior_size_for_tests = 80;
  // A body that is mostly short ifs on boundary tests, as a gathered stencil is, may be longer.
  std::uint32_t max_interior_size_per_test = 40;
  // One range check covers a stencil of this many points, at the price of a cold copy of the code.
  std::size_t min_stencil_points = 4;
  // Whether it already pays for any two accesses in an innermost loop.
  bool checks_pairs_in_inner_loops = false;

  // ---- Emission.
  // A side of a varying `if` that costs less runs in any case: a test and a branch cost as much.
  double max_speculated_cost = 24;
  // The longest divergent loop that gets a scalar copy for its last live lanes; 0 for none.
  std::uint32_t max_straggler_loop_size = 0;
  // A loop that only writes this much of a field uses non-temporal stores; 0 for never.
  std::int64_t min_nontemporal_bytes = 0;
  // Whether a gather beats single loads even when the lanes have a constant stride.
  bool gathers_strided_lanes = true;
};

}  // namespace taichi_like::codegen
