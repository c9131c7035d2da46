#include "codegen/analysis/locality.h"

#include <algorithm>
#include <limits>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr int kInnerIterations = 8;

}  // namespace

bool is_far_axis(const Buffer& buffer, std::uint32_t axis) {
  if (buffer.kind == BufferKind::Array) {
    const std::int64_t row = std::int64_t{buffer.short_row} * buffer.components;
    return !buffer.strided && axis + (0 < row && row <= kNearScalars ? 2 : 1) < buffer.rank;
  }
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  std::int64_t own = least;
  for (const Digit& digit : buffer.digits) {
    if (digit.extent == 1) continue;
    least = std::min(least, digit.stride);
    if (digit.axis == axis) own = std::min(own, digit.stride);
  }
  return own > std::max(least, kNearScalars) && !buffer.digits.empty();
}

bool is_long_axis(const Module& m, Id loop, std::size_t axis) {
  if (const auto extent = constant_extent(m, loop, axis)) return *extent >= kLongAxis;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    if (!is_access(m.op(id))) continue;
    const Access access = m.access(id);
    const Buffer& buffer = m.buffer(access.buffer);
    for (std::size_t k = 0; k < access.indices.size() && !buffer.flat; ++k) {
      const bool is_short = buffer.shape.empty() ? buffer.short_row != 0 && k + 1 == buffer.rank
                                                 : buffer.shape[k] < kLongAxis;
      if (is_short && peel(m, access.indices[k]).root == Module::argument(loop, axis)) return false;
    }
  }
  return true;
}

std::vector<std::int64_t> jumps_by_axis(const Module& m, Id loop) {
  std::vector<Axes> followed(m[loop].ref - loop);
  const auto axes_of = [&](Id id) { return m.contains(loop, id) ? followed[id - loop] : 0; };
  std::vector<std::int64_t> jumps(m.rank(loop));
  Id inner_end = loop;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    Axes& axes = followed[id - loop];
    for (const Id operand : m.operands(id)) axes |= axes_of(operand);
    if (op == Op::Argument || op == Op::Result)
      axes = m[id].ref == loop ? Axes{1} << (id - loop - 1) : axes_of(m[id].ref);
    if (is_loop(op)) inner_end = std::max(inner_end, m[id].ref);
    if (!is_access(op)) continue;
    const Access access = m.access(id);
    Axes far = 0;
    for (std::uint32_t k = 0; k < access.indices.size(); ++k) {
      if (is_far_axis(m.buffer(access.buffer), k)) far |= axes_of(access.indices[k]);
    }
    const int weight = (op == Op::Load ? 1 : 2) * (id < inner_end ? kInnerIterations : 1);
    for (std::size_t axis = 0; axis < jumps.size(); ++axis)
      jumps[axis] += ((far >> axis) & 1) != 0 ? weight : 0;
  }
  return jumps;
}

}  // namespace taichi_like::codegen
