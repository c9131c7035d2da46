// The arithmetic of one lane, written from NVIDIA's manual of PTX.
#pragma once

#include "tests/fake_cuda/ptx/program.h"

namespace fake_cuda::ptx {

using Words = std::array<Word, 4>;

// The inputs of an instruction in one lane, read as its source type.
struct Inputs {
  Word u(int k) const { return at.source.extend(words[k]); }
  __int128 exact(int k) const;
  double f(int k) const;

  const Instruction& at;
  const Words& words;
};

// The operation that an instruction's name and types call for, if there is one.
std::optional<Operation> find_operation(const Instruction& at);

// The caller sets the instruction's rounding mode.
Wide evaluate(const Instruction& at, const Words& words);

}  // namespace fake_cuda::ptx
