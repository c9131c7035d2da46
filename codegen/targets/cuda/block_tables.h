// Copies of small tables of sums, such as a histogram's, in a GPU block's shared memory.
#pragma once

#include <map>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

class BlockTables {
 public:
  explicit BlockTables(Emission& e) : e_(e) {}

  // Declares and zeroes the copies that the task needs. It must precede the task's code.
  void clear();
  void add(ir::Id atomic);
  // Adds one lane's values at this offset.
  void add(ir::Id atomic, Value* offset, const ValueList& values);
  // Adds the copies to their tables. Every thread of the block must reach this point.
  void flush();

 private:
  void for_each_entry(ir::BufferId table, llvm::function_ref<void(Value*)> visit);
  void add_at(ir::BufferId table, Value* first, Value* offset, Value* value);

  Emission& e_;
  std::map<ir::BufferId, Value*> copies_;
};

}  // namespace taichi_like::codegen::cuda
