// LLVM's process-wide set-up, and its errors as exceptions.
#pragma once

#include <llvm/Support/Error.h>

#include <utility>

#include "codegen/errors.h"

namespace taichi_like::codegen {

// Registers the X86 and NVPTX targets, once.
void initialise_llvm();

inline void check(llvm::Error error) {
  if (error) internal_error(llvm::toString(std::move(error)));
}

template <class T>
T check(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

}  // namespace taichi_like::codegen
