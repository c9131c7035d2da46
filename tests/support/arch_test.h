// Runs a GoogleTest suite once per arch:
//
//   using CopyTest = ArchTest;
//   INSTANTIATE_FOR_EACH_ARCH(CopyTest);
//   TEST_P(CopyTest, RoundTrip) { context->device()... }
//
// TEST_ARCHS (default "cpu,cuda") chooses the archs. One that cannot run here is skipped, or fails
// if TEST_NO_FALLBACK is 1.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <ostream>
#include <string_view>

#include "taichi_like/core/context.h"

namespace taichi_like {

inline void PrintTo(Arch arch, std::ostream* out) { *out << name_of(arch); }

class ArchTest : public testing::TestWithParam<Arch> {
 protected:
  void SetUp() override {
    const char* chosen = std::getenv("TEST_ARCHS");
    if (chosen && std::string_view(chosen).find(name_of(GetParam())) == std::string_view::npos) {
      GTEST_SKIP() << "left out by TEST_ARCHS";
    }
    unsetenv("TI_ARCH");  // it would override the arch under test
    try {
      context = make_context({});
    } catch (const ArchUnavailableError& error) {
      const char* no_fallback = std::getenv("TEST_NO_FALLBACK");
      if (no_fallback && std::string_view(no_fallback) == "1") FAIL() << error.what();
      GTEST_SKIP() << error.what();
    }
    // Spares each test the start-up of the GPU's context.
    static std::shared_ptr<detail::Context> first_gpu;
    if (context->cuda() && !first_gpu) first_gpu = make_context({});
  }

  // Another context on the arch under test.
  static std::shared_ptr<detail::Context> make_context(Settings settings,
                                                       detail::Callbacks callbacks = {}) {
    settings.arch = GetParam();
    settings.enable_fallback = false;
    return std::make_shared<detail::Context>(settings, std::move(callbacks));
  }

  std::shared_ptr<detail::Context> context;
};

}  // namespace taichi_like

#define INSTANTIATE_FOR_ARCHS(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())
#define INSTANTIATE_FOR_EACH_ARCH(Suite) INSTANTIATE_FOR_ARCHS(Suite, Arch::kCpu, Arch::kCuda)
