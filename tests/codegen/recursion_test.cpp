// Recursive functions, run from IR text.
#include <gtest/gtest.h>

#include <string>

#include "codegen/driver/compile.h"
#include "codegen/ir/parser.h"
#include "codegen/targets/cpu/host.h"
#include "codegen/targets/cpu/jit.h"

namespace taichi_like::codegen {
namespace {

struct Outcome : abi::MessageSink {
  bool overflowed = false;
  std::int32_t result = 0;
};

// The code takes $0, and stores its result in @0.
Outcome run(const std::string& code, std::int32_t argument) {
  const std::string header = "$0 = param i32\n@0 = field i32\n#0 = failure \"too deep\"\n";
  const Artifact compiled = compile(ir::parse(header + code), *cpu::host_target());
  const LaunchPlan& plan = compiled.plan;
  Outcome outcome{};
  outcome.post = [](abi::MessageSink* self, std::uint32_t, const abi::Word*, std::int64_t) {
    static_cast<Outcome*>(self)->overflowed = true;
  };
  outcome.is_interrupted = [](abi::MessageSink*) { return false; };
  std::vector<abi::Word> words(plan.layout.size());
  words[abi::kMessagesWord] = reinterpret_cast<abi::Word>(&outcome);
  words[ArgumentLayout::param(0)] = argument;
  words[plan.layout.address(0)] = reinterpret_cast<abi::Word>(&outcome.result);
  cpu::Jit jit;
  jit.load(compiled.objects, plan.symbols).tasks.front()(words.data(), 0, 0, nullptr);
  return outcome;
}

// f(n) = 1 + the sum of (k + n) * f(k) for k below n: the call is in a loop with carried values.
constexpr const char* kLoop = R"(
%f = function ^f (%n = $0) {
  %sum = for (%k = 0 to %n, %total = 1) {
    %weight = add %k, %n
    %part = call ^f #0 i32, %k
    %term = mul %weight, %part
    %next = add %total, %term
    yield %next
  }
  yield %sum
}
store @0[], %f
)";

// even(n) = 2 + odd(n - 1) and odd(n) = n + odd(n - 2) + even(n - 1), both 0 below 1.
constexpr const char* kMutual = R"(
%result = function ^even (%n = $0) {
  %go = lt 0, %n
  %e = if %go {
    %n1 = add %n, -1
    %o = function ^odd (%m = %n1) {
      %more = lt 0, %m
      %r = if %more {
        %m2 = add %m, -2
        %a = call ^odd #0 i32, %m2
        %m1 = add %m, -1
        %b = call ^even #0 i32, %m1
        %ab = add %a, %b
        %abm = add %ab, %m
        yield %abm
      } else {
        yield 0
      }
      yield %r
    }
    %two = sub %n, %n1
    %sum = add %o, %two
    %all = add %sum, 1
    yield %all
  } else {
    yield 0
  }
  yield %e
}
store @0[], %result
)";

int weighted(int n) {
  int total = 1;
  for (int k = 0; k < n; ++k) total += (k + n) * weighted(k);
  return total;
}

int odd(int n);
int even(int n) { return n < 1 ? 0 : 2 + odd(n - 1); }
int odd(int n) { return n < 1 ? 0 : n + odd(n - 2) + even(n - 1); }

TEST(Recursion, RestoresALoopsState) { EXPECT_EQ(run(kLoop, 7).result, weighted(7)); }

TEST(Recursion, CanBeMutual) { EXPECT_EQ(run(kMutual, 14).result, even(14)); }

TEST(Recursion, ReportsAFullStack) {
  EXPECT_FALSE(run(kMutual, 14).overflowed);
  EXPECT_TRUE(run(kMutual, 10'000'000).overflowed);
}

}  // namespace
}  // namespace taichi_like::codegen
