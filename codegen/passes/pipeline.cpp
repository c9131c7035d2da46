// The order of the passes.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/assumptions.h"
#include "codegen/ir/printer.h"
#include "codegen/ir/verifier.h"
#include "codegen/passes/additions.h"
#include "codegen/passes/passes.h"
#include "codegen/tuning.h"

namespace taichi_like::codegen {
namespace {

bool has(const ir::Module& m, ir::Op op) {
  return std::ranges::find(m.instructions, op, &ir::Instruction::op) != m.instructions.end();
}

bool has_private_copies(const ir::Module& m) {
  return std::ranges::count(m.signature.buffers, ir::BufferKind::Private, &ir::Buffer::kind) != 0;
}

}  // namespace

ir::Module normalise(ir::Module m, bool checks_bounds) {
  if (has(m, ir::Op::Tangent)) m = drop_tangents(m);
  if (checks_bounds) m = check_bounds(m);
  if (has(m, ir::Op::Random)) m = lower_random(m);
  m = drop_dead_code(promote_locals(share_locals(lower_exits(m))));
  if (has(m, ir::Op::Poison)) m = check_poison(m);
  return find_reductions(privatise_temporaries(select_cheap_ifs(m)));
}

ir::Module lower(ir::Module m, std::span<const ArrayTraits> arrays, const PassOptions& options) {
  Assumptions none;
  return lower(std::move(m), arrays, options, {}, none);
}

ir::Module lower(ir::Module m, std::span<const ArrayTraits> arrays, const PassOptions& options,
                 Tuning tuning, Assumptions& assumptions) {
  ir::verify(m);
  if (!arrays.empty()) m = bind_arrays(m, arrays);
  m = normalise(std::move(m), options.check_bounds);
  m = collapse_loops(unroll_loops(m, options));
  // These move additions out of their ifs, so they rely on guard_accesses.
  if (!options.check_bounds && has(m, ir::Op::Atomic))
    m = gather_stencils(sink_additions(std::move(m)));
  m = fuse_loops(m);
  if (options.canonical) m = order_canonically(drop_dead_code(m));
  m = order_axes(order_iterations(drop_dead_code(forward_memory(split_tasks(m))), assumptions));

  // Decide how each access and each loop is to run, while indices are still logical.
  if (has(m, ir::Op::Atomic)) {
    m = drop_dead_code(forward_memory(classify_atomics(m, options)));
    if (!options.gpu) m = privatise_scatters(m, options);
    if (options.fixed_order) m = serialise_sums(m);
  }
  m = hoist_loads(plan_lanes(hold_elements(m), options), options);
  if (!options.check_bounds) m = guard_accesses(std::move(m), options, assumptions);
  if (has_private_copies(m)) m = index_private_copies(m);
  m = tune_lanes(std::move(m), options, tuning);
  if (!options.gpu) m = split_interiors(m);

  m = drop_dead_code(lower_layouts(flatten_loops(m)));
  if (options.vector_atomics && has(m, ir::Op::Atomic)) m = join_atomics(m);
  if (!options.gpu && has(m, ir::Op::Atomic)) m = join_rows(std::move(m));
  ir::verify(m);
  return m;
}

std::string ir_hash(const ir::Module& module, std::span<const ArrayTraits> arrays,
                    PassOptions options) {
  options.canonical = true;
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : ir::print(lower(module, arrays, options))) {
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace taichi_like::codegen
