#include "taichi_like/core/field.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <stdexcept>

#include "codegen/errors.h"
#include "taichi_like/core/autodiff/differentiator.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/layout/packed_words.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

// More than any address space, and far from overflowing 64 bits.
constexpr double kMostBytes = 0x1p56;
// Below this size, one thread fills a field faster than a kernel could be compiled or dispatched.
constexpr std::size_t kMostBytesFilledDirectly = std::size_t{1} << 18;

bool is_packed(const ir::Buffer& layout) {
  if (layout.components > 1 && layout.component_stride != 1) return false;
  std::int64_t stride = layout.components;
  for (std::uint32_t axis = layout.rank; axis-- > 0; stride *= layout.shape[axis]) {
    for (const ir::Digit& digit : layout.digits) {
      if (digit.axis == axis && digit.extent > 1 && digit.stride != stride * digit.divisor) {
        return false;
      }
    }
  }
  return true;
}

// Runs in parallel: one core cannot saturate memory bandwidth, and each tape clears all gradients.
void fill_zero(Context& context, runtime::Address first, std::size_t bytes) {
  constexpr std::int64_t kBytesPerThread = 1 << 20;
  if (!context.cpu() || bytes < 4 * kBytesPerThread)
    return context.device().fill_zero(first, bytes);
  const auto clear = [](void* start, std::int64_t begin, std::int64_t end, int /*worker*/) {
    std::memset(static_cast<std::byte*>(start) + begin, 0, end - begin);
  };
  const std::lock_guard lock(context.launch_mutex());
  context.cpu()->threads().run(static_cast<std::int64_t>(bytes), kBytesPerThread, clear,
                               runtime::host_pointer(first));
}

void forbid_captured_read() {
  Recording::forbid("reading a field or an ndarray from the host",
                    "nothing runs until the replay, so read it after that, or in a kernel");
}

void forbid_captured_write() {
  Recording::forbid("writing a field or an ndarray from the host",
                    "write it before the replay, or with fill, copy_from or a kernel");
}

// Offers a write to the open differentiators. For a quantised field, they follow its words.
bool take_write(const HostWrite& write, const std::function<void()>& perform) {
  if (!write.field.is_quantised()) return Differentiator::take_write(write, perform);
  const auto offer = [&](const std::function<void()>& action) {
    bool is_taken = false;
    for (const auto& [words, member] : write.field.binding().packing->entries)
      is_taken |= Differentiator::take_write({words->field()}, action);
    return is_taken;
  };
  // Each field of words must be saved before any is written.
  return offer([] {}) && offer(perform);
}

}  // namespace

void require_addressable(const std::vector<std::int64_t>& shape, double bytes) {
  if (bytes <= kMostBytes) return;
  throw OutOfMemoryError(
      fmt::format("the shape ({}) needs {:.3g} bytes, more than any device has: make it smaller",
                  fmt::join(shape, ", "), bytes));
}

void throw_ended(std::string_view origin) {
  throw ContextClosedError(fmt::format(
      "the field or ndarray made at {} ended with its runtime, at ti.reset() or a later ti.init(): "
      "make it again",
      origin));
}

std::size_t checked_bytes(const ir::Buffer& layout) {
  double scalars = 1 + (layout.components - 1.0) * static_cast<double>(layout.component_stride);
  for (const ir::Digit& digit : layout.digits) {
    scalars += static_cast<double>(digit.extent - 1) * static_cast<double>(digit.stride);
  }
  require_addressable(layout.shape, scalars * ir::byte_size(layout.type));
  return static_cast<std::size_t>(ir::span_of(layout)) * ir::byte_size(layout.type);
}

ir::Buffer packed_layout(ir::Type type, std::vector<std::int64_t> shape, Shape element) {
  if (shape.size() > kMaxRank) {
    throw std::invalid_argument(fmt::format("a shape has at most {} axes", kMaxRank));
  }
  double bytes = 1.0 * element.size() * ir::byte_size(type);
  for (const std::int64_t extent : shape) {
    if (extent <= 0) {
      throw std::invalid_argument(fmt::format(
          "every extent of a shape must be positive, but ({}) is given", fmt::join(shape, ", ")));
    }
    bytes *= static_cast<double>(extent);
  }
  require_addressable(shape, bytes);
  return ir::dense_field(type, std::move(shape), element.size());
}

ir::Buffer ordered_layout(ir::Type type, std::vector<std::int64_t> shape, Shape element,
                          const std::vector<std::uint32_t>& order, bool entries_apart) {
  ir::Buffer layout = packed_layout(type, std::move(shape), element);
  codegen::ensure(std::ranges::is_permutation(order, layout.digits, {}, {}, &ir::Digit::axis),
                  "an order names each axis once");
  std::int64_t stride = entries_apart ? 1 : layout.components;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.digits[*axis].stride = stride;
    stride *= layout.shape[*axis];
  }
  if (entries_apart && layout.components > 1) layout.component_stride = stride;
  return layout;
}

