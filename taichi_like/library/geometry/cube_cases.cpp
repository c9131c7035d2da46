#include "taichi_like/library/geometry/cube_cases.h"

#include <bit>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace taichi_like::detail::library {
namespace {

using Edges = std::vector<unsigned>;
constexpr unsigned kEdges = 12;

unsigned edge_between(unsigned a, unsigned b) {
  const unsigned axis = std::countr_zero(a ^ b);
  return 4 * axis + (a >> (axis + 1) % 3 & 1) + 2 * (a >> (axis + 2) % 3 & 1);
}

// A bit for each of the two faces that the edge lies in.
unsigned faces_of(unsigned edge) {
  const unsigned axis = edge / 4;
  return 1U << (2 * ((axis + 1) % 3) + (edge & 1)) | 1U << (2 * ((axis + 2) % 3) + (edge >> 1 & 1));
}

// For each crossed edge, the next one around its polygon. On each face, a segment cuts off each run
// of low corners. That depends on the face alone, so the two cubes that share it agree.
std::array<unsigned, kEdges> successors(unsigned low) {
  std::array<unsigned, kEdges> next{};
  next.fill(kEdges);
  const auto is_low = [&](unsigned corner) { return (low >> corner & 1) != 0; };
  for (unsigned face = 0; face < 6; ++face) {
    const unsigned axis = face / 2;
    const unsigned base = (face & 1) << axis;
    const unsigned u = 1U << (axis + (face & 1 ? 1 : 2)) % 3;
    const unsigned v = 7 ^ u ^ 1U << axis;
    const std::array ring{base, base | u, base | u | v, base | v};  // anticlockwise from outside
    for (unsigned k = 0; k < 4; ++k) {
      if (is_low(ring[k]) || !is_low(ring[(k + 1) % 4])) continue;
      unsigned last = k + 1;
      while (is_low(ring[(last + 1) % 4])) ++last;
      next[edge_between(ring[k], ring[(k + 1) % 4])] =
          edge_between(ring[last % 4], ring[(last + 1) % 4]);
    }
  }
  return next;
}

// No diagonal may lie in a face, where the neighbouring cube could draw it too.
std::optional<Edges> triangulate(std::span<const unsigned> polygon) {
  const std::size_t last = polygon.size() - 1;
  if (last == 1) return Edges{};
  const auto can_join = [&](std::size_t a, std::size_t b) {
    return b == a + 1 || (faces_of(polygon[a]) & faces_of(polygon[b])) == 0;
  };
  for (std::size_t apex = 1; apex < last; ++apex) {
    if (!can_join(0, apex) || !can_join(apex, last)) continue;
    std::optional<Edges> before = triangulate(polygon.first(apex + 1));
    const std::optional<Edges> after = triangulate(polygon.subspan(apex));
    if (!before || !after) continue;
    before->insert(before->end(), after->begin(), after->end());
    before->insert(before->end(), {polygon[0], polygon[apex], polygon[last]});
    return before;
  }
  return std::nullopt;
}

std::uint64_t case_of(unsigned low) {
  std::array<unsigned, kEdges> next = successors(low);
  std::uint64_t packed = 0;
  std::uint64_t count = 0;
  for (unsigned first = 0; first < kEdges; ++first) {
    Edges polygon;
    for (unsigned edge = first; next[edge] != kEdges; edge = std::exchange(next[edge], kEdges))
      polygon.push_back(edge);
    if (polygon.empty()) continue;
    const Edges corners = triangulate(polygon).value();
    for (const std::uint64_t edge : corners) packed |= edge << 4 * count++;
  }
  return packed | count / 3 << 60;
}

}  // namespace

const std::array<std::uint64_t, 256>& cube_cases() {
  static const auto cases = [] {
    std::array<std::uint64_t, 256> all{};
    for (unsigned low = 0; low < all.size(); ++low) all[low] = case_of(low);
    return all;
  }();
  return cases;
}

}  // namespace taichi_like::detail::library
