// Turns the records of prints and failed checks into text, the same way on every arch.
#pragma once

#include <string>

#include "codegen/ir/module.h"
#include "runtime/launch_abi.h"

namespace taichi_like::detail {

// Formats message `number`, with a word in `values` for each of its values. The text of a failure
// or a fault ends with its source location.
std::string text_of(const ir::Signature& signature, std::uint32_t number, const abi::Word* values);

// The printed output and the first error of some tasks.
struct Transcript {
  std::string output;
  std::string failure;   // the first failure or fault
  bool stopped = false;  // a failure ended its task early, so no later one may run

  void add(const ir::Signature& signature, std::uint32_t number, const abi::Word* values);
  void append(const Transcript& later);
};

}  // namespace taichi_like::detail
