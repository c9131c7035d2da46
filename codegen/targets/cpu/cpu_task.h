// Emits one task as an abi::CpuTask. A family adds its math library and its fences.
#pragma once

#include "codegen/llvm/emission.h"
#include "codegen/targets/cpu/interruptions.h"
#include "codegen/targets/cpu/messages.h"
#include "codegen/targets/cpu/prefetch.h"

namespace taichi_like::codegen::cpu {

class CpuTask : public TaskHooks {
 public:
  void emit();

 protected:
  CpuTask(const Unit& unit, std::size_t index);
  ~CpuTask() = default;

  llvm::Function& function() const { return *function_; }
  // Makes this thread's non-temporal stores visible to the others.
  virtual void fence_nontemporal_stores(llvm::IRBuilder<>& b) const = 0;

  // Calls libm, lane by lane.
  Value* call_math(Emission& e, ir::Op op, ir::Type type, const ValueList& operands) override;

 private:
  Value* base_of(Emission& e, ir::BufferId buffer) final;
  bool intercept(Emission& e, Atomics& atomics, ir::Id id) final;
  void post(Emission& e, std::uint32_t message, ValueList words, Value* lane) final;
  void poll(Emission& e, ir::Id region) final { interruptions_.poll(e, region); }
  void after_loop(Emission& e, ir::Id loop) final { interruptions_.count_iterations(e, loop); }

  llvm::Function* function_;
  Emission e_;
  Messages messages_;
  Interruptions interruptions_;
  Prefetcher prefetcher_;
};

}  // namespace taichi_like::codegen::cpu
