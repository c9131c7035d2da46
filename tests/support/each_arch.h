// What suites that run once per arch share. It needs only the public headers.
//
// TEST_ARCHS (default "cpu,cuda") chooses the archs. One that cannot run here is skipped, or fails
// if TEST_NO_FALLBACK is 1.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <ostream>
#include <string_view>

#include "taichi_like/api/context.h"
#include "taichi_like/api/errors.h"

namespace taichi_like {

inline void PrintTo(Arch arch, std::ostream* out) { *out << name_of(arch); }

class EachArch : public testing::TestWithParam<Arch> {
 protected:
  // Opens a context on the arch under test. Throws ArchUnavailableError.
  virtual void open() = 0;

  void SetUp() override {
    const char* chosen = std::getenv("TEST_ARCHS");
    if (chosen && std::string_view(chosen).find(name_of(GetParam())) == std::string_view::npos) {
      GTEST_SKIP() << "left out by TEST_ARCHS";
    }
    unsetenv("TI_ARCH");  // it would override the arch under test
    try {
      open();
    } catch (const ArchUnavailableError& error) {
      const char* no_fallback = std::getenv("TEST_NO_FALLBACK");
      if (no_fallback && std::string_view(no_fallback) == "1") FAIL() << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  // The settings, with the arch under test and no fallback.
  static Settings on_this_arch(Settings settings) {
    settings.arch = GetParam();
    settings.enable_fallback = false;
    return settings;
  }
};

}  // namespace taichi_like

#define INSTANTIATE_FOR_ARCHS(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())
#define INSTANTIATE_FOR_EACH_ARCH(Suite) INSTANTIATE_FOR_ARCHS(Suite, Arch::kCpu, Arch::kCuda)
