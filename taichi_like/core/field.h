// The storage behind fields and ndarrays: a dense layout bound to device memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/buffer.h"
#include "runtime/memory/allocation.h"
#include "taichi_like/core/box.h"
#include "taichi_like/core/kernel.h"
#include "taichi_like/lang/value.h"

namespace taichi_like::detail {

// Thrown when the host accesses a field with an out-of-range index.
class ElementIndexError : public std::out_of_range {
 public:
  using std::out_of_range::out_of_range;
};

// Throws OutOfMemoryError, which names the shape, if no address space could hold these bytes.
void require_addressable(const std::vector<std::int64_t>& shape, double bytes);
// Throws the ContextClosedError for storage that was made at `origin`.
[[noreturn]] void throw_ended(std::string_view origin);
// The bytes that a layout spans. Throws OutOfMemoryError if no address space could hold them.
std::size_t checked_bytes(const ir::Buffer& layout);
// A layout in C order, with the entries of each element side by side.
ir::Buffer packed_layout(ir::Type type, std::vector<std::int64_t> shape, Shape element);
// A layout with its axes in `order`, the slowest first. With `entries_apart`, each entry of the
// elements is stored in a separate block (structure of arrays).
ir::Buffer ordered_layout(ir::Type type, std::vector<std::int64_t> shape, Shape element,
                          const std::vector<std::uint32_t>& order, bool entries_apart);

// "Packed" data is in C order with each element's entries side by side, whatever the layout. A
// sparse field is filled only where it is active, and reads as zero elsewhere. A copy into it first
// activates the cells where the source is non-zero or, for a sparse source, active. Every operation
// throws ContextClosedError once the context is closed. A capture records fill and copy_from, and
// rejects any operation on host memory.
class Field {
 public:
  // Allocates zeroed memory. `origin` is the user's "file:line".
  Field(std::shared_ptr<Context> context, ir::Buffer layout, Shape element, std::string origin);
  // Uses existing memory, which it may share with other fields if their scalars are disjoint.
  Field(std::shared_ptr<Context> context, ir::Buffer layout, Shape element, FieldBinding binding);

  const std::shared_ptr<Context>& context() const { return context_; }
  const ir::Buffer& layout() const { return layout_; }
  Shape element() const { return element_; }
  const FieldBinding& binding() const { return binding_; }
  bool is_sparse() const { return binding_.tree != nullptr; }
  bool is_quantised() const { return binding_.packing != nullptr; }
  // Whether its elements have no addresses, so that only kernels can reach them.
  bool is_indirect() const { return is_sparse() || is_quantised(); }
  // The address of the first scalar.
  runtime::Address address() const { return binding_.memory->address() + binding_.byte_offset; }
  // The size of the packed data.
  std::size_t packed_bytes() const { return packed_bytes_; }
  std::size_t element_bytes() const {
    return std::size_t{layout_.components} * ir::byte_size(layout_.type);
  }
  void require_live() const;

  // Access one element, with a word for each entry from `first` on. They throw ElementIndexError
  // for a bad index.
  void read(const std::vector<std::int64_t>& index, std::uint32_t first,
            std::span<abi::Word> entries) const;
  void write(const std::vector<std::int64_t>& index, std::uint32_t first,
             std::span<const abi::Word> entries);

  // Packed data, to or from the host.
  void copy_to_host(void* target);
  void copy_from_host(const void* source);
  // `source` has the same type, shape and element.
  void copy_from(Field& source);
  // Activates the cells that copy_from would, and copies the lengths of lists, but no data.
  // `source` may have any type and element shape.
  void activate_for(const Field& source);

  // Boxes of equal extents, with zero-based corners. Their data is packed, box after box.
  struct Boxes {
    std::span<const std::int64_t> corners;  // an index for each box
    std::vector<std::int64_t> extents;
    std::int64_t count = 1;
  };
  void copy_boxes_to_host(const Boxes& boxes, void* target);
  // In a sparse field, this activates the boxes.
  void copy_boxes_from_host(const Boxes& boxes, const void* source);

  // Copy between a box of a dense field and packed data in device memory. A capture records these.
  void copy_box_to(BoxView box, runtime::Address target);
  void copy_box_from(BoxView box, runtime::Address source);
  // The box's address, if it is contiguous in memory.
  std::optional<runtime::Address> run_of(BoxView box) const;
  // A contiguous box around `box`, if that is at most twice as large; otherwise `box` itself.
  Box widened(BoxView box) const;

  enum class Copy : std::uint8_t { kAll, kActivity, kActiveCells };
  // A kernel that copies from `source`.
  std::shared_ptr<Kernel> copier(const Field& source, Copy what) const;

  // Sets every element to these entries.
  void fill(std::span<const abi::Word> entries);

  // The field as an array argument. Its layout must be packed.
  void view(ArrayView& array) const;

 private:
  enum class Transfer : std::uint8_t {
    kFill,
    kFillAlike,
    kPack,
    kUnpack,
    kRead,
    kWrite,
    kPackBoxes,
    kUnpackBoxes,
    kPackBox,
    kUnpackBox
  };

  runtime::Address address_of(const std::vector<std::int64_t>& index, std::uint32_t first,
                              std::size_t count) const;
  void check_element(const std::vector<std::int64_t>& index, std::uint32_t first,
                     std::size_t count) const;
  std::vector<abi::Word> read_by_kernel(const std::vector<std::int64_t>& index) const;
  std::shared_ptr<Kernel> kernel_for(Transfer kind) const;
  std::shared_ptr<Kernel> build_access(Transfer kind) const;
  void describe_packed(ArrayView& array) const;
  void transfer(Transfer kind, void* data, bool on_host);
  void fill_by_kernel(std::span<const abi::Word> entries);
  std::shared_ptr<Kernel> build_transfer(Transfer kind) const;
  void transfer_boxes(Transfer kind, const Boxes& boxes, void* data);
  std::shared_ptr<Kernel> build_box_transfer(Transfer kind) const;
  void transfer_box(Transfer kind, BoxView box, runtime::Address data);
  std::shared_ptr<Field> indexed_from_zero() const;

  std::shared_ptr<Context> context_;
  ir::Buffer layout_;
  Shape element_;
  FieldBinding binding_;
  std::size_t packed_bytes_ = 0;
  bool is_packed_ = false;
  mutable std::array<std::shared_ptr<Kernel>, 10>
      transfers_;  // built on first use; under the launch mutex
};

}  // namespace taichi_like::detail
