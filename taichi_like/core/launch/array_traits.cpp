#include "taichi_like/core/launch/array_traits.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "codegen/analysis/locality.h"
#include "taichi_like/core/launch/launch_storage.h"

namespace taichi_like::detail {
namespace {

// Calls visit(extent, stride) for each axis, an element's included, from the innermost outwards.
template <class Visit>
void for_each_axis(const ir::Buffer& buffer, const ArrayView& view, Visit visit) {
  if (buffer.components > 1) {
    visit(buffer.columns, view.column_stride);
    visit(buffer.components / buffer.columns, view.row_stride);
  }
  for (std::size_t axis = buffer.rank; axis-- > 0;) visit(view.shape[axis], view.strides[axis]);
}

// The axes longer than one, as (|stride|, extent).
std::vector<std::pair<std::int64_t, std::int64_t>> long_axes(const ir::Buffer& buffer,
                                                             const ArrayView& view) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for_each_axis(buffer, view, [&](std::int64_t extent, std::int64_t stride) {
    if (extent > 1) axes.emplace_back(std::abs(stride), extent);
  });
  return axes;
}

bool overlaps_itself(const ir::Buffer& buffer, const ArrayView& view) {
  auto axes = long_axes(buffer, view);
  std::ranges::sort(axes);
  std::int64_t span = 1;
  for (const auto& [stride, extent] : axes) {
    if (stride < span) return true;
    span += (extent - 1) * stride;
  }
  return false;
}

// Whether two arrays interleave with a common period and are disjoint, like two columns of a
// matrix.
bool interleave(const ir::Buffer& a, const ArrayView& x, const ir::Buffer& b, const ArrayView& y) {
  std::int64_t period = 0;
  for (const auto& axis : long_axes(a, x))
    period = std::gcd(period, axis.first * byte_size(a.type));
  for (const auto& axis : long_axes(b, y))
    period = std::gcd(period, axis.first * byte_size(b.type));
  if (period == 0) return false;
  const auto distance =
      static_cast<std::int64_t>(runtime::address_of(y.data) - runtime::address_of(x.data));
  const std::int64_t gap = ((distance % period) + period) % period;
  return gap >= byte_size(a.type) && period - gap >= byte_size(b.type);
}

bool are_identical(const ir::Buffer& a, const ArrayView& x, const ir::Buffer& b,
                   const ArrayView& y) {
  const auto same = [&](const auto& p, const auto& q) {
    return std::equal(p.begin(), p.begin() + a.rank, q.begin());
  };
  return x.data == y.data && a.type == b.type && a.rank == b.rank && a.components == b.components &&
         a.columns == b.columns && same(x.shape, y.shape) && same(x.strides, y.strides) &&
         (a.components == 1 ||
          (x.row_stride == y.row_stride && x.column_stride == y.column_stride));
}

codegen::ArrayTraits traits_alone(const ir::Buffer& buffer, const ArrayView& view, bool written,
                                  const codegen::Capabilities& can,
                                  const codegen::Threading& threading) {
  codegen::ArrayTraits traits;
  std::int64_t scalars = 1;
  for_each_axis(buffer, view, [&](std::int64_t extent, std::int64_t stride) {
    traits.strided |= extent > 1 && stride != scalars;
    scalars *= extent;
  });
  traits.strided &= scalars != 0;
  if (buffer.rank > 1 && view.shape[buffer.rank - 1] < codegen::kLongAxis)
    traits.short_row = static_cast<std::uint8_t>(view.shape[buffer.rank - 1]);
  traits.large = scalars >= ir::kSmallSpan;
  traits.may_alias = written && traits.strided && overlaps_itself(buffer, view);
  traits.aligned = can.aligned_accesses && buffer.components % 2 == 0 &&
                   runtime::address_of(view.data) % ir::kAlignedBytes == 0;
  traits.padded = can.simd_lanes && view.padded && buffer.components > 1;
  // Padding can nearly double a private copy.
  traits.uncopyable = can.private_copies && written &&
                      (2 * scalars >= ir::kSmallSpan ||
                       2 * scalars * byte_size(buffer.type) > threading.max_private_bytes);
  return traits;
}

// The byte range of one array argument. It has no initialisers, so LaunchStorage of it is free.
struct Extent {
  runtime::Address begin;
  runtime::Address end;
  std::size_t index;
  bool written;
};

// Classifies a group of arrays whose byte ranges overlap, directly or transitively.
template <class Classify>
void classify_cluster(std::span<Extent> cluster, std::span<const ArrayParameter> parameters,
                      std::span<const ArrayView> views, std::span<codegen::ArrayTraits> traits,
                      Classify classify_alone) {
  const auto compare = [&](auto test, const Extent& a, const Extent& b) {
    return test(*parameters[a.index].buffer, views[a.index], *parameters[b.index].buffer,
                views[b.index]);
  };
  std::ranges::sort(cluster, {}, &Extent::index);
  // An array that is passed several times is written if any of those parameters is.
  std::vector<Extent*> firsts;
  for (Extent& array : cluster) {
    Extent* first = &*std::ranges::find_if(cluster, [&](const Extent& other) {
      return &other == &array || compare(are_identical, other, array);
    });
    first->written |= array.written;
    firsts.push_back(first);
  }
  for (std::size_t k = 0; k < cluster.size(); ++k) {
    Extent& array = cluster[k];
    array.written = firsts[k]->written;
    classify_alone(array);
    for (const Extent& other : cluster.first(k)) {
      if (array.begin >= other.end || other.begin >= array.end || !(array.written || other.written))
        continue;
      if (&other == firsts[k]) {
        traits[array.index].same_as = static_cast<std::int16_t>(other.index);
        break;
      }
      if (!compare(interleave, other, array))
        traits[other.index].may_alias = traits[array.index].may_alias = true;
    }
  }
}

}  // namespace

