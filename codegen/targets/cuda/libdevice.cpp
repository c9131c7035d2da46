#include "codegen/targets/cuda/libdevice.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Linker/Linker.h>

#include <algorithm>
#include <cstdint>

#include "codegen/llvm/checked.h"

asm(".pushsection .rodata.taichi_like_libdevice, \"a\"\n"
    ".balign 16\n"
    "taichi_like_libdevice:\n"
    ".incbin \"" TAICHI_LIKE_LIBDEVICE
    "\"\n"
    "taichi_like_libdevice_end:\n"
    ".balign 8\n"
    "taichi_like_libdevice_size: .quad taichi_like_libdevice_end - taichi_like_libdevice\n"
    ".popsection");

extern "C" {
[[gnu::visibility("hidden")]] extern const char taichi_like_libdevice[];
[[gnu::visibility("hidden")]] extern const std::uint64_t taichi_like_libdevice_size;
}

namespace taichi_like::codegen::cuda {

bool link_libdevice(llvm::Module& module, bool flush_denormals) {
  if (std::ranges::none_of(
          module, [](const llvm::Function& f) { return f.getName().starts_with("__nv_"); })) {
    return false;
  }
  const llvm::MemoryBufferRef bitcode({taichi_like_libdevice, taichi_like_libdevice_size},
                                      "libdevice");
  auto library = check(llvm::getLazyBitcodeModule(bitcode, module.getContext()));
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  ensure(!llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded),
         "libdevice did not link");
  module.addModuleFlag(llvm::Module::Override, "nvvm-reflect-ftz", flush_denormals ? 1 : 0);
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  // Dynamic shared memory is a declaration, and must stay external.
  for (llvm::GlobalVariable& table : module.globals()) {
    if (!table.isDeclaration()) table.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  return true;
}

}  // namespace taichi_like::codegen::cuda
