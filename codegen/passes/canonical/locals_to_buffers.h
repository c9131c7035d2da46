// Replaces chosen locals by buffers with no axes.
#pragma once

#include <functional>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Appends a buffer of `count` scalars to the signature.
using AddBuffer = std::function<ir::BufferId(ir::Signature&, ir::Type, std::uint32_t count)>;

ir::Module locals_to_buffers(const ir::Module& module, const ir::Values& locals,
                             const AddBuffer& add_buffer);

}  // namespace taichi_like::codegen
