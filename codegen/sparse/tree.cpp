#include "codegen/sparse/tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace taichi_like::codegen::sparse {
namespace {

constexpr std::int64_t kMaxIndex = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t kMaxBlockCells = kMaxIndex / (kFirstBlock + 1);
// Leaves room below 2^31 for a last partial chunk, and for concurrent appends to overshoot.
constexpr std::int64_t kMaxListCells = 2'000'000'000;
// Taichi programs often ask for chunks of millions of cells, but a pool holds at least four chunks.
constexpr std::int64_t kMaxWantedChunk = 1 << 14;

void require(bool holds, const std::string& rule) {
  if (!holds) throw std::invalid_argument(rule);
}

}  // namespace

NodeId Tree::append(Node node) {
  require(size() + 2 <= kMaxNodes,
          fmt::format("a sparse layout has at most {} nodes and fields", kMaxNodes - 2));
  const Node& parent = nodes_.at(node.parent);
  require(parent.kind != Kind::kPlace, "the place of a field has no cells");
  require(node.kind == Kind::kPlace || !is_list(node.parent), "a dynamic node holds only fields");
  Sizes above = extents(node.parent);
  for (const auto& [axis, length] : node.sizes) {
    require(length > 0, "every size of a node must be positive");
    require(length <= kMaxIndex / std::max<std::int64_t>(above[axis], 1),
            "an axis of a sparse layout has fewer than 2^31 cells");
    require(length <= kMaxBlockCells / parent.cells / node.size,
            "a block of a sparse layout has fewer than 2^29 cells: add a pointer node above");
    node.size *= length;
  }
  const bool has_pool = node.kind == Kind::kPointer;
  node.pool = has_pool ? size() : parent.pool;
  node.cells = has_pool ? 1 : parent.cells * node.size;
  node.total = parent.total * static_cast<double>(node.size);
  nodes_.push_back(std::move(node));
  return size() - 1;
}

NodeId Tree::add(Kind kind, NodeId parent, const Sizes& sizes) {
  return append({.kind = kind, .parent = parent, .sizes = sizes});
}

// A chunk has at least sqrt(limit) cells, which keeps each list's table of chunks short.
NodeId Tree::add_dynamic(NodeId parent, std::uint32_t axis, std::int64_t limit,
                         std::int64_t chunk) {
  require(0 < limit && limit <= kMaxListCells,
          "a dynamic node holds from 1 to 2,000,000,000 cells");
  require(chunk >= 0, "the chunks of a dynamic node must have a positive size");
  const Sizes above = extents(parent);
  require(std::ranges::all_of(above, [&](const auto& used) { return used.first < axis; }),
          "a dynamic node needs an axis of its own, after those of the nodes above it");
  const auto least = std::bit_ceil(static_cast<std::uint64_t>(std::sqrt(limit)));
  chunk =
      std::min(std::max(std::min(chunk, kMaxWantedChunk), static_cast<std::int64_t>(least)), limit);
  const NodeId chunks = append({.kind = Kind::kPointer,
                                .parent = parent,
                                .sizes = {{axis, (limit + chunk - 1) / chunk}},
                                .limit = limit});
  nodes_.push_back({.kind = Kind::kDense,
                    .parent = chunks,
                    .sizes = {{axis, chunk}},
                    .size = chunk,
                    .pool = chunks,
                    .cells = chunk,
                    .total = nodes_[chunks].total * static_cast<double>(chunk)});
  return size() - 1;
}

NodeId Tree::place(NodeId parent, ir::Type type, std::uint32_t components, std::string name) {
  return append({.kind = Kind::kPlace,
                 .parent = parent,
                 .type = type,
                 .components = components,
                 .name = std::move(name)});
}

ColumnId Tree::add_column(NodeId holder, ir::Type type, std::uint32_t components,
                          std::int64_t repeats) {
  columns_.push_back({nodes_[holder].pool, type, components, nodes_[holder].cells * repeats});
  return static_cast<ColumnId>(columns_.size() - 1);
}

// Packs a 3-vector and a scalar, such as momentum and mass, into one column of 4-vectors, so that
// one vector addition updates both.
void Tree::lay_out_place(NodeId id) {
  Node& node = nodes_[id];
  for (NodeId other = 0; other < id; ++other) {
    Node& partner = nodes_[other];
    if (partner.kind == Kind::kPlace && partner.parent == node.parent &&
        partner.type == node.type && partner.components * node.components == 3 &&
        columns_[partner.column].components != 4) {
      node.column = partner.column;
      (node.components == 1 ? node : partner).first_component = 3;
      columns_[node.column].components = 4;
      return;
    }
  }
  node.column = add_column(id, node.type, node.components);
}

void Tree::lay_out() {
  for (NodeId id = 1; id < size(); ++id) {
    Node& node = nodes_[id];
    if (node.kind == Kind::kPlace) lay_out_place(id);
    if (node.kind == Kind::kBitmasked) node.column = add_column(id, ir::Type::U8, 1);
    if (node.kind != Kind::kPointer) continue;
    node.column = add_column(node.parent, ir::Type::I32, 1, node.size);
    if (node.limit != 0) {
      node.lengths = add_column(node.parent, ir::Type::I32, 1);
      node.frozen_lengths = add_column(node.parent, ir::Type::I32, 1);
    }
    for (ColumnId* column : {&node.owners, &node.order, &node.spare}) {
      *column = add_column(id, ir::Type::I32, 1);
      columns_.back().is_contents = false;
    }
  }
}

std::vector<NodeId> Tree::path(NodeId id) const {
  std::vector<NodeId> nodes;
  for (; id != kRoot; id = nodes_.at(id).parent) nodes.insert(nodes.begin(), id);
  return nodes;
}

bool Tree::is_within(NodeId id, NodeId ancestor) const {
  while (id > ancestor) id = nodes_[id].parent;
  return id == ancestor;
}

Sizes Tree::extents(NodeId id) const {
  Sizes all;
  for (const NodeId node : path(id)) {
    for (const auto& [axis, length] : nodes_[node].sizes)
      all.try_emplace(axis, 1).first->second *= length;
  }
  return all;
}

std::vector<std::int64_t> Tree::shape(NodeId id) const {
  std::vector<std::int64_t> lengths;
  for (const auto& [axis, length] : extents(id)) lengths.push_back(length);
  if (const std::int64_t limit = nodes_[nodes_[id].pool].limit) lengths.back() = limit;
  return lengths;
}

std::int64_t Tree::block_bytes(NodeId pool) const {
  std::int64_t bytes = 0;
  for (const Column& column : columns_) {
    if (column.pool == pool) bytes += column.cells * column.components * ir::byte_size(column.type);
  }
  return bytes;
}

std::int64_t Tree::most_blocks(NodeId pool) const {
  std::int64_t cells = 2;  // at least 2, so that the count of blocks can overshoot
  for (const Column& column : columns_) {
    if (column.pool == pool) cells = std::max(cells, column.cells);
  }
  for (const Node& node : nodes_) {
    if (node.pool == pool) cells = std::max(cells, node.cells);
  }
  return kMaxIndex / cells;
}

}  // namespace taichi_like::codegen::sparse
