// Loads a checkpoint, doubles what it holds, and saves it: doubling ARCH SOURCE TARGET.
#include <taichi_like/taichi_like.h>

#include <iostream>

namespace ti = taichi_like;

struct Particle {
  ti::vec2 x;
  bool is_free;
  TAICHI_LIKE_STRUCT(Particle, x, is_free)
};

int main(int /*argc*/, char** argv) {
  const ti::Context context(
      {.arch = argv[1] == std::string("cuda") ? ti::Arch::kCuda : ti::Arch::kCpu});
  const ti::Field<Particle> particles(context, 3);
  const auto heat = ti::Field<double, 2>(context, {2, 3}, {-1, 0}).with_grad();
  const ti::Ndarray<ti::Matrix<std::int16_t, 2, 3>, 0> table(context);
  double time = 0;
  float limit = 0;
  std::uint8_t step = 0;
  const std::vector<ti::checkpoint::Entry> state{{"particles", particles}, {"wärme", heat},
                                                 {"table", table},         {"time", time},
                                                 {"limit", limit},         {"step", step}};
  try {
    ti::checkpoint::load(context, argv[2], state);
    ti::Kernel(context, [&] {
      ti::parallel_for(particles, [&](auto i) { particles[i].x *= 2; });
      ti::parallel_for(heat, [&](auto i, auto j) { heat(i, j) *= 2; });
    })();
    time *= 2;
    step *= 2;
    ti::checkpoint::save(context, argv[3], state);
  } catch (const ti::checkpoint::FileError& error) {
    std::cout << error.what() << (particles.get(1).x[0] == 0 ? " [untouched]" : "");
  }
}
