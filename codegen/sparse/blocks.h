// Code that takes blocks from their pools and gives them back.
#pragma once

#include "codegen/sparse/columns.h"

namespace taichi_like::codegen::sparse {

// The block of a pointer's entry, taken now if it has none. If the pool is empty, this sets the
// counter `shortage` and gives kDiscardBlock.
ir::Id take_block(Columns& c, NodeId pointer, ir::Id entry, Counter shortage);

// Cuts an entry's block off. It and the blocks below it are dead until collect_blocks.
void drop_block(Columns& c, NodeId pointer, ir::Id entry);

// Top-level loops that clear a pool's dead blocks and make them free. Parents' pools go first.
void collect_blocks(Columns& c, NodeId pointer);

}  // namespace taichi_like::codegen::sparse
