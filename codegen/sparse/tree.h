// Describes a sparse layout: its tree of nodes, and the arrays that store it.
//
// Each pointer node has a pool of numbered blocks, and the root has a single block. Storage is
// structure-of-arrays: each thing that a node's cells hold (a field's elements, a child's block
// numbers, activity bytes, list lengths) is an array called a column. A column has a fixed number
// of consecutive entries for each block of the nearest pool above it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "codegen/ir/type.h"

namespace taichi_like::codegen::sparse {

using NodeId = std::uint32_t;
using ColumnId = std::uint32_t;
using Sizes = std::map<std::uint32_t, std::int64_t>;  // by axis; the last axis varies fastest

inline constexpr NodeId kRoot = 0;
inline constexpr NodeId kMaxNodes = 256;

// The first blocks of each pool are reserved. A pointer's table holds these numbers or a real one.
inline constexpr std::int64_t kZeroBlock = 0;  // always zero; inactive cells read from it
// Also zero; a thread is allocating the real block.
inline constexpr std::int64_t kClaimedBlock = 1;
inline constexpr std::int64_t kDiscardBlock = 2;  // absorbs the writes that have no block
inline constexpr std::int64_t kFirstBlock = 3;

// The bits of a bitmasked cell's byte.
inline constexpr std::int64_t kActiveBit = 1;
inline constexpr std::int64_t kFrozenBit = 2;  // a snapshot of kActiveBit; see Walker::freeze()

// The i32 counters of a pool.
enum class Counter : std::uint8_t {
  kUsed,
  kRetry,   // an activation pre-pass ran out of blocks, and can be rerun
  kFailed,  // other code ran out, and its writes are lost
  // These two count the live and dead blocks during collect_blocks().
  kKept,
  kFreed,
  kMostUsed,  // the peak of kUsed, recorded whenever blocks are freed
};
inline constexpr std::size_t kCountersPerNode = 8;

enum class Kind : std::uint8_t { kRoot, kDense, kBitmasked, kPointer, kPlace };

// A dynamic node is a pointer node with a `limit`, whose single dense child is one chunk of a list.
struct Node {
  Kind kind = Kind::kRoot;
  NodeId parent = kRoot;
  Sizes sizes;
  std::int64_t limit = 0;
  ir::Type type = ir::Type::Void;  // for a place, the field's scalar type
  std::uint32_t components = 0;
  std::string name;

  std::int64_t size = 1;   // this node's cells in each cell of its parent
  NodeId pool = kRoot;     // the nearest pointer node at or above this one
  std::int64_t cells = 1;  // this node's cells in one block of that pool
  double total = 1;        // this node's cells in all, if every one were active

  // A place's elements, a bitmasked node's activity bytes, or a pointer's table of block numbers.
  ColumnId column = 0;
  std::uint32_t first_component = 0;
  ColumnId lengths = 0;
  ColumnId frozen_lengths = 0;
  ColumnId owners = 0;  // for each block, its entry in `column` plus 1; 0 if it is dead or free
  ColumnId order = 0;   // the k-th block is order[k] + k + kFirstBlock; used blocks come first
  ColumnId spare = 0;   // scratch space for partitioning `order`, or a snapshot of `owners`
};

struct Column {
  NodeId pool;
  ir::Type type;
  std::uint32_t components;
  std::int64_t cells;       // entries for each block
  bool is_contents = true;  // false for the pool's bookkeeping, which is not zeroed with a block
};

class Tree {
 public:
  // The next three add a node. On std::invalid_argument they leave the tree unchanged.
  NodeId add(Kind kind, NodeId parent, const Sizes& sizes);
  // Returns the dense chunk node, under which fields are placed. A `chunk` of 0 picks a size.
  NodeId add_dynamic(NodeId parent, std::uint32_t axis, std::int64_t limit, std::int64_t chunk);
  NodeId place(NodeId parent, ir::Type type, std::uint32_t components, std::string name);
  // Assigns the columns. Call it after adding the last node.
  void lay_out();

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const std::vector<Column>& columns() const { return columns_; }

  // The nodes from a child of the root down to `id`, inclusive.
  std::vector<NodeId> path(NodeId id) const;
  bool is_within(NodeId id, NodeId ancestor) const;
  bool is_list(NodeId id) const { return nodes_[nodes_[id].parent].limit != 0; }
  // A node's total cells along each axis that its path uses. A list's are rounded up to whole
  // chunks.
  Sizes extents(NodeId id) const;
  // The same as the user sees it, with a list's exact limit.
  std::vector<std::int64_t> shape(NodeId id) const;
  std::int64_t block_bytes(NodeId pool) const;
  // The largest number of blocks for which cell numbers still fit an i32.
  std::int64_t most_blocks(NodeId pool) const;

 private:
  NodeId append(Node node);
  ColumnId add_column(NodeId holder, ir::Type type, std::uint32_t components,
                      std::int64_t repeats = 1);
  void lay_out_place(NodeId id);

  std::vector<Node> nodes_{1};
  std::vector<Column> columns_;
};

}  // namespace taichi_like::codegen::sparse
