// The passes. Each reads one module and writes another, and is one file, whose header comment says
// what it does and why. driver/pass_table.cpp has their order, and what each may assume.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "codegen/ir/module.h"
#include "codegen/targets/target.h"

namespace taichi_like::codegen {

class Assumptions;

// What a launch knows about one array argument, beyond its type and rank. ir::Buffer explains the
// flags.
struct ArrayTraits {
  bool strided = false;
  bool large = false;
  bool padded = false;
  bool aligned = false;
  bool may_alias = false;
  bool uncopyable = false;
  std::uint8_t short_row = 0;  // the last extent, as in (n, 3), if it is too short for a vector
  std::int16_t same_as = -1;   // an earlier argument that is the same array, or -1

  bool operator==(const ArrayTraits&) const = default;
};

// The threading constraints that decide how atomics are lowered.
struct Threading {
  bool single_thread = false;
  bool fixed_order = false;            // float additions must happen in the same order in each run
  std::int64_t max_private_bytes = 0;  // of one thread's copy of a scatter's targets
};

// ---- canonical/
ir::Module bind_arrays(const ir::Module& module, std::span<const ArrayTraits> arrays);
ir::Module drop_tangents(const ir::Module& module);
ir::Module check_bounds(const ir::Module& module);
ir::Module lower_random(const ir::Module& module);
ir::Module lower_exits(const ir::Module& module);
ir::Module share_locals(const ir::Module& module);
ir::Module promote_locals(const ir::Module& module);
ir::Module drop_dead_code(const ir::Module& module);
ir::Module check_finite(const ir::Module& module);
ir::Module check_poison(const ir::Module& module);
ir::Module select_cheap_ifs(const ir::Module& module);
ir::Module privatise_temporaries(const ir::Module& module);
// Without a filter, every reduction becomes an atomic.
using ReductionFilter = std::function<bool(const ir::Module&, ir::BufferId, ir::Op combine)>;
ir::Module find_reductions(const ir::Module& module, const ReductionFilter& accepts = {});
// A front end runs this itself, as its last step: no other pass accepts calls of ended functions.
ir::Module expand_calls(ir::Module module);

// ---- loops/
ir::Module lower_simt(const ir::Module& module);
ir::Module drop_unit_axes(ir::Module module);
ir::Module sink_short_axes(ir::Module module, const Costs& costs);
ir::Module unroll_loops(const ir::Module& module, const Costs& costs);
ir::Module collapse_loops(ir::Module module, const Costs& costs);
ir::Module sink_additions(ir::Module module);
ir::Module gather_stencils(ir::Module module, const Costs& costs);
ir::Module fuse_loops(const ir::Module& module, const Costs& costs);
ir::Module tabulate_uniforms(ir::Module module, const Costs& costs);
ir::Module nest_conditions(ir::Module module);
ir::Module order_canonically(const ir::Module& module);
ir::Module split_tasks(const ir::Module& module, const Costs& costs);
ir::Module forward_memory(const ir::Module& module);
// Like forward_memory, but reloads an element after `x[i] = f(x[i])`, since an adjoint finds only
// the new value in memory.
ir::Module forward_memory_but_updates(const ir::Module& module);
ir::Module order_iterations(const ir::Module& module, Assumptions& assumptions);
ir::Module order_axes(const ir::Module& module);

// ---- atomics/
ir::Module classify_atomics(const ir::Module& module, const Target& target,
                            const Threading& threading);
ir::Module privatise_scatters(const ir::Module& module, const Threading& threading);
ir::Module serialise_sums(const ir::Module& module);

// ---- lanes/
ir::Module hold_elements(const ir::Module& module);
ir::Module join_runs(ir::Module module);
ir::Module plan_lanes(ir::Module module, const Target& target, const Threading& threading,
                      Tuning tuning);
ir::Module hoist_loads(const ir::Module& module, const Target& target);
ir::Module batch_loads(ir::Module module, const Costs& costs);
ir::Module speculate_ifs(ir::Module module, const Costs& costs);
ir::Module guard_accesses(ir::Module module, const Target& target, Assumptions& assumptions);
ir::Module index_private_copies(const ir::Module& module);
ir::Module tune_lanes(ir::Module module, const Costs& costs, Tuning tuning);
ir::Module split_interiors(const ir::Module& module, const Costs& costs);

// ---- lowering/
ir::Module flatten_loops(const ir::Module& module);
ir::Module lower_layouts(const ir::Module& module);
ir::Module join_atomics(const ir::Module& module);
ir::Module join_rows(ir::Module module);
ir::Module join_stores(ir::Module module);

}  // namespace taichi_like::codegen
