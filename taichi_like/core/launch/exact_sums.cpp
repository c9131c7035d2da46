#include "taichi_like/core/launch/exact_sums.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/passes/atomics/sum_exactly.h"

namespace taichi_like::detail {
namespace {

// For each instruction, whether it depends on a load from a buffer numbered `first` or higher.
std::vector<bool> depends_on_buffers(const ir::Module& m, ir::BufferId first) {
  std::vector<bool> depends(m.size());
  for (ir::Id id = 0; id < m.size(); ++id) {
    depends[id] = (m.op(id) == ir::Op::Load && m[id].ref >= first) ||
                  (m.op(id) == ir::Op::Result && depends[m[id].ref]) ||
                  std::ranges::any_of(m.operands(id), [&](ir::Id used) { return depends[used]; });
  }
  return depends;
}

}  // namespace

ExactSums::ExactSums(Context& context, ir::Module& module, std::vector<FieldBinding>& fields,
                     ir::BufferId first_sparse)
    : context_(context) {
  const bool is_deterministic = context.settings().deterministic;
  std::map<ir::BufferId, ir::BufferId> accumulators;
  // A fixed order is far cheaper than an exact sum, and CPU threads get one from their private
  // copies. But a 0-D target has no private copy, and a sparse loop runs in activation order.
  const std::vector<bool> is_sparse = depends_on_buffers(module, first_sparse);
  const auto is_wanted = [&](ir::Id loop, const ir::Buffer& target) {
    if (!is_deterministic) return target.kind == ir::BufferKind::Scratch;
    return context.cpu() == nullptr || target.rank == 0 || is_sparse[loop];
  };
  module = codegen::sum_exactly(module, is_wanted, accumulators);
  signature_ = module.signature;

  std::map<ir::BufferId, ir::BufferId> targets;
  for (const auto& [target, limbs] : accumulators) targets[limbs] = target;
  for (const auto& [limbs, target] : targets) {
    if (module.buffer(limbs).kind == ir::BufferKind::Array) {
      large_targets_.push_back(target);
    } else {
      fields.push_back({context.device().allocate_uninitialized(
          ir::span_of(module.buffer(limbs)) * sizeof(std::int64_t), "a deterministic sum")});
    }
  }
}

ExactSums::Memory ExactSums::append_arrays(std::vector<ArrayView>& arrays) const {
  Memory memory;
  for (const ir::BufferId id : large_targets_) {
    const ir::Buffer& target = signature_.buffers[id];
    std::int64_t count = codegen::limbs_for(target.type) * target.components;
    for (std::size_t axis = 0; axis < target.rank; ++axis) {
      count *= target.kind == ir::BufferKind::Array
                   ? arrays[signature_.position_in_kind(id)].shape[axis]
                   : target.shape[axis];
    }
    memory.push_back(context_.device().allocate_uninitialized(
        std::max<std::int64_t>(count, 1) * sizeof(std::int64_t),
        "the deterministic sums of the kernel " + signature_.name));
    ArrayView& view = arrays.emplace_back();
    view.data = runtime::host_pointer(memory.back()->address());
    view.on_host = context_.cpu() != nullptr;
    view.padded = true;
    view.shape[0] = count;
    view.strides[0] = 1;
  }
  return memory;
}

void ExactSums::require_apart(std::span<const codegen::ArrayTraits> arrays) const {
  for (const ir::BufferId id : large_targets_) {
    if (signature_.buffers[id].kind != ir::BufferKind::Array) continue;
    const std::size_t k = signature_.position_in_kind(id);
    if (arrays[k].may_alias || arrays[k].same_as >= 0 ||
        std::ranges::count(arrays, static_cast<std::int16_t>(k), &codegen::ArrayTraits::same_as) !=
            0) {
      throw std::invalid_argument(fmt::format(
          "the kernel {} sums into `{}`, which overlaps another argument; with deterministic=True, "
          "pass arrays that share no memory",
          signature_.name, signature_.buffers[id].name));
    }
  }
}

}  // namespace taichi_like::detail
