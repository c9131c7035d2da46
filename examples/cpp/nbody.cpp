// A ball of stars collapses, in units where G = 1. The leapfrog scheme keeps energy and momentum.
#include <cmath>
#include <tuple>

#include "example.h"

constexpr int kStars = 2048;
constexpr float kMass = 1.0F / kStars;
constexpr float kSoftening = 0.1F * 0.1F;  // keeps the force of a close encounter finite

void nbody_example(const ti::Context& context) {
  const ti::Field<ti::vec3> x(context, kStars, ti::Layout::kSoa);
  const ti::Field<ti::vec3> v(context, kStars, ti::Layout::kSoa);

  const ti::Kernel scatter(
      context, [&] { ti::parallel_for(x, [&](auto i) { x[i] = 0.5 * ti::randn<ti::vec3>(); }); });

  const ti::Kernel step(context, [&](const ti::Expr<float>& dt) {
    const auto drift = [&](auto i) { x[i] += dt / 2 * v[i]; };
    ti::parallel_for(x, drift);
    ti::parallel_for(x, [&](auto i) {
      const auto here = x[i];
      ti::Var<ti::vec3> pull = 0;
      ti::serial_for(kStars, [&](auto j) {
        const auto gap = x[j] - here;
        pull += kMass * pow(norm_inv(gap, kSoftening), 3) * gap;
      });
      v[i] += dt * pull;
    });
    ti::parallel_for(x, drift);
  });

  const ti::Kernel measure(context, [&] {
    ti::Var<double> kinetic;
    ti::Var<double> potential;
    ti::Var<ti::vec3> momentum;
    ti::parallel_for(x, [&](auto i) {
      kinetic += kMass * norm_sqr(v[i]) / 2;
      momentum += kMass * v[i];
      ti::serial_for(
          i, [&](auto j) { potential -= kMass * kMass * norm_inv(x[j] - x[i], kSoftening); });
    });
    return std::tuple(kinetic, potential, norm(momentum));
  });

  scatter();
  const double energy = std::get<1>(measure());
  for (int k = 0; k < 100; ++k) step(0.01F);
  const auto [kinetic, potential, momentum] = measure();
  check("relative drift of the energy", std::abs((kinetic + potential) / energy - 1), 1e-3);
  check("momentum", momentum, 1e-5);
  check("initial over kinetic energy, as stars fall", -energy / kinetic, 5);
}

int main(int argc, char** argv) { return run(argc, argv, nbody_example); }
