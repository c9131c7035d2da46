// The code that takes numbers out of a word, and puts them in. A word is a u32 or a u64 value.
#pragma once

#include <map>
#include <span>

#include "codegen/ir/builder.h"
#include "codegen/quant/word.h"

namespace taichi_like::codegen::quant {

// The member's value, in its compute type.
ir::Id decode(ir::Builder& b, std::span<const Member> members, std::size_t member, ir::Id word);

// The word with new values for some members, by number. An integer wraps. A real number is rounded
// to the nearest, and saturates. Floats that share an exponent with a new value are rounded again.
ir::Id encode(ir::Builder& b, std::span<const Member> members,
              const std::map<std::size_t, ir::Id>& values, ir::Id word);

// The word after an atomic's `combine` is applied to one member and `operand`.
ir::Id combine(ir::Builder& b, std::span<const Member> members, std::size_t member, ir::Op combine,
               ir::Id operand, ir::Id word);

}  // namespace taichi_like::codegen::quant
