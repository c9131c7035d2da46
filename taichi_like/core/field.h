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

// The host asks for an element that a field does not have.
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
// A layout whose axes lie in `order`, the slowest first. With `entries_apart`, each entry of the
// elements has a block of its own (structure of arrays).
ir::Buffer ordered_layout(ir::Type type, std::vector<std::int64_t> shape, Shape element,
                          const std::vector<std::uint32_t>& order, bool entries_apart);

// "Packed" data is in C order with each element's entries side by side, whatever the layout.
// A sparse field is filled only where it is active, and reads as zero elsewhere. A copy into it
// first activates the cells where the source is not zero or, if that is sparse too, is active.
// Every operation throws ContextClosedError once the context is closed. A capture records
// fill and copy_from, and refuses what involves the host's memory.
class Field {
 public:
  // Allocates zeroed memory. `origin` is the user's "file:line".
  Field(std::shared_ptr<Context> context, ir::Buffer layout, Shape element, std::string origin);
  // Lies in memory that other fields share, each with scalars of its own.
  Field(std::shared_ptr<Context> context, ir::Buffer layout, Shape element, FieldBinding binding);

  const std::shared_ptr<Context>& context() const { return context_; }
  const ir::Buffer& layout() const { return layout_; }
  Shape element() const { return element_; }
  const FieldBinding& binding() const { return binding_; }
  bool is_sparse() const { return binding_.tree != nullptr; }
  // Of the first scalar.
  runtime::Address address() const { return binding_.memory->address() + binding_.byte_offset; }
  // The size of the packed data.
  std::size_t packed_bytes() const { return packed_bytes_; }
  std::size_t element_bytes() const {
    return std::size_t{layout_.components} * ir::byte_size(layout_.type);
  }
  void require_live() const;

  // A word for each entry from `first` on. Throws ElementIndexError for a bad index.
  void read(const std::vector<std::int64_t>& index, std::uint32_t first,
            std::span<abi::Word> entries) const;
  void write(const std::vector<std::int64_t>& index, std::uint32_t first,
             std::span<const abi::Word> entries);

  // Packed data, to or from the host.
  void copy_to_host(void* target);
  void copy_from_host(const void* source);
  // `source` has the same type, shape and element.
  void copy_from(Field& source);
  // Only activates what copy_from would, and gives lists the lengths of the source's. That may have
  // any type and element.
  void activate_for(const Field& source);

  // Boxes of one extent, whose corners count from zero. Their data is packed, box after box.
  struct Boxes {
    std::span<const std::int64_t> corners;  // an index for each box
    std::vector<std::int64_t> extents;
    std::int64_t count = 1;
  };
  void copy_boxes_to_host(const Boxes& boxes, void* target);
  // In a sparse field, this activates the boxes.
  void copy_boxes_from_host(const Boxes& boxes, const void* source);

  // Between one box of a dense field and packed data in the device's memory. A capture records it.
  void copy_box_to(BoxView box, runtime::Address target);
  void copy_box_from(BoxView box, runtime::Address source);
  // Where the box starts, if it is one run of memory.
  std::optional<runtime::Address> run_of(BoxView box) const;
  // A box around it that is such a run, if that is not much larger; else the box itself.
  Box widened(BoxView box) const;

  enum class Copy : std::uint8_t { kAll, kActivity, kActiveCells };
  // A kernel that copies from `source`.
  std::shared_ptr<Kernel> copier(const Field& source, Copy what) const;

  // Gives every element these entries.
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
  std::vector<abi::Word> read_sparse(const std::vector<std::int64_t>& index) const;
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
