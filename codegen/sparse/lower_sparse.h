// Lowers accesses to sparse layouts into ordinary IR over their columns and counters (see tree.h).
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "codegen/ir/module.h"
#include "codegen/sparse/tree.h"

namespace taichi_like::codegen::sparse {

// A front end accesses a layout through virtual Field buffers, which have no memory. The role says
// what such a buffer means. All but kData hold i32s.
enum class Role : std::uint8_t {
  kData,  // the elements of a placed field
  // A node's cells: a load tests one, storing 1 activates it, and storing 0 deactivates it.
  kActivity,
  kLength,  // the lengths of a dynamic node's lists: adding 1 appends a slot, and a store truncates
  kBlocks,  // the number of blocks that a loop over a node visits
  kListing,  // indexed by [block, cell]: whether that cell is active, followed by its index
  kInert,    // never accessed; says that this kernel's writes do not activate the node
};

struct Use {
  const Tree* tree;
  NodeId node;
  Role role;
};
using Uses = std::map<ir::BufferId, Use>;

struct Pool {
  const Tree* tree;
  NodeId node;

  auto operator<=>(const Pool&) const = default;
};

// What a launch must provide for the lowered kernel.
struct Needs {
  // Buffers appended after the kernel's own: an array for each column, a scalar for each counter.
  std::map<ir::BufferId, std::pair<const Tree*, ColumnId>> columns;
  std::map<ir::BufferId, std::pair<Pool, Counter>> counters;
  // For each pool, an upper bound (perhaps infinite) on the blocks that are allocated by code with
  // no activation pre-pass. The launch reserves them, because such code cannot be rerun.
  std::map<Pool, double> blocks;
  bool deactivates = false;
};

// The module must be normalised. Fills in `needs`.
ir::Module lower_sparse(const ir::Module& module, const Uses& uses, Needs& needs);

}  // namespace taichi_like::codegen::sparse
