// The choice of GPU target, and that NVIDIA's assembler takes what we emit.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <string>
#include <utility>

#include "codegen/errors.h"
#include "codegen/ir/parser.h"
#include "tests/codegen/every_operation.h"
#include "tests/codegen/targets.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;
using testing::HasSubstr;
using testing::Not;

std::pair<int, int> choice(int compute_capability, int driver_ptx) {
  const cuda::Isa isa = cuda::choose_isa(compute_capability, driver_ptx);
  return {isa.sm, isa.ptx};
}

TEST(CudaTarget, IsTheHighestThatDeviceDriverAndLlvmAllow) {
  EXPECT_EQ(choice(90, 90), std::pair(90, 90));
  EXPECT_EQ(choice(90, 74), std::pair(87, 74));
  EXPECT_EQ(choice(61, 84), std::pair(61, 84));
  EXPECT_EQ(choice(120, 86), std::pair(100, 86));
  EXPECT_EQ(choice(130, 95), std::pair(121, 90));
  EXPECT_THROW(choice(35, 78), CompileError);
  EXPECT_THROW(choice(70, 60), CompileError);
}

std::string ptx_of(const Module& source, const std::unique_ptr<Target>& target) {
  return fmt::to_string(fmt::join(compile(source, *target).objects, ""));
}

bool prefers_warp_blocks(const char* index) {
  const Artifact lowered = lower(parse(fmt::format(R"(
@0 = field f32 shape(600)
@1 = field f32 shape(64)
parallel (%i = 0 to 64) {{
  for (%j = 0 to 500) {{
    %k = add %i, %j
    %x = load @0[{}]
    %y = load @1[%i]
    %sum = add %x, %y
    store @1[%i], %sum
  }}
}}
)",
                                                   index)),
                                 *gpu());
  return lowered.plan.tasks.front().prefers_warp_blocks;
}

TEST(CudaLaunch, ThreadsThatAllReadTheSameStayTogether) {
  EXPECT_FALSE(prefers_warp_blocks("%j"));
  EXPECT_TRUE(prefers_warp_blocks("%k"));
}

// Each kind of atomic on one type: as a reduction, a scatter, and with its result used.
Module every_atomic(Type type) {
  std::string buffers = "@0 = field i32 shape(1000)\n";
  std::string body = fmt::format("%k = load @0[%i]\n%v = cast {} %k\n", name(type));
  int next = 1;
  for (const Op op : {Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor}) {
    if (!accepts(info(op).domain, type)) continue;
    for (const char* index : {"0", "%k"}) {
      buffers += fmt::format("@{} = field {} shape(9)\n", next, name(type));
      body += fmt::format("%old = atomic {} @{}[{}], %v\n", info(op).name, next++, index);
    }
    body += "%v = max %v, %old\n";
  }
  return parse(
      fmt::format("{}#0 = print \"\" {} \"\"\nparallel (%i = 0 to 1000) {{\n{}report #0, %v\n}}\n",
                  buffers, name(type), body));
}

constexpr const char* kMixed = R"(
$0 = param i32
@0 = field f32 shape(64, 64) components(4) aligned
@1 = field f32 shape(64, 64)
#0 = failure "negative: " f32 ""
parallel (%i = 0 to $0, %j = 0 to 64) {
  %x = load @1[%i, %j]
  %bad = lt %x, 0.0
  if %bad {
    report #0, %x
  }
  %table = local f32 40
  %r = random f32
  set %table, %j, %r
  %y = get %table, %i
  %k = cast i32 %x
  %a, %b, %c, %d = atomic add @0[%k, %j], %x, %y, %x, %y
}
)";

TEST(Ptx, UsesVectorAtomicsOnlyWhereTheyExist) {
  EXPECT_THAT(ptx_of(parse(kMixed), gpu(90, 81)), HasSubstr("red.global.add.v4.f32"));
  EXPECT_THAT(ptx_of(parse(kMixed), gpu(90, 80)), Not(HasSubstr("add.v4")));
  EXPECT_THAT(ptx_of(parse(kMixed), gpu(89, 90)), Not(HasSubstr("add.v4")));
}

