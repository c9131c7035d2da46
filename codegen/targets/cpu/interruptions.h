// Lets Ctrl-C stop code that runs on the launching thread alone. Its loops count down a budget of
// iterations, and poll the host each time that it runs out.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cpu {

class Interruptions {
 public:
  // Starts the budget, if the task is of that kind.
  explicit Interruptions(Emission& e);

  // For the end of each iteration of a loop, and for each call of a function.
  void poll(Emission& e, ir::Id region) const;
  // For the end of a whole loop: one that does not poll still counts towards the next poll.
  void count_iterations(Emission& e, ir::Id loop) const;

 private:
  Value* budget_ = nullptr;  // the iterations left until the next poll; null if the task has none
};

}  // namespace taichi_like::codegen::cpu
