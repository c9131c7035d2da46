#include "taichi_like/core/layout/dense_block.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <stdexcept>

#include "taichi_like/core/context.h"

namespace taichi_like::detail {
namespace {

std::int64_t round_up(std::int64_t bytes, std::int64_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

// The child of `node` on the way down to `descendant`.
const LayoutNode* child_towards(const LayoutNode* node, const LayoutNode* descendant) {
  while (descendant->parent() != node) descendant = descendant->parent();
  return descendant;
}

}  // namespace

std::optional<std::size_t> DenseBlock::place(std::shared_ptr<const LayoutNode> node,
                                             FieldForm form) {
  const std::scoped_lock lock(mutex_);
  if (memory_) return std::nullopt;
  fields_.push_back({std::move(node), std::move(form)});
  return fields_.size() - 1;
}

// Lays out one cell of a node, for the fields in it and below it. Aligning each cell to its widest
// scalar makes every stride a whole number of scalars.
DenseBlock::Cell DenseBlock::measure(const LayoutNode* node, const std::vector<Placed*>& below) {
  std::map<const LayoutNode*, std::vector<Placed*>> by_child;
  for (Placed* field : below) {
    if (field->node.get() != node)
      by_child[child_towards(node, field->node.get())].push_back(field);
  }
  Cell cell;
  const auto append = [&](const Cell& part, const sparse::Sizes& sizes) {
    std::vector<std::int64_t> shape;
    auto bytes = static_cast<double>(part.bytes);
    for (const auto& [axis, size] : sizes) {
      shape.push_back(size);
      bytes *= static_cast<double>(size);
    }
    require_addressable(shape, bytes + static_cast<double>(cell.bytes));
    const std::int64_t start = round_up(cell.bytes, part.alignment);
    cell.bytes = start + std::accumulate(shape.begin(), shape.end(), part.bytes, std::multiplies());
    cell.alignment = std::max(cell.alignment, part.alignment);
    return start;
  };
  for (Placed* field : below) {
    if (field->node.get() == node) {
      const std::int64_t scalar = ir::byte_size(field->form.type);
      field->start = append({scalar * field->form.element.size(), scalar}, {});
      continue;
    }
    const LayoutNode* child = child_towards(node, field->node.get());
    if (by_child.at(child).front() != field) continue;
    Cell& own = cells_[child] = measure(child, by_child.at(child));
    own.start = append(own, child->sizes());
  }
  cell.bytes = round_up(cell.bytes, cell.alignment);
  return cell;
}

ir::Buffer DenseBlock::layout_of(const Placed& placed) const {
  const FieldForm& leaf = placed.form;
  std::map<std::uint32_t, std::vector<ir::Digit>> digits;  // of each axis, the finest first
  for (const LayoutNode* node = placed.node.get(); node->parent() != nullptr;
       node = node->parent()) {
    std::int64_t stride = cells_.at(node).bytes / ir::byte_size(leaf.type);
    for (const auto& [axis, size] : node->sizes() | std::views::reverse) {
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

std::shared_ptr<Field> DenseBlock::field(std::size_t number) {
  const std::scoped_lock lock(mutex_);
  if (!site_.context->is_open()) throw_ended(site_.origin);
  const Placed& placed = fields_.at(number);
  if (!memory_) {
    std::vector<Placed*> all;
    all.reserve(fields_.size());
    for (Placed& field : fields_) all.push_back(&field);
    const LayoutNode* root = placed.node.get();
    while (root->parent() != nullptr) root = root->parent();
    memory_ = site_.context->device().allocate(measure(root, all).bytes, site_.origin);
  }
  FieldBinding binding{memory_, static_cast<std::size_t>(placed.start)};
  for (const LayoutNode* node = placed.node.get(); node->parent() != nullptr; node = node->parent())
    binding.byte_offset += cells_.at(node).start;
  return std::make_shared<Field>(site_.context, layout_of(placed), placed.form.element,
                                 std::move(binding));
}

}  // namespace taichi_like::detail