Field::Field(std::shared_ptr<Context> context, ir::Buffer layout, Shape element, std::string origin)
    : Field(std::move(context), std::move(layout), element, FieldBinding{}) {
  binding_.memory = context_->device().allocate(checked_bytes(layout_), std::move(origin));
}

Field::Field(std::shared_ptr<Context> context, ir::Buffer layout, Shape element,
             FieldBinding binding)
    : context_(std::move(context)),
      layout_(std::move(layout)),
      element_(element),
      binding_(std::move(binding)) {
  context_->require_open();
  if (!binding_.derivatives) binding_.derivatives = std::make_shared<FieldDerivatives>();
  const std::size_t end = is_indirect() ? 0 : binding_.byte_offset + checked_bytes(layout_);
  codegen::ensure(!binding_.memory || end <= binding_.memory->size(),
                  "a field outgrows its memory");
  is_packed_ = !is_indirect() && is_packed(layout_);
  packed_bytes_ = std::size_t{layout_.components} * ir::byte_size(layout_.type);
  for (const std::int64_t extent : layout_.shape) packed_bytes_ *= extent;
}

void Field::require_live() const {
  if (!context_->is_open()) throw_ended(binding_.memory->origin());
}

void Field::check_element(const std::vector<std::int64_t>& index, std::uint32_t first,
                          std::size_t count) const {
  require_live();
  bool is_inside = index.size() == layout_.rank;
  for (std::size_t axis = 0; is_inside && axis < index.size(); ++axis) {
    const std::int64_t lowest = layout_.origin.empty() ? 0 : layout_.origin[axis];
    is_inside = index[axis] >= lowest && index[axis] < lowest + layout_.shape[axis];
  }
  if (!is_inside) {
    const std::string offset =
        layout_.origin.empty() ? ""
                               : fmt::format(" at offset ({})", fmt::join(layout_.origin, ", "));
    throw ElementIndexError(fmt::format("index ({}) is out of range for the shape ({}){}",
                                        fmt::join(index, ", "), fmt::join(layout_.shape, ", "),
                                        offset));
  }
  codegen::ensure(first + count <= layout_.components, "an element has fewer entries");
}

runtime::Address Field::address_of(const std::vector<std::int64_t>& index, std::uint32_t first,
                                   std::size_t count) const {
  check_element(index, first, count);
  const std::int64_t offset = ir::offset_of(layout_, index) + first * layout_.component_stride;
  return address() + offset * ir::byte_size(layout_.type);
}

std::vector<abi::Word> Field::read_by_kernel(const std::vector<std::int64_t>& index) const {
  std::vector<abi::Word> entries(layout_.components);
  kernel_for(Transfer::kRead)->run(std::vector<abi::Word>(index.begin(), index.end()), {}, entries);
  return entries;
}

void Field::read(const std::vector<std::int64_t>& index, std::uint32_t first,
                 std::span<abi::Word> entries) const {
  forbid_captured_read();
  if (is_indirect()) {
    check_element(index, first, entries.size());
    std::copy_n(read_by_kernel(index).begin() + first, entries.size(), entries.begin());
    return;
  }
  const runtime::Address start = address_of(index, first, entries.size());
  const std::size_t size = ir::byte_size(layout_.type);
  std::ranges::fill(entries, 0);
  if (layout_.component_stride == 1 && entries.size() > 1) {  // one wait for the device
    std::vector<std::byte> bytes(entries.size() * size);
    context_->device().copy_to_host(bytes.data(), start, bytes.size());
    for (std::size_t k = 0; k < entries.size(); ++k)
      std::memcpy(&entries[k], &bytes[k * size], size);
    return context_->deliver_reports();
  }
  for (std::size_t k = 0; k < entries.size(); ++k) {
    context_->device().copy_to_host(&entries[k], start + k * layout_.component_stride * size, size);
  }
  context_->deliver_reports();
}

void Field::write(const std::vector<std::int64_t>& index, std::uint32_t first,
                  std::span<const abi::Word> entries) {
  forbid_captured_write();
  check_element(index, first, entries.size());
  if (Differentiator::may_take(*context_) &&
      take_write({*this, index, first, entries}, [&] { write(index, first, entries); }))
    return;
  if (is_indirect()) {
    const bool is_whole = entries.size() == layout_.components;
    std::vector<abi::Word> params =
        is_whole ? std::vector<abi::Word>(entries.size()) : read_by_kernel(index);
    std::ranges::copy(entries, params.begin() + first);
    params.insert(params.begin(), index.begin(), index.end());
    return kernel_for(Transfer::kWrite)->run(params, {}, {});
  }
  const runtime::Address start = address_of(index, first, entries.size());
  const std::size_t size = ir::byte_size(layout_.type);
  if (layout_.component_stride == 1 && entries.size() > 1) {  // one call of the device
    std::vector<std::byte> bytes(entries.size() * size);
    for (std::size_t k = 0; k < entries.size(); ++k)
      std::memcpy(&bytes[k * size], &entries[k], size);
    return context_->device().copy_from_host(start, bytes.data(), bytes.size());
  }
  for (std::size_t k = 0; k < entries.size(); ++k) {
    context_->device().copy_from_host(start + k * layout_.component_stride * size, &entries[k],
                                      size);
  }
}

