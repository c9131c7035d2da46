// What C++ kernels compute. Inputs come as arguments, so that nothing is folded away.
#include <cmath>
#include <cstdint>
#include <numeric>
#include <tuple>
#include <vector>

#include "tests/cpp/api_test.h"
#include "tests/support/thrown.h"

namespace taichi_like {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Float = const Expr<float>&;
using Int = const Expr<int>&;

using CppLanguage = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppLanguage);

template <class Result, class T>
constexpr bool kIs = std::is_same_v<Result, Expr<T>>;

TEST_P(CppLanguage, ConstantsFollowARunTimeFloatAndOtherOperandsPromote) {
  const auto [third, sum] = run(
      [](Float f, const Expr<double>& d, Int i, const Expr<std::uint8_t>& byte) {
        static_assert(kIs<decltype(0.5 * f), float> && kIs<decltype(f * d), double>);
        static_assert(kIs<decltype(i * 0.5F), float> && kIs<decltype(i * 0.5), double>);
        static_assert(kIs<decltype(byte + 1), int> && kIs<decltype(i + 1U), unsigned>);
        static_assert(kIs<decltype((i < 1) + (i < 2)), int> && kIs<decltype(vec(i, f)), vec2>);
        static_assert(kIs<decltype(vec(i, i) < 0), Vector<bool, 2>>);
        return std::tuple(d * (1.0 / 3), byte + 1);
      },
      1.0F, 1.0, 1, std::uint8_t{255});
  EXPECT_EQ(third, 1.0 / 3);
  EXPECT_EQ(sum, 256);
}

TEST_P(CppLanguage, ABoolShiftsAsAnInt) {
  const Kernel corners(context(), [](Float a, Float b) { return (a > 0) << 2 | (b > 0) << 1; });
  EXPECT_EQ(corners(1, 1), 6);
  EXPECT_EQ(corners(-1, 1), 2);
}

#ifdef __FLT16_MAX__
TEST_P(CppLanguage, HalfFloatsKeepElevenBits) {
  const Field<_Float16> x(context(), 2);
  x.fill(2048);
  run(
      [&](const Expr<_Float16>& step) {
        parallel_for(x, [&](auto i) { x[i] = x[i] + step * i + 0.5; });
      },
      _Float16{4});
  EXPECT_EQ(static_cast<float>(x.get(0)), 2048);
  EXPECT_EQ(static_cast<float>(x.get(1)), 2052);
}
#endif

TEST_P(CppLanguage, IntegerOperatorsAreThoseOfCpp) {
  const Kernel compute(context(), [](Int a, Int b) {
    return vec(a + b, a - b, a * b, a / b, a % b, a & b, a | b, a ^ b, a << 2, a >> 1, -a, ~a, !a,
               a == b, a != b, a<b, a <= b, a> b, a >= b, a && b, a || b, abs(a), min(a, b),
               max(a, b), pow(a, 3));
  });
  for (const auto& [a, b] : {std::pair(-7, 2), {7, -2}, {0, 5}, {3, 3}}) {
    EXPECT_THAT(compute(a, b).entries,
                ElementsAre(a + b, a - b, a * b, a / b, a % b, a & b, a | b, a ^ b, a * 4, a >> 1,
                            -a, ~a, !a, a == b, a != b, a<b, a <= b, a> b, a >= b, a && b, a || b,
                            std::abs(a), std::min(a, b), std::max(a, b), a * a * a));
  }
  const auto others = [](Int a) {
    return vec(floor_div(a, 2), mod(a, 2), popcount(a), countl_zero(-a));
  };
  EXPECT_THAT(run(others, -7).entries, ElementsAre(-4, 1, 30, 29));
}

TEST_P(CppLanguage, ClampGivesTheUpperBoundWhenBoundsAreOutOfOrder) {
  const auto clamps = [](Int a) { return vec(clamp(a, 5, 2), clamp(a, 9, 8), clamp(a, 0, -1)); };
  EXPECT_THAT(run(clamps, 3).entries, ElementsAre(2, 8, -1));
}

TEST_P(CppLanguage, MathAgreesWithTheStandardLibrary) {
  const auto got = run(
      [](Float x) {
        return vec(sqrt(x), rsqrt(x), exp(x), log(x), sin(x), cos(x), tan(x), asin(x), acos(x),
                   tanh(x), atan2(x, 2), pow(x, 1.3), floor(x), ceil(x), round(x), sign(-x),
                   clamp(x, 0, 0.5), select(x > 1, 3, x), 2.5 % x);
      },
      0.6F);
  const float x = 0.6F;
  const std::vector<float> expected{std::sqrt(x),
                                    1 / std::sqrt(x),
                                    std::exp(x),
                                    std::log(x),
                                    std::sin(x),
                                    std::cos(x),
                                    std::tan(x),
                                    std::asin(x),
                                    std::acos(x),
                                    std::tanh(x),
                                    std::atan2(x, 2.0F),
                                    std::pow(x, 1.3F),
                                    0,
                                    1,
                                    1,
                                    -1,
                                    0.5F,
                                    x,
                                    std::fmod(2.5F, x)};
  EXPECT_THAT(got.entries, Pointwise(FloatNear(1e-5), expected));
  const auto classify = [](Float y) { return vec(isnan(y), isinf(y), bit_cast<int>(y)); };
  EXPECT_THAT(run(classify, INFINITY).entries, ElementsAre(0, 1, 0x7f800000));
}

