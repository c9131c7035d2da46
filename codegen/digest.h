// The hash that names cached code.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace taichi_like::codegen {

// A collision-resistant hash, in kDigestLength hexadecimal digits.
inline constexpr std::size_t kDigestLength = 40;
std::string digest(std::string_view bytes);

}  // namespace taichi_like::codegen
