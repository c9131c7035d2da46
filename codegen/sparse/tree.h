// The shape of a sparse layout, and the arrays that hold it.
//
// Each pointer node has a pool of numbered blocks, and the root has one block. Whatever the cells
// of a node hold (a field's elements, a child's block numbers, activity bytes, lengths) lies in a
// column: an array of its own, with a run of entries for each block of the nearest pool above.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "codegen/ir/type.h"

namespace taichi_like::codegen::sparse {

using NodeId = std::uint32_t;
using ColumnId = std::uint32_t;
using Sizes = std::map<std::uint32_t, std::int64_t>;  // by axis; the highest is the fastest

inline constexpr NodeId kRoot = 0;
inline constexpr NodeId kMaxNodes = 256;

// The first blocks of each pool are never handed out.
inline constexpr std::int64_t kZeroBlock = 0;     // what inactive cells read
inline constexpr std::int64_t kClaimedBlock = 1;  // the same, while a thread finds the real one
inline constexpr std::int64_t kDiscardBlock = 2;  // where writes go that have no block
inline constexpr std::int64_t kFirstBlock = 3;

// The bits of a bitmasked cell's byte.
inline constexpr std::int64_t kActiveBit = 1;
inline constexpr std::int64_t kFrozenBit = 2;  // what kActiveBit was when it was last frozen

// The i32 counters of a pool.
enum class Counter : std::uint8_t {
  kUsed,
  kRetry,   // a loop that only activates ran out of blocks, and can run again
  kFailed,  // any other code did, and its writes are lost
  kKept,
  kFreed,
  kMostUsed,  // when blocks were freed
};
inline constexpr std::size_t kCountersPerNode = 8;

enum class Kind : std::uint8_t { kRoot, kDense, kBitmasked, kPointer, kPlace };

// A dynamic node is a pointer node with a limit, whose one dense child is a chunk of the list.
struct Node {
  Kind kind = Kind::kRoot;
  NodeId parent = kRoot;
  Sizes sizes;
  std::int64_t limit = 0;
  ir::Type type = ir::Type::Void;  // of a place
  std::uint32_t components = 0;
  std::string name;

  std::int64_t size = 1;   // cells in a cell of the parent
  NodeId pool = kRoot;     // the nearest pointer, this one included
  std::int64_t cells = 1;  // in one block of that pool
  double total = 1;        // cells, if all were active

  ColumnId column =
      0;  // a place's elements, a bitmasked node's bytes, or a pointer's block numbers
  std::uint32_t first_component = 0;
  ColumnId lengths = 0;
  ColumnId frozen_lengths = 0;
  ColumnId owners = 0;  // of each block, its entry in `column` plus one; 0 if it is dead or free
  ColumnId order = 0;   // entry k + k + kFirstBlock is the k-th block; the used ones come first
  ColumnId spare = 0;   // for sorting `order`, or a frozen copy of `owners`
};

struct Column {
  NodeId pool;
  ir::Type type;
  std::uint32_t components;
  std::int64_t cells;       // in one block
  bool is_contents = true;  // else it describes the pool, and is not cleared with a block
};

class Tree {
 public:
  // These throw std::invalid_argument, and change nothing then.
  NodeId add(Kind kind, NodeId parent, const Sizes& sizes);
  // Gives the chunk, which stands for the whole list. `chunk` may be 0.
  NodeId add_dynamic(NodeId parent, std::uint32_t axis, std::int64_t limit, std::int64_t chunk);
  NodeId place(NodeId parent, ir::Type type, std::uint32_t components, std::string name);
  // Assigns the columns, after the last node.
  void lay_out();

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const std::vector<Column>& columns() const { return columns_; }

  // From a child of the root down to the node.
  std::vector<NodeId> path(NodeId id) const;
  bool is_within(NodeId id, NodeId ancestor) const;
  bool is_list(NodeId id) const { return nodes_[nodes_[id].parent].limit != 0; }
  // The cells along each axis that the path names. A list's are rounded up to whole chunks.
  Sizes extents(NodeId id) const;
  // The same as users see them.
  std::vector<std::int64_t> shape(NodeId id) const;
  std::int64_t block_bytes(NodeId pool) const;
  // The most blocks whose cells can be numbered with an i32.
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
