#include "taichi_like/core/layout/packed_words.h"

#include <algorithm>
#include <utility>

namespace taichi_like::detail {
namespace {

sparse::Sizes extents_by_axis(const LayoutNode& node) {
  const auto extents = node.extents();
  return {extents.begin(), extents.end()};
}

}  // namespace

PackedWords::PackedWords(LayoutNode::Pointer cells, FieldForm form,
                         std::vector<quant::Member> members, std::uint32_t period,
                         const LayoutSite& site)
    : cells_(std::move(cells)),
      offset_(form.offset),
      word_{.members = std::move(members), .period = period} {
  LayoutNode* holder = cells_.get();
  if (period != 0) {
    holder = const_cast<LayoutNode*>(cells_->parent());
    const sparse::Sizes above = extents_by_axis(*holder);
    for (const auto& [axis, extent] : extents_by_axis(*cells_)) {
      const bool is_above = above.contains(axis);
      word_.axes.push_back({is_above ? extent / above.at(axis) : extent, is_above});
    }
    form.offset.clear();
  }
  allocate_ = holder->place(std::move(form), site);
}

const Field& PackedWords::field() {
  const std::scoped_lock lock(mutex_);
  if (!field_) field_ = allocate_();
  return *field_;
}

std::shared_ptr<Field> quantised_field(Packing packing, Shape element) {
  for (const auto& [words, member] : packing.entries) words->field();
  const auto [words, member] = packing.entries.at(0);
  std::vector<std::int64_t> shape;
  for (const auto& [axis, extent] : extents_by_axis(words->cells())) shape.push_back(extent);
  ir::Buffer layout =
      packed_layout(words->word().members.at(member).compute, std::move(shape), element);
  layout.origin = words->offset();
  const LayoutNode::Pooled cells = words->cells().pooled();
  FieldBinding binding{.memory = words->field().binding().memory,
                       .tree = cells.tree,
                       .node = cells.id,
                       .packing = std::make_shared<Packing>(std::move(packing))};
  return std::make_shared<Field>(words->field().context(), std::move(layout), element,
                                 std::move(binding));
}

}  // namespace taichi_like::detail
