// Times one step of a compile, for a Trace that asks for times.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <string_view>

#include "codegen/driver/options.h"

namespace taichi_like::codegen {

class StepTimer {
 public:
  explicit StepTimer(const Trace& trace) : trace_(trace) {}

  // `module` is what the step has left.
  void report(const ir::Module& module, std::string_view step) const {
    if (!trace_.times) return;
    const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
    trace_.write(fmt::format("kernel {}: {:<26}{:9.3f} ms {:7} instructions\n",
                             module.signature.name, step, time.count(), module.size()));
  }

 private:
  using Clock = std::chrono::steady_clock;

  const Trace& trace_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace taichi_like::codegen
