// The algorithms, geometry, solvers, SIMT and profiler. Python's tests go deeper into the same
// code.
#include <algorithm>
#include <numbers>
#include <numeric>

#include "tests/cpp/api_test.h"

namespace taichi_like {
namespace {

using Int = Expr<int>;
using testing::ContainsRegex, testing::DoubleNear, testing::Each, testing::ElementsAre,
    testing::FloatNear, testing::HasSubstr, testing::IsEmpty, testing::Pointwise,
    testing::ThrowsMessage;

struct Particle {
  vec3 x;
  int id;
  TAICHI_LIKE_STRUCT(Particle, x, id)
};

class CppLibrary : public ApiTest {
 protected:
  Field<Particle> line_of(int count) const {
    const Field<Particle> particles(context(), count);
    run([&] {
      parallel_for(particles, [&](const Int& i) {
        particles[i].x = vec(cast<float>(count - 1 - i), 0.F, 0.F);
        particles[i].id = i;
      });
    });
    return particles;
  }

  geometry::TriangleMesh<> unit_ball() const {
    const Field<float, 3> values(context(), {24, 24, 24}, {-12, -12, -12});
    run([&] { parallel_for(values, [&](const Expr<ivec3>& i) { values[i] = norm(i * 0.1F); }); });
    const auto [points, triangles] = geometry::marching_cubes(values, 1, {}, {0.1, 0.1, 0.1});
    EXPECT_EQ(points.size() - triangles.size() / 2, 2U);
    return {context(), points, triangles};
  }
};
INSTANTIATE_FOR_EACH_ARCH(CppLibrary);

TEST_P(CppLibrary, ScansAndSortsMoveWholeStructs) {
  const Field<Particle> particles = line_of(5);
  const Ndarray<int> keys(context(), 5);
  const Field<int, 2> table(context(), {5, 2});
  table.set({3, 1}, 7);
  keys.copy_from(std::vector{2, 1, 2, -4, 1});
  algorithms::sort(keys, {particles, table});
  EXPECT_THAT(particles.id.to_vector(), ElementsAre(3, 1, 4, 0, 2));
  EXPECT_EQ(table.get({0, 1}), 7);
  algorithms::prefix_sum(keys);
  EXPECT_THAT(keys.to_vector(), ElementsAre(-4, -3, -2, 0, 2));
  algorithms::sort_by_cell(particles.x, 1, {particles});
  EXPECT_THAT(particles.id.to_vector(), ElementsAre(4, 3, 2, 1, 0));
  EXPECT_THAT([&] { algorithms::sort(keys, {line_of(4)}); },
              ThrowsMessage<ArgumentError>(ContainsRegex("library_test.cpp:.*same length")));
}

TEST_P(CppLibrary, QueriesAreLoopsThatBreakAndContinue) {
  const Field<Particle> particles = line_of(30);
  const algorithms::HashGrid<3> grid(context(), 30, 2);
  grid.build(particles.x);
  const geometry::Bvh boxes(particles.x, particles.x);
  const ivec3 counts = run([&] {
    Var<ivec3> found;
    parallel_for(particles, [&](const Int& i) {
      const auto x = particles[i].x;
      serial_for(grid.query(x, 2.5), [&](const Int& j) {
        if_(i == j, [] { continue_(); });
        found[0] += 1;
      });
      serial_for(boxes.query(x - 2.5F, x + 2.5F), [&](const Int& j) { found[1] += i != j; });
      serial_for(boxes.query(x - 99.F, x + 99.F), [&](const Int&) {
        found[2] += 1;
        break_();
      });
    });
    return found;
  });
  EXPECT_EQ(counts, (ivec3{114, 114, 30}));
}

TEST_P(CppLibrary, AMeshAnswersAndHasGradients) {
  const auto ball = unit_ball();
  const auto x = Field<vec3, 0>(context()).with_grad();
  const auto loss = Field<float, 0>(context()).with_grad();
  const Kernel look(context(), [&] {
    const auto ray = ball.cast_ray(vec3{0, 0, 5}, vec3{0, 0, -2});
    return vec(ball.signed_distance(vec3{}), ray.distance, ray.normal[2],
               norm(ball.closest_point(vec3{3, 4, 0}).point), ball.winding_number(vec3{}));
  });
  EXPECT_THAT(look().entries, Pointwise(FloatNear(0.05F), {-1.F, 4.F, 1.F, 1.F, 1.F}));

  const Kernel grow(context(), [&] {
    parallel_for(ball.points(), [&](const Int& i) { ball.points()[i] *= 2; });
  });
  const Kernel measure(context(), [&] { loss() = ball.signed_distance(x()); });
  grow();
  x.set({}, {6, 8, 0});
  tape(loss, [&] {
    ball.refit();
    measure();
  });
  EXPECT_NEAR(loss.get(), 8, 0.02);
  EXPECT_THAT(x.grad().get().entries, Pointwise(FloatNear(0.02F), {0.6F, 0.8F, 0.F}));

  EXPECT_THAT([&] { geometry::TriangleMesh(ball.points(), std::vector{ivec3{0, 1, -1}}); },
              ThrowsMessage<ArgumentError>(ContainsRegex("library_test.cpp:.*has the index -1")));
}

TEST_P(CppLibrary, RigidMotionIsTheSameOnTheHostAndInKernels) {
  using namespace geometry;
  const vec4 turn = quat_from_axis_angle(vec3{0, 0, 2}, std::numbers::pi / 2);
  const auto pose = transform(vec3{1, 0, 0}, turn);
  const vec3 moved =
      run([&](const Expr<vec3>& p) { return transform_point(pose, p); }, vec3{1, 0, 0});
  EXPECT_THAT(moved.entries, Pointwise(FloatNear(1e-6F), {1.F, 1.F, 0.F}));
  EXPECT_THAT(transform_point(transform_inverse(pose), moved).entries,
              Pointwise(FloatNear(1e-6F), {1.F, 0.F, 0.F}));
}

TEST_P(CppLibrary, EachSolverConvergesAndGainsFromAPreconditioner) {
  using In = Array<const double>;
  constexpr int kSize = 40;
  const Kernel multiply(context(), [&](In v, Array<double> product) {
    parallel_for(v, [&](const Int& i) {
      product[i] = (i * i + 3) * v[i] - v[(i + 1) % kSize] - v[(i + kSize - 1) % kSize];
    });
  });
  const Kernel divide(context(), [](In r, Array<double> z) {
    parallel_for(r, [&](const Int& i) { z[i] = r[i] / (i * i + 3); });
  });
  const Ndarray<double> b(context(), kSize), ones(context(), kSize);
  const Field<double> x(context(), kSize);
  ones.fill(1);
  multiply(ones, b);
  for (const auto method :
       {linalg::Method::kCg, linalg::Method::kBicgstab, linalg::Method::kGmres}) {
    const linalg::Options options{.method = method, .tolerance = 1e-8, .restart = kSize};
    x.fill(0);
    const linalg::Outcome plain = linalg::solve(multiply, b, x, options);
    x.fill(0);
    const linalg::Outcome helped = linalg::solve(multiply, divide, b, x, options);
    EXPECT_TRUE(plain.converged() && helped.converged());
    EXPECT_LT(2 * helped.iterations, plain.iterations);
    EXPECT_THAT(x.to_vector(), Each(DoubleNear(1, 1e-8)));
  }
  x.fill(0);
  EXPECT_EQ(linalg::solve(multiply, b, x, {.max_iterations = 2}).ending, linalg::Ending::kRanOut);
  EXPECT_THAT([&] { (void)linalg::solve(multiply, b, Ndarray<double>(context(), 3)); },
              ThrowsMessage<ArgumentError>(HasSubstr("need one shape")));
}

TEST_P(CppLibrary, ThreadsOfABlockCooperateOnCuda) {
  const Field<double> sums(context(), 128);
  const auto body = [&] {
    simt::block_dim(64);
    parallel_for(sums, [&](const Int& i) {
      const simt::SharedArray<double> warps(2);
      Var sum = cast<double>(i);
      for (int step = 16; step > 0; step /= 2) sum = sum + simt::shuffle_xor(sum, step);
      if_(simt::thread_idx() % 32 == 0, [&] { warps[simt::thread_idx() / 32] = sum; });
      const auto odd = simt::block_count(i % 2);
      sums[i] = warps[0] + warps[1] + odd + simt::ballot(i % 32 < 2);
    });
  };
  if (context().arch() == Arch::kCpu) {
    EXPECT_THAT([&] { run(body); }, ThrowsMessage<KernelError>(HasSubstr("need CUDA")));
    return;
  }
  run(body);
  EXPECT_EQ(sums.get(5), 2016 + 35);
  EXPECT_EQ(sums.get(127), 6112 + 35);
}

TEST_P(CppLibrary, TheProfilerCountsRunsAndFaultsNameTheirLine) {
  EXPECT_THROW(profiler::tasks(context()), SettingError);
  const Context watched(on_this_arch({.kernel_profiler = true, .check_finite = true}));
  const Field<float> x(watched, 100);
  const Kernel invert(watched, [&](const Expr<float>& by) {
    parallel_for(x, [&](const Int& i) { x[i] = 1 / by; });
  });
  invert(1);
  invert(2);
  EXPECT_THAT(profiler::tasks(watched), ElementsAre(testing::Field(&profiler::Task::runs, 2)));
  EXPECT_THAT(profiler::report(watched), HasSubstr("loop at library_test.cpp:"));
  profiler::clear(watched);
  EXPECT_THAT(profiler::tasks(watched), IsEmpty());
  EXPECT_THAT([&] { invert(0); }, ThrowsMessage<AssertionError>(HasSubstr("made an infinity")));
}

}  // namespace
}  // namespace taichi_like
