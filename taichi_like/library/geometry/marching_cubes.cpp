// Samples are reduced to one bit each, in runs of 32 along the last axis. So empty space costs
// little, and a point's number is the count of the crossed edges before its own.
#include "taichi_like/library/geometry/marching_cubes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "taichi_like/core/recording.h"
#include "taichi_like/library/algorithms/scan.h"
#include "taichi_like/library/geometry/cube_cases.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kRun = 32;
constexpr std::int64_t kNone = std::numeric_limits<std::int64_t>::max();

Expr extents_of(const Array& grid) {
  return vector_of(3, [&](int axis) { return grid.extent(axis); });
}

Expr flatten(const Expr& index, const Expr& extents) {
  return (index[0].to(Type::I64) * extents[1] + index[1]) * extents[2] + index[2];
}

Type real_for(Type samples) {
  return samples == Type::F32 || ir::bit_width(samples) < 32 ? Type::F32 : Type::F64;
}

Expr lowest_bits(const Expr& count) {
  return ((Expr(1).to(Type::U64) << min(max(count, 0), kRun)) - 1).to(Type::U32);
}

void for_each_bit(const Expr& mask, const IndexedBody& body) {
  const Ref left = var(mask);
  while_([&] { return unequal(left, 0); },
         [&] {
           body(count_bits(~left & (left - 1)));
           left = left & (left - 1);
         });
}

// Returns the place of the first NaN.
void find_signs(const Array& values, const Expr& level, const Array& signs) {
  const Ref first_nan = var(kNone);
  const Type real = real_for(values.type());
  parallel_for(extents_of(signs), [&](const Expr& run) {
    const Ref low = var(Expr(0).to(Type::U32));
    const Ref bad = var(low);
    serial_for(0, min(values.extent(2) - run[2] * kRun, kRun), [&](const Expr& bit) {
      const Expr value =
          values.trusted()[join({run[0], run[1], run[2] * kRun + bit})].get().to(real);
      low = low | (value < level.to(real)).to(Type::U32) << bit;
      bad = bad | unequal(value, value).to(Type::U32) << bit;
    });
    signs[run] = low;
    for_each_bit(bad, [&](const Expr& bit) {
      first_nan.atomic(ir::Op::Min,
                       flatten(join({run[0], run[1], run[2] * kRun + bit}), extents_of(values)));
    });
  });
  set_results(first_nan);
}

// A run of cubes. Bit b of `corners[c]` is the sign at corner c of cube b.
struct Cubes {
  Cubes(const Array& signs, const Expr& samples, const Expr& run)
      : corners(vector_of(8, [&](int c) { return corner(signs, run, c); })),
        has_next(join({run[0] + 1 < samples[0], run[1] + 1 < samples[1]})),
        inside(lowest_bits(samples[2] - 1 - run[2] * kRun)) {}

  static Expr corner(const Array& signs, const Expr& run, int c) {
    const auto word = [&](int later) {
      return signs[min(run + join({c & 1, c >> 1 & 1, later}), extents_of(signs) - 1)].get();
    };
    return c < 4 ? word(0) : word(0) >> 1 | word(1) << (kRun - 1);
  }

  // The crossed edges that start at corner 0, for each axis.
  Expr crossed() const {
    return join(
        {corners[0] ^ corners[1], corners[0] ^ corners[2], (corners[0] ^ corners[4]) & inside});
  }

  void for_each_case(const Array& table,
                     const std::function<void(const Expr& bit, const Expr& entry)>& body) const {
    const Expr mixed = fold(ir::Op::Or, corners) & ~fold(ir::Op::And, corners) & inside;
    for_each_bit(select(all(has_next), mixed, 0), [&](const Expr& bit) {
      const Expr low = ((corners >> bit) & 1) << join({0, 1, 2, 3, 4, 5, 6, 7});
      body(bit, table[fold(ir::Op::Or, low).to(Type::I32)]);
    });
  }

  Expr corners;
  Expr has_next;
  Expr inside;  // the bits that have a next sample
};

void count_runs(const Array& values, const Array& signs, const Array& table, const Array& edges,
                const Array& points, const Array& triangles) {
  points[0] = 0;
  triangles[0] = 0;
  parallel_for(extents_of(signs), [&](const Expr& run) {
    const Cubes cubes(signs, extents_of(values), run);
    const Ref count = var(0);
    cubes.for_each_case(table, [&](const Expr&, const Expr& entry) { count += entry >> 60; });
    const Expr next = flatten(run, extents_of(signs)) + 1;
    edges[run] = cubes.crossed();
    points[next] = fold(ir::Op::Add, count_bits(cubes.crossed()));
    triangles[next] = count;
  });
}

// A run's points are numbered axis by axis.
Expr point_number(const Array& edges, const Array& starts, const Expr& sample, const Expr& axis) {
  const Expr run = join({sample[0], sample[1], sample[2] >> 5});
  const Expr axes = join({0, 1, 2});
  const Expr before = select(axes < axis, -1, select(axes > axis, 0, lowest_bits(sample[2] & 31)));
  return starts[flatten(run, extents_of(edges))].get().to(Type::I32) +
         fold(ir::Op::Add, count_bits(edges[run] & before));
}

