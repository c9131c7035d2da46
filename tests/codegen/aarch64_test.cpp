// That LLVM selects and assembles AArch64 instructions for what we emit, on any host.
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>

#include "codegen/targets/aarch64/aarch64_target.h"
#include "tests/codegen/every_operation.h"
#include "tests/codegen/targets.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// The processor, and the vector size in bytes.
class Aarch64 : public testing::TestWithParam<std::tuple<const char*, int>> {};

TEST_P(Aarch64, AssemblesEveryOperation) {
  const auto [processor, vector_bytes] = GetParam();
  const auto target = aarch64::make_target({processor, "", vector_bytes});
  for (const Type type : kAllTypes) {
    const Artifact compiled = compile(every_operation(type, 1001, true), *target);
    EXPECT_EQ(compiled.module.plan(compiled.plan.tasks[0].task).lanes >= 4, vector_bytes > 0);
    Elf64_Ehdr header{};
    ASSERT_GT(compiled.objects.at(0).size(), sizeof header);
    std::memcpy(&header, compiled.objects[0].data(), sizeof header);
    EXPECT_EQ(header.e_machine, EM_AARCH64) << name(type);
  }
}

INSTANTIATE_TEST_SUITE_P(Processors, Aarch64,
                         testing::Combine(testing::Values("generic", "neoverse-v2"),
                                          testing::Values(0, aarch64::kNeonBytes)));

}  // namespace
}  // namespace taichi_like::codegen
