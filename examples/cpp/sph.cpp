// A dam breaks over a rock, which is a triangle mesh: weakly compressible SPH with a particle
// struct. It writes a picture of the splash to sph.ppm, and then lets the water come to rest.
#include <cmath>
#include <fstream>
#include <numbers>
#include <tuple>
#include <vector>

#include "example.h"

using Float = ti::Expr<float>;
using Int = ti::Expr<int>;
using Vec = ti::Expr<ti::vec3>;

constexpr ti::vec3 kTank{1, 1, 0.25F};
constexpr ti::ivec3 kBlock{16, 24, 9};  // of particles
constexpr int kCount = kBlock[0] * kBlock[1] * kBlock[2];
constexpr float kSpacing = 0.025F;
constexpr float kRadius = 2.4F * kSpacing;
constexpr float kMass = kSpacing * kSpacing * kSpacing;  // at a density of 1
constexpr float kGravity = 9.8F;
constexpr float kSoundSpeed = 15;
constexpr float kDt = 0.25F * kRadius / kSoundSpeed;
// Of Wendland's kernel, times the mass.
constexpr float kPeak = kMass * 21 / (2 * std::numbers::pi_v<float> * kRadius * kRadius * kRadius);

struct Particle {
  ti::vec3 x, v, a;
  float density, pressure;
  TAICHI_LIKE_STRUCT(Particle, x, v, a, density, pressure)
};

ti::geometry::TriangleMesh<> make_rock(const ti::Context& context) {
  const ti::Field<float, 3> distance(context, {32, 32, 32}, {-16, -16, -16});
  ti::Kernel(context, [&] {
    ti::parallel_for(distance, [&](const ti::Expr<ti::ivec3>& i) {
      const auto p = 0.012F * i;
      distance[i] = norm(p) - 0.13F - 0.015F * sin(40 * p[0]) * sin(40 * p[1]) * cos(30 * p[2]);
    });
  })();
  const auto [points, triangles] =
      ti::geometry::marching_cubes(distance, 0, {0.7, 0.03, 0.125}, {0.012, 0.012, 0.012});
  return {context, points, triangles};
}

// A stiff, damped spring, within one spacing of a surface.
Vec push(const ti::Expr<Particle>& p, const Float& distance, const Vec& normal) {
  constexpr float kRate = kSoundSpeed / kRadius;
  const auto strength = kRate * kRate * (kSpacing - distance) - 0.5F * kRate * dot(p.v, normal);
  return select(distance < kSpacing, max(strength, 0), 0) * normal;
}

Vec support(const ti::Expr<Particle>& p, const ti::geometry::TriangleMesh<>& rock) {
  ti::Var<ti::vec3> total;
  for (int axis = 0; axis < 3; ++axis) {
    ti::vec3 inwards{};
    inwards[axis] = 1;
    total += push(p, p.x[axis], inwards) + push(p, kTank[axis] - p.x[axis], -Vec(inwards));
  }
  const auto near = rock.closest_point(p.x, kSpacing);
  ti::if_(near.hit, [&] { total += push(p, near.distance, normalized(p.x - near.point, 1e-9F)); });
  return total;
}

// The acceleration that one particle gives another.
Vec repulsion(const ti::Expr<Particle>& p, const ti::Expr<Particle>& other,
              const Float& viscosity) {
  const auto gap = p.x - other.x;
  const auto drag = viscosity * kSoundSpeed * kRadius * dot(other.v - p.v, gap) /
                    (norm_sqr(gap) + 0.01F * kRadius * kRadius);
  const auto slope = 20 * kPeak / (kRadius * kRadius) * pow(1 - norm(gap) / kRadius, 3);
  return (p.pressure / pow(p.density, 2) + other.pressure / pow(other.density, 2) + drag) * slope *
         gap;
}

