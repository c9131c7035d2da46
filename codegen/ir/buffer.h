// Describes the memory that a kernel accesses: shapes and strides, never addresses.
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
  Private,  // local to one worker thread
  Shared,   // a GPU block's shared memory, laid out like a field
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

// Strides count scalars of the buffer's type. Distinct buffers never overlap unless both are marked
// `may_alias`, so a front end must add each field once, however many views it has.
struct Buffer {
  BufferKind kind = BufferKind::Field;
  Type type = Type::F32;
  std::uint32_t rank = 0;
  std::uint32_t components = 1;  // scalars in an element, row by row
  std::int64_t component_stride = 1;
  std::string name;          // for messages only
  bool trusted = false;      // compiler-generated: needs no range checks, and has no races
  bool forgiving = false;    // an out-of-range write is dropped without a fault
  bool lists_cells = false;  // a load returns a sparse loop's cell: its activity, then its index

  // Fields.
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> origin;  // the lowest index of each axis; empty means zeros
  std::vector<Digit> digits;
  std::int64_t read_ahead = 0;  // on a GPU, each load also prefetches this many scalars further on

  // Arrays.
  std::uint32_t columns = 1;    // of a matrix element
  Type index_type = Type::I32;  // type of the extents; I64 if one may exceed 2^31

  // Set by the compiler, from the memory of a launch.
  bool strided = false;             // not contiguous in C order
  bool large = false;               // needs 64-bit offsets
  bool padded = true;               // the padding that launch_abi.h promises is readable
  bool aligned = false;             // starts at a multiple of kAlignedBytes
  bool may_alias = false;           // overlaps another buffer
  bool uncopyable = false;          // too large for a private copy in each thread
  bool flat = false;                // lowered: accesses take an offset and a displacement
  std::uint32_t short_row = 0;      // an array's last extent, if the code is specialised for it
  std::int64_t scratch_offset = 0;  // bytes

  // For a private scatter copy, the buffers that it accumulates for. It has one cell for each of
  // their elements, with the components of all targets adjacent, and is indexed like them until
  // index_private_copies. The next buffer marks the tiles that were written.
  std::vector<std::int64_t> targets;
  // Axes that the copy omits because a launch uses a single index on them, such as the time step.
  // Each is a triple: the axis, a param or -1, and a constant to add to that param.
  std::vector<std::int64_t> slice;
  std::vector<std::int64_t>
      reach;  // index offsets, axis by axis, from a marked cell to those written

  bool operator==(const Buffer&) const = default;
};

// A field in C order with the components of each element side by side.
Buffer dense_field(Type type, std::vector<std::int64_t> shape, std::uint32_t components = 1);

// An array argument whose elements are `rows` x `columns` scalars.
Buffer array(Type type, std::uint32_t rank, std::uint32_t rows = 1, std::uint32_t columns = 1);

// The number of scalars from a field's first to its last, gaps included.
std::int64_t span_of(const Buffer& field);

// Whether the buffer consists of aligned groups of four f32, none shared with another buffer.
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
