// The fixture of the C++ front end's tests.
#pragma once

#include <gmock/gmock.h>
#include <taichi_like/taichi_like.h>

#include <optional>

#include "tests/support/each_arch.h"

namespace taichi_like {

class ApiTest : public EachArch {
 protected:
  void open() override {
    context_.emplace(on_this_arch({}));
    // Spares each test the start-up of the GPU's context.
    static std::optional<Context> first_gpu;
    if (GetParam() == Arch::kCuda && !first_gpu) first_gpu.emplace(on_this_arch({}));
  }

  const Context& context() const { return *context_; }

  // Makes a kernel of the lambda, and launches it once.
  template <class Body, class... Arguments>
  auto run(Body body, Arguments&&... arguments) const {
    return Kernel(context(), body)(arguments...);
  }

 private:
  std::optional<Context> context_;
};

}  // namespace taichi_like
