// What the dotted word at the start of an instruction means.
#pragma once

#include "tests/fake_cuda/ptx/program.h"

namespace fake_cuda::ptx {

// The type that a word such as "f32" names.
std::optional<Type> type_named(std::string_view word);
std::optional<Space> space_named(std::string_view word);

// An instruction that still lacks its operands.
Instruction read_mnemonic(std::string_view mnemonic);
// Settles what depends on the operands.
void complete(Instruction& at);

}  // namespace fake_cuda::ptx
