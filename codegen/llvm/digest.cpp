// Implements codegen/digest.h with LLVM's BLAKE3.

#include "codegen/digest.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>

namespace taichi_like::codegen {

std::string digest(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<kDigestLength / 2>(llvm::arrayRefFromStringRef(bytes)),
                     true);
}

}  // namespace taichi_like::codegen
