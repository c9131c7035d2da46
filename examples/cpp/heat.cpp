// The heat equation on a square plate with cold edges, checked against the decay of a sine mode.
#include <cmath>
#include <numbers>

#include "example.h"

constexpr int kSize = 256;
constexpr int kSteps = 2000;
// Diffusivity * time step / cell size ^ 2. The explicit scheme is stable up to 1/4.
constexpr double kDiffusionNumber = 0.24;
constexpr float kWaveNumber = 3 * std::numbers::pi / (kSize - 1);

using Plate = ti::Field<float, 2>;

// An ordinary function becomes part of each kernel that calls it.
void diffuse(const Plate& u, const Plate& next) {
  const auto inside = ti::range(1, kSize - 1);
  ti::parallel_for(ti::ndrange(inside, inside), [&](auto i, auto j) {
    const auto around = u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1);
    next(i, j) = u(i, j) + kDiffusionNumber * (around - 4 * u(i, j));
  });
}

void heat_example(const ti::Context& context) {
  const Plate u(context, {kSize, kSize});
  const Plate halfway(context, {kSize, kSize});
  const auto mode = [](auto i, auto j) { return sin(kWaveNumber * i) * sin(kWaveNumber * j); };

  const ti::Kernel start(
      context, [&] { ti::parallel_for(u, [&](auto i, auto j) { u(i, j) = mode(i, j); }); });
  const ti::Kernel take_two_steps(context, [&] {
    diffuse(u, halfway);
    diffuse(halfway, u);
  });
  const ti::Kernel error(context, [&](const ti::Expr<float>& amplitude) {
    ti::Var<float> largest = 0;
    ti::parallel_for(
        u, [&](auto i, auto j) { atomic_max(largest, abs(u(i, j) - amplitude * mode(i, j))); });
    return largest;
  });

  start();
  for (int step = 0; step < kSteps; step += 2) take_two_steps();
  const double decay = 1 - 4 * kDiffusionNumber * (1 - std::cos(double{kWaveNumber}));
  check("largest error", error(static_cast<float>(std::pow(decay, kSteps))), 1e-4);
}

int main(int argc, char** argv) { return run(argc, argv, heat_example); }
