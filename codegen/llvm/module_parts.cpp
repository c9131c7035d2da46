#include "codegen/llvm/module_parts.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>

#include "codegen/llvm/checked.h"
#include "codegen/llvm/outliner.h"

namespace taichi_like::codegen {
namespace {

// In LLVM instructions. Each part has a fixed cost, and more than these would multiply it.
constexpr std::size_t kSmallestPart = 2'000;
constexpr std::size_t kMostParts = 64;

bool is_piece(const llvm::Function& function) { return function.getName().starts_with(kPieceName); }

// Each part has its own copy of the other functions, which are small helpers.
bool is_exported(const llvm::Function& function) {
  return !function.isDeclaration() && function.hasExternalLinkage();
}

}  // namespace

std::unique_ptr<llvm::Module> ModulePart::load(llvm::LLVMContext& context) const {
  auto module = check(llvm::getLazyBitcodeModule({*bitcode, "kernel"}, context));
  for (llvm::Function& function : *module) {
    if (is_exported(function) && !functions.contains(function.getName().str()))
      function.deleteBody();
  }
  check(module->materializeAll());
  return module;
}

bool has_pieces(const llvm::Module& module) { return llvm::any_of(module, is_piece); }

std::vector<ModulePart> split_module(llvm::Module& module, const std::string& prefix) {
  const auto bitcode = std::make_shared<std::string>();
  const std::size_t enough = std::max(kSmallestPart, module.getInstructionCount() / kMostParts);
  std::vector<ModulePart> parts;
  for (llvm::Function& function : module) {
    if (is_piece(function)) {
      function.setName(prefix + "." + function.getName().str());
      function.setLinkage(llvm::GlobalValue::ExternalLinkage);
    }
    if (!is_exported(function)) continue;
    if (parts.empty() || parts.back().size >= enough) parts.push_back({bitcode});
    parts.back().functions.insert(function.getName().str());
    parts.back().size += function.getInstructionCount();
  }
  llvm::raw_string_ostream stream(*bitcode);
  llvm::WriteBitcodeToFile(module, stream);
  return parts;
}

}  // namespace taichi_like::codegen
