// The host's side of the C++ front end: memory, contexts, lifetimes and errors.
#include <dlfcn.h>

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "tests/cpp/api_test.h"
#include "tests/support/thrown.h"

namespace taichi_like {
namespace {

using testing::Each;
using testing::ElementsAre;

using CppMemory = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppMemory);
using CppMisuse = ApiTest;
INSTANTIATE_FOR_EACH_ARCH(CppMisuse);
using CppGpu = ApiTest;
INSTANTIATE_FOR_ARCHS(CppGpu, Arch::kCuda);

void twice(const Array<float>& x) {
  parallel_for(x, [&](auto i) { x[i] *= 2; });
}

// This file's name with a line that lies `back` lines above the call.
std::string line_above(int back, int line = __builtin_LINE()) {
  return "host_test.cpp:" + std::to_string(line - back);
}

TEST_P(CppMemory, TheHostSeesCOrderWhateverTheLayout) {
  for (const Layout layout : {Layout::kAos, Layout::kSoa}) {
    const Field<ivec2, 2> x(context(), {2, 3}, layout);
    EXPECT_THAT(x.to_vector(), testing::AllOf(testing::SizeIs(6), Each(ivec2{})));
    x.fill({10, 20});
    x.set({1, 0}, {0, 0});
    run([&] { parallel_for(x, [&](auto at) { x[at] += at; }); });
    EXPECT_EQ(x.get({1, 2}), (ivec2{11, 22}));
    const Ndarray<ivec2, 2> copy(context(), {x.shape(0), x.shape(1)});
    copy.copy_from(x);
    std::vector<ivec2> host(6);
    copy.copy_to(host);
    EXPECT_EQ(host, (std::vector<ivec2>{{10, 20}, {10, 21}, {10, 22}, {1, 0}, {11, 21}, {11, 22}}));
  }
}

TEST_P(CppMemory, NarrowTypesAndFieldsWithNoAxesWork) {
  const Field<bool> flags(context(), 3);
  const Field<std::int16_t, 0> total(context());
  run([&] {
    total.fill(-5);
    parallel_for(flags, [&](auto i) { flags[i] = i != 1; });
    serial_for(2, [&](auto) { serial_for(flags, [&](auto i) { total() += flags[i]; }); });
  });
  EXPECT_THAT(flags.to_vector(), ElementsAre(true, false, true));
  EXPECT_EQ(total.get(), -1);
}

TEST_P(CppMemory, OneKernelTakesArraysOfAnySizeAndOwner) {
  const Kernel kernel(context(), twice);
  const Ndarray<float> owned(context(), 1000);
  owned.fill(1);
  kernel(owned);
  EXPECT_THAT(owned.to_vector(), Each(2));
  std::vector<float> host{1, 2, 3, 4, 5};
  kernel(host);
  kernel(View<float>::host(&host[4], 3, -2));
  kernel(View<float>::host(nullptr, 0));
  EXPECT_THAT(host, ElementsAre(4, 4, 12, 8, 20));
}

TEST_P(CppMemory, StridesCountElements) {
  const std::vector<ivec2> source{{1, 2}, {3, 4}, {5, 6}, {7, 8}, {9, 10}, {11, 12}};
  std::vector<int> sums(6);
  const auto add = [](const Array<const ivec2, 2>& from, const Array<int>& to) {
    parallel_for(from, [&](auto i, auto j) { to[i * from.shape(1) + j] = sum(from(i, j)); });
  };
  run(add, View<const ivec2, 2>::host(source.data(), {3, 2}, {1, 3}), sums);
  EXPECT_THAT(sums, ElementsAre(3, 15, 7, 19, 11, 23));
}

TEST_P(CppMemory, HostMemoryIsUsedInPlaceOrCopiedBack) {
  std::vector<float> host(1 << 20, 1);
  const Kernel kernel(context(), twice);
  kernel(host);
  EXPECT_THAT(host, Each(2));
  EXPECT_EQ(context().memory_stats().peak_in_use_bytes < host.size(), GetParam() == Arch::kCpu);
}

TEST_P(CppMemory, AKernelKeepsItsFieldsAndItsContextAlive) {
  const auto make_counter = [](const Context& context) {
    const Field<int> count(context, 1 << 20);
    return Kernel(context, [&] { return atomic_add(count[5], 1); });
  };
  const auto orphan = make_counter(Context(on_this_arch({})));
  orphan();
  EXPECT_EQ(orphan(), 1);
  {
    const auto counter = make_counter(context());
    EXPECT_EQ(context().memory_stats().in_use_bytes, 4 << 20);
  }
  EXPECT_EQ(context().memory_stats().in_use_bytes, 0);
}

TEST_P(CppMemory, ThreadsBuildAndLaunchAtOnce) {
  const Field<int, 0> total(context());
  {
    std::vector<std::jthread> threads;
    for (int amount = 1; amount <= 4; ++amount) {
      threads.emplace_back([&, amount] {
        const Kernel add(context(), [&] { parallel_for(10, [&](auto) { total() += amount; }); });
        for (int k = 0; k < 100; ++k) add();
      });
    }
  }
  EXPECT_EQ(total.get(), 10'000);
}

TEST_P(CppMemory, ACpuContextWorksBesideThisOne) {
  const Context cpu({.arch = Arch::kCpu});
  const Ndarray<float> here(context(), 1000);
  const Ndarray<float> there(cpu, 1000);
  const Kernel twice_here(context(), twice);
  const Kernel twice_there(cpu, twice);
  here.fill(1);
  for (int round = 0; round < 3; ++round) {
    twice_here(here);
    there.copy_from(here);
    twice_there(there);
    here.copy_from(there);
  }
  EXPECT_EQ(context().arch(), GetParam());
  EXPECT_THAT(here.to_vector(), Each(64));
}

TEST_P(CppMemory, VariablesSetTheContextAndInspectShowsTheCode) {
  setenv("TI_FAST_MATH", "0", 1);
  const Context strict(on_this_arch({}));
  unsetenv("TI_FAST_MATH");
  const Ndarray<float> x(strict, 4);
  const Inspection shown = Kernel(strict, twice).inspect(x);
  EXPECT_THAT(shown.ir, mentions("strict_math", "parallel"));
  EXPECT_THAT(shown.assembly, mentions(GetParam() == Arch::kCuda ? ".entry" : "ret"));
  ASSERT_EQ(shown.loops.size(), 1);
  EXPECT_THAT(shown.loops[0].location, mentions("host_test.cpp:"));
  EXPECT_NE(shown.hash, Kernel(context(), twice).inspect(Ndarray<float>(context(), 4)).hash);
}

// Calls a function of the CUDA driver, as a program with its own CUDA code would.
template <class... Arguments>
int driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

TEST_P(CppGpu, TheProgramsDeviceMemoryIsUsedInPlace) {
  void* primary = nullptr;
  ASSERT_EQ(driver("cuDevicePrimaryCtxRetain", &primary, 0), 0);
  ASSERT_EQ(driver("cuCtxPushCurrent_v2", primary), 0);
  std::vector<float> host(1 << 20, 3);
  const std::size_t bytes = host.size() * sizeof(float);
  float* memory = nullptr;
  ASSERT_EQ(driver("cuMemAlloc_v2", &memory, bytes), 0);
  ASSERT_EQ(driver("cuMemcpyHtoD_v2", memory, host.data(), bytes), 0);

  const Kernel kernel(context(), twice);
  kernel(View<float>::device(memory, host.size()));
  // The default stream waits for the launch.
  ASSERT_EQ(driver("cuMemcpyDtoH_v2", host.data(), memory, bytes), 0);
  EXPECT_THAT(host, Each(6));
  EXPECT_LT(context().memory_stats().peak_in_use_bytes, bytes);

  const Ndarray<float> owned(context(), 1);
  owned.fill(5);
  ASSERT_EQ(driver("cuMemcpyDtoH_v2", host.data(), owned.data(), sizeof(float)), 0);
  EXPECT_EQ(host[0], 5);
  driver("cuMemFree_v2", memory);
  driver("cuCtxPopCurrent_v2", &primary);
  driver("cuDevicePrimaryCtxRelease_v2", 0);
}

// Expects `statement` to throw an error that names the line of this macro and mentions `text`.
#define EXPECT_REFUSED(Exception, text, ...)           \
  EXPECT_THAT(thrown<Exception>([&] { __VA_ARGS__; }), \
              mentions(line_above(0, __LINE__) + ":", text))
#define EXPECT_BAD_KERNEL(text, ...) EXPECT_REFUSED(KernelError, text, run([&] { __VA_ARGS__; }))

TEST_P(CppMisuse, ABadKernelNamesItsLineAndLeavesTheContextUsable) {
  const Field<vec2> x(context(), 4);
  const Field<int> foreign(Context(), 4);
  const Kernel other(context(), [] {});
  const auto nothing = [](auto) {};
  EXPECT_BAD_KERNEL("use serial_for", serial_for(2, [&](auto) { parallel_for(2, nothing); }));
  EXPECT_BAD_KERNEL("cannot leave a parallel loop", parallel_for(2, [](auto) { break_(); }));
  EXPECT_BAD_KERNEL("run-time loop around them", continue_());
  EXPECT_BAD_KERNEL("must not be zero", serial_for(range(0, 4, 0), nothing));
  EXPECT_BAD_KERNEL("index 2 is out of range", x[0][2] = 1);
  EXPECT_BAD_KERNEL("another context", foreign[0] = 1);
  EXPECT_BAD_KERNEL("a launch is the host's work", other());
  EXPECT_BAD_KERNEL("set() is the host's work", x.set(0, {}));
  EXPECT_BAD_KERNEL("making a Kernel", Kernel(context(), [] {}));
  EXPECT_REFUSED(KernelError, "only in the lambda of a Kernel", x[0] = 1);
  EXPECT_REFUSED(KernelError, "only in the lambda of a Kernel", Var<int>(1));
  EXPECT_EQ(run([&] { return x[0][1] + 1; }), 1);
}

TEST_P(CppMisuse, AValueCannotOutliveItsLoopOrItsKernel) {
  const Field<int> x(context(), 4);
  std::vector<Expr<int>> kept;
  const std::string message = thrown<KernelError>([&] {
    run([&] {
      serial_for(4, [&](auto i) { kept.push_back(i); });
      x[kept[0]] = 1;
    });
  });
  EXPECT_THAT(message, mentions(line_above(3), line_above(4), "declare a Var"));
  EXPECT_BAD_KERNEL("a value of another kernel", x[kept[0]] = 1);
}

TEST_P(CppMisuse, TheProgramsOwnExceptionPassesThrough) {
  const auto abandon = [] { serial_for(2, [](auto) { throw std::out_of_range("mine"); }); };
  EXPECT_EQ(thrown<std::out_of_range>([&] { run(abandon); }), "mine");
  const auto swallow = [&] { EXPECT_THROW(abandon(), std::out_of_range); };
  EXPECT_THAT(thrown<KernelError>([&] { run(swallow); }), mentions("half built"));
}

TEST_P(CppMisuse, ABadArgumentNamesItsLine) {
  const Field<float> x(context(), 4);
  const Ndarray<float> foreign(Context(), 4);
  const Kernel kernel(context(), twice);
  const Kernel on_cpu(Context(), twice);
  std::vector<float> host(5);
  using Floats = View<float>;
  EXPECT_REFUSED(ArgumentError, "must be positive", Field<float>(context(), -1));
  EXPECT_REFUSED(ArgumentError, "split it", Field<bool>(context(), 1LL << 31));
  EXPECT_REFUSED(ArgumentError, "out of range", x.get(4));
  EXPECT_REFUSED(ArgumentError, "no axis 1", x.shape(1));
  EXPECT_REFUSED(ArgumentError, "exactly 4 elements", x.copy_from(host));
  EXPECT_REFUSED(ArgumentError, "cannot be copied", x.copy_from(Field<float>(context(), 5)));
  EXPECT_REFUSED(ArgumentError, "another context", kernel(foreign));
  EXPECT_REFUSED(ArgumentError, "null pointer", kernel(Floats::host(nullptr, 1)));
  EXPECT_REFUSED(ArgumentError, "length -1", kernel(Floats::host(host.data(), -1)));
  EXPECT_REFUSED(ArgumentError, "strides", kernel(Floats::host(host.data(), 2, 1LL << 62)));
  EXPECT_REFUSED(ArgumentError, "runs on the CPU", on_cpu(Floats::device(host.data(), 5)));
  EXPECT_THROW((Field<float, 2>(context(), {1 << 24, 1 << 24})), OutOfMemoryError);
  EXPECT_THROW(Context({.device_memory_fraction = 2}), SettingError);
}

TEST_P(CppMisuse, DebugModeReportsTheLineThatFailed) {
  const Context debugging(on_this_arch({.debug = true}));
  const Field<int> x(debugging, 4);
  const int line = __LINE__;
  const Kernel poke(debugging, [&](const Expr<int>& i) {
    assert_(i != 2, "unlucky:", i);
    x[i] = 1;
  });
  const auto at = [&](int down) { return "host_test.cpp\", line " + std::to_string(line + down); };
  EXPECT_THAT(thrown<AssertionError>([&] { poke(2); }), mentions(at(2), "unlucky: 2"));
  EXPECT_THAT(thrown<AssertionError>([&] { poke(9); }), mentions(at(3), "index [9]"));
  poke(3);
  EXPECT_THAT(x.to_vector(), ElementsAre(0, 0, 0, 1));
  EXPECT_NO_THROW(run([](const Expr<int>& i) { assert_(i); }, 0));
}

TEST_P(CppMemory, AViewKeepsItsNdarrayAlive) {
  const View<const float> view = Ndarray<float>(context(), 5);
  const Ndarray<float> later(context(), 7);
  EXPECT_EQ(run([](Array<const float> values) { return values.shape(0); }, view), 5);
}

TEST_P(CppMisuse, AKernelMakesNoField) {
  EXPECT_THAT(thrown<KernelError>([&] { run([&] { const Field<int> scratch(context(), 1); }); }),
              testing::HasSubstr("move it out of the lambda"));
}

}  // namespace
}  // namespace taichi_like
