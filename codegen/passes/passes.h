// The passes, in the order in which they run. Each is one file, whose head says why it exists.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

class Assumptions;

// What a launch knows about one array argument, beyond its type and rank.
struct ArrayTraits {
  bool strided = false;
  bool large = false;
  bool padded = false;
  bool aligned = false;
  bool may_alias = false;
  bool uncopyable = false;
  std::uint8_t short_row = 0;  // the last extent, as in (n, 3), if it is too short for a vector
  std::int16_t same_as = -1;   // an earlier array that is exactly this one

  bool operator==(const ArrayTraits&) const = default;
};

struct PassOptions {
  bool gpu = false;
  int vector_bytes = 0;  // of the CPU's SIMD registers; 0 for scalar code
  bool vector_atomics = false;
  bool single_thread = false;
  bool check_bounds = false;
  bool fixed_order = false;            // of the float additions that CPU threads share
  std::int64_t max_private_bytes = 0;  // of one thread's copy of a scatter's targets
  bool canonical = false;  // renumbers the fields, so the result is for hashing, not for running
};

ir::Module drop_tangents(const ir::Module& module);
ir::Module bind_arrays(const ir::Module& module, std::span<const ArrayTraits> arrays);
ir::Module check_bounds(const ir::Module& module);
ir::Module lower_random(const ir::Module& module);
ir::Module lower_exits(const ir::Module& module);
ir::Module share_locals(const ir::Module& module);
ir::Module promote_locals(const ir::Module& module);
ir::Module check_poison(const ir::Module& module);
ir::Module select_cheap_ifs(const ir::Module& module);
ir::Module drop_dead_code(const ir::Module& module);
ir::Module privatise_temporaries(const ir::Module& module);
ir::Module find_reductions(const ir::Module& module);
ir::Module unroll_loops(const ir::Module& module, const PassOptions& options);
ir::Module collapse_loops(ir::Module module);
ir::Module fuse_loops(const ir::Module& module);
ir::Module order_canonically(const ir::Module& module);
ir::Module split_tasks(const ir::Module& module);
ir::Module forward_memory(const ir::Module& module);
ir::Module order_iterations(const ir::Module& module, Assumptions& assumptions);
ir::Module order_axes(const ir::Module& module);
ir::Module classify_atomics(const ir::Module& module, const PassOptions& options);
ir::Module privatise_scatters(const ir::Module& module, const PassOptions& options);
ir::Module serialise_sums(const ir::Module& module);
ir::Module hold_elements(const ir::Module& module);
ir::Module plan_lanes(ir::Module module, const PassOptions& options);
ir::Module hoist_loads(const ir::Module& module, const PassOptions& options);
ir::Module guard_accesses(ir::Module module, const PassOptions& options, Assumptions& assumptions);
ir::Module index_private_copies(const ir::Module& module);
ir::Module split_interiors(const ir::Module& module);
ir::Module flatten_loops(const ir::Module& module);
ir::Module lower_layouts(const ir::Module& module);
ir::Module join_atomics(const ir::Module& module);

// Reads an element again after `x[i] = f(x[i])`, since an adjoint finds only the new value.
ir::Module forward_memory_but_updates(const ir::Module& module);

// The first of them: to SSA with no exits. It changes nothing the second time.
ir::Module normalise(ir::Module module, bool checks_bounds);

// Runs them all: from what a front end built to what the emitter takes. It assumes nothing.
ir::Module lower(ir::Module module, std::span<const ArrayTraits> arrays,
                 const PassOptions& options);

// A hash of the lowered text that ignores the order in which the front end evaluated operands.
std::string ir_hash(const ir::Module& module, std::span<const ArrayTraits> arrays,
                    PassOptions options);

}  // namespace taichi_like::codegen