void Field::copy_to_host(void* target) {
  forbid_captured_read();
  require_live();
  if (is_sparse()) std::memset(target, 0, packed_bytes_);
  if (!is_packed_) return transfer(Transfer::kPack, target, true);
  {
    const std::lock_guard lock(context_->launch_mutex());  // so that it sees no half-done launch
    context_->device().copy_to_host(target, address(), packed_bytes_);
  }
  context_->deliver_reports();
}

void Field::copy_from_host(const void* source) {
  forbid_captured_write();
  require_live();
  if (take_write({*this}, [&] { copy_from_host(source); })) return;
  if (!is_packed_) return transfer(Transfer::kUnpack, const_cast<void*>(source), true);
  const std::lock_guard lock(context_->launch_mutex());
  context_->device().copy_from_host(address(), source, packed_bytes_);
}

void Field::copy_from(Field& source) {
  require_live();
  source.require_live();
  codegen::ensure(source.context_ == context_ && source.layout_.type == layout_.type &&
                      source.layout_.shape == layout_.shape && source.element_ == element_,
                  "copy_from needs two fields of one kind");
  if (&source == this) return;
  if (!is_quantised() && !source.is_quantised() && Differentiator::take_copy(*this, source)) return;
  if (Recording::current() || is_indirect() || source.is_indirect())
    return copier(source, Copy::kAll)->launch({}, {}, {});
  if (is_packed_ && source.is_packed_) {
    return context_->device().copy(address(), source.address(), packed_bytes_);
  }
  if (is_packed_) {
    return source.transfer(Transfer::kPack, runtime::host_pointer(address()), false);
  }
  const auto staging = context_->device().allocate_uninitialized(packed_bytes_, "copy_from");
  source.transfer(Transfer::kPack, runtime::host_pointer(staging->address()), false);
  transfer(Transfer::kUnpack, runtime::host_pointer(staging->address()), false);
}

void Field::activate_for(const Field& source) {
  require_live();
  source.require_live();
  if (is_sparse() && &source != this) copier(source, Copy::kActivity)->launch({}, {}, {});
}

void Field::copy_boxes_to_host(const Boxes& boxes, void* target) {
  forbid_captured_read();
  require_live();
  transfer_boxes(Transfer::kPackBoxes, boxes, target);
  context_->deliver_reports();
}

void Field::copy_boxes_from_host(const Boxes& boxes, const void* source) {
  forbid_captured_write();
  require_live();
  if (take_write({*this}, [&] { copy_boxes_from_host(boxes, source); })) return;
  transfer_boxes(Transfer::kUnpackBoxes, boxes, const_cast<void*>(source));
}

void Field::fill(std::span<const abi::Word> entries) {
  require_live();
  codegen::ensure(entries.size() == layout_.components, "fill needs a word for each entry");
  if (Recording::current() || Differentiator::may_take(*context_)) return fill_by_kernel(entries);
  const bool is_zero = std::ranges::all_of(entries, [](abi::Word word) { return word == 0; });
  if (is_packed_ && is_zero) return fill_zero(*context_, address(), packed_bytes_);
  if (!is_packed_ || !context_->cpu() || packed_bytes_ > kMostBytesFilledDirectly) {
    return fill_by_kernel(entries);
  }
  std::byte* data = runtime::host_pointer(address());
  const std::size_t size = ir::byte_size(layout_.type);
  for (std::size_t k = 0; k < entries.size(); ++k) std::memcpy(data + k * size, &entries[k], size);
  for (std::size_t done = entries.size() * size; done < packed_bytes_; done *= 2) {
    std::memcpy(data + done, data, std::min(done, packed_bytes_ - done));
  }
}

void Field::describe_packed(ArrayView& array) const {
  array.column_stride = 1;
  array.row_stride = element_.columns;
  std::int64_t stride = layout_.components;
  for (std::uint32_t axis = layout_.rank; axis-- > 0; stride *= layout_.shape[axis]) {
    array.shape[axis] = layout_.shape[axis];
    array.strides[axis] = stride;
  }
}

void Field::view(ArrayView& array) const {
  require_live();
  codegen::ensure(
      !is_sparse() && layout_.digits.size() == layout_.rank && layout_.component_stride == 1,
      "only a plain layout can be an array argument");
  array.data = runtime::host_pointer(address());
  array.on_host = context_->cpu() != nullptr;
  array.padded = true;
  array.owner = this;
  describe_packed(array);
  if (is_packed_) return;
  for (const ir::Digit& digit : layout_.digits) array.strides[digit.axis] = digit.stride;
}

}  // namespace taichi_like::detail