// A view from the front, in which fast water is white.
void write_picture(const ti::Context& context, const ti::Field<Particle>& particles,
                   const ti::algorithms::HashGrid<>& grid,
                   const ti::geometry::TriangleMesh<>& rock) {
  constexpr int kWidth = 800;
  constexpr int kHeight = 480;
  const ti::Field<ti::Vector<std::uint8_t, 3>, 2> picture(context, {kHeight, kWidth});
  ti::Kernel(context, [&] {
    ti::parallel_for(picture, [&](const Int& row, const Int& column) {
      const Vec eye = vec(column + 0.5F, kHeight - 0.5F - row, kWidth * kTank[2]) / kWidth;
      const auto stone = rock.cast_ray(eye + ti::vec3{0, 0, 1}, ti::vec3{0, 0, -1});
      ti::Var colour = select(stone.hit, Vec(ti::vec3{0.7F, 0.55F, 0.4F}) * stone.normal[2], 0.08F);
      ti::serial_for(ti::range(20, 0, -1), [&](const Int& layer) {
        const auto depth = layer * kTank[2] / 20;
        const auto here = eye - vec(0.F, 0.F, depth);
        ti::if_(1 + depth > stone.distance, [] { ti::continue_(); });
        ti::serial_for(grid.query(here, 0.6F * kSpacing), [&](const Int& j) {
          colour += 0.15F * (ti::vec3{0.05F, 0.35F, 0.85F} + norm(particles[j].v) / 4 - colour);
        });
      });
      picture(row, column) = ti::cast<std::uint8_t>(255 * min(max(colour, 0), 1));
    });
  })();
  const auto pixels = picture.to_vector();
  std::ofstream file("sph.ppm", std::ios::binary);
  file << "P6 " << kWidth << ' ' << kHeight << " 255\n";
  file.write(reinterpret_cast<const char*>(pixels.data()), 3L * kWidth * kHeight);
  if (!file.flush()) throw std::runtime_error("cannot write sph.ppm in this folder");
}

void sph_example(const ti::Context& context) {
  const ti::Field<Particle> particles(context, kCount);
  const ti::algorithms::HashGrid<> grid(context, kCount, kRadius);
  const auto rock = make_rock(context);
  ti::Kernel(context, [&] {
    ti::parallel_for(particles, [&](const Int& i) {
      const auto cell = vec(i / kBlock[2] / kBlock[1], i / kBlock[2] % kBlock[1], i % kBlock[2]);
      particles[i].x = (cell + 1 + 0.02F * ti::random<ti::vec3>()) * kSpacing;
    });
  })();

  const ti::Kernel advance(context, [&](const Float& viscosity) {
    ti::parallel_for(particles, [&](const Int& i) {
      const auto here = particles[i].x;
      ti::Var density = 0.F;
      ti::serial_for(grid.query(here, kRadius), [&](const Int& j) {
        const auto q = norm(here - particles[j].x) / kRadius;
        density += kPeak * pow(1 - q, 4) * (1 + 4 * q);
      });
      particles[i].density = density;
      particles[i].pressure = kSoundSpeed * kSoundSpeed * max(density - 1, 0);
    });
    ti::parallel_for(particles, [&](const Int& i) {
      const ti::Expr p = particles[i];
      ti::Var a = support(p, rock) - ti::vec3{0, kGravity, 0};
      ti::serial_for(grid.query(p.x, kRadius),
                     [&](const Int& j) { a += repulsion(p, particles[j], viscosity); });
      particles[i].a = a;
    });
    ti::parallel_for(particles, [&](const Int& i) {
      particles[i].v += kDt * particles[i].a;
      particles[i].x += kDt * particles[i].v;
    });
  });

  const auto run_for = [&](float seconds, float viscosity) {
    for (int step = 0; step < std::lround(seconds / kDt); ++step) {
      if (step % 50 == 0) ti::algorithms::sort_by_cell(particles.x, kRadius, {particles});
      grid.build(particles.x);
      advance(viscosity);
    }
  };
  const ti::Kernel measure(context, [&] {
    ti::Var<float> lift;
    ti::Var<float> energy;
    ti::Var clearance = 1.F;
    ti::parallel_for(particles, [&](const Int& i) {
      const ti::Expr p = particles[i];
      lift += support(p, rock)[1] / kCount;
      energy += (norm_sqr(p.v) / 2 + kGravity * p.x[1]) / kCount;
      atomic_min(clearance, rock.signed_distance(p.x));
    });
    return std::tuple(lift, energy, clearance);
  });

  const float initial_energy = std::get<1>(measure());
  run_for(0.33F, 0.02F);
  write_picture(context, particles, grid, rock);
  const auto [unused, energy, clearance] = measure();
  check("energy in the splash, over the initial one", energy / initial_energy, 1);
  check("depth of the deepest particle in the rock", -clearance, 0);
  run_for(2, 0.3F);
  check("error of the support against the weight", std::abs(std::get<0>(measure()) / kGravity - 1),
        0.02);
}

int main(int argc, char** argv) { return run(argc, argv, sph_example); }