ByteRange range_of(const ir::Buffer& buffer, const ArrayView& view) {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  bool empty = false;
  for_each_axis(buffer, view, [&](std::int64_t extent, std::int64_t stride) {
    empty |= extent == 0;
    (stride < 0 ? lowest : highest) += (extent - 1) * stride;
  });
  if (empty) return {};
  const runtime::Address first = runtime::address_of(view.data);
  const std::int64_t size = byte_size(buffer.type);
  return {first + (lowest * size), first + ((highest + 1) * size)};
}

std::int64_t component_offset(const ir::Buffer& buffer, const ArrayView& view, std::uint32_t k) {
  return (k / buffer.columns * view.row_stride) + (k % buffer.columns * view.column_stride);
}

void classify_arrays(std::span<const ArrayParameter> parameters, std::span<const ArrayView> views,
                     const codegen::Target& target, const codegen::Threading& threading,
                     std::span<codegen::ArrayTraits> traits) {
  const auto classify_alone = [&](const Extent& array) {
    traits[array.index] = traits_alone(*parameters[array.index].buffer, views[array.index],
                                       array.written, target.capabilities(), threading);
  };
  LaunchStorage<Extent, 8> storage(views.size());
  const std::span<Extent> arrays = storage.span();
  for (std::size_t k = 0; k < views.size(); ++k) {
    const ByteRange range =
        views.size() > 1 ? range_of(*parameters[k].buffer, views[k]) : ByteRange{};
    arrays[k] = {range.begin, range.end, k, parameters[k].written};
  }
  std::ranges::sort(arrays, {}, &Extent::begin);
  for (auto first = arrays.begin(); first != arrays.end();) {
    auto last = std::next(first);
    for (runtime::Address end = first->end; last != arrays.end() && last->begin < end; ++last)
      end = std::max(end, last->end);
    const std::span cluster(first, last);
    if (cluster.size() > 1 && std::ranges::any_of(cluster, &Extent::written)) {
      classify_cluster(cluster, parameters, views, traits, classify_alone);
    } else {
      std::ranges::for_each(cluster, classify_alone);
    }
    first = last;
  }
}

}  // namespace taichi_like::detail
