// Lets Ctrl-C stop code that runs on the launching thread alone. Its loops count down a budget of
// iterations, and poll the host each time that it runs out.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cpu {

class Interruptions {
 public:
  // Allocates the budget, if the task runs on one thread.
  explicit Interruptions(Emission& e);

  // Called at the end of each loop iteration, and on each entry to a function.
  void poll(Emission& e, ir::Id region) const;
  // Called after a loop. If the loop does not poll, its iterations still count against the budget.
  void count_iterations(Emission& e, ir::Id loop) const;

 private:
  Value* budget_ = nullptr;  // the iterations left until the next poll; null if the task has none
};

}  // namespace taichi_like::codegen::cpu
