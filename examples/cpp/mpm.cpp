// Blocks of water, jelly and snow fall and hit the floor. The method is in mpm.h.
#include "mpm.h"

#include <cmath>
#include <tuple>

#include "example.h"

constexpr int kCells = 96;
constexpr int kSide = 40;  // particles along a block's edge

void mpm_example(const ti::Context& context) {
  const mpm::Simulation scene{context, 3 * kSide * kSide, kCells};
  scene.deformation.fill(ti::mat2::identity());
  scene.volume.fill(1);
  scene.mass.fill(static_cast<float>(scene.area));

  const ti::Kernel place(context, [&] {
    ti::parallel_for(ti::ndrange(3, kSide, kSide), [&](auto block, auto i, auto j) {
      const auto p = (block * kSide + i) * kSide + j;
      scene.material[p] = block;
      scene.position[p] = vec(0.1F + 0.3F * block, 0.3) + vec(i, j) * (0.5F / kCells);
    });
  });
  // The particles' mean velocity and lowest height, and the grid's part of their mass.
  const ti::Kernel measure(context, [&] {
    ti::Var<double> speed;
    ti::Var<float> lowest = 1;
    ti::Var<double> mass;
    ti::parallel_for(scene.position, [&](auto p) {
      speed -= scene.velocity[p][1];
      atomic_min(lowest, scene.position[p][1]);
    });
    ti::parallel_for(scene.grid, [&](auto node) { mass += scene.grid[node][2]; });
    return std::tuple(speed / scene.count, lowest, mass / (scene.count * scene.area));
  });
  const auto advance = [&](int steps) {
    for (int k = 0; k < steps; ++k) scene.step();
    return measure();
  };

  place();
  const double free_fall = mpm::kGravity * scene.dt * 1000;
  check("relative error of free fall", std::abs(std::get<0>(advance(1000)) / free_fall - 1), 1e-3);
  const auto [speed, lowest, mass] = advance(2000);
  check("speed after the impact, over free fall", std::abs(speed) / (3 * free_fall), 0.5);
  check("cells between the floor and the lowest", std::abs(lowest * kCells - mpm::kWallCells), 1.5);
  check("relative error of the grid's mass", std::abs(mass - 1), 1e-5);
}

int main(int argc, char** argv) { return run(argc, argv, mpm_example); }
