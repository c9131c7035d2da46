#include "taichi_like/core/layout_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <stdexcept>

#include "codegen/errors.h"
#include "taichi_like/core/context.h"

namespace taichi_like::detail {
namespace {

std::int64_t round_up(std::int64_t bytes, std::int64_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

}  // namespace

LayoutTree::LayoutTree(std::shared_ptr<Context> context, std::string origin)
    : context_(std::move(context)), origin_(std::move(origin)) {}

LayoutTree::Node LayoutTree::add(Entry entry) {
  const std::scoped_lock lock(mutex_);
  if (memory_) throw std::invalid_argument("a layout cannot grow once one of its fields is in use");
  if (entry.parent >= entries_.size() || entries_[entry.parent].type != ir::Type::Void) {
    throw std::invalid_argument("only the root or a dense node of this layout can have children");
  }
  entries_.push_back(std::move(entry));
  return static_cast<Node>(entries_.size() - 1);
}

LayoutTree::Node LayoutTree::add_dense(Node parent, const std::vector<std::uint32_t>& axes,
                                       const std::vector<std::int64_t>& sizes) {
  if (axes.size() != sizes.size()) throw std::invalid_argument("each axis needs one size");
  std::map<std::uint32_t, std::int64_t> by_axis;
  for (std::size_t k = 0; k < axes.size(); ++k) {
    if (axes[k] >= kMaxRank || sizes[k] < 1 || !by_axis.emplace(axes[k], sizes[k]).second) {
      throw std::invalid_argument(
          fmt::format("a dense node takes distinct axes below {}, with positive sizes", kMaxRank));
    }
  }
  return add({.parent = parent, .sizes = {by_axis.begin(), by_axis.end()}});
}

LayoutTree::Node LayoutTree::place(Node parent, ir::Type type, Shape element,
                                   std::vector<std::int64_t> offset) {
  return add({.parent = parent,
              .type = type,
              .element = element,
              .offset = std::move(offset),
              .cell_bytes = std::int64_t{element.size()} * ir::byte_size(type)});
}

// Aligning each cell to its widest scalar makes every stride a whole number of scalars.
void LayoutTree::measure() {
  std::vector<std::vector<Node>> children(entries_.size());
  for (Node node = 1; node < entries_.size(); ++node) {
    children[entries_[node].parent].push_back(node);
  }
  std::vector<std::int64_t> alignments(entries_.size(), 1);
  for (std::size_t node = entries_.size(); node-- > 0;) {
    if (entries_[node].type != ir::Type::Void) {
      alignments[node] = ir::byte_size(entries_[node].type);
      continue;
    }
    std::int64_t used = 0;
    for (const Node child : children[node]) {
      Entry& entry = entries_[child];
      std::vector<std::int64_t> shape;
      auto bytes = static_cast<double>(entry.cell_bytes);
      for (const auto& [axis, size] : entry.sizes) {
        shape.push_back(size);
        bytes *= static_cast<double>(size);
      }
      require_addressable(shape, bytes + static_cast<double>(used));
      entry.start = round_up(used, alignments[child]);
      used = entry.cell_bytes;
      for (const std::int64_t size : shape) used *= size;
      used += entry.start;
      alignments[node] = std::max(alignments[node], alignments[child]);
    }
    entries_[node].cell_bytes = round_up(used, alignments[node]);
  }
}

ir::Buffer LayoutTree::layout_of(Node placed) const {
  const Entry& leaf = entries_[placed];
  std::map<std::uint32_t, std::vector<ir::Digit>> digits;  // of each axis, the finest first
  for (Node node = leaf.parent; node != kRoot; node = entries_[node].parent) {
    std::int64_t stride = entries_[node].cell_bytes / ir::byte_size(leaf.type);
    for (const auto& [axis, size] : entries_[node].sizes | std::views::reverse) {
      std::vector<ir::Digit>& finer = digits[axis];
      if (finer.empty() || (finer.back().extent == 1 && size > 1)) {
        finer = {{.extent = size, .stride = stride}};
      } else if (finer.back().extent * finer.back().stride == stride) {
        finer.back().extent *= size;  // blocks that follow each other are one run
      } else if (size > 1) {
        const std::int64_t divisor = finer.back().divisor * finer.back().extent;
        finer.push_back({.divisor = divisor, .extent = size, .stride = stride});
      }
      stride *= size;
    }
  }
  ir::Buffer layout{.type = leaf.type, .components = leaf.element.size(), .origin = leaf.offset};
  for (auto& [axis, of_axis] : digits) {
    for (ir::Digit& digit : of_axis) digit.axis = layout.rank;
    layout.digits.insert(layout.digits.end(), of_axis.rbegin(), of_axis.rend());
    layout.shape.push_back(of_axis.back().divisor * of_axis.back().extent);
    ++layout.rank;
  }
  if (!layout.origin.empty() && layout.origin.size() != layout.rank) {
    throw std::invalid_argument("an offset needs one index for each axis of its field");
  }
  return layout;
}

std::shared_ptr<Field> LayoutTree::field(Node placed) {
  const std::scoped_lock lock(mutex_);
  codegen::ensure(entries_.at(placed).type != ir::Type::Void, "the node holds no field");
  if (!context_->is_open()) throw_ended(origin_);
  if (!memory_) {
    measure();
    memory_ = context_->device().allocate(entries_[kRoot].cell_bytes, origin_);
  }
  FieldBinding binding{memory_};
  for (Node node = placed; node != kRoot; node = entries_[node].parent) {
    binding.byte_offset += entries_[node].start;
  }
  return std::make_shared<Field>(context_, layout_of(placed), entries_[placed].element,
                                 std::move(binding));
}

bool LayoutTree::is_allocated() const {
  const std::scoped_lock lock(mutex_);
  return memory_ != nullptr;
}

}  // namespace taichi_like::detail
