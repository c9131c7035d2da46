// Finds what keeps a loop from running as lanes, other than conflicts between its accesses.
#pragma once

#include <optional>
#include <string>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"

namespace taichi_like::codegen::cpu {

// The first obstacle, in the user's terms.
std::optional<std::string> find_obstacle(const ir::Module& module, ir::Id loop,
                                         const Footprint& footprint, const Uses& uses);

}  // namespace taichi_like::codegen::cpu
