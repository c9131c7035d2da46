// Emits the IR that allocates blocks from a pointer node's pool, and frees them.
#pragma once

#include "codegen/sparse/columns.h"

namespace taichi_like::codegen::sparse {

// Returns the block of an entry in a pointer's table, allocating one if it has none. If the pool is
// exhausted, sets the counter `shortage` and returns kDiscardBlock.
ir::Id take_block(Columns& c, NodeId pointer, ir::Id entry, Counter shortage);

// Unlinks an entry's block. It and the blocks below it stay allocated, but dead, until
// collect_blocks().
void drop_block(Columns& c, NodeId pointer, ir::Id entry);

// Emits top-level loops that zero a pool's dead blocks and free them. Collect a parent's pool
// first.
void collect_blocks(Columns& c, NodeId pointer);

}  // namespace taichi_like::codegen::sparse
