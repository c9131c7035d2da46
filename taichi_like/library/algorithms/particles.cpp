#include "taichi_like/library/algorithms/particles.h"

#include <fmt/format.h>

#include <utility>

#include "taichi_like/library/algorithms/hash_grid.h"
#include "taichi_like/library/algorithms/sort.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kFurthestCell = 1 << 29;

// Numbers the cells within the particles' bounding box.
void find_keys(const Array& positions, const Expr& size, const Expr& origin, const Array& box,
               const Array& keys, const Array& order) {
  const auto locate = [&](const Expr& p) {
    const Expr point = positions[p];
    const Expr corner = origin.slice(0, point.size()).to(point.type());
    const Expr scaled = apply(ir::Op::Floor, (point - corner) / size.to(point.type()));
    const Expr is_near = abs(scaled) < kFurthestCell;
    return std::pair{select(is_near, scaled, 0).to(Type::I32), all(is_near)};
  };
  box[0] = kFurthestCell;
  box[1] = -kFurthestCell;
  parallel_for(keys.extent(), [&](const Expr& p) {
    const auto found = locate(p);
    if_(found.second, [&] {
      box[0].atomic(ir::Op::Min, found.first);
      box[1].atomic(ir::Op::Max, found.first);
    });
  });
  parallel_for(keys.extent(), [&](const Expr& p) {
    const auto [cell, is_near] = locate(p);
    // In a box of more than 2^32 cells, odd lengths keep most cells' numbers distinct.
    const Expr lengths = (box[1] - box[0] + 1) | 1;
    const Expr places = cell - box[0];
    Expr key = places[0];
    for (int axis = 1; axis < cell.size(); ++axis) key = key * lengths[axis] + places[axis];
    keys[p] = select(is_near, key, -1);
    order[p] = p;
  });
}

}  // namespace

void sort_by_cell(Library& library, const Items& positions, double cell_size,
                  const std::array<double, 3>& origin, const std::vector<Items>& moved) {
  require_cell_size(cell_size);
  const std::int64_t count = positions.length();
  for (const Items& list : moved) {
    if (list.length() >= count) continue;
    throw BadArgument(
        fmt::format("there are {} positions, and one of the fields is {}: its first axis must "
                    "number the same particles",
                    count, list.describe()));
  }
  if (count < 2) return;
  const Items keys = library.temporary(Type::U32, count);
  const Items order = library.temporary(Type::I32, count);
  library.run("find_cells", kernel_of<find_keys>, positions, cell_size, origin,
              library.temporary(Type::I32, positions.element, {2}), keys, order);
  sort_by_low_bits(library, keys, {order}, 32);
  reorder(library, order, moved);
}

}  // namespace taichi_like::detail::library
