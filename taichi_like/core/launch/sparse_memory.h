// What a kernel on sparse layouts needs around its tasks: the columns as they lie now, and room.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "taichi_like/core/launch/executor.h"
#include "taichi_like/core/layout/sparse_tree.h"

namespace taichi_like::detail {

// All but the constructor needs the launch mutex.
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

  // Lowers a normalised module's sparse accesses, and adds the fields that this takes.
  SparseMemory(ir::Module& module, std::vector<FieldBinding>& fields);

  bool frees_blocks() const { return needs_.deactivates; }
  std::size_t column_count() const { return needs_.columns.size(); }
  // For messages: ", which writes `x`", by the names in its source; or nothing.
  const std::string& written_fields() const { return written_fields_; }
  // The kernel's own arrays, and then the columns. Valid until a pool grows.
  std::vector<ArrayView> with_columns(std::span<const ArrayView> arrays) const;

  // Makes room for the activations that cannot be repeated.
  void reserve() const;
  // Just past the next task that only activates and may run short, or past the last.
  std::size_t end_of_run(const Variant& variant, std::size_t first_task) const;
  // Whether this task ran short, and so must run again now that its pools are larger.
  bool grow_if_short(const Variant& variant, std::size_t task) const;
  // For a launch that has not run all its tasks.
  void note_early_end() const;
  // Throws OutOfMemoryError if any other code ran short.
  void require_no_failure() const;

 private:
  bool may_run_short(const sparse::Pool& pool) const;
  std::vector<SparseTree*> trees_to_check(const Variant& variant, std::size_t task) const;

  std::map<const sparse::Tree*, std::shared_ptr<SparseTree>> trees_;
  sparse::Needs needs_;
  std::string written_fields_;
};

}  // namespace taichi_like::detail
