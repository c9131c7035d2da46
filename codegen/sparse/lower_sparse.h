// Turns accesses to sparse layouts into ordinary IR over their columns and counters.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "codegen/ir/module.h"
#include "codegen/sparse/tree.h"

namespace taichi_like::codegen::sparse {

// A front end reaches a layout through Field buffers that have no memory. All but kData hold i32s.
enum class Role : std::uint8_t {
  kData,      // a place's elements
  kActivity,  // a node's cells: load tests one, storing 1 activates it, and storing 0 deactivates
              // it
  kLength,   // a dynamic node's lists: load, add 1 to get a slot, or store a length to cut one down
             // to
  kBlocks,   // the number of blocks that a loop over a node visits
  kListing,  // at [block, cell]: whether that cell is active, and then its index
  kInert,    // never accessed: writes in this kernel do not activate the node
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

// What the lowered kernel needs from its launch.
struct Needs {
  // The buffers that follow the kernel's own, in the order of their ids: arrays, and rank-0 fields.
  std::map<ir::BufferId, std::pair<const Tree*, ColumnId>> columns;
  std::map<ir::BufferId, std::pair<Pool, Counter>> counters;
  // The most blocks that it may take in code that cannot run twice; perhaps infinite.
  std::map<Pool, double> blocks;
  bool deactivates = false;
};

// Takes a normalised module.
ir::Module lower_sparse(const ir::Module& module, const Uses& uses, Needs& needs);

}  // namespace taichi_like::codegen::sparse
