#include "taichi_like/core/layout/layout_node.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "taichi_like/core/layout/dense_block.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

using Kind = LayoutNode::Kind;

void check_sizes(const LayoutNode& parent, Kind kind, const sparse::Sizes& sizes) {
  if (kind == Kind::kDynamic && sizes.size() != 1)
    throw std::invalid_argument("a dynamic node has one axis");
  for (const auto& [axis, size] : sizes) {
    if (axis >= kMaxRank)
      throw std::invalid_argument(fmt::format("axes are numbered from 0 to {}", kMaxRank - 1));
    if (size < 1 && kind != Kind::kDynamic)
      throw std::invalid_argument("every size of a node must be positive");
  }
  for (const auto& [axis, above] : parent.extents()) {
    std::int64_t cells = 0;
    if (sizes.contains(axis) && __builtin_mul_overflow(above, sizes.at(axis), &cells))
      throw std::invalid_argument("an axis of a layout has fewer than 2^63 cells");
  }
}

sparse::NodeId add_to(const LayoutNode::Pooled& parent, Kind kind, const sparse::Sizes& sizes,
                      std::int64_t chunk) {
  if (kind == Kind::kDynamic)
    return parent.tree->add_dynamic(parent.id, sizes.begin()->first, sizes.begin()->second, chunk);
  const sparse::Kind own = kind == Kind::kPointer     ? sparse::Kind::kPointer
                           : kind == Kind::kBitmasked ? sparse::Kind::kBitmasked
                                                      : sparse::Kind::kDense;
  return parent.tree->add(own, parent.id, sizes);
}

}  // namespace

LayoutNode::Pointer LayoutNode::pooled_root(const LayoutSite& site) {
  Pointer made = root();
  made->pooled_ = made->begin_sparse_layout(site);
  return made;
}

// A new layout, with copies of the dense nodes down to this one.
LayoutNode::Pooled LayoutNode::begin_sparse_layout(const LayoutSite& site) const {
  if (!parent_) {
    Recording::forbid("making a sparse layout", "make it before");
    return {std::make_shared<SparseTree>(site.context, site.origin)};
  }
  const Pooled above = parent_->begin_sparse_layout(site);
  return {above.tree, add_to(above, kind_, sizes_, 0)};
}

LayoutNode::Pointer LayoutNode::add(Kind kind, const sparse::Sizes& sizes, std::int64_t chunk,
                                    const LayoutSite& site) {
  check_sizes(*this, kind, sizes);
  auto child = std::make_shared<LayoutNode>(shared_from_this(), kind, sizes);
  Pooled above = pooled();
  if (!above.tree && kind != Kind::kDense) above = begin_sparse_layout(site);
  if (above.tree) child->pooled_ = {above.tree, add_to(above, kind, sizes, chunk)};
  return child;
}

std::function<std::shared_ptr<Field>()> LayoutNode::place(FieldForm form, const LayoutSite& site,
                                                          bool is_apart) {
  if (const Pooled own = pooled(); own.tree) {
    return [field = own.tree->place(own.id, form.type, form.element, std::move(form.offset),
                                    std::move(form.name))] { return field; };
  }
  LayoutNode* top = this;
  while (top->parent_ && top->parent_->parent_) top = top->parent_.get();
  std::shared_ptr<DenseBlock> block = is_apart || !parent_ ? nullptr : top->open_block(site);
  // A field that comes after a block's memory is in use gets a new block, with the same nodes.
  std::optional<std::size_t> position =
      block ? block->place(shared_from_this(), form) : std::nullopt;
  if (!position) {
    block = std::make_shared<DenseBlock>(site);
    position = block->place(shared_from_this(), form);
    const std::scoped_lock lock(top->mutex_);
    if (!is_apart) top->block_ = block;
  }
  return [block, k = position.value_or(0)] { return block->field(k); };
}

std::shared_ptr<DenseBlock> LayoutNode::open_block(const LayoutSite& site) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<DenseBlock> block = block_.lock();
  return block && block->context() == site.context ? block : nullptr;
}

std::vector<std::pair<std::uint32_t, std::int64_t>> LayoutNode::extents() const {
  if (!parent_) return {};
  auto all = parent_->extents();
  for (auto [axis, size] : sizes_) {
    const auto above = std::ranges::find(all, axis, &decltype(all)::value_type::first);
    if (above != all.end()) {
      size *= above->second;
      all.erase(above);
    }
    all.emplace_back(axis, size);
  }
  return all;
}

LayoutNode::Pooled LayoutNode::pooled() const {
  const std::scoped_lock lock(mutex_);
  return pooled_;
}

void LayoutNode::release() {
  const std::scoped_lock lock(mutex_);
  pooled_ = {};
}

}  // namespace taichi_like::detail
