// Runs part of a test in a forked child.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

namespace taichi_like {

// Whether `checks` ends in a child with no failed expectation, crash or hang.
template <typename Checks>
bool passes_in_forked_child(Checks checks) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    [&]() noexcept { checks(); }();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace taichi_like