TEST_P(CppLanguage, StarIsTheMatrixProduct) {
  using Wide = Matrix<int, 2, 3>;
  const auto [right, left, gram, squares, outer, parts] = run(
      [](const Expr<Wide>& m, const Expr<ivec3>& v, Int k) {
        return std::tuple(m * v, head<2>(v) * m, m * transpose(m), hadamard(m, m),
                          outer_product(head<2>(v), v),
                          vec(row(m, k), column(m, 2), m(k, 0), v[k], v * v));
      },
      Wide{1, 2, 3, 4, 5, 6}, ivec3{1, -1, 2}, 1);
  EXPECT_THAT(right.entries, ElementsAre(5, 11));
  EXPECT_THAT(left.entries, ElementsAre(-3, -3, -3));
  EXPECT_THAT(gram.entries, ElementsAre(14, 32, 32, 77));
  EXPECT_THAT(squares.entries, ElementsAre(1, 4, 9, 16, 25, 36));
  EXPECT_THAT(outer.entries, ElementsAre(1, -1, 2, -1, 1, -2));
  EXPECT_THAT(parts.entries, ElementsAre(4, 5, 6, 3, 6, 4, -1, 1, 1, 4));
}

TEST_P(CppLanguage, VectorsHaveLengthsAndProducts) {
  const auto got = run(
      [](const Expr<vec3>& v) {
        return vec(norm(v), norm(v, 15), norm_sqr(v), norm_inv(v), normalized(v)[2],
                   dot(v, vec3{1, 1, 0}), cross(v, vec3{0, 0, 1}), cross(head<2>(v), vec2{1, 0}),
                   sum(v), min(v), max(v), any(v > 5), all(v > 5), sum(v > 2), trace(diag(v)));
      },
      vec3{2, 3, 6});
  const std::vector<float> expected{7,  8,  49, 1 / 7.0F, 6 / 7.0F, 5, 3, -2, 0,
                                    -3, 11, 2,  6,        1,        0, 2, 11};
  EXPECT_THAT(got.entries, Pointwise(FloatNear(1e-5), expected));
}

TEST_P(CppLanguage, DecompositionsGiveTheMatrixBack) {
  using Wide = Matrix<double, 3, 3>;
  const auto [errors, volume] = run(
      [](const Expr<Wide>& m) {
        const auto [u, sigma, v] = svd(m);
        const auto [rotation, stretch] = polar_decompose(m);
        return std::tuple(vec(norm(u * sigma * transpose(v) - m), norm(rotation * stretch - m),
                              norm(rotation * transpose(rotation) - Wide::identity()),
                              norm(inverse(m) * m - Wide::identity())),
                          determinant(m));
      },
      Wide{2, 1, 0, -1, 3, 1, 0, 1, 1});
  EXPECT_THAT(errors.entries, Each(testing::Lt(1e-9)));
  EXPECT_DOUBLE_EQ(volume, 5);
}

TEST_P(CppLanguage, DenseFactorsRebuildTheirMatrix) {
  using Wide = Matrix<double, 5, 5>;
  Wide given;
  for (int k = 0; k < 25; ++k) given.entries[k] = std::sin(k * k);
  const auto errors = run(
      [](const Expr<Wide>& m) {
        const auto gram = transpose(m) * m;
        const auto [q, r] = qr(m);
        const auto [values, vectors] = sym_eig(gram);
        const auto lower = cholesky(gram);
        const auto [roots, modes] =
            eig(rows(vec(0.0 * m(0, 0), -1.0), vec(4.0 + 0 * m(0, 0), 0.0)));
        return vec(norm(q * r - m), norm(lower - transpose(r)),
                   norm(vectors * diag(values) * transpose(vectors) - gram),
                   norm(m * solve(m, values) - values), norm(solve(m, gram) - inverse(m) * gram),
                   norm(make_spd(-gram, 2) / 2.0 - Wide::identity()), abs(roots(0, 1) - 2));
      },
      given);
  EXPECT_THAT(errors.entries, Each(testing::Lt(1e-9)));
}

