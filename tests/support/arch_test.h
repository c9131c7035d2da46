// Runs a GoogleTest suite once per arch:
//
//   using CopyTest = ArchTest;
//   INSTANTIATE_FOR_EACH_ARCH(CopyTest);
//   TEST_P(CopyTest, RoundTrip) { context->device()... }
#pragma once

#include <memory>

#include "taichi_like/core/context.h"
#include "tests/support/each_arch.h"

namespace taichi_like {

class ArchTest : public EachArch {
 protected:
  void open() override {
    context = make_context({});
    // Spares each test the start-up of the GPU's context.
    static std::shared_ptr<detail::Context> first_gpu;
    if (context->cuda() && !first_gpu) first_gpu = make_context({});
  }

  // Another context on the arch under test.
  static std::shared_ptr<detail::Context> make_context(const Settings& settings,
                                                       detail::Callbacks callbacks = {}) {
    return std::make_shared<detail::Context>(on_this_arch(settings), std::move(callbacks));
  }

  std::shared_ptr<detail::Context> context;
};

}  // namespace taichi_like
