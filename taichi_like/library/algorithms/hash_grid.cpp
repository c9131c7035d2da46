#include "taichi_like/library/algorithms/hash_grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "taichi_like/lang/errors.h"
#include "taichi_like/library/algorithms/scan.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kFurthestCell = 1 << 29;  // cells beyond it count as this one
// Hash multipliers: 2^31 times badly approximable fractions, so that nearby rows land far apart.
constexpr std::array kRowSteps{1621087881, 1223722783};
constexpr double kSlack = 1 + 0x1p-18;  // so that rounding hides no cell

Expr cell_of(const Expr& position, const Expr& inverse_size) {
  const Expr scaled = position * inverse_size.to(position.type());
  return apply(ir::Op::Floor, max(min(scaled, kFurthestCell), -kFurthestCell)).to(Type::I32);
}

Expr slot_of(const Expr& cell, const Expr& bits) {
  Expr row = Expr(0).to(Type::U32);
  for (int axis = 1; axis < cell.size(); ++axis)
    row = row + cell[axis].to(Type::U32) * kRowSteps[axis - 1];
  return ((row >> (31 - bits)).to(Type::I32) + cell[0]) & ((1 << bits) - 1);
}

}  // namespace

void require_cell_size(double cell_size) {
  if (cell_size > 1e-30 && cell_size < 1e30) return;
  throw BadArgument(
      fmt::format("cell_size must be a number between 1e-30 and 1e30, not {}", cell_size));
}

HashGrid::HashGrid(std::shared_ptr<Library> library, const Allocate& allocate,
                   std::int64_t capacity, double cell_size, int dim, Type real)
    : library_(std::move(library)), cell_size_(cell_size) {
  if (capacity < 1 || capacity > kMostPoints) {
    throw BadArgument(
        fmt::format("a hash grid's capacity must be from 1 to {}, not {}", kMostPoints, capacity));
  }
  require_cell_size(cell_size);
  bits_ = std::max<int>(std::bit_width(static_cast<std::uint64_t>(capacity - 1)), 6);
  starts_ = allocate("starts", Type::I32, {}, {(1 << bits_) + 1});
  ids_ = allocate("ids", Type::I32, {}, {capacity});
  points_ = allocate("points", real, Shape::vector(dim), {capacity});
}

Type HashGrid::real() const { return points_->layout().type; }

void HashGrid::build(const Items& points, std::int64_t first_index) const {
  const std::int64_t capacity = ids_->layout().shape[0];
  if (points.length() > capacity) {
    throw BadArgument(
        fmt::format("{} points do not fit a hash grid of capacity {}: make a larger one",
                    points.length(), capacity));
  }
  const auto count = [](const Array& given, const Array& starts, const Array& ranks,
                        const Expr& inverse_size, const Expr& bits, int real) {
    parallel_for(starts.extent(), [&](const Expr& slot) { starts[slot] = 0; });
    parallel_for(given.extent(), [&](const Expr& i) {
      const Expr cell = cell_of(given[i].get().to(static_cast<Type>(real)), inverse_size);
      ranks[i] = starts[slot_of(cell, bits) + 1].atomic(ir::Op::Add, 1);
    });
  };
  const auto place = [](const Array& given, const Array& starts, const Array& ranks,
                        const Expr& inverse_size, const Expr& bits, const Array& ids,
                        const Array& sorted, const Expr& first) {
    parallel_for(given.extent(), [&](const Expr& i) {
      const Expr point = given[i].get().to(sorted.type());
      const Expr at = starts[slot_of(cell_of(point, inverse_size), bits)] + ranks[i];
      ids[at] = i + first;
      sorted[at] = point;
    });
  };
  const Items ranks = library_->temporary(Type::I32, capacity);
  library_->run("count_points", count, points, starts_, ranks, 1 / cell_size_, bits_,
                Static(real()));
  prefix_sum(*library_, Items::of(starts_));
  library_->run("place_points", place, points, starts_, ranks, 1 / cell_size_, bits_, ids_, points_,
                first_index);
}

Nest HashGrid::query(const Expr& position, const Expr& distance) const {
  const Expr centre = detach(position.to(real()));
  const Expr radius = detach(distance.to(real()));
  const Shape shape = points_->element();
  if (centre.value().shape != shape || !radius.value().shape.is_scalar()) {
    type_error(fmt::format("a query takes {} and a scalar, not {} and {}", describe(shape),
                           describe(centre.value()), describe(radius.value())));
  }
  const int dim = centre.size();
  const int slots = 1 << bits_;
  const Array starts = use(starts_, "the hash grid");
  const Expr low = cell_of(centre - radius * kSlack, 1 / cell_size_);
  Expr high = max(cell_of(centre + radius * kSlack, 1 / cell_size_), low);
  // A box larger than the table becomes one full row.
  const Expr is_everything = fold(ir::Op::Mul, (high - low + 1).to(Type::F32)) >= slots;
  high = select(is_everything, low + vector_of(dim, [&](int k) { return k == 0 ? slots - 1 : 0; }),
                high);

  std::vector<Value> bounds;
  for (int axis = dim - 1; axis > 0; --axis)
    bounds.insert(bounds.end(), {low[axis].value(), (high[axis] + 1).value()});
  Nest nest{.outermost = begin_ndrange(kernel(), bounds, {.serial = true})};
  const Expr row = vector_of(dim, [&](int axis) {
    return axis == 0 ? low[0] : Expr(nest.outermost.index.ids[dim - 1 - axis]);
  });

  // A run that passes the last slot goes on at the first.
  const Expr total = starts[slots];
  const Expr first = slot_of(row, bits_);
  const Expr past = first + (high[0] - low[0] + 1);
  const Expr wraps = past > slots;
  const Expr end = starts[select(wraps, past - slots, past)] + select(wraps, total, 0);
  nest.innermost = begin_range(kernel(), starts[first].get().value(),
                               select(radius >= 0, end, 0).value(), Expr(1).value(), {true});
  const Expr k = nest.innermost.index;
  const Expr place = select(k < total, k, k - total);

  const Expr point = use(points_, "the hash grid")[place];
  nest.only_if(dot(point - centre, point - centre) <= radius * radius);
  if (dim > 1) {
    // Two rows of one query may share slots, and each must give only its own points.
    nest.only_if(is_everything | all(equal(cell_of(point, 1 / cell_size_), row).slice(1, dim - 1)));
  }
  nest.index = point_id(place).value();
  return nest;
}

Expr HashGrid::point_id(const Expr& k) const {
  if (!k.value().shape.is_scalar() || !ir::is_integer(k.type()))
    type_error(fmt::format("point_id takes an integer, not {}", describe(k.value())));
  return use(ids_, "the hash grid")[k];
}

}  // namespace taichi_like::detail::library
