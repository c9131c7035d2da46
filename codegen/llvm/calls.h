// Emits functions and calls as jumps, with an explicit stack. A native call could overflow the
// machine's stack, which kills the process on the CPU and the whole context on the GPU.
#pragma once

#include <map>
#include <vector>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

class RegionEmitter;

class Calls {
 public:
  explicit Calls(Emission& e) : e_(e) {}

  void emit_function(RegionEmitter& regions, ir::Id id);
  void emit_call(ir::Id id);

 private:
  struct Function {
    llvm::BasicBlock* entry;
    llvm::SwitchInst* returns;  // jumps to the return label on top of the stack
    llvm::SmallVector<llvm::AllocaInst*> results;
  };

  // What a call keeps on the stack.
  struct Frame {
    ir::Values saved;  // scalars, and locals in memory
    std::vector<std::uint64_t> offsets;
    std::uint64_t bytes = 0;  // including the return label
  };

  Frame frame_of(ir::Id site) const;
  void allocate_stack(ir::Id first_function);
  void call(ir::Id site, ir::Id callee, ir::Ids arguments);
  Value* top() const;

  Emission& e_;
  std::map<ir::Id, Function> functions_;
  llvm::AllocaInst* stack_ = nullptr;
  llvm::AllocaInst* used_ = nullptr;  // bytes
  std::uint64_t limit_ = 0;           // the stack usage in bytes at which a recursion fails
};

}  // namespace taichi_like::codegen
