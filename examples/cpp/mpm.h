// Water, jelly and snow, by the moving least squares material point method, as in ../mpm2d.py.
//
// Particles carry the material. Each step hands their momentum and stress to a grid, applies
// gravity and the walls there, and reads the new velocities back.
#pragma once

#include <taichi_like/taichi_like.h>

namespace mpm {

namespace ti = taichi_like;
using ti::Expr, ti::Field, ti::Var, ti::mat2, ti::vec, ti::vec2, ti::vec3;

constexpr int kWater = 0, kJelly = 1, kSnow = 2;
constexpr double kWaterBulkModulus = 500;
constexpr vec2 kJellyModuli{25, 100};  // Lame's mu and lambda
constexpr vec2 kSnowModuli{130, 90};
constexpr vec2 kSnowElasticRange{0.985, 1.003};  // of stretch; beyond it, snow packs or tears
constexpr double kSnowHardening = 8;
constexpr int kWallCells = 3;
constexpr double kGravity = 9.8;

// The Kirchhoff stress of a solid that resists every change but rotation.
inline Expr<mat2> corotated_stress(const Expr<mat2>& f, const Expr<mat2>& rotation,
                                   const Expr<float>& mu, const Expr<float>& lambda) {
  const auto j = determinant(f);
  const auto shear = 2 * mu * (f - rotation) * transpose(f);
  return shear + lambda * (j - 1) * j * mat2::identity();
}

// For each axis, the quadratic B-spline's weights of three nodes, at 0, 1 and 2.
inline auto spline_weights(const Expr<vec2>& offset) {
  return rows(pow(1.5 - offset, 2) / 2, 0.75 - pow(offset - 1, 2), pow(offset - 0.5, 2) / 2);
}

// Particles in the unit square, each with a quarter of a grid cell's area.
struct Simulation {
  ti::Context context;
  int count;
  int cells;
  double dt = 0.0125 / cells;
  double area = 0.25 / cells / cells;
  Field<int> material{context, count};
  Field<float> mass{context, count};
  Field<vec2> position{context, count};
  Field<vec2> velocity{context, count};
  Field<mat2> velocity_gradient{context, count};
  Field<mat2> deformation{context, count};  // its elastic part
  Field<float> volume{context, count};      // of water, and of snow at rest; at first 1
  Field<vec3, 2> grid{context, {cells + 1, cells + 1}};  // momentum, then velocity; and mass

  ti::Kernel<void()> step{context, [this] {
                            grid.fill({});
                            ti::parallel_for(position, [&](auto p) { scatter(p); });
                            ti::parallel_for(grid, [&](auto node) { move(node); });
                            ti::parallel_for(position, [&](auto p) { gather(p); });
                          }};

  // Strains a particle by one step, and gives its Kirchhoff stress.
  Expr<mat2> deform(const Expr<int>& p) const {
    const auto strain = dt * velocity_gradient[p];
    Var f = deformation[p] + strain * deformation[p];
    Var j = volume[p];
    Var<mat2> stress;
    const auto flow = [&] {
      j = min(j * (1 + trace(strain)), 1);  // water parts rather than stretches
      stress = kWaterBulkModulus * (j - 1) * j * mat2::identity();
    };
    ti::if_(material[p] == kWater, flow, [&] {
      const auto [u, stretch, v] = svd(f);
      Var moduli = kJellyModuli;
      ti::if_(material[p] == kSnow, [&] {
        const auto [least, most] = kSnowElasticRange.entries;
        const auto kept = clamp(vec(stretch(0, 0), stretch(1, 1)), least, most);
        j = clamp(j * determinant(stretch) / (kept[0] * kept[1]), 0.6, 8);
        f = u * diag(kept) * transpose(v);
        moduli = kSnowModuli * min(exp(kSnowHardening * (1 - j)), 3);
      });
      stress = corotated_stress(f, u * transpose(v), moduli[0], moduli[1]);
      deformation[p] = f;
    });
    volume[p] = j;
    return stress;
  }

  void scatter(const Expr<int>& p) const {
    const auto corner = cast<int>(position[p] * cells - 0.5);
    const auto offset = position[p] * cells - corner;
    const auto weights = spline_weights(offset);
    const auto m = mass[p];
    const auto momentum = m * velocity[p];
    // How the momentum that a node receives varies with its distance in cells.
    Var slope = m / cells * velocity_gradient[p];
    slope -= 4 * cells * dt * area * deform(p);
    for (const int i : {0, 1, 2}) {
      for (const int j : {0, 1, 2}) {
        const auto share = vec(momentum + slope * (vec(i, j) - offset), m);
        grid[corner + vec(i, j)] += weights(i, 0) * weights(j, 1) * share;
      }
    }
  }

  void move(const Expr<ti::ivec2>& node) const {
    const auto m = grid[node][2];
    ti::if_(m > 0, [&] {
      Var v = head<2>(grid[node]) / m - vec2{0, static_cast<float>(kGravity * dt)};
      v = select(node < kWallCells, max(v, 0), v);
      v = select(node > cells - kWallCells, min(v, 0), v);
      grid[node] = vec(v, m);
    });
  }

  void gather(const Expr<int>& p) const {
    const auto corner = cast<int>(position[p] * cells - 0.5);
    const auto offset = position[p] * cells - corner;
    const auto weights = spline_weights(offset);
    Var<vec2> v;
    Var<mat2> moment;
    for (const int i : {0, 1, 2}) {
      for (const int j : {0, 1, 2}) {
        const auto share = weights(i, 0) * weights(j, 1) * head<2>(grid[corner + vec(i, j)]);
        v += share;
        moment += outer_product(share, vec(i, j) - offset);
      }
    }
    velocity[p] = v;
    velocity_gradient[p] = 4 * cells * moment;
    position[p] = clamp(position[p] + dt * v, 1.0 / cells, 1 - 1.0 / cells);
  }
};

}  // namespace mpm
