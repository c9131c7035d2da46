// Turns logical indices into an offset and a constant displacement. Constants are pulled out, so
// that all the points of a stencil share one offset, and offsets are 32-bit wherever the buffer
// allows.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class LowerLayouts : public Rewriter {
 public:
  explicit LowerLayouts(const Module& module) : Rewriter(module) {
    for (Buffer& buffer : out.signature().buffers) {
      buffer.flat = true;
      if (buffer.kind == BufferKind::Field) buffer.large = span_of(buffer) >= kSmallSpan;
    }
  }

 private:
  struct Address {
    Id offset;
    std::uint64_t displacement = 0;  // wraps, as the offset does
  };

  Id number(std::int64_t value) { return out.integer(type_, value); }
  Id scaled(Id value, std::int64_t factor) { return out.binary(Op::Mul, value, number(factor)); }
  Id as_offset(Id index) { return out.cast(type_, map(index)); }

  // Returns the index without its constant part, which is added to the displacement.
  Id root_of(Id index, std::int64_t stride, Address& address) {
    const Shifted split = peel(in, index);
    address.displacement += static_cast<std::uint64_t>(split.offset) * stride;
    return split.root == kNoId ? number(0) : as_offset(split.root);
  }

  Id digit_value(const Buffer& field, const Digit& digit, Id index, Address& address) {
    const std::int64_t origin = field.origin.empty() ? 0 : field.origin[digit.axis];
    const bool is_top = digit.divisor * digit.extent >= field.shape[digit.axis];
    if (is_top && digit.divisor == 1) {
      address.displacement -= static_cast<std::uint64_t>(origin) * digit.stride;
      return root_of(index, digit.stride, address);
    }
    const Id position = out.binary(Op::Sub, as_offset(index), number(origin));
    const Id value = out.binary(Op::FloorDiv, position, number(digit.divisor));
    return is_top ? value : out.binary(Op::Mod, value, number(digit.extent));
  }

  // Uses Horner's form, so that the builder can cancel a flattened loop's index arithmetic.
  Address field_address(const Buffer& field, Ids indices) {
    std::vector<Digit> digits = field.digits;
    std::ranges::stable_sort(digits, std::greater(), &Digit::stride);
    Address address{number(0)};
    Id run = number(0);
    std::int64_t unit = 0;
    for (const Digit& digit : digits) {
      const Id value = digit_value(field, digit, indices[digit.axis], address);
      if (digit.stride != 0 && unit % digit.stride == 0) {
        run = out.binary(Op::Add, scaled(run, unit / digit.stride), value);
      } else {
        address.offset = out.binary(Op::Add, address.offset, scaled(run, unit));
        run = value;
      }
      unit = digit.stride;
    }
    address.offset = out.binary(Op::Add, address.offset, scaled(run, unit));
    return address;
  }

  Address contiguous_address(const Access& access, std::uint32_t components) {
    Address address{number(0)};
    for (std::uint32_t axis = 0; axis < access.indices.size(); ++axis) {
      if (axis > 0) {
        const Id extent = out.cast(type_, out.extent(access.buffer, axis));
        address.offset = out.binary(Op::Mul, address.offset, extent);
      }
      const Id index = access.indices[axis];
      const bool last = axis + 1 == access.indices.size();
      address.offset = out.binary(Op::Add, address.offset,
                                  last ? root_of(index, components, address) : as_offset(index));
    }
    address.offset = scaled(address.offset, components);
    return address;
  }

  Id strided_offset(const Access& access, std::uint32_t k) {
    const Buffer& array = in.buffer(access.buffer);
    Values positions;
    for (const Id index : access.indices) positions.push_back(as_offset(index));
    const Id component = out.binary(Op::Add, as_offset(access.component), number(k));
    positions.push_back(out.binary(Op::Div, component, number(array.columns)));
    positions.push_back(out.binary(Op::Rem, component, number(array.columns)));
    Id offset = number(0);
    for (std::uint32_t axis = 0; axis < positions.size(); ++axis) {
      const Id term = out.binary(Op::Mul, positions[axis], out.stride(access.buffer, axis));
      offset = out.binary(Op::Add, offset, term);
    }
    return offset;
  }

  void rewrite(Id id) override {
    if (!is_access(in.op(id))) return copy(id);
    const Access access = in.access(id);
    const Buffer& buffer = in.buffer(access.buffer);
    type_ = buffer.strided || out.module().buffer(access.buffer).large ? Type::I64 : Type::I32;
    if (buffer.strided) {
      for (std::uint32_t k = 0; k < access.count; ++k) emit(id, {strided_offset(access, k)}, k, 1);
      return;
    }
    Address address = buffer.kind == BufferKind::Field || buffer.kind == BufferKind::Shared
                          ? field_address(buffer, access.indices)
                          : contiguous_address(access, buffer.components);
    const Id component = root_of(access.component, buffer.component_stride, address);
    address.offset =
        out.binary(Op::Add, address.offset, scaled(component, buffer.component_stride));
    emit(id, address, 0, access.count);
  }

  void emit(Id id, Address address, std::uint32_t first, std::uint32_t count) {
    auto distance = static_cast<std::int64_t>(address.displacement);
    const bool small = -kSmallSpan < distance && distance < kSmallSpan;
    if (!small && type_ == Type::I32) {
      // Add in 32 bits: the offset alone may have wrapped, and would then extend wrongly to 64.
      address.offset = out.binary(Op::Add, address.offset, number(std::exchange(distance, 0)));
    }
    const Id displacement = out.integer(small ? Type::I32 : type_, distance);
    const Instruction& at = in[id];
    const Ids offset(&address.offset, 1);
    const Ids all = in.access(id).values;
    const Values values = map(count == at.count || all.empty() ? all : all.subspan(first, count));
    if (at.op == Op::Store) return out.store(at.ref, offset, displacement, values);
    const Values results = at.op == Op::Load ? out.load(at.ref, offset, displacement, count)
                                             : out.atomic(at.combine, at.ref, offset, displacement,
                                                          values, at.strategy);
    for (std::uint32_t k = 0; k < count; ++k) bind(in.result(id, first + k), results[k]);
  }

  Type type_ = Type::I32;  // of the current access' offset
};

}  // namespace

Module lower_layouts(const Module& module) { return LowerLayouts(module).run(); }

}  // namespace taichi_like::codegen
