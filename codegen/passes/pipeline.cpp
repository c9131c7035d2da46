// The order of the passes.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/ir/printer.h"
#include "codegen/ir/verifier.h"
#include "codegen/passes/passes.h"
#include "codegen/tuning.h"

namespace taichi_like::codegen {
namespace {

bool has(const ir::Module& m, ir::Op op) {
  return std::ranges::find(m.instructions, op, &ir::Instruction::op) != m.instructions.end();
}

}  // namespace

ir::Module normalise(ir::Module m, bool checks_bounds) {
  if (has(m, ir::Op::Tangent)) m = drop_tangents(m);
  if (checks_bounds) m = check_bounds(m);
  if (has(m, ir::Op::Random)) m = lower_random(m);
  return select_cheap_ifs(drop_dead_code(promote_locals(share_locals(lower_exits(m)))));
}

ir::Module lower(ir::Module m, std::span<const ArrayTraits> arrays, const PassOptions& options) {
  return lower(std::move(m), arrays, options, {});
}

ir::Module lower(ir::Module m, std::span<const ArrayTraits> arrays, const PassOptions& options,
                 Tuning tuning) {
  ir::verify(m);
  if (!arrays.empty()) m = bind_arrays(m, arrays);
  m = normalise(std::move(m), options.check_bounds);
  m = fuse_loops(collapse_loops(unroll_loops(m, options)));
  if (options.canonical) m = order_canonically(drop_dead_code(m));
  m = order_axes(drop_dead_code(forward_memory(split_tasks(m))));

  // Decide how each access and each loop is to run, while indices are still logical.
  if (has(m, ir::Op::Atomic)) {
    m = drop_dead_code(forward_memory(classify_atomics(m, options)));
    if (!options.gpu) m = privatise_scatters(m, options);
    if (options.fixed_order) m = serialise_sums(m);
  }
  m = plan_lanes(hold_elements(m), options);
  m = tune_lanes(std::move(m), options, tuning);
  m = hoist_loads(m, options);
  if (!options.gpu) m = split_interiors(m);

  m = drop_dead_code(lower_layouts(flatten_loops(m)));
  if (options.vector_atomics && has(m, ir::Op::Atomic)) m = join_atomics(m);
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
