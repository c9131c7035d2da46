// Machine code of each width must agree with the constant folder, on awkward values too.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <tuple>

#include "codegen/driver/compile.h"
#include "codegen/ir/fold.h"
#include "codegen/targets/aarch64/aarch64_target.h"
#include "codegen/targets/cpu/jit.h"
#include "codegen/targets/x86/x86_target.h"
#include "tests/codegen/every_operation.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

std::vector<Constant> awkward_values(Type type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<Constant> values;
  if (is_float(type)) {
    for (const double x :
         {0.0, 1.0, -1.0, 0.5, -2.5, 0.3, 7.0, 21.0, 100.75, kInfinity, std::nan("")}) {
      values.push_back(Constant::of_float(type, x));
    }
    return values;
  }
  for (const int x : {0, 1, -1, 2, -7, 3, 31, 33, 100}) values.push_back(Constant::of_int(type, x));
  values.push_back(identity_of(Op::Min, type));
  values.push_back(identity_of(Op::Max, type));
  return values;
}

// Converting a float that an integer type cannot hold gives an arbitrary value.
bool is_defined(Operation operation, Constant x) {
  if (operation.op != Op::Cast || !is_float(x.type) || !is_integer(operation.result)) return true;
  return std::isfinite(x.as_float()) && (is_signed(operation.result) || x.as_float() >= 0);
}

bool agree(Operation operation, Constant got, Constant expected) {
  if (got == expected || !is_float(got.type)) return got == expected;
  if (std::isnan(expected.as_float())) return std::isnan(got.as_float());
  const double ulp = std::ldexp(1.0, got.type == Type::F16   ? -10
                                     : got.type == Type::F32 ? -23
                                                             : -52);
  const double allowed = is_library_call(operation.op) || operation.op == Op::Rsqrt ? 4 * ulp : 0;
  return std::fabs(got.as_float() - expected.as_float()) <=
         allowed * std::fabs(expected.as_float());
}

#ifdef __x86_64__
namespace family = x86;
#else
namespace family = aarch64;
#endif

// The vector size in bytes, and fast math. LLVM can split wider code than the CPU has.
class Arithmetic : public testing::TestWithParam<std::tuple<int, bool>> {};

TEST_P(Arithmetic, AgreesWithTheFolder) {
  const auto [vector_bytes, fast_math] = GetParam();
  family::Cpu host = family::host_cpu(cpu::Simd::Best);
  if (vector_bytes > 0 && host.vector_bytes == 0) GTEST_SKIP() << "this CPU has no AVX2";
  host.vector_bytes = vector_bytes;
  const auto target = family::make_target(host);
  cpu::Jit jit;
  for (const Type type : kAllTypes) {
    const std::vector<Constant> values = awkward_values(type);
    const std::size_t length = values.size() * values.size();
    const Artifact compiled = compile(every_operation(type, length, fast_math), *target);
    const Module& module = compiled.module;
    const LaunchPlan& plan = compiled.plan;
    EXPECT_EQ(module.plan(plan.tasks[0].task).lanes > 1, vector_bytes > 0);

    std::vector<std::vector<char>> memory(module.signature.buffers.size(),
                                          std::vector<char>(16 * length));
    std::vector<abi::Word> arguments(plan.layout.size());
    for (BufferId id = 0; id < memory.size(); ++id) {
      arguments[plan.layout.address(id)] = reinterpret_cast<abi::Word>(memory[id].data());
    }
    const auto operands_at = [&](std::size_t i) {
      return std::array{values[i / values.size()], values[i % values.size()]};
    };
    for (std::size_t i = 0; i < length; ++i) {
      for (const int k : {0, 1})
        std::memcpy(&memory[k][i * byte_size(type)], &operands_at(i)[k].bits, byte_size(type));
    }
    const cpu::Jit::Loaded loaded = jit.load(compiled.objects, plan.symbols);
    const abi::CpuTask task = loaded.tasks.front();
    task(arguments.data(), 0, task(arguments.data(), 0, 0, nullptr), nullptr);

    auto results = memory.begin() + 2;
    for (const Operation operation : operations_on(type)) {
      const std::size_t arity =
          operation.op == Op::Cast || info(operation.op).form == Form::Unary ? 1 : 2;
      for (std::size_t i = 0; i < length; ++i) {
        const auto operands = operands_at(i);
        Constant got{operation.result};
        std::memcpy(&got.bits, &(*results)[i * byte_size(got.type)], byte_size(got.type));
        const Constant expected = fold(operation.op, got.type, std::span(operands).first(arity));
        EXPECT_TRUE(!is_defined(operation, operands[0]) || agree(operation, got, expected))
            << info(operation.op).name << " " << name(type) << " " << operands[0].as_float() << ", "
            << operands[1].as_float() << " gave " << name(got.type) << " " << got.as_float()
            << ", not " << expected.as_float();
      }
      ++results;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Widths, Arithmetic,
                         testing::Combine(testing::Values(0, 16, 32, 64), testing::Bool()));

}  // namespace
}  // namespace taichi_like::codegen
