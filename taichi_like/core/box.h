// Rectangular regions of a grid, in zero-based indices.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace taichi_like::detail {

struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  bool operator==(const Span&) const = default;
};

using Box = std::vector<Span>;
using BoxView = std::span<const Span>;

inline Box whole_box(std::span<const std::int64_t> shape) {
  Box box;
  for (const std::int64_t extent : shape) box.push_back({0, extent});
  return box;
}

inline bool is_empty(BoxView box) {
  return std::ranges::any_of(box, [](Span span) { return span.size() <= 0; });
}

inline std::int64_t elements_in(BoxView box) {
  std::int64_t count = 1;
  for (const Span span : box) count *= span.size();
  return count;
}

inline bool overlap(BoxView a, BoxView b) {
  return std::ranges::equal(
      a, b, [](Span x, Span y) { return std::max(x.begin, y.begin) < std::min(x.end, y.end); });
}

inline bool contains(BoxView outer, BoxView inner) {
  return std::ranges::equal(outer, inner,
                            [](Span x, Span y) { return x.begin <= y.begin && y.end <= x.end; });
}

inline void extend(Box& hull, BoxView box) {
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    hull[axis] = {std::min(hull[axis].begin, box[axis].begin),
                  std::max(hull[axis].end, box[axis].end)};
  }
}

}  // namespace taichi_like::detail