TEST_P(CppLanguage, SpecialFunctionsMatchTheStandardLibrary) {
  const auto got = run(
      [](const Expr<double>& x) {
        return vec(atan(x), sinh(x), cosh(x), erf(x), expm1(x), log1p(x), log10(x), cbrt(x),
                   hypot(x, 2), copysign(3, -x));
      },
      0.7);
  const std::array right{
      std::atan(0.7),  std::sinh(0.7),  std::cosh(0.7), std::erf(0.7),      std::expm1(0.7),
      std::log1p(0.7), std::log10(0.7), std::cbrt(0.7), std::hypot(0.7, 2), -3.0};
  EXPECT_THAT(got.entries, testing::Pointwise(testing::DoubleNear(1e-14), right));
}

TEST_P(CppLanguage, LoopsCoverTheirRanges) {
  const auto got = run(
      [](Int n) {
        Var<Vector<int, 6>> sums;
        parallel_for(n, [&](auto i) { sums[0] += i; });
        parallel_for(range(n, 0, -3), [&](auto i) { sums[1] += i; });
        parallel_for(ndrange(range(-1, 2), n), [&](auto i, auto j) { sums[2] += i * i * j; });
        parallel_for(ndrange(2, 3, 4), [&](auto at) { sums[3] += sum(at); });
        serial_for(range(1, 5), [&](auto i) { sums[4] = sums[4] * 10 + i; });
        parallel_for(std::size_t{3}, [&](const Expr<std::int64_t>& i) { sums[5] += i; });
        return sums;
      },
      10);
  EXPECT_THAT(got.entries, ElementsAre(45, 22, 90, 72, 1234, 3));
}

TEST_P(CppLanguage, EachIterationBranchesAndLeavesOnItsOwn) {
  const Field<ivec2> found(context(), 100);
  run([&] {
    parallel_for(found, [&](auto i) {
      if_(i < 2, [] { continue_(); });
      Var n = i;
      while_([&] { return n != 1; },
             [&] {
               if_(n % 2 == 0, [&] { n /= 2; }, [&] { n = 3 * n + 1; });
               found[i][0] += 1;
             });
      serial_for(range(2, 100), [&](auto divisor) {
        if_(i % divisor != 0, [] { continue_(); });
        found[i][1] = divisor;
        break_();
      });
    });
  });
  std::vector<ivec2> expected(100);
  for (int i = 2; i < 100; ++i) {
    for (int n = i; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) ++expected[i][0];
    for (expected[i][1] = 2; i % expected[i][1] != 0;) ++expected[i][1];
  }
  EXPECT_EQ(found.to_vector(), expected);
}

TEST_P(CppLanguage, ALambdaOnTheRightOrInABranchRunsOnlyIfNeeded) {
  const Kernel count(context(), [](const Expr<bool>& flag) {
    Var<ivec3> runs;
    const auto both = flag && [&] { return atomic_add(runs[0], 1) == 0; };
    const auto either = flag || [&] { return atomic_add(runs[1], 1) != 0; };
    const auto chosen = if_(flag, [&] { return atomic_add(runs[2], 1) + 7; }, [] { return 9; });
    return vec(runs, both, either, chosen);
  });
  EXPECT_THAT(count(true).entries, ElementsAre(1, 0, 1, 1, 1, 7));
  EXPECT_THAT(count(false).entries, ElementsAre(0, 1, 0, 0, 0, 9));
}

TEST_P(CppLanguage, ANamedValueIsACopy) {
  const Field<ivec2> x(context(), 2);
  x.copy_from(std::vector<ivec2>{{1, 2}, {3, 4}});
  const auto got = run([&] {
    const auto first = x[0];
    const auto entry = x[1][1];
    x[0] = x[1];
    x[1] = first;
    Var v = first;
    const Expr before = v;
    auto copy = v;
    const auto part = v[0];
    v *= 10;
    copy[1] <<= 2;
    return vec(entry, before, part, copy, v);
  });
  EXPECT_THAT(got.entries, ElementsAre(4, 1, 2, 1, 1, 8, 10, 20));
  EXPECT_THAT(x.to_vector(), ElementsAre(ivec2{3, 4}, ivec2{1, 2}));
}

TEST_P(CppLanguage, UpdatesFromManyIterationsAllCount) {
  const int n = 100'001;
  const Field<int> tickets(context(), n);
  const Field<vec2> bins(context(), 4);
  const Field<int, 0> next(context());
  const auto got = run([&] {
    Var v = vec(0, 1, n, 0, -1, 0, 0);
    parallel_for(n, [&](auto i) {
      tickets[atomic_add(next(), 1)] = i;
      bins[i % 4] += vec(1, 2);
      v[0] -= 1;
      atomic_mul(v[1], select(i < 10, 2, 1));
      atomic_min(v[2], i + 5);
      atomic_max(v[3], i);
      v[4] &= i | 8;
      v[5] |= i;
      v[6] ^= i;
    });
    return v;
  });
  EXPECT_THAT(got.entries, ElementsAre(-n, 1024, 5, n - 1, 8, (1 << 17) - 1, n - 1));
  EXPECT_EQ(bins.get(0), (vec2{25'001, 50'002}));
  std::vector<int> drawn = tickets.to_vector();
  std::ranges::sort(drawn);
  std::vector<int> each(n);
  std::iota(each.begin(), each.end(), 0);
  EXPECT_EQ(drawn, each);
}