void place_points(const Array& values, const Array& edges, const Array& starts, const Array& points,
                  const Expr& level, const Expr& origin, const Expr& spacing) {
  parallel_for(extents_of(edges), [&](const Expr& run) {
    const Ref next = var(starts[flatten(run, extents_of(edges))].get().to(Type::I32));
    for (int axis = 0; axis < 3; ++axis) {
      for_each_bit(edges[run][axis], [&](const Expr& bit) {
        const Expr sample = join({run[0], run[1], run[2] * kRun + bit});
        const Expr step = equal(join({0, 1, 2}), axis).to(Type::I32);
        const auto height = [&](const Expr& at) {
          const Expr above = values[at].get().to(Type::F64) - level.to(real_for(values.type()));
          return min(max(above, -1e300), 1e300);
        };
        const Expr share = height(sample) / (height(sample) - height(sample + step));
        points[next] = origin + (sample + share * step) * spacing;
        next += 1;
      });
    }
  });
}

void link_points(const Array& values, const Array& signs, const Array& table, const Array& edges,
                 const Array& point_starts, const Array& starts, const Array& triangles) {
  parallel_for(extents_of(signs), [&](const Expr& run) {
    const Ref next = var(starts[flatten(run, extents_of(signs))].get().to(Type::I32));
    Cubes(signs, extents_of(values), run)
        .for_each_case(table, [&](const Expr& bit, const Expr& entry) {
          serial_for(0, (entry >> 60).to(Type::I32), [&](const Expr& t) {
            triangles[next] = vector_of(3, [&](int k) {
              const Expr edge = (entry >> (4 * (3 * t + k))).to(Type::I32) & 15;
              const Expr axis = edge >> 2;
              // Turns (0, u, v) so that the zero is at the edge's axis.
              const Expr turned = (edge & 3) << (axis + 1);
              const Expr offset = ((turned | turned >> 3) >> join({0, 1, 2})) & 1;
              return point_number(edges, point_starts,
                                  join({run[0], run[1], run[2] * kRun + bit}) + offset, axis);
            });
            next += 1;
          });
        });
  });
}

void require_arguments(const Items& values, const Isosurface& surface) {
  if (values.rank != 3 || !values.element.is_scalar()) {
    throw BadArgument(fmt::format("marching cubes takes a grid of scalars with three axes, not {}",
                                  values.describe()));
  }
  const auto is_finite = [](double x) { return std::isfinite(x); };
  const auto is_step = [](double x) { return std::isfinite(x) && x > 0; };
  if (!is_finite(surface.level) || !std::ranges::all_of(surface.origin, is_finite) ||
      !std::ranges::all_of(surface.spacing, is_step))
    throw BadArgument("the level and the origin must be finite, and the spacing positive");
  Recording::forbid("marching cubes",
                    "its sizes are read by the host, so call it after the replay");
}

}  // namespace

void marching_cubes(Library& library, const Items& values, const Isosurface& surface,
                    const std::function<MeshItems(std::int64_t, std::int64_t)>& make_room) {
  require_arguments(values, surface);
  const auto& samples = values.view.shape;
  if (std::min({samples[0], samples[1], samples[2]}) < 2) {
    make_room(0, 0);
    return;
  }
  const std::vector runs{samples[0], samples[1], chunks_of(samples[2], kRun)};
  const Items signs = library.temporary(Type::U32, {}, runs);
  const auto nan = static_cast<std::int64_t>(
      library.run("find_signs", kernel_of<find_signs>, values, surface.level, signs)[0]);
  if (nan != kNone) {
    throw BadArgument(fmt::format("the value at [{}, {}, {}] is NaN", nan / samples[2] / samples[1],
                                  nan / samples[2] % samples[1], nan % samples[2]));
  }

  const Items table = Items::on_host(cube_cases().data(), Type::U64, {}, std::ssize(cube_cases()));
  const Items edges = library.temporary(Type::U32, Shape::vector(3), runs);
  const Items points = library.temporary(Type::I64, runs[0] * runs[1] * runs[2] + 1);
  const Items triangles = library.temporary(Type::I64, points.length());
  library.run("count_runs", kernel_of<count_runs>, values, signs, table, edges, points, triangles);
  prefix_sum(library, points);
  prefix_sum(library, triangles);
  const auto read_totals = [](const Array& a, const Array& b) {
    set_results(join({a[a.extent() - 1], b[b.extent() - 1]}));
  };
  const Library::Results totals = library.run("read_totals", read_totals, points, triangles);
  if (std::max(totals[0], totals[1]) > kMostItems) {
    throw BadArgument(
        fmt::format("the surface would have {} triangles, which is too many to number", totals[1]));
  }

  const MeshItems mesh =
      make_room(static_cast<std::int64_t>(totals[0]), static_cast<std::int64_t>(totals[1]));
  if (totals[0] == 0) return;
  library.run("place_points", kernel_of<place_points>, values, edges, points, mesh.points,
              surface.level, surface.origin, surface.spacing);
  library.run("link_points", kernel_of<link_points>, values, signs, table, edges, points, triangles,
              mesh.triangles);
}

}  // namespace taichi_like::detail::library
