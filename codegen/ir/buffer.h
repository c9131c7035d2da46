// What code knows about the memory that it touches: shapes and strides, never addresses.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/ir/type.h"

namespace taichi_like::ir {

using BufferId = std::uint32_t;

enum class BufferKind : std::uint8_t {
  Field,    // shape and layout are known when compiling
  Array,    // shape, and strides unless it is contiguous, come with each launch
  Scratch,  // values that outlive a task, and the kernel's results
  Private,  // memory of the worker thread
  Shared,   // memory of the GPU block, laid out like a field
};

// One term of a field's address: (index[axis] - origin[axis]) / divisor % extent * stride.
// A plain layout has one digit for each axis, with divisor 1; a blocked one has several.
struct Digit {
  std::uint32_t axis = 0;
  std::int64_t divisor = 1;
  std::int64_t extent = 1;
  std::int64_t stride = 1;

  bool operator==(const Digit&) const = default;
};

// Strides count scalars of the buffer's type. Distinct buffers share no scalar, except where both
// are marked `may_alias`: so a front end adds each field once, however many views it has.
struct Buffer {
  BufferKind kind = BufferKind::Field;
  Type type = Type::F32;
  std::uint32_t rank = 0;
  std::uint32_t components = 1;  // scalars in an element, row by row
  std::int64_t component_stride = 1;
  std::string name;          // for messages only
  bool trusted = false;      // the compiler's own: it needs no range checks, and has no races
  bool forgiving = false;    // a write out of range is dropped, but is no fault
  bool lists_cells = false;  // each load gives a sparse loop's cell: its activity, then its index

  // Fields.
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> origin;  // the lowest index of each axis; empty means zeros
  std::vector<Digit> digits;

  // Arrays.
  std::uint32_t columns = 1;    // of a matrix element
  Type index_type = Type::I32;  // of its extents; I64 where one may pass 2^31

  // Set by the compiler, from the memory of a launch.
  bool strided = false;         // not contiguous in C order
  bool large = false;           // needs 64-bit offsets
  bool padded = true;           // the slack that launch_abi.h promises can be read
  bool aligned = false;         // starts at a multiple of kAlignedBytes
  bool may_alias = false;       // overlaps another buffer
  bool uncopyable = false;      // too large for a private copy in each thread
  bool flat = false;            // layouts are lowered: accesses give an offset and a displacement
  std::uint32_t short_row = 0;  // an array's last extent, if the code is for that one alone
  std::int64_t scratch_offset = 0;  // bytes

  // A private scatter copy has one cell for each element of its targets, with their components side
  // by side. It takes their indices until index_private_copies. The buffer after it marks the tiles
  // written.
  std::vector<std::int64_t> targets;
  // Axes that the copy leaves out, since a launch uses one index there, such as the time step: for
  // each, its number, a param or -1, and a constant to add to that.
  std::vector<std::int64_t> slice;
  std::vector<std::int64_t>
      reach;  // index offsets, axis by axis, from a marked cell to those written

  bool operator==(const Buffer&) const = default;
};

// A field in C order with the components of each element side by side.
Buffer dense_field(Type type, std::vector<std::int64_t> shape, std::uint32_t components = 1);

// An array argument whose elements are `rows` x `columns` scalars.
Buffer array(Type type, std::uint32_t rank, std::uint32_t rows = 1, std::uint32_t columns = 1);

// Scalars from a field's first to just past its last, gaps included.
std::int64_t span_of(const Buffer& field);

// Whether a field is nothing but aligned groups of four f32, so that a group has no other owner.
bool is_whole_quads(const Buffer& buffer);

// The scalar offset of component 0 of an element; `index` has one entry for each axis.
std::int64_t offset_of(const Buffer& field, const std::vector<std::int64_t>& index);

// Whether a private copy's `slice` has this axis.
bool is_left_out(const std::vector<std::int64_t>& slice, std::size_t axis);

// The GPU's widest access.
inline constexpr int kAlignedBytes = 16;

// Offsets below this use 32-bit arithmetic, with room left for a displacement of the same size.
inline constexpr std::int64_t kSmallSpan = std::int64_t{1} << 30;

}  // namespace taichi_like::ir
