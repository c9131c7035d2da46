#include "taichi_like/api/storage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "runtime/cuda/cuda_stream.h"
#include "taichi_like/api/errors.h"
#include "taichi_like/api/impl/observation.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/layout/layout_node.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail::api {
namespace {

static_assert(kMostAxes == kMaxRank);

std::size_t entry_bytes(const Field& field) { return ir::byte_size(field.layout().type); }

std::vector<abi::Word> words_of(const Field& field, const void* element) {
  std::vector<abi::Word> words(field.element().size());
  const std::size_t size = entry_bytes(field);
  for (std::size_t k = 0; k < words.size(); ++k) {
    std::memcpy(&words[k], static_cast<const char*>(element) + k * size, size);
  }
  return words;
}

void require_count(std::size_t count, std::size_t size) {
  if (count == size) return;
  throw std::invalid_argument(
      fmt::format("a copy needs room for exactly {} elements, but {} are given", size, count));
}

void copy_between_contexts(Field& target, Field& source) {
  Recording::forbid("a copy between two contexts", "copy before the capture, or between replays");
  forbid_differentiated_copy(source);
  std::vector<std::byte> staged(source.packed_bytes());
  source.copy_to_host(staged.data());
  target.copy_from_host(staged.data());
}

void require_indices(Extents shape, Extents offset) {
  Recording::forbid("making a field or an ndarray",
                    "make it before, and fill it with zeros inside");
  for (const std::int64_t extent : shape) {
    if (extent <= 0 || std::in_range<int>(extent)) continue;
    throw std::invalid_argument(fmt::format(
        "an axis of {} is too long, since indices are ints: split it into two axes", extent));
  }
  for (std::size_t axis = 0; axis < offset.size(); ++axis) {
    if (std::in_range<int>(offset[axis]) && std::in_range<int>(offset[axis] + shape[axis]))
      continue;
    throw std::invalid_argument(
        fmt::format("with the offset {}, the indices do not fit an int", offset[axis]));
  }
}

std::vector<std::int64_t> origin_of(Extents offset) {
  if (std::ranges::count(offset, 0) == std::ssize(offset)) return {};
  return {offset.begin(), offset.end()};
}

}  // namespace

Storage::Storage(const taichi_like::Context& context, Kind element, Extents shape, Extents offset,
                 bool entries_apart, Where where) {
  on_host("making a field or an ndarray", where, [&] {
    require_indices(shape, offset);
    std::vector<std::uint32_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    ir::Buffer layout = ordered_layout(to_ir(element.type), {shape.begin(), shape.end()},
                                       shape_of(element), order, entries_apart);
    layout.origin = origin_of(offset);
    field_ = std::make_shared<Field>(context.state_, std::move(layout), shape_of(element),
                                     describe(where));
  });
}

std::vector<Storage> Storage::members(const taichi_like::Context& context,
                                      std::span<const Kind> elements, Extents shape, Extents offset,
                                      bool entries_apart, Where where) {
  std::vector<Storage> members;
  if (entries_apart || shape.empty()) {
    for (const Kind element : elements)
      members.emplace_back(context, element, shape, offset, true, where);
    return members;
  }
  on_host("making a field", where, [&] {
    require_indices(shape, offset);
    const LayoutSite site{context.state_, describe(where)};
    sparse::Sizes sizes;
    for (std::uint32_t axis = 0; axis < shape.size(); ++axis) sizes[axis] = shape[axis];
    const auto node =
        detail::LayoutNode::root()->add(detail::LayoutNode::Kind::kDense, sizes, 0, site);
    std::vector<std::function<std::shared_ptr<Field>()>> placed;
    for (const Kind element : elements) {
      placed.push_back(node->place(
          {to_ir(element.type), shape_of(element), origin_of(offset), "made at " + site.origin},
          site));
    }
    for (const auto& allocate : placed) members.emplace_back(allocate());
  });
  return members;
}

int Storage::offset(int axis, Where where) const {
  extent(axis, where);
  const std::vector<std::int64_t>& origin = field_->layout().origin;
  return origin.empty() ? 0 : static_cast<int>(origin[axis]);
}

int Storage::extent(int axis, Where where) const {
  const std::vector<std::int64_t>& shape = field_->layout().shape;
  if (axis >= 0 && std::cmp_less(axis, shape.size())) return static_cast<int>(shape[axis]);
  throw ArgumentError(fmt::format("{}: the shape ({}) has no axis {}", describe(where),
                                  fmt::join(shape, ", "), axis));
}

std::size_t Storage::size() const {
  return field_->packed_bytes() / entry_bytes(*field_) / field_->element().size();
}

void Storage::read(Extents index, void* element, Where where) const {
  on_host("get()", where, [&] {
    std::vector<abi::Word> words(field_->element().size());
    field_->read({index.begin(), index.end()}, 0, words);
    const std::size_t size = entry_bytes(*field_);
    for (std::size_t k = 0; k < words.size(); ++k) {
      std::memcpy(static_cast<char*>(element) + k * size, &words[k], size);
    }
  });
}

void Storage::write(Extents index, const void* element, Where where) const {
  on_host("set()", where, [&] {
    observe(field_->context());
    field_->write({index.begin(), index.end()}, 0, words_of(*field_, element));
  });
}

void Storage::fill(const void* element, Where where) const {
  on_host("filling an Ndarray", where, [&] {
    observe(field_->context());
    field_->fill(words_of(*field_, element));
  });
}

void Storage::copy_to(void* elements, std::size_t count, Where where) const {
  on_host("a copy", where, [&] {
    require_count(count, size());
    field_->copy_to_host(elements);
  });
}

void Storage::copy_from(const void* elements, std::size_t count, Where where) const {
  on_host("a copy", where, [&] {
    require_count(count, size());
    const bool is_own_memory =
        !field_->is_sparse() && runtime::address_of(elements) == field_->address();
    observe(field_->context());
    if (!is_own_memory) field_->copy_from_host(elements);
  });
}

void Storage::copy_from(const Storage& source, Where where) const {
  on_host("a copy", where, [&] {
    Field& from = *source.field_;
    if (from.layout().shape != field_->layout().shape) {
      throw std::invalid_argument(fmt::format("the shape ({}) cannot be copied to the shape ({})",
                                              fmt::join(from.layout().shape, ", "),
                                              fmt::join(field_->layout().shape, ", ")));
    }
    observe(field_->context());
    from.context() == field_->context() ? field_->copy_from(from)
                                        : copy_between_contexts(*field_, from);
  });
}

void* Storage::data() const {
  ArrayView view;
  field_->view(view);
  // The caller may give the address to kernels of its own.
  if (const runtime::CudaDevice* gpu = field_->context()->cuda())
    gpu->stream()->others().lend(*field_->binding().memory);
  return view.data;
}

Node Storage::grid() const {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    const std::string& origin = field_->binding().memory->origin();
    return r.add(kernel.use_field(field_, origin.substr(origin.rfind('/') + 1)));
  });
}

}  // namespace taichi_like::detail::api
