// The exceptions of C++ kernels. Each message has the user's file and line.
#pragma once

#include "runtime/errors.h"

namespace taichi_like {

// A kernel cannot be built or compiled as it is written.
class KernelError : public Error {
 public:
  using Error::Error;
};

// A shape, an index or an array is not valid for the call.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

// An assertion or a bounds check failed while a kernel ran.
class AssertionError : public Error {
 public:
  using Error::Error;
};

}  // namespace taichi_like
