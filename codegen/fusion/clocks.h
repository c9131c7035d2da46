// Takes clocks out of a sequence of sweeps: single numbers, such as the time, that serial code
// advances and the sweeps may read. A prelude runs all that code ahead of the sweeps, and logs each
// value that one of them will need.
#pragma once

#include "codegen/fusion/sequence.h"

namespace taichi_like::codegen::fusion {

// Rewrites the members to read the log, and gives the sequence its prelude. Each entry of the log
// is a new buffer with no axes, which follows the others, in the sequence and in its member. Does
// nothing if there is no clock. Throws Obstacle.
void take_out_clocks(Sequence& sequence);

// Appends the prelude to a kernel that has the sequence's signature.
void write_prelude(const Sequence& sequence, ir::Builder& out);

}  // namespace taichi_like::codegen::fusion
