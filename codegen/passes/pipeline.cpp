// The order of the passes.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/ir/printer.h"
#include "codegen/ir/verifier.h"
#include "codegen/passes/passes.h"
#include "codegen/tuning.h"

namespace taichi_like::codegen {

ir::Module lower(ir::Module m, std::span<const ArrayTraits> arrays, const PassOptions& options) {
  return lower(std::move(m), arrays, options, {});
}

ir::Module lower(ir::Module m, std::span<const ArrayTraits> arrays, const PassOptions& options,
                 Tuning tuning) {
  const auto has = [&](ir::Op op) {
    return std::ranges::find(m.instructions, op, &ir::Instruction::op) != m.instructions.end();
  };
  ir::verify(m);
  if (has(ir::Op::Tangent)) m = drop_tangents(m);
  if (!arrays.empty()) m = bind_arrays(m, arrays);
  if (options.check_bounds) m = check_bounds(m);
  if (has(ir::Op::Random)) m = lower_random(m);

  // Normalise to SSA with no exits, in tasks that share only memory.
  m = lower_exits(m);
  m = share_locals(m);
  m = select_cheap_ifs(drop_dead_code(promote_locals(m)));
  m = fuse_loops(unroll_loops(m, options));
  if (options.canonical) m = order_canonically(drop_dead_code(m));
  m = drop_dead_code(forward_memory(split_tasks(m)));

  // Decide how each access and each loop is to run, while indices are still logical.
  if (has(ir::Op::Atomic)) {
    m = drop_dead_code(forward_memory(classify_atomics(m, options)));
    if (!options.gpu) m = privatise_scatters(m, options);
  }
  m = plan_lanes(hold_elements(m), options);
  m = tune_lanes(std::move(m), options, tuning);
  if (!options.gpu) m = split_interiors(m);

  m = drop_dead_code(lower_layouts(flatten_loops(m)));
  if (options.vector_atomics && has(ir::Op::Atomic)) m = join_atomics(m);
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
