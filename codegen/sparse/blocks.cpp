#include "codegen/sparse/blocks.h"

#include <array>

namespace taichi_like::codegen::sparse {

using namespace ir;

namespace {

// Run by the one thread that claimed an entry: installs a free block there, or resets the entry.
void fill_claim(Columns& c, NodeId pointer, Id entry, Counter shortage) {
  Builder& b = c.b;
  const Node& node = c.tree[pointer];
  const Id room = c.apply(Op::Sub, b.extent(c.buffer(node.owners), 0), kFirstBlock);
  const Id k = c.update(Op::Add, pointer, Counter::kUsed, c.number(1));
  b.begin_if(b.binary(Op::Lt, k, room));
  const Id block = c.block_at(pointer, k);
  c.store(node.owners, block, c.apply(Op::Add, entry, 1));
  c.update(Op::Max, node.column, entry, block);
  b.begin_else();
  c.update(Op::Min, pointer, Counter::kUsed, room);
  c.store(pointer, shortage, c.number(1));
  c.update(Op::And, node.column, entry, c.number(kZeroBlock));
  b.end_if();
}

// The block of the parent pool that contains this entry of a pointer's table.
Id holder_of(Columns& c, NodeId pointer, Id entry) {
  return c.apply(Op::FloorDiv, entry, c.tree.columns()[c.tree[pointer].column].cells);
}

// Marks blocks with a dead parent as dead, and partitions `order` so that the live blocks are
// first.
void sort_out_dead(Columns& c, NodeId pointer, Id used) {
  Builder& b = c.b;
  const Node& node = c.tree[pointer];
  const NodeId above = c.tree[node.parent].pool;
  c.count(c.number(0), used, [&](Id k) {
    const Id block = c.block_at(pointer, k);
    const Id owner = c.load(node.owners, block);
    Id lives = b.cast(Type::U1, owner);
    if (above != kRoot) {
      const Id entry = c.apply(Op::Max, c.apply(Op::Sub, owner, 1), 0);
      lives =
          b.binary(Op::And, lives,
                   b.cast(Type::U1, c.load(c.tree[above].owners, holder_of(c, pointer, entry))));
    }
    b.begin_if(lives);
    c.store(node.spare, c.update(Op::Add, pointer, Counter::kKept, c.number(1)), block);
    b.begin_else();
    c.store(node.owners, block, c.number(0));
    const Id rank = c.update(Op::Add, pointer, Counter::kFreed, c.number(1));
    c.store(node.spare, b.binary(Op::Sub, c.apply(Op::Sub, used, 1), rank), block);
    b.end_if();
  });
  c.count(c.number(0), used, [&](Id k) {
    c.store(node.order, k,
            b.binary(Op::Sub, c.load(node.spare, k), c.apply(Op::Add, k, kFirstBlock)));
  });
}

void clear_blocks(Columns& c, NodeId pointer, Id begin, Id end) {
  std::map<std::int64_t, std::vector<ColumnId>> by_length;
  for (ColumnId id = 0; id < c.tree.columns().size(); ++id) {
    const Column& column = c.tree.columns()[id];
    if (column.pool == pointer && column.is_contents) by_length[column.cells].push_back(id);
  }
  for (const auto& [cells, columns] : by_length) {
    c.each_entry(pointer, begin, end, cells, [&](Id entry) {
      for (const ColumnId id : columns) c.clear(id, entry, 0, c.tree.columns()[id].components);
    });
  }
}

}  // namespace

// A thread fills its own claim before it waits for another's, so lanes and warps that run in
// lockstep cannot deadlock.
Id take_block(Columns& c, NodeId pointer, Id entry, Counter shortage) {
  Builder& b = c.b;
  const ColumnId table = c.tree[pointer].column;
  const Id known = c.load(table, entry);
  const bool has_holder = c.tree[c.tree[pointer].parent].pool != kRoot;
  const Id has_place = has_holder ? c.is_real(holder_of(c, pointer, entry)) : b.boolean(true);
  Id claims = b.binary(Op::And, b.unary(Op::Not, c.is_real(known)), has_place);
  // After a shortage the pre-pass will be rerun, so stop claiming: each failure costs five atomics.
  if (shortage == Counter::kRetry) {
    b.begin_if(claims);
    const Id has_room = c.apply(Op::Eq, c.load(pointer, shortage), 0);
    b.begin_else();
    claims = b.end_if({&has_room, 1}, std::array{b.boolean(false)}).front();
  }
  b.begin_if(claims);
  // `known` may be stale. A fresh look is far cheaper than a claim, for which threads take turns.
  const Id before = c.update(Op::Or, table, entry, c.number(0));
  c.when(c.apply(Op::Eq, before, kZeroBlock), [&] {
    const Id replaced = c.update(Op::Max, table, entry, c.number(kClaimedBlock));
    c.when(c.apply(Op::Eq, replaced, kZeroBlock), [&] { fill_claim(c, pointer, entry, shortage); });
  });
  b.begin_while(std::array{before});
  const Id now = c.update(Op::Or, table, entry, c.number(0));
  b.begin_while_body(c.apply(Op::Eq, now, kClaimedBlock), {&now, 1});
  const Values settled = b.end_loop({&now, 1});
  // A GPU core would go on reading its stale copy of the entry, until it writes it.
  if (shortage == Counter::kRetry)
    c.when(c.is_real(settled.front()), [&] { c.store(table, entry, settled.front()); });
  return c.apply(Op::Max, b.end_if(settled, {&known, 1}).front(), kDiscardBlock);
}

void drop_block(Columns& c, NodeId pointer, Id entry) {
  const Node& node = c.tree[pointer];
  c.when(c.is_real(c.load(node.column, entry)), [&] {
    const Id block = c.update(Op::And, node.column, entry, c.number(kZeroBlock));
    c.when(c.is_real(block), [&] { c.store(node.owners, block, c.number(0)); });
  });
}

void collect_blocks(Columns& c, NodeId pointer) {
  const Id used = c.load(pointer, Counter::kUsed);
  c.store(pointer, Counter::kMostUsed,
          c.b.binary(Op::Max, used, c.load(pointer, Counter::kMostUsed)));
  sort_out_dead(c, pointer, used);
  const Id kept = c.load(pointer, Counter::kKept);
  c.store(pointer, Counter::kUsed, kept);
  c.store(pointer, Counter::kKept, c.number(0));
  c.store(pointer, Counter::kFreed, c.number(0));
  clear_blocks(c, pointer, kept, used);
}

}  // namespace taichi_like::codegen::sparse
