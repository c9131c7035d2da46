// The one emitter of a task's code, for any width: statements, and control flow under masks.
#pragma once

#include "codegen/llvm/atomics.h"
#include "codegen/llvm/block_tables.h"
#include "codegen/llvm/emission.h"
#include "codegen/llvm/prefetch.h"
#include "codegen/llvm/recursion.h"
#include "codegen/llvm/warp_stores.h"

namespace taichi_like::codegen {

class RegionEmitter {
 public:
  explicit RegionEmitter(Emission& e)
      : e_(e), tables_(e), atomics_(e, tables_), prefetcher_(e), warp_stores_(e), recursion_(e) {}

  void emit(ir::Range range);
  // The same, but `choose` gets each instruction at any depth, with a function that emits it.
  using Chooser = llvm::function_ref<void(ir::Id, llvm::function_ref<void()>)>;
  void emit_chosen(ir::Range range, Chooser choose);
  // Ends the thread's work, and leaves the builder where it should return.
  void finish();

 private:
  void emit_instruction(ir::Id id);
  bool is_cheap(ir::Range range) const;
  ValueList emit_side(ir::Id id, ir::Range side);
  ValueList emit_masked_side(ir::Id id, ir::Range side, Value* truth);
  ValueList emit_unmasked_side(ir::Id id, ir::Range side);
  ValueList emit_cold_side(ir::Id id, ir::Range side, const ValueList& like);
  void expect_no_report(llvm::BasicBlock* test, ir::Range side, bool taken_if) const;
  void emit_every(ir::Id id);
  void emit_likely(ir::Id id);
  void emit_if(ir::Id id);

  Emission& e_;
  Chooser choose_;
  BlockTables tables_;
  Atomics atomics_;
  Prefetcher prefetcher_;
  WarpStores warp_stores_;
  Recursion recursion_;
};

}  // namespace taichi_like::codegen
