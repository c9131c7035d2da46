// Manages a kernel's sparse layouts around its tasks: passes their columns' current addresses, and
// grows their pools.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "taichi_like/core/launch/executor.h"
#include "taichi_like/core/layout/sparse_tree.h"

namespace taichi_like::detail {

// Every method except the constructor needs the launch mutex.
class SparseMemory {
 public:
  // While it lives, a shortage of memory does not shrink the kernel's pools.
  class Pin {
   public:
    explicit Pin(const SparseMemory& memory) : memory_(memory) {
      for (const auto& [layout, tree] : memory_.trees_) tree->pin();
    }
    ~Pin() {
      for (const auto& [layout, tree] : memory_.trees_) tree->unpin();
    }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;

   private:
    const SparseMemory& memory_;
  };

  // Lowers a normalised module's sparse accesses, and appends the fields that it then needs.
  SparseMemory(ir::Module& module, std::vector<FieldBinding>& fields);

  bool frees_blocks() const { return needs_.deactivates; }
  std::size_t column_count() const { return needs_.columns.size(); }
  // For error messages: ", which writes `x`", with the names from the kernel's source; or empty.
  const std::string& written_fields() const { return written_fields_; }
  // The kernel's own arrays, and then the columns. Valid until a pool grows.
  std::vector<ArrayView> with_columns(std::span<const ArrayView> arrays) const;

  // Reserves blocks for the activations that cannot be retried.
  void reserve() const;
  // One past the next activation-only task that may run out of blocks, or else past the last task.
  std::size_t end_of_run(const Variant& variant, std::size_t first_task) const;
  // Grows the pools that this task exhausted. Returns true if it did, and the task must run again.
  bool grow_if_short(const Variant& variant, std::size_t task) const;
  // Call when a launch ends before its last task.
  void note_early_end() const;
  // Throws OutOfMemoryError if a task that cannot be retried ran out of blocks.
  void require_no_failure() const;

 private:
  bool may_run_short(const sparse::Pool& pool) const;
  std::vector<SparseTree*> trees_to_check(const Variant& variant, std::size_t task) const;

  std::map<const sparse::Tree*, std::shared_ptr<SparseTree>> trees_;
  sparse::Needs needs_;
  std::string written_fields_;
};

}  // namespace taichi_like::detail
