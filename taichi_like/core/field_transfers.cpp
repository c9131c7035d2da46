// Field copies that need more than a memcpy. They use small kernels, built on first use.
#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/recording.h"
#include "taichi_like/lang/control.h"
#include "taichi_like/lang/place.h"
#include "taichi_like/lang/sparse.h"

namespace taichi_like::detail {
namespace {

// At this size, hundreds of direct copies take no longer than compiling one kernel.
constexpr std::size_t kMostScalarsMovedDirectly = 1 << 13;
// A wider element is moved in a loop, since each unrolled entry takes most of a millisecond to
// compile.
constexpr std::uint32_t kMostUnrolledEntries = 64;

// The offset of each element, in C order.
std::vector<std::int64_t> element_offsets(const ir::Buffer& layout) {
  std::vector<std::int64_t> offsets{0};
  for (std::uint32_t axis = 0; axis < layout.rank; ++axis) {
    std::vector<std::int64_t> index = layout.origin;
    index.resize(layout.rank);
    std::vector<std::int64_t> steps(layout.shape[axis]);
    for (std::int64_t& step : steps) {
      step = ir::offset_of(layout, index);
      ++index[axis];
    }
    std::vector<std::int64_t> longer;
    longer.reserve(offsets.size() * steps.size());
    for (const std::int64_t row : offsets) {
      for (const std::int64_t step : steps) longer.push_back(row + step);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

void move_directly(const ir::Buffer& layout, std::byte* field, std::byte* packed, bool packs) {
  const std::int64_t size = ir::byte_size(layout.type);
  for (const std::int64_t offset : element_offsets(layout)) {
    for (std::int64_t k = 0; k < layout.components; ++k, packed += size) {
      std::byte* scalar = field + ((offset + (k * layout.component_stride)) * size);
      std::memcpy(packs ? packed : scalar, packs ? scalar : packed, size);
    }
  }
}

// Calls `move` with a function that selects the part of a place to copy: the whole element, or, for
// a wide element, one entry in each iteration of a loop.
template <class Move>
void move_entries(KernelBuilder& kernel, Shape element, const Move& move) {
  if (element.size() <= kMostUnrolledEntries) return move(std::identity{});
  const auto number = [&](std::int64_t k) { return kernel.integer(ir::Type::I32, k); };
  const Loop loop = begin_range(kernel, number(0), number(element.size()), number(1), {});
  move([&](Place place) {
    place.shape = {};
    place.offsets = {0};
    place.shift = loop.index.ids[0];
    return place;
  });
  end_loop(kernel);
}

void copy_element(KernelBuilder& kernel, const Place& to, const Place& from) {
  move_entries(kernel, to.shape,
               [&](const auto& part) { store(kernel, part(to), load(kernel, part(from))); });
}

// Tests the bits, so that -0 counts as non-zero.
Value any_nonzero(KernelBuilder& kernel, Value value) {
  if (ir::is_float(value.type)) {
    const int width = ir::bit_width(value.type);
    value = bit_cast(kernel, value,
                     width == 16   ? ir::Type::U16
                     : width == 32 ? ir::Type::U32
                                   : ir::Type::U64);
  }
  ir::Id bits = value.ids.front();
  for (const ir::Id entry : value.ids) bits = kernel.ir().binary(ir::Op::Or, bits, entry);
  return Value::scalar(value.type, bits);
}

void activate_where_nonzero(KernelBuilder& kernel, const SparseNode& node, const Grid& from) {
  const Loop loop = begin_elements(kernel, from, {});
  const Place place = element(kernel, from, {&loop.index, 1});
  move_entries(kernel, from.element, [&](const auto& part) {
    begin_if(kernel, any_nonzero(kernel, load(kernel, part(place))));
    activate(kernel, node, {&loop.index, 1});
    end_if(kernel);
  });
  end_loop(kernel);
}

void activate_like(KernelBuilder& kernel, const SparseNode& node, const SparseNode& model) {
  const Loop cells = begin_active_cells(kernel, model, {}, {});
  activate(kernel, node, {&cells.index, 1});
  end_loop(kernel);
  if (!node.tree->layout().is_list(node.id) || !model.tree->layout().is_list(model.id)) return;
  const Loop lists = begin_active_cells(kernel, holder_of(node), {}, {});
  truncate_list(kernel, node, {&lists.index, 1}, list_length(kernel, model, {&lists.index, 1}));
  end_loop(kernel);
}

// Runs in parallel on the CPU, since one core cannot saturate memory bandwidth.
void copy_on_device(Context& context, runtime::Address target, runtime::Address source,
                    std::size_t bytes) {
  constexpr std::int64_t kBytesPerThread = 128 << 10;
  if (context.cpu() == nullptr) return context.device().copy(target, source, bytes);
  std::pair ends(runtime::host_pointer(target), runtime::host_pointer(source));
  const auto copy = [](void* state, std::int64_t begin, std::int64_t end, int /*worker*/) {
    const auto [to, from] = *static_cast<decltype(ends)*>(state);
    std::memcpy(to + begin, from + begin, end - begin);
  };
  const std::scoped_lock lock(context.launch_mutex());
  context.cpu()->threads().run(static_cast<std::int64_t>(bytes), kBytesPerThread, copy, &ends);
}

bool has_large_axis(const ir::Buffer& layout) {
  return std::ranges::any_of(
      layout.shape, [](std::int64_t extent) { return !std::in_range<std::int32_t>(extent); });
}

}  // namespace

std::shared_ptr<Kernel> Field::kernel_for(Transfer kind) const {
  const std::lock_guard lock(context_->launch_mutex());
  auto& cached = transfers_[static_cast<std::size_t>(kind)];
  if (cached) return cached;
  if (kind >= Transfer::kPackBoxes) return cached = build_box_transfer(kind);
  return cached = kind < Transfer::kRead ? build_transfer(kind) : build_access(kind);
}

void Field::fill_by_kernel(std::span<const abi::Word> entries) {
  const bool is_wide_and_alike =
      entries.size() > kMostUnrolledEntries &&
      std::ranges::count(entries, entries.front()) == std::ssize(entries);
  if (is_wide_and_alike) return kernel_for(Transfer::kFillAlike)->launch(entries.first(1), {}, {});
  kernel_for(Transfer::kFill)->launch(entries, {}, {});
}

void Field::transfer(Transfer kind, void* data, bool on_host) {
  const bool is_small = packed_bytes_ <= kMostScalarsMovedDirectly * ir::byte_size(layout_.type);
  if (is_small && !is_indirect() && context_->cpu() != nullptr) {
    const std::lock_guard lock(context_->launch_mutex());
    return move_directly(layout_, runtime::host_pointer(address()), static_cast<std::byte*>(data),
                         kind == Transfer::kPack);
  }
  ArrayView array{.data = data, .on_host = on_host || context_->cpu() != nullptr};
  describe_packed(array);
  kernel_for(kind)->run({}, std::span(&array, 1), {});
}

std::optional<runtime::Address> Field::run_of(BoxView box) const {
  if (!is_packed_) return std::nullopt;
  std::int64_t start = 0;
  bool has_rows = false;
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    const std::int64_t extent = layout_.shape[axis];
    if (box[axis].begin < 0 || box[axis].end > extent) return std::nullopt;
    if (has_rows && box[axis].size() != extent) return std::nullopt;
    has_rows |= box[axis].size() > 1;
    start = (start * extent) + box[axis].begin;
  }
  return address() + (start * element_bytes());
}

Box Field::widened(BoxView box) const {
  Box wide(box.begin(), box.end());
  bool has_rows = false;
  for (std::size_t axis = 0; is_packed_ && axis < box.size(); ++axis) {
    if (has_rows) wide[axis] = {0, layout_.shape[axis]};
    has_rows |= box[axis].size() > 1;
  }
  return elements_in(wide) <= 2 * elements_in(box) ? wide : Box(box.begin(), box.end());
}

void Field::copy_box_to(BoxView box, runtime::Address target) {
  transfer_box(Transfer::kPackBox, box, target);
}

void Field::copy_box_from(BoxView box, runtime::Address source) {
  transfer_box(Transfer::kUnpackBox, box, source);
}

void Field::transfer_box(Transfer kind, BoxView box, runtime::Address data) {
  const std::int64_t elements = elements_in(box);
  if (const auto run = run_of(box); run && !Recording::current()) {
    const bool packs = kind == Transfer::kPackBox;
    return copy_on_device(*context_, packs ? data : *run, packs ? *run : data,
                          elements * element_bytes());
  }
  // The kernel counts elements with an i32.
  if (elements >= ir::kSmallSpan) {
    Box half(box.begin(), box.end());
    Span& longest = *std::ranges::find_if(half, [](Span span) { return span.size() > 1; });
    const std::int64_t end = std::exchange(longest.end, longest.begin + (longest.size() / 2));
    transfer_box(kind, half, data);
    data += elements_in(half) * element_bytes();
    longest = {longest.end, end};
    return transfer_box(kind, half, data);
  }
  std::vector<abi::Word> params;
  for (const Span span : box) params.push_back(span.size());
  for (const Span span : box) params.push_back(span.begin);
  ArrayView packed{.data = runtime::host_pointer(data),
                   .on_host = context_->cpu() != nullptr,
                   .row_stride = element_.columns,
                   .column_stride = 1,
                   .owner = this};
  packed.shape[0] = elements;
  packed.strides[0] = layout_.components;
  kernel_for(kind)->run(params, {&packed, 1}, {});
}

void Field::transfer_boxes(Transfer kind, const Boxes& boxes, void* data) {
  const bool packs = kind == Transfer::kPackBoxes;
  Box first;
  for (std::size_t axis = 0; boxes.count > 0 && axis < layout_.rank; ++axis)
    first.push_back({boxes.corners[axis], boxes.corners[axis] + boxes.extents[axis]});
  const std::int64_t elements = boxes.count * elements_in(first);
  if (elements == 0) return;
  if (const auto run = boxes.count == 1 ? run_of(first) : std::nullopt) {
    return packs ? context_->device().copy_to_host(data, *run, elements * element_bytes())
                 : context_->device().copy_from_host(*run, data, elements * element_bytes());
  }
  if (boxes.count == 1 && !is_sparse() && first == whole_box(layout_.shape))
    return transfer(packs ? Transfer::kPack : Transfer::kUnpack, data, true);

  std::array arrays{
      ArrayView{.data = const_cast<std::int64_t*>(boxes.corners.data()), .row_stride = 1},
      ArrayView{.data = data, .row_stride = element_.columns, .column_stride = 1}};
  arrays[0].shape[0] = boxes.count;
  arrays[0].strides[0] = layout_.rank;
  arrays[1].shape[0] = elements;
  arrays[1].strides[0] = layout_.components;
  kernel_for(kind)->run(std::vector<abi::Word>(boxes.extents.begin(), boxes.extents.end()), arrays,
                        {});
}

// A single box has its corner in the parameters, so that a capture can record it.
std::shared_ptr<Kernel> Field::build_box_transfer(Transfer kind) const {
  const bool packs = kind == Transfer::kPackBoxes || kind == Transfer::kPackBox;
  const bool is_single = kind >= Transfer::kPackBox;
  KernelBuilder kernel(context_, packs ? "pack" : "unpack");
  ir::Builder& ir = kernel.ir();
  const Grid field = kernel.use_field(indexed_from_zero(), "field");
  const Shape axes = Shape::vector(layout_.rank);
  const Value extents = kernel.add_parameter(ir::Type::I32, axes);
  Value corner = is_single ? kernel.add_parameter(ir::Type::I64, axes) : Value{};
  const Grid corners =
      is_single ? Grid{} : kernel.add_array(ir::Type::I64, 1, axes, false, "corners");
  const Grid packed = kernel.add_array(layout_.type, 1, element_, false, "packed");
  const Value zero = kernel.integer(ir::Type::I32, 0);
  const ir::Id count = is_single ? ir.integer(ir::Type::I32, 1) : ir.extent(corners.buffer, 0);
  std::vector bounds{zero, Value::scalar(ir::Type::I32, count)};
  for (std::uint32_t axis = 0; axis < layout_.rank; ++axis)
    bounds.insert(bounds.end(), {zero, extents.entry(axis)});
  const Loop loop = begin_ndrange(kernel, bounds, {});
  Value position = loop.index.entry(0);
  if (!is_single) corner = load(kernel, detail::element(kernel, corners, {&position, 1}));
  const ir::Type index_type = has_large_axis(layout_) ? ir::Type::I64 : ir::Type::I32;
  const Value index = generate(index_type, axes, [&](std::uint32_t axis) {
    const ir::Id within = loop.index.ids[axis + 1];
    position.ids[0] =
        ir.binary(ir::Op::Add, ir.binary(ir::Op::Mul, position.ids[0], extents.ids[axis]), within);
    return ir.binary(ir::Op::Add, ir.cast(index_type, corner.ids[axis]),
                     ir.cast(index_type, within));
  });
  const Place own = detail::element(kernel, field, {&index, 1});
  const Place outside = detail::element(kernel, packed, {&position, 1});
  copy_element(kernel, packs ? outside : own, packs ? own : outside);
  end_loop(kernel);
  return kernel.finish();
}

std::shared_ptr<Field> Field::indexed_from_zero() const {
  ir::Buffer layout = layout_;
  layout.origin.clear();
  return std::make_shared<Field>(context_, std::move(layout), element_, binding_);
}

std::shared_ptr<Kernel> Field::copier(const Field& source, Copy what) const {
  KernelBuilder kernel(context_, "copy_from");
  const Grid to = kernel.use_field(indexed_from_zero(), "target");
  const Grid from = kernel.use_field(source.indexed_from_zero(), "source");
  if (is_sparse() && what != Copy::kActiveCells) {
    source.is_sparse() ? activate_like(kernel, node_of(binding_), node_of(source.binding_))
                       : activate_where_nonzero(kernel, node_of(binding_), from);
  }
  if (what == Copy::kActivity) return kernel.finish();
  const Loop loop = begin_elements(kernel, to, {});
  const auto at = [&](const Grid& grid) { return detail::element(kernel, grid, {&loop.index, 1}); };
  copy_element(kernel, at(to), at(from));
  end_loop(kernel);
  return kernel.finish();
}

std::shared_ptr<Kernel> Field::build_access(Transfer kind) const {
  KernelBuilder kernel(context_, kind == Transfer::kRead ? "read" : "write");
  const Grid field =
      kernel.use_field(std::make_shared<Field>(context_, layout_, element_, binding_), "field");
  const Value index = kernel.add_parameter(ir::Type::I64, Shape::vector(layout_.rank));
  const Place place = detail::element(kernel, field, {&index, 1});
  if (kind == Transfer::kRead) {
    kernel.ir().set_results(load(kernel, place).ids);
  } else {
    store(kernel, place, kernel.add_parameter(layout_.type, element_));
  }
  return kernel.finish();
}

std::shared_ptr<Kernel> Field::build_transfer(Transfer kind) const {
  constexpr std::array kNames{"fill", "fill", "pack", "unpack"};
  KernelBuilder kernel(context_, kNames[static_cast<std::size_t>(kind)]);
  const Grid field = kernel.use_field(indexed_from_zero(), "field");
  Value filling;
  Grid packed;
  if (kind == Transfer::kFill || kind == Transfer::kFillAlike) {
    filling = kernel.add_parameter(layout_.type, kind == Transfer::kFill ? element_ : Shape{});
  } else {
    packed =
        kernel.add_array(layout_.type, layout_.rank, element_, has_large_axis(layout_), "packed");
  }
  if (kind == Transfer::kUnpack && is_sparse())
    activate_where_nonzero(kernel, node_of(binding_), packed);
  const Loop loop = begin_elements(kernel, field, {});
  const auto at = [&](const Grid& grid) { return detail::element(kernel, grid, {&loop.index, 1}); };
  if (kind == Transfer::kFill) store(kernel, at(field), filling);
  if (kind == Transfer::kFillAlike) {
    move_entries(kernel, element_,
                 [&](const auto& part) { store(kernel, part(at(field)), filling); });
  }
  if (kind == Transfer::kPack) copy_element(kernel, at(packed), at(field));
  if (kind == Transfer::kUnpack) copy_element(kernel, at(field), at(packed));
  end_loop(kernel);
  return kernel.finish();
}

}  // namespace taichi_like::detail
