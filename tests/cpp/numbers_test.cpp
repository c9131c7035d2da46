// Which C++ expressions fast math fuses, and results that fit though their squares do not.
#include <cmath>
#include <tuple>

#include "tests/cpp/api_test.h"

namespace taichi_like {
namespace {

using Float = const Expr<float>&;

using CppNumbers = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppNumbers);

TEST_P(CppNumbers, OnlyAProductThatIsWrittenInASumIsFused) {
  constexpr float kFactor = 0.1F;
  constexpr float kSquare = kFactor * kFactor;
  const auto [written, added, named, passed, subtracted, both] = run(
      [](Float a, Float b, Float minus_square) {
        const auto shifted = [&](Float value) { return value + minus_square; };
        const auto product = a * b;
        Var total = minus_square;
        total += a * b;
        return std::tuple(a * b + minus_square, total, product + minus_square, shifted(a * b),
                          a * a - b * b, a * a + -b * b);
      },
      kFactor, kFactor, -kSquare);
  const float residual = std::fma(kFactor, kFactor, -kSquare);
  ASSERT_NE(residual, 0);
  EXPECT_EQ(std::tuple(written, added), std::tuple(residual, residual));
  EXPECT_EQ(std::tuple(named, passed, subtracted, both), std::tuple(0, 0, 0, 0));
}

TEST_P(CppNumbers, ExactQuotientsAreExactInAnyUnits) {
  const auto [cell, axis, entry] = run(
      [](Float x, Float unit) {
        return std::tuple(x / 41, normalized(vec(0, x * unit, 0))[1],
                          inverse(unit * mat4::identity())(2, 2) * unit);
      },
      41.0F, 0x1p80F);
  EXPECT_EQ(std::tuple(cell, axis, entry), std::tuple(1, 1, 1));
}

#ifdef __FLT16_MAX__
TEST_P(CppNumbers, HalvesAreSquaredAsFloats) {
  const auto length = [](Float x) { return cast<float>(norm(cast<_Float16>(vec(3 * x, 4 * x)))); };
  EXPECT_EQ(run(length, 200.0F), 1000);
}
#endif

}  // namespace
}  // namespace taichi_like
