// What the examples share: the --arch option, and checks of their results.
#pragma once

#include <taichi_like/taichi_like.h>

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>

namespace ti = taichi_like;

// Prints an error beside its limit, and throws unless it is within it.
inline void check(const char* what, double error, double limit) {
  std::printf("  %-44s %.3g (limit %.3g)\n", what, error, limit);
  if (!(error <= limit)) throw std::runtime_error(std::string("wrong result: ") + what);
}

// Calls `example` with a context on the arch that the command line names. Gives the exit status.
inline int run(int argc, char** argv, void (*example)(const ti::Context&)) {
  std::string option = argc == 1 ? "--arch=cpu" : argv[1];
  for (int k = 2; k < argc; ++k) option.append("=").append(argv[k]);
  if (option != "--arch=cpu" && option != "--arch=cuda") {
    std::fprintf(stderr, "usage: %s [--arch cpu|cuda]\n", argv[0]);
    return option == "--help" ? 0 : 2;
  }
  try {
    const ti::Arch arch = option == "--arch=cuda" ? ti::Arch::kCuda : ti::Arch::kCpu;
    const ti::Context context({.arch = arch, .enable_fallback = false});
    std::printf("%s on %s\n", argv[0], context.device_info().name.c_str());
    example(context);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 1;
  }
}
