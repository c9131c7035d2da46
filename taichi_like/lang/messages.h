// Printing and failing from inside a kernel.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "taichi_like/lang/kernel_builder.h"

namespace taichi_like::detail {

// A value to show. `format` is as in printf without the '%', such as "8.3f"; it may be empty.
struct Printed {
  Value value;
  std::string format;
};

using Text = std::vector<std::variant<std::string, Printed>>;

// Prints the text as it is. Vectors and matrices come out as nested lists.
void print(KernelBuilder& kernel, const Text& text);
// Ends the launch with an error that has this text.
void fail(KernelBuilder& kernel, const Text& text);
// Does so only if the u1 `condition` holds.
void fail_if(KernelBuilder& kernel, ir::Id condition, const Text& text);

}  // namespace taichi_like::detail
