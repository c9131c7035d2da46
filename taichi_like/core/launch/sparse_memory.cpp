#include "taichi_like/core/launch/sparse_memory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <exception>
#include <set>

namespace taichi_like::detail {

SparseMemory::SparseMemory(ir::Module& module, std::vector<FieldBinding>& fields) {
  sparse::Uses uses;
  auto field = fields.begin();
  for (ir::BufferId id = 0; id < module.signature.buffers.size(); ++id) {
    if (module.buffer(id).kind != ir::BufferKind::Field) continue;
    if (const FieldBinding& binding = *field++; binding.tree) {
      uses[id] = {&binding.tree->layout(), binding.node, binding.role};
      trees_[uses[id].tree] = binding.tree;
    }
  }
  std::set<std::string> names;
  for (const ir::Instruction& at : module.instructions) {
    const bool writes =
        (at.op == ir::Op::Store || at.op == ir::Op::Atomic) && uses.contains(at.ref);
    if (writes && uses.at(at.ref).role == sparse::Role::kData)
      names.insert(module.buffer(at.ref).name);
  }
  if (!names.empty())
    written_fields_ = fmt::format(", which writes `{}`", fmt::join(names, "`, `"));
  module = sparse::lower_sparse(module, uses, needs_);
  for (const auto& [buffer, counter] : needs_.counters) {
    const auto& [pool, which] = counter;
    fields.push_back(trees_.at(pool.tree)->counter(pool.node, which));
  }
}

std::vector<ArrayView> SparseMemory::with_columns(std::span<const ArrayView> arrays) const {
  std::vector<ArrayView> all(arrays.begin(), arrays.end());
  for (const auto& [buffer, column] : needs_.columns)
    trees_.at(column.first)->view(column.second, all.emplace_back());
  return all;
}

// Filters out the pools that need no check, since a check waits for the GPU.
bool SparseMemory::may_run_short(const sparse::Pool& pool) const {
  return needs_.deactivates || !trees_.at(pool.tree)->is_complete(pool.node);
}

void SparseMemory::reserve() const {
  for (const auto& [buffer, counter] : needs_.counters) {
    const auto& [pool, which] = counter;
    const bool is_shortage = which == sparse::Counter::kRetry || which == sparse::Counter::kFailed;
    if (is_shortage && !needs_.deactivates) trees_.at(pool.tree)->note_risk(pool.node);
  }
  for (const auto& [pool, blocks] : needs_.blocks) {
    if (may_run_short(pool)) trees_.at(pool.tree)->reserve(pool.node, blocks, needs_.deactivates);
  }
}

std::vector<SparseTree*> SparseMemory::trees_to_check(const Variant& variant,
                                                      std::size_t task) const {
  std::vector<SparseTree*> trees;
  for (const ir::BufferId buffer : variant.plan.tasks[task].stored_scalars) {
    const auto counter = needs_.counters.find(buffer);
    if (counter == needs_.counters.end()) continue;
    const auto& [pool, which] = counter->second;
    SparseTree* tree = trees_.at(pool.tree).get();
    if (which == sparse::Counter::kRetry && may_run_short(pool) &&
        std::ranges::count(trees, tree) == 0)
      trees.push_back(tree);
  }
  return trees;
}

std::size_t SparseMemory::end_of_run(const Variant& variant, std::size_t first_task) const {
  for (std::size_t task = first_task; task < variant.plan.tasks.size(); ++task) {
    if (!trees_to_check(variant, task).empty()) return task + 1;
  }
  return variant.plan.tasks.size();
}

bool SparseMemory::grow_if_short(const Variant& variant, std::size_t task) const {
  bool grew = false;
  for (SparseTree* tree : trees_to_check(variant, task)) grew |= tree->grow_if_short();
  return grew;
}

void SparseMemory::note_early_end() const {
  if (!needs_.deactivates) return;
  for (const auto& [layout, tree] : trees_) tree->note_dead_blocks();
}

// Clears every tree's failure flags before throwing, so that none is blamed on a later launch.
void SparseMemory::require_no_failure() const {
  std::exception_ptr failure;
  for (const auto& [layout, tree] : trees_) {
    const auto is_at_risk = [&, key = layout](const auto& need) {
      return need.first.tree == key && may_run_short(need.first);
    };
    try {
      if (std::ranges::any_of(needs_.blocks, is_at_risk)) tree->require_no_failure();
    } catch (const OutOfMemoryError&) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace taichi_like::detail
