// Lets Ctrl-C stop code that runs on the launching thread alone. Its loops count down a budget of
// iterations, and ask the host each time that it runs out.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// Starts the budget, if the task is of that kind.
void allow_interruptions(Emission& e);
// For the end of each iteration of a loop, and for each call of a recursive function.
void poll_in(Emission& e, ir::Id region);
// For the end of a whole loop: one that does not poll still counts towards the next poll.
void count_iterations(Emission& e, ir::Id loop);

}  // namespace taichi_like::codegen
