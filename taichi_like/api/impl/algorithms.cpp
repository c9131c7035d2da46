#include <fmt/format.h>

#include <cmath>

#include "taichi_like/api/impl/library.h"
#include "taichi_like/core/recording.h"
#include "taichi_like/library/algorithms/hash_grid.h"
#include "taichi_like/library/algorithms/particles.h"
#include "taichi_like/library/algorithms/scan.h"
#include "taichi_like/library/algorithms/sort.h"

namespace taichi_like::detail::api {
namespace {

using library::Items;
using library::Library;

// The other lists, each of which must be as long as the first.
std::vector<Items> lists_beside(const Storage& first, const std::vector<Leaf>& others) {
  std::vector<Items> lists;
  for (const Leaf& leaf : others) {
    if (leaf.storage.field() == first.field()) continue;
    lists.push_back(items_of(leaf.storage));
    if (lists.back().rank > 0 && lists.back().length() == items_of(first).length()) continue;
    throw std::invalid_argument(
        fmt::format("a list of {} cannot be reordered with one of {}: give each the same length",
                    lists.back().describe(), items_of(first).describe()));
  }
  return lists;
}

}  // namespace

void run_prefix_sum(const Storage& values, Where where) {
  without_derivatives("a prefix sum", values.field()->context(), where,
                      [&](Library& library) { prefix_sum(library, items_of(values)); });
}

void run_sort(const Storage& keys, const std::vector<Leaf>& values, Where where) {
  without_derivatives("a sort", keys.field()->context(), where, [&](Library& library) {
    sort(library, items_of(keys), lists_beside(keys, values));
  });
}

void run_sort_by_cell(const Storage& positions, double cell_size, double origin,
                      const std::vector<Leaf>& others, Where where) {
  without_derivatives("a sort", positions.field()->context(), where, [&](Library& library) {
    if (!std::isfinite(origin)) throw std::invalid_argument("the origin must be finite");
    std::vector<Items> moved = lists_beside(positions, others);
    moved.push_back(items_of(positions));
    sort_by_cell(library, items_of(positions), cell_size, {origin, origin, origin}, moved);
  });
}

CellIndex::CellIndex(const taichi_like::Context& context, std::int64_t capacity, double cell_size,
                     Kind point, Where where) {
  on_host("making a hash grid", where, [&] {
    Recording::forbid("making a hash grid", "make it before, and build it inside");
    const auto& state = Access::state(context);
    grid_ = std::make_shared<library::HashGrid>(library_of(state), allocator(state, where),
                                                capacity, cell_size, point.rows, to_ir(point.type));
  });
}

void CellIndex::build(const Storage& points, std::int64_t count, Where where) const {
  without_derivatives("building a hash grid", grid_->library().context(), where, [&](Library&) {
    const Items all = items_of(points);
    if (count < 0 || count > all.length()) {
      throw std::invalid_argument(
          fmt::format("the count must be from 0 to {}, not {}", all.length(), count));
    }
    grid_->build(all.first(count), lowest_index(points));
  });
}

Found CellIndex::query(Node position, Node radius) const {
  return found_by([grid = grid_, at = snapshot(position), reach = snapshot(radius)](Recorder& r) {
    return grid->query(r.value(at), r.value(reach));
  });
}

Node CellIndex::point_id(Node k) const {
  return record_with_library(
      [&](Recorder& r) { return r.add(grid_->point_id(r.value(k).entry(0)).value()); });
}

}  // namespace taichi_like::detail::api
