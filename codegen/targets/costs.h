// The machine-dependent thresholds of the shared passes and the emitter. Each default suits every
// target so far; a target's costs.h overrides some, and adds its own. Costs are measured in
// additions, as in ir/op.h, and sizes in IR instructions.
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
  // How many iterations of a walk along a thread's own row start their loads together.
  std::int64_t batched_iterations = 1;
  // Longer bodies gain nothing from sharing a launch, and run short of registers.
  std::uint32_t max_fused_size = 600;
  // Collapsing a nest repeats the code ahead of the inner loop in each of its iterations.
  double max_collapsed_preamble_cost = 100;
  // A task rematerialises an earlier task's value up to this cost. Costlier ones are spilled.
  int max_recomputed_cost = 128;
  // The cost of scattering one scalar. A stencil is gathered if recomputing its terms costs less.
  double scatter_cost = 32;
  // Values that all iterations share get a task of their own if that saves this much in a launch.
  double min_tabulated_work = 1e6;
  // A last axis up to this length may become an inner loop, so that lanes follow a longer one.
  std::int64_t max_sunk_axis = 1;

  // ---- Atomics.
  // The shared memory that a thread block may spend on copies of small tables of sums.
  std::int64_t max_block_table_bytes = 0;
  // With fewer updates per entry, clearing and merging such a copy costs more than it saves.
  std::int64_t min_updates_per_table_entry = 64;

  // ---- Lanes.
  // The range of widths that the autotuner may try for a vectorised loop.
  int min_tuned_lanes = 1;
  int max_tuned_lanes = 1;
  // A second body for a loop's interior doubles its compile time. That is worthwhile up to the
  // first size if it removes gathers, and up to the second if it removes only masks.
  std::uint32_t max_interior_size_for_indices = 3000;
  std::uint32_t max_interior_size_for_tests = 80;
  // A body that is mostly short ifs on boundary tests, as a gathered stencil is, may be longer.
  std::uint32_t max_interior_size_per_test = 40;
  // From this many points on, a stencil gets one range check and a cold copy of the code.
  std::size_t min_stencil_points = 4;

  // ---- Emission.
  // A branch of a varying `if` is speculated up to this cost, which is about that of skipping it.
  double max_speculated_cost = 24;
  // The longest divergent loop that gets a scalar copy for its last live lanes; 0 for none.
  std::uint32_t max_straggler_loop_size = 0;
  // A loop that writes this much of a field it never reads uses non-temporal stores; 0 for never.
  std::int64_t min_nontemporal_bytes = 0;
  // Whether an inline polynomial for `exp` beats the math library.
  bool inlines_exp = false;
  // Whether a gather beats single loads even when the lanes have a constant stride.
  bool gathers_strided_lanes = true;
};

}  // namespace taichi_like::codegen
