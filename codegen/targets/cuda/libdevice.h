// NVIDIA's GPU math library, which is built into ours so that users need only a driver.
#pragma once

#include <llvm/IR/Module.h>

namespace taichi_like::codegen::cuda {

// Links in the libdevice functions that `module` calls, to be inlined. Returns whether there were
// any.
bool link_libdevice(llvm::Module& module, bool flush_denormals);

}  // namespace taichi_like::codegen::cuda
