// Turns the records of prints and failed checks into text, the same way on every arch.
#pragma once

#include <string>

#include "codegen/ir/module.h"
#include "runtime/launch_abi.h"

namespace taichi_like::detail {

// What the tasks of a launch have said.
struct Transcript {
  std::string output;
  std::string failure;  // the first, with its place in the source

  // `values` has a word for each value of the message with that number.
  void add(const ir::Signature& signature, std::uint32_t number, const abi::Word* values);
};

}  // namespace taichi_like::detail