TEST(Ptx, IsEmittedForOldCardsAndDrivers) {
  for (const Type type : {Type::I8, Type::F16, Type::F64}) {
    EXPECT_THAT(ptx_of(every_atomic(type), gpu(50, 63)), HasSubstr(".target sm_50"));
    EXPECT_THAT(ptx_of(every_operation(type, 10, true), gpu(50, 63)), HasSubstr(".version 6.3"));
  }
}

constexpr const char* kRow = R"(
@0 = field f32 shape(64) components(3) aligned
@1 = field i32 shape(1000)
parallel (%p = 0 to 1000) {
  %i = load @1[%p]
  %next = add %i, 1
  %a, %b, %c = atomic add @0[%i], 1.0, 2.0, 3.0
  %d, %e, %f = atomic add @0[%next], 4.0, 5.0, 6.0
}
)";

constexpr const char* kStream = R"(
@0 = array f32 rank(1)
@1 = field u1 shape(1000000)
@2 = field f32
parallel (%i = 1 to extent(@0, 0)) {
  %wanted = load @1[%i]
  if %wanted {
    %x = load @0[%i]
    %old = atomic add @2[], %x
    store @0[%i], 0.0
  }
}
)";

TEST(Ptx, ALightLoopTakesFourIterationsInEachThread) {
  EXPECT_EQ(lower(parse(kStream), *gpu()).module.signature.plans.front().lanes, 4);
  EXPECT_EQ(lower(parse(kRow), *gpu()).module.signature.plans.front().lanes, 1);
}

TEST(Ptx, CoversAnUnalignedRowWithVectorAtomics) {
  EXPECT_THAT(ptx_of(parse(kRow), gpu(90, 81)),
              testing::AllOf(HasSubstr("add.v4"), Not(HasSubstr("add.f32"))));
}

constexpr const char* kTableAndRows = R"(
@0 = field f32 shape(100)
@1 = field f32 shape(100000) components(5) aligned
parallel (%p = 0 to 100000) {
  %x = load @1[%p]
  %bin = cast i32 %x
  %old = atomic add @0[%bin], %x
  %y = sin %x
  store @1[%p], %y, %x, %y, %x, %y
}
)";

TEST(Ptx, KeepsASmallTableAndAWarpsRowsInSharedMemory) {
  EXPECT_THAT(ptx_of(parse(kTableAndRows), gpu(90, 81)),
              testing::AllOf(HasSubstr("shared.add.f32"), HasSubstr("bar.warp.sync")));
}

constexpr const char* kSharedArrayAndSine = R"(
@0 = field f32 shape(128)
@1 = shared f32 shape(128)
parallel (%p = 0 to 128) {
  %x = load @0[%p]
  %y = sin %x
  store @1[%p], %y
  %z = load @1[0]
  store @0[%p], %z
}
)";

TEST(Ptx, KeepsSharedArraysExternalBesideTheMathLibrary) {
  EXPECT_THAT(ptx_of(parse(kSharedArrayAndSine), gpu(90, 81)), HasSubstr(".extern .shared"));
}

class Ptxas : public testing::TestWithParam<std::pair<int, int>> {};

TEST_P(Ptxas, AssemblesEveryOperation) {
#ifdef PTXAS
  const auto target = gpu(GetParam().first, GetParam().second);
  const std::string command =
      fmt::format("'{}' -O0 -arch sm_{} -o /dev/null -", PTXAS, GetParam().first);
  const auto assemble = [&](const Module& module) {
    for (const std::string& ptx : compile(module, *target).objects) {
      FILE* pipe = popen(command.c_str(), "w");  // NOLINT(bugprone-command-processor)
      ASSERT_NE(pipe, nullptr);
      std::fputs(ptx.c_str(), pipe);
      EXPECT_EQ(pclose(pipe), 0) << ptx;
    }
  };
  assemble(parse(kMixed));
  assemble(parse(kRow));
  assemble(parse(kStream));
  assemble(parse(kTableAndRows));
  for (const Type type : kAllTypes) {
    assemble(every_operation(type, 1000, true));
    if (is_float(type)) assemble(every_operation(type, 1000, false));
    assemble(every_atomic(type));
  }
#else
  GTEST_SKIP() << "ptxas is not installed";
#endif
}

INSTANTIATE_TEST_SUITE_P(Targets, Ptxas, testing::Values(std::pair(75, 63), std::pair(90, 81)));

}  // namespace
}  // namespace taichi_like::codegen
