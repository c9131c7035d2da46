// The base of targets that run the shared emitter and generate code with LLVM.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "codegen/targets/target.h"

namespace llvm {
class Function;
class LLVMContext;
class Module;
class TargetMachine;
}  // namespace llvm

namespace taichi_like::codegen {

struct Unit;

// A machine as LLVM names it.
struct LlvmMachine {
  void (*register_back_end)();  // initialises LLVM's back end for this triple
  std::string triple;
  std::string processor;  // such as "znver3" or "sm_90"
  std::string features;
  std::string passes;       // the LLVM pipeline that runs on every module
  bool loads_text = false;  // its loader takes assembly, and links no object to another
};

class LlvmTarget : public Target {
 public:
  ~LlvmTarget() override;

  std::vector<CodeJob> prepare(const ir::Module& module, const LaunchPlan& plan,
                               TaskRange tasks) const final;
  Listing list(const ir::Module& module, const LaunchPlan& plan) const final;

 protected:
  // `variant` names anything else that affects the code. It becomes part of the target's identity.
  LlvmTarget(LlvmMachine machine, const std::string& variant, const Capabilities& capabilities,
             const Costs& costs);

  // The hooks below run in this order to make a module. This one emits a task's function.
  virtual void emit_task(const Unit& unit, std::size_t index) const = 0;
  // Whether a very long function may be outlined into pieces, and a fix-up for each piece.
  virtual bool can_outline(llvm::Function& /*function*/) const { return true; }
  virtual void adapt_piece(llvm::Function& /*piece*/) const {}
  // Links in the library code that the module calls. Returns the passes that must then run first,
  // each followed by a comma.
  virtual std::string link_library(llvm::Module& /*module*/, bool /*fast_math*/) const {
    return "";
  }
  // Runs after LLVM's passes.
  virtual void finish(llvm::Module& /*module*/) const {}

 private:
  class Borrowed;

  std::unique_ptr<llvm::Module> translate(llvm::LLVMContext& context, const ir::Module& source,
                                          const LaunchPlan& plan, TaskRange tasks) const;
  void improve(llvm::Module& module, llvm::TargetMachine& machine, bool fast_math) const;
  std::string make_object(llvm::Module& module, bool fast_math) const;

  LlvmMachine machine_;
  // A pool of idle TargetMachines, which are slow to create and not thread-safe.
  mutable std::mutex idle_mutex_;
  mutable std::vector<std::unique_ptr<llvm::TargetMachine>> idle_;
};

}  // namespace taichi_like::codegen
