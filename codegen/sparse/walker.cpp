#include "codegen/sparse/walker.h"

#include <algorithm>
#include <ranges>

#include "codegen/sparse/blocks.h"

namespace taichi_like::codegen::sparse {

using namespace ir;

// The target's position among the cells that `level` has within one parent cell. An index that is
// out of range wraps, so an access never leaves its column.
Id Walker::local(const Target& target, NodeId level) {
  const Sizes whole = c_.tree.extents(target.node);
  const Sizes down_to_here = c_.tree.extents(level);
  Id place = c_.number(0);
  for (const auto& [axis, size] : c_.tree[level].sizes) {
    const Id index = target.index[std::distance(whole.begin(), whole.find(axis))];
    const Id coarse = c_.apply(Op::FloorDiv, index, whole.at(axis) / down_to_here.at(axis));
    place = c_.join(place, size, c_.apply(Op::Mod, coarse, size));
  }
  return place;
}

// For a pointer node, the entry in its table; for any other node, the cell's number.
Id Walker::entry(const Target& target, NodeId level, Id parent_cell) {
  return c_.join(parent_cell, c_.tree[level].size, local(target, level));
}

Id Walker::descend(const Target& target, NodeId last) {
  if (last == kRoot) return c_.number(0);
  if (const auto known = target.known.find(last); known != target.known.end()) return known->second;
  const Node& node = c_.tree[last];
  const Id place = entry(target, last, descend(target, node.parent));
  return node.kind == Kind::kPointer ? c_.load(node.column, place) : place;
}

Id Walker::find(const Target& target) { return descend(target, target.node); }

Id Walker::find_block(const Target& target) { return descend(target, c_.tree[target.node].pool); }

Id Walker::has_bit(NodeId bitmasked, Id cell, std::int64_t bit) {
  return c_.b.cast(Type::U1, c_.apply(Op::And, c_.load(c_.tree[bitmasked].column, cell), bit));
}

// Only freeze() changes the frozen bit, and it runs in a loop of its own, so this needs no atomic.
void Walker::mark(NodeId bitmasked, Id cell, bool is_active) {
  const ColumnId marks = c_.tree[bitmasked].column;
  const Id frozen = c_.apply(Op::And, c_.load(marks, cell), kFrozenBit);
  c_.store(marks, cell, c_.apply(Op::Or, frozen, is_active ? kActiveBit : 0));
}

// Whether the cell at one level is active. Under an inactive pointer this reads zeros: inactive.
Id Walker::is_open(const Target& target, NodeId level, Id parent_cell) {
  const Node& node = c_.tree[level];
  if (node.limit != 0) return c_.b.binary(Op::Lt, target.index.back(), length(level, parent_cell));
  if (node.kind != Kind::kPointer && node.kind != Kind::kBitmasked) return c_.b.boolean(true);
  const Id place = entry(target, level, parent_cell);
  return node.kind == Kind::kPointer ? c_.is_real(c_.load(node.column, place))
                                     : has_bit(level, place, kActiveBit);
}

Id Walker::is_active(const Target& target) {
  Id active = c_.b.boolean(true);
  for (const NodeId level : c_.tree.path(target.node)) {
    if (target.known.contains(level)) continue;
    active = c_.b.binary(Op::And, active,
                         is_open(target, level, descend(target, c_.tree[level].parent)));
  }
  return active;
}

std::vector<NodeId> Walker::pointers_to_take(const Target& target) const {
  std::vector<NodeId> pointers = c_.tree.path(target.node);
  std::erase_if(pointers, [&](NodeId level) {
    return c_.tree[level].kind != Kind::kPointer || target.known.contains(level) ||
           inert_.contains(level);
  });
  return pointers;
}

// For a list, allocates all earlier chunks too, so that a loop over its chunks finds every element.
Id Walker::take(const Target& target, NodeId pointer, Id parent_cell, Counter shortage) {
  const Node& node = c_.tree[pointer];
  const Id place = entry(target, pointer, parent_cell);
  if (inert_.contains(pointer))
    return c_.apply(Op::Max, c_.load(node.column, place), kDiscardBlock);
  if (node.limit == 0) return take_block(c_, pointer, place, shortage);
  const Id first = c_.apply(Op::Mul, parent_cell, node.size);
  const Id none = c_.number(kDiscardBlock);
  // Skip the loop once the pool is exhausted, or each append would retry every missing chunk.
  const Id is_short = c_.b.cast(Type::U1, c_.update(Op::Or, pointer, shortage, c_.number(0)));
  const Id end = c_.b.select(is_short, first, c_.apply(Op::Add, place, 1));
  const Id loop = c_.b.begin_for(std::array{first, end}, {&none, 1});
  const Id block = take_block(c_, pointer, Builder::argument(loop, 0), shortage);
  return c_.b.end_loop({&block, 1}).front();
}

Id Walker::take_blocks(const Target& target, Counter shortage) {
  const NodeId last = c_.tree[target.node].pool;
  const Id known = descend(target, last);
  c_.b.begin_if(c_.b.binary(Op::And, c_.b.unary(Op::Not, c_.is_real(known)), target.inside));
  Id cell = c_.number(0);
  for (const NodeId level : c_.tree.path(last)) {
    if (target.known.contains(level)) {
      cell = target.known.at(level);
    } else {
      cell = c_.tree[level].kind == Kind::kPointer ? take(target, level, cell, shortage)
                                                   : entry(target, level, cell);
    }
  }
  return c_.b.end_if({&cell, 1}, {&known, 1}).front();
}

Id Walker::open(const Target& target, Id block, Id& allowed) {
  Builder& b = c_.b;
  Target taken = target;
  if (block != kNoId) taken.known[c_.tree[target.node].pool] = block;
  const std::vector<NodeId> path = c_.tree.path(target.node);
  allowed = b.boolean(true);
  for (const NodeId level : path) {
    if (!inert_.contains(level) || target.known.contains(level)) continue;
    allowed =
        b.binary(Op::And, allowed, is_open(target, level, descend(taken, c_.tree[level].parent)));
  }
  for (const NodeId level : path) {
    const Node& node = c_.tree[level];
    if (target.known.contains(level) || (node.kind != Kind::kBitmasked && node.limit == 0))
      continue;
    // Without this test, a failed allocation would set a bit in the zero block.
    const NodeId pool = c_.tree[node.parent].pool;
    const Id has_block = pool == kRoot ? b.boolean(true) : c_.is_real(descend(taken, pool));
    const Id holder = descend(taken, node.parent);
    const Id is_new =
        b.binary(Op::And, b.unary(Op::Not, is_open(target, level, holder)),
                 b.binary(Op::And, b.binary(Op::And, has_block, target.inside), allowed));
    c_.when(is_new, [&] {
      if (node.limit == 0) return mark(level, entry(target, level, holder), true);
      c_.update(Op::Max, node.lengths, holder,
                c_.apply(Op::Add, c_.apply(Op::Min, target.index.back(), node.limit - 1), 1));
    });
  }
  return find(taken);
}

Id Walker::length(NodeId chunks, Id cell) {
  return c_.apply(Op::Min, c_.load(c_.tree[chunks].lengths, cell), c_.tree[chunks].limit);
}

Id Walker::claim_slot(NodeId chunks, Id cell) {
  const Node& node = c_.tree[chunks];
  const Id limit = c_.number(node.limit);
  const Id slot = c_.update(Op::Add, node.lengths, cell, c_.number(1));
  c_.when(c_.b.binary(Op::Le, limit, slot), [&] { c_.update(Op::Min, node.lengths, cell, limit); });
  return c_.b.binary(Op::Min, slot, limit);
}

void Walker::truncate_list(NodeId chunks, Id cell, Id kept) {
  Builder& b = c_.b;
  const Node& node = c_.tree[chunks];
  const std::int64_t chunk = c_.tree[chunks + 1].size;
  const auto chunks_for = [&](Id cells) {
    return c_.apply(Op::FloorDiv, c_.apply(Op::Add, cells, chunk - 1), chunk);
  };
  const Id first = c_.apply(Op::Mul, cell, node.size);
  const Id before = length(chunks, cell);
  c_.when(b.binary(Op::Lt, kept, before), [&] {
    if (kept != c_.number(0)) {
      const Id end = b.binary(Op::Min, before, c_.apply(Op::Mul, chunks_for(kept), chunk));
      c_.count(kept, end, [&](Id slot) {
        const Id place = b.binary(Op::Add, first, c_.apply(Op::FloorDiv, slot, chunk));
        const Id block = c_.load(node.column, place);
        clear_below(chunks + 1, c_.join(block, chunk, c_.apply(Op::Mod, slot, chunk)));
      });
    }
    c_.count(b.binary(Op::Add, first, chunks_for(kept)),
             b.binary(Op::Add, first, chunks_for(before)),
             [&](Id place) { drop_block(c_, chunks, place); });
    c_.store(node.lengths, cell, kept);
  });
  dropped_.insert(chunks);
}

// Zeroes everything below a cell. Inactive cells always hold zeros, so reads need not test them.
void Walker::clear_below(NodeId node, Id cell) {
  for (NodeId id = node + 1; id < c_.tree.size(); ++id) {
    const Node& child = c_.tree[id];
    if (child.parent != node) continue;
    if (child.kind == Kind::kPlace) {
      c_.clear(child.column, cell, child.first_component, child.components);
    } else if (child.limit != 0) {
      truncate_list(id, cell, c_.number(0));
    } else {
      c_.count(c_.number(0), c_.number(child.size), [&](Id k) {
        const Id place = c_.join(cell, child.size, k);
        if (child.kind == Kind::kBitmasked) mark(id, place, false);
        child.kind == Kind::kPointer ? drop_block(c_, id, place) : clear_below(id, place);
      });
      if (child.kind == Kind::kPointer) dropped_.insert(id);
    }
  }
}

void Walker::deactivate(const Target& target) {
  const Node& node = c_.tree[target.node];
  const Id place = entry(target, target.node, descend(target, node.parent));
  if (node.kind == Kind::kPointer) {
    dropped_.insert(target.node);
    return drop_block(c_, target.node, place);
  }
  c_.when(has_bit(target.node, place, kActiveBit), [&] {
    mark(target.node, place, false);
    clear_below(target.node, place);
  });
}

void Walker::freeze(NodeId node) {
  const auto copy = [&](ColumnId from, ColumnId to, const std::function<Id(Id)>& change) {
    const Column& column = c_.tree.columns()[from];
    c_.each_entry(column.pool, c_.number(0), c_.used_blocks(column.pool), column.cells,
                  [&](Id entry) { c_.store(to, entry, change(c_.load(from, entry))); });
  };
  for (const NodeId level : c_.tree.path(node)) {
    const Node& at = c_.tree[level];
    if (at.kind == Kind::kPointer) copy(at.owners, at.spare, std::identity{});
    if (at.limit != 0) copy(at.lengths, at.frozen_lengths, std::identity{});
    if (at.kind != Kind::kBitmasked) continue;
    copy(at.column, at.column, [&](Id marks) {
      return c_.apply(Op::Mul, c_.apply(Op::And, marks, kActiveBit), kActiveBit | kFrozenBit);
    });
  }
}

Target Walker::list(NodeId node, Id k, Id cell, bool is_frozen, Id& is_active) {
  Builder& b = c_.b;
  const Tree& tree = c_.tree;
  Target found{node};
  std::map<NodeId, std::map<std::uint32_t, Id>> digits;
  is_active = b.boolean(true);
  Id block = c_.block_at(tree[node].pool, k);
  Id rest = cell;  // what remains of the cell's number within `block`
  for (NodeId level = node; level != kRoot; level = tree[level].parent) {
    const Node& at = tree[level];
    found.known[level] = c_.join(block, at.cells, rest);
    if (at.kind == Kind::kPointer) {
      Id owner = c_.load(is_frozen ? at.spare : at.owners, found.known[level] = block);
      // A dead block's parent is taken as the zero block, whose owner is not in the snapshot.
      if (is_frozen) owner = b.select(is_active, owner, c_.number(0));
      is_active = b.binary(Op::And, is_active, b.cast(Type::U1, owner));
      const Id place = c_.apply(Op::Max, c_.apply(Op::Sub, owner, 1), 0);
      const std::int64_t entries = tree.columns()[at.column].cells;
      block = tree[at.parent].pool == kRoot ? c_.number(0) : c_.apply(Op::FloorDiv, place, entries);
      rest = c_.apply(Op::Mod, place, entries);
    }
    // The leading digit needs no modulo. Omitting it lets the builder recombine the digits.
    std::int64_t left = tree[at.parent].cells * at.size;
    for (const auto& [axis, size] : at.sizes | std::views::reverse) {
      left /= size;
      digits[level][axis] = left == 1 ? rest : c_.apply(Op::Rem, rest, size);
      rest = left == 1 ? c_.number(0) : c_.apply(Op::Div, rest, size);
    }
  }
  std::map<std::uint32_t, Id> index;
  for (const NodeId level : tree.path(node)) {
    for (const auto& [axis, size] : tree[level].sizes) {
      Id& whole = index.try_emplace(axis, c_.number(0)).first->second;
      whole = c_.join(whole, size, digits[level][axis]);
    }
  }
  for (const auto& [axis, value] : index) found.index.push_back(value);
  for (const NodeId level : tree.path(node)) {
    const Node& at = tree[level];
    if (at.limit != 0) {
      const Id length =
          c_.load(is_frozen ? at.frozen_lengths : at.lengths, descend(found, at.parent));
      is_active =
          b.binary(Op::And, is_active,
                   b.binary(Op::Lt, found.index.back(), c_.apply(Op::Min, length, at.limit)));
    }
    if (at.kind != Kind::kBitmasked) continue;
    is_active = b.binary(Op::And, is_active,
                         has_bit(level, found.known[level], is_frozen ? kFrozenBit : kActiveBit));
  }
  return found;
}

}  // namespace taichi_like::codegen::sparse