TEST_P(CppLanguage, RandomNumbersHaveTheirMomentsAndFollowTheSeed) {
  const auto moments = [] {
    Var<Vector<double, 4>> sums;
    parallel_for(100'000, [&](auto) {
      const auto uniform = random<vec2>();
      const auto normal = randn<double>();
      sums += vec(uniform[0], uniform[0] * uniform[1], normal, normal * normal) / 100'000;
    });
    return sums;
  };
  EXPECT_THAT(run(moments).entries,
              Pointwise(testing::DoubleNear(0.02), std::vector{0.5, 0.25, 0.0, 1.0}));

  const auto two_draws = [](std::int64_t seed) {
    const Kernel draw(Context(on_this_arch({.random_seed = seed})), [] { return random<int>(); });
    return std::vector{draw(), draw()};
  };
  const std::vector<int> draws = two_draws(1);
  EXPECT_NE(draws[0], draws[1]);
  EXPECT_EQ(draws, two_draws(1));
  EXPECT_NE(draws, two_draws(2));
}

TEST_P(CppLanguage, PrintShowsTextAndValues) {
  testing::internal::CaptureStdout();
  run([](Int i) { print("at", vec(i, 2), std::string("is"), i * 2); }, 4);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "at [4, 2] is 8\n");
}

TEST_P(CppLanguage, ASignatureGivesAGenericLambdaItsTypes) {
  const Kernel<double(std::int8_t, std::uint64_t)> add(
      context(), [](auto small, auto large) { return cast<double>(large) + small; });
  EXPECT_EQ(add(-3, std::uint64_t{1} << 40), 0x1p40 - 3);
}

TEST_P(CppLanguage, ANamedElementKeepsItsValueWhenItIsReturnedOrCopied) {
  const Field<ivec2> x(context(), 1);
  const auto exchange = [&](const ivec2& value) {
    auto old = x[0];
    x[0] = value;
    return old;
  };
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  const auto pass = [](auto value) { return value; };
  x.set(0, {1, 2});
  EXPECT_EQ(run([&](Int k) { return Expr<int>(exchange({3, 4})[k]); }, 1), 2);
  const ivec2 seen = run([&] {
    const auto old = x[0];
    const auto second = pass(old)[1];
    x[0] = ivec2{5, 6};
    return vec(old[0], second);
  });
  EXPECT_EQ(seen, (ivec2{3, 4}));
  const auto add_to_a_copy = [&] {
    const auto old = x[0];
    pass(old) += 1;
  };
  EXPECT_THAT(thrown<KernelError>([&] { run(add_to_a_copy); }), testing::HasSubstr("a copy"));
  // The branch loads x[0] before its entry is chosen.
  run([&](Int k) { x[0][if_(k > 0, [] { return 1; }, [] { return 0; })] = 9; }, 1);
  EXPECT_EQ(x.get(0), (ivec2{5, 9}));
}

TEST_P(CppLanguage, NarrowIntegersOfMixedSignsMeetAsInts) {
  const auto compare = [](const Expr<std::int8_t>& a, const Expr<std::uint8_t>& b,
                          const Expr<std::uint16_t>& c) {
    return std::tuple(a < b, a == b, a / b, min(a, c));
  };
  EXPECT_EQ(run(compare, std::int8_t{-1}, std::uint8_t{255}, std::uint16_t{7}),
            std::tuple(true, false, 0, -1));
}

TEST_P(CppLanguage, IncrementsAreAtomic) {
  const Field<int> counts(context(), 2);
  const int total = run([&] {
    Var<int> sum;
    parallel_for(1000, [&](auto) {
      counts[0]++;
      --counts[1];
      ++sum;
    });
    sum--;
    return sum;
  });
  EXPECT_EQ(total, 999);
  EXPECT_THAT(counts.to_vector(), ElementsAre(1000, -1000));
}

TEST_P(CppLanguage, AnAtomicExtremumRefusesAConstantThatWouldWrap) {
  const Field<std::uint8_t, 0> level(context());
  run([&] { atomic_max(level(), 255); });
  EXPECT_EQ(level.get(), 255);
  for (const int limit : {256, -1}) {
    EXPECT_THAT(thrown<KernelError>([&] { run([&] { atomic_min(level(), limit); }); }),
                testing::HasSubstr("does not fit"));
  }
}

}  // namespace
}  // namespace taichi_like
