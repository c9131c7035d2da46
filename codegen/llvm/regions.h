// Emits a task's statements and masked control flow, at any vector width.
#pragma once

#include "codegen/llvm/atomics.h"
#include "codegen/llvm/calls.h"
#include "codegen/llvm/emission.h"
#include "codegen/llvm/vector_loops.h"

namespace taichi_like::codegen {

class RegionEmitter {
 public:
  explicit RegionEmitter(Emission& e) : e_(e), atomics_(e), calls_(e), vector_loops_(e) {}

  void emit(ir::Range range);
  // Like emit(), but passes each instruction, at any depth, to `choose`, which emits or skips it.
  using Chooser = llvm::function_ref<void(ir::Id, llvm::function_ref<void()>)>;
  void emit_chosen(ir::Range range, Chooser choose);
  // Applies the register atomics of the code emitted so far.
  void flush_reductions();
  // Emits the thread's epilogue, and leaves the builder where the return belongs.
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
  void emit_distinct(ir::Id id);
  void emit_if(ir::Id id);

  Emission& e_;
  Chooser choose_;
  Atomics atomics_;
  Calls calls_;
  VectorLoops vector_loops_;
};

}  // namespace taichi_like::codegen
