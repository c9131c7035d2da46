// Quantised fields in the layout tree. Their words are an ordinary field, dense or sparse. A
// quantised field has no memory of its own: it names a member of a word for each of its entries.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "codegen/quant/word.h"
#include "taichi_like/core/layout/layout_node.h"

namespace taichi_like::detail {

namespace quant = codegen::quant;

// Safe from any thread.
class PackedWords {
 public:
  // Places a word of `form.type` in each cell of `cells`. For a quant array, which has a `period`,
  // all the cells of that dense node share one word in its parent.
  PackedWords(LayoutNode::Pointer cells, FieldForm form, std::vector<quant::Member> members,
              std::uint32_t period, const LayoutSite& site);

  const quant::Word& word() const { return word_; }
  const LayoutNode& cells() const { return *cells_; }
  const std::vector<std::int64_t>& offset() const { return offset_; }
  // The first call allocates.
  const Field& field();

 private:
  LayoutNode::Pointer cells_;
  std::vector<std::int64_t> offset_;
  quant::Word word_;
  std::function<std::shared_ptr<Field>()> allocate_;
  std::shared_ptr<Field> field_;
  std::mutex mutex_;
};

// Where each entry of a quantised field's elements lies.
struct Packing {
  std::vector<std::pair<std::shared_ptr<PackedWords>, std::size_t>> entries;  // words, member
};

// The entries need one compute type, shape and offset. The first one's cells say which are active.
std::shared_ptr<Field> quantised_field(Packing packing, Shape element);

}  // namespace taichi_like::detail
