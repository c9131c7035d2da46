// What the host gives to fields and to captures is checked.
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/cpp/api_test.h"
#include "tests/support/thrown.h"

namespace taichi_like {
namespace {

using CppHostValues = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppHostValues);

TEST_P(CppHostValues, ANumberThatDoesNotFitChangesNothing) {
  const Field<int> counts(context(), 2);
  const Ndarray<std::uint8_t> bytes(context(), 2);
  const Field<float> reals(context(), 2);
  EXPECT_THAT(thrown<ArgumentError>([&] { counts.set(0, 3'000'000'000); }),
              mentions("host_values_test.cpp", "3000000000 does not fit in i32"));
  EXPECT_THROW(counts.fill(std::nan("")), ArgumentError);
  EXPECT_THROW(bytes.fill(-1), ArgumentError);
  EXPECT_THROW(bytes.set(0, 256.0), ArgumentError);
  EXPECT_THROW(reals.fill(1e39), ArgumentError);
  EXPECT_EQ(counts.get(0) + bytes.get(0), 0);
  EXPECT_EQ(reals.get(0), 0);

  counts.fill(std::int64_t{-2'147'483'648});
  bytes.set(0, 255.9);
  reals.fill(HUGE_VAL);
  EXPECT_EQ(counts.get(1), INT32_MIN);
  EXPECT_EQ(bytes.get(0), 255);
  EXPECT_TRUE(std::isinf(reals.get(1)));
}

TEST_P(CppHostValues, ACaptureRefusesAViewThatItsBodyRefills) {
  if (GetParam() != Arch::kCpu) GTEST_SKIP() << "a GPU captures no host array";
  const Field<int> total(context(), 1);
  const Kernel add(context(), [&](Array<int> values) { total[0] += values[0]; });
  std::vector<int> batch{1};
  const auto refill = [&] {
    add(batch);
    batch[0] = 2;
  };
  EXPECT_THAT(thrown<CaptureError>([&] { Capture(context(), refill); }),
              mentions("a change to an array"));
}

}  // namespace
}  // namespace taichi_like
