// Converts LLVM's errors to exceptions.
#pragma once

#include <llvm/Support/Error.h>

#include <utility>

#include "codegen/errors.h"

namespace taichi_like::codegen {

inline void check(llvm::Error error) {
  if (error) internal_error(llvm::toString(std::move(error)));
}

template <class T>
T check(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

}  // namespace taichi_like::codegen
