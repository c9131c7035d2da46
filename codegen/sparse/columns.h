// Declares one tree's columns and counters as buffers of a kernel, and has shorthand for emitting
// i32 code that accesses them.
#pragma once

#include <functional>
#include <map>

#include "codegen/ir/builder.h"
#include "codegen/sparse/lower_sparse.h"

namespace taichi_like::codegen::sparse {

class Columns {
 public:
  Columns(ir::Builder& builder, const Tree& tree, Needs& needs)
      : b(builder), tree(tree), needs_(needs) {}

  // The buffer of a column or a counter. It is added to the kernel on first use.
  ir::BufferId buffer(ColumnId column);
  ir::BufferId buffer(NodeId pool, Counter counter);

  ir::Id number(std::int64_t value) { return b.integer(ir::Type::I32, value); }
  ir::Id apply(ir::Op op, ir::Id left, std::int64_t right) {
    return b.binary(op, left, b.integer(b.type(left), right));
  }
  // high * radix + low
  ir::Id join(ir::Id high, std::int64_t radix, ir::Id low) {
    return b.binary(ir::Op::Add, apply(ir::Op::Mul, high, radix), low);
  }
  // Whether a block number is an allocated block, and not one of the reserved ones.
  ir::Id is_real(ir::Id block) { return b.binary(ir::Op::Le, number(kFirstBlock), block); }

  ir::Id load(ColumnId column, ir::Id entry);
  void store(ColumnId column, ir::Id entry, ir::Id value);
  ir::Id update(ir::Op combine, ColumnId column, ir::Id entry, ir::Id value);
  // Zeroes `count` components of an entry.
  void clear(ColumnId column, ir::Id entry, std::uint32_t first, std::uint32_t count);
  ir::Id load(NodeId pool, Counter counter);
  void store(NodeId pool, Counter counter, ir::Id value);
  ir::Id update(ir::Op combine, NodeId pool, Counter counter, ir::Id value);

  ir::Id used_blocks(NodeId pool);
  // The number of the k-th block in a pool's `order`, which lists the used blocks first.
  ir::Id block_at(NodeId pool, ir::Id k);
  void when(ir::Id condition, const std::function<void()>& body);
  // Emits a counted loop, which is parallel if it is at the top level.
  void count(ir::Id begin, ir::Id end, const std::function<void(ir::Id)>& body);
  // Emits a parallel loop over all `cells` entries of each block at positions [begin, end) of a
  // pool.
  void each_entry(NodeId pool, ir::Id begin, ir::Id end, std::int64_t cells,
                  const std::function<void(ir::Id)>& body);

  ir::Builder& b;
  const Tree& tree;

 private:
  Needs& needs_;
  std::map<ColumnId, ir::BufferId> columns_;
  std::map<std::pair<NodeId, Counter>, ir::BufferId> counters_;
};

}  // namespace taichi_like::codegen::sparse
