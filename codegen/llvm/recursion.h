// Recursive functions, as jumps with a stack of our own. A real call could overflow the machine's
// stack, which ends the process on the CPU and the whole context on the GPU.
#pragma once

#include <map>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

class RegionEmitter;

class Recursion {
 public:
  explicit Recursion(Emission& e) : e_(e) {}

  void emit_function(RegionEmitter& regions, ir::Id id);
  void emit_call(ir::Id id);

 private:
  struct Function {
    llvm::BasicBlock* entry;
    llvm::SwitchInst* returns;  // to the caller whose label tops the stack
    llvm::SmallVector<llvm::AllocaInst*> results;
  };

  ir::Values live_across(ir::Id call) const;
  void call(ir::Id site, const Function& function, ir::Ids arguments, ir::Ids saved);
  Value* top() const;

  Emission& e_;
  std::map<ir::Id, Function> functions_;
  llvm::AllocaInst* stack_ = nullptr;
  llvm::AllocaInst* used_ = nullptr;  // bytes
};

}  // namespace taichi_like::codegen
