// Links a CPU target's objects into the process.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/launch_abi.h"

namespace taichi_like::codegen::cpu {

// Whether SLEEF, the vector math library that generated code may call, has this function.
bool has_vector_math(const std::string& symbol);

// Not thread-safe.
class Jit {
 public:
  // The tasks are valid while `library` lives. It must be released before the Jit is destroyed.
  struct Loaded {
    std::vector<abi::CpuTask> tasks;
    std::shared_ptr<void> library;
  };

  Jit();
  ~Jit();
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;

  // Links the objects of one kernel, and finds a task for each symbol.
  Loaded load(std::span<const std::string> objects, const std::vector<std::string>& symbols);

 private:
  struct Session;

  std::unique_ptr<Session> session_;
};

}  // namespace taichi_like::codegen::cpu
